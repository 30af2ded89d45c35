package wal

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk/disktest"
)

func FuzzHeader(f *testing.F) {
	id := identity{number: 3, salt: 0x1234_5678_9abc}
	seed := make([]byte, headerBytes)
	id.putHeader(seed, header{kind: kindEntry, key: one, index: 5, term: 2, length: 9}, 128)
	f.Add(seed, uint16(128))
	f.Fuzz(func(t *testing.T, b []byte, at uint16) {
		offset := int64(at)
		h, ok := id.parseHeader(b, offset)
		if !ok {
			return
		}
		again := make([]byte, headerBytes)
		id.putHeader(again, h, offset)
		if parsed, ok := id.parseHeader(again, offset); !ok || parsed != h {
			t.Errorf("%+v became %+v", h, parsed)
		}
		_, elsewhere := id.parseHeader(b, offset+recordAlignment)
		_, recycled := identity{number: id.number, salt: id.salt + 1}.parseHeader(b, offset)
		if elsewhere || recycled {
			t.Error("a header passed at another offset, or with another salt")
		}
	})
}

// Whatever follows the last synced record, recovery drops it or reports damage.
func FuzzTail(f *testing.F) {
	f.Add([]byte("WARRENLG"), uint16(0))
	f.Add(bytes.Repeat([]byte{1, 0, 0, 0, 0, 0, 0, 0}, 20), uint16(8000))
	f.Fuzz(func(t *testing.T, garbage []byte, gap uint16) {
		d := disktest.New(1)
		l := openManual(t, testOptions(d))
		fill(t, l.Store(one), 1, 3, 1)
		check(t, l.Close())
		file, err := d.Open(l.head().path)
		check(t, err)
		_, err = file.WriteAt(garbage, l.head().size+int64(gap))
		check(t, err, file.Close())
		s := openManual(t, testOptions(d)).Store(one)
		wantLast(t, s, 3)
		wantEntries(t, s, 1, 3, 1)
	})
}

func FuzzDirectory(f *testing.F) {
	g := &segment{size: segmentHeaderBytes}
	for i, k := range []kind{kindEntry, kindEntry, kindBody, kindState, kindCatalog, kindChunk} {
		g.add(header{kind: k, key: one, index: uint64(i) + 1, length: 10})
	}
	_, directory := g.buildIndex()
	f.Add(directory.payload)
	f.Fuzz(func(t *testing.T, b []byte) {
		g := new(segment)
		if !g.parseDirectory(b) {
			return
		}
		for _, p := range g.parts {
			for _, r := range p.extents {
				slot := r.base + r.count - 1
				if r.last() < r.first || (slot%slotsPerBlock+1)*slotBytes > g.block(slot).length {
					t.Errorf("extent %+v lies outside an index of %d slots", r, g.slots)
				}
			}
		}
	})
}

func FuzzState(f *testing.F) {
	f.Add((&state{floor: 4, stable: map[string][]byte{"Vote": {1}}, snapshot: &snapshot{
		serial: 2, chunks: 1, meta: raft.SnapshotMeta{Index: 4, Configuration: testConfiguration},
	}}).encode())
	f.Fuzz(func(t *testing.T, b []byte) {
		if s, ok := parseState(b); ok {
			if again, ok := parseState(s.encode()); !ok || !reflect.DeepEqual(s, again) {
				t.Errorf("%+v became %+v", s, again)
			}
		}
	})
}

func FuzzCatalog(f *testing.F) {
	f.Add(catalog{{1, 1}, {5, 900}}.encode())
	f.Fuzz(func(t *testing.T, b []byte) {
		if c, ok := parseCatalog(b); ok {
			if again, ok := parseCatalog(c.encode()); !ok || !reflect.DeepEqual(c, again) {
				t.Errorf("%v became %v", c, again)
			}
		}
	})
}

func FuzzReferences(f *testing.F) {
	var seed bytes.Buffer
	check(f, WriteReferences(&seed, []Reference{{First: 1, Last: 9, Bytes: 70}, {First: 12, Last: 12, Mask: []byte{5}}}))
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, b []byte) {
		read, skipped := bytes.NewReader(b), bytes.NewReader(b)
		refs, err := readReferences(read)
		if err != nil {
			return
		}
		var out bytes.Buffer
		check(t, SkipReferences(skipped), WriteReferences(&out, refs))
		if again, err := readReferences(&out); err != nil || !reflect.DeepEqual(refs, again) || read.Len() != skipped.Len() {
			t.Errorf("%v became %v, %v", refs, again, err)
		}
	})
}
