package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk/disktest"
)

const largeBytes = sharedUnit

// findLarge finds the messages of entryData that have at least largeBytes.
func findLarge(data []byte, each func(start, end int)) {
	for start := 2; start <= len(data); {
		end := start + int(binary.BigEndian.Uint16(data[start-2:]))
		if end > len(data) {
			return
		}
		if end-start >= largeBytes {
			each(start, end)
		}
		start = end + 2
	}
}

// entryWith returns an entry that has a small message, the large ones with the given numbers, and empty ones.
// Large messages 2n and 2n+1 differ only in the middle, so they have the same fingerprint.
func entryWith(index, term uint64, numbers ...int) *raft.Log {
	const smallBytes = 20
	data := entryData(index, term, smallBytes)[:2+smallBytes]
	for _, number := range numbers {
		message := bytes.Repeat([]byte{'a' + byte(number/2)}, largeBytes)
		message[largeBytes*3/4] += byte(number % 2)
		data = append(binary.BigEndian.AppendUint16(data, largeBytes), message...)
	}
	return &raft.Log{Index: index, Term: term, Data: append(data, make([]byte, 2*(7-len(numbers)))...)}
}

func group(n int) Key { return Key{Group: uint64(n), Replica: 1} }

func wantEntry(t *testing.T, s *Store, want *raft.Log) {
	t.Helper()
	var got raft.Log
	if err := s.GetLog(want.Index, &got); err != nil || !sameEntry(&got, want) {
		t.Fatalf("entry %d of group %d is %q, %v", want.Index, s.key.Group, got.Data, err)
	}
}

func recordBytesOf(l *Log) (total int64) {
	for _, g := range l.segments {
		total += g.size
	}
	return total
}

func TestABodyOfManyReplicasIsStoredOnceAndOutlivesTheFirst(t *testing.T) {
	const replicas = 20
	d := disktest.New(1)
	l := openManual(t, testOptions(d))
	for n := range replicas {
		check(t, l.Store(group(n)).StoreLog(entryWith(1, uint64(n), 0)))
	}
	if stored := recordBytesOf(l); stored > largeBytes+replicas*160 {
		t.Errorf("%d bytes are stored", stored)
	}
	first := l.head()
	check(t, l.Drop(group(0)))
	fill(t, l.Store(group(replicas)), 1, 40, 1)
	check(t, l.Drop(group(replicas)))
	reclaimAll(t, l)
	if l.segments[0] != first {
		t.Fatal("a segment was rewritten though its shared body is needed many times over")
	}
	check(t, l.reclaimer.evacuate(first), l.Close())
	l = openManual(t, testOptions(d.PowerCut()))
	for n := 1; n < replicas; n++ {
		wantEntry(t, l.Store(group(n)), entryWith(1, uint64(n), 0))
	}
	var moved int64
	for _, g := range l.segments {
		for _, p := range g.parts {
			if r := p.latest[classEntry]; r != nil && p.key.Group < replicas {
				at, err := l.slot(r, 1)
				check(t, err)
				if at.length&shortBit == 0 {
					moved++
				}
			}
		}
	}
	if moved > 2 {
		t.Errorf("the body was moved %d times", moved)
	}
}

func TestAShortFormIsTheSourceOfItsOtherBodies(t *testing.T) {
	d := disktest.New(1)
	options := testOptions(d)
	options.CacheBytes = 1 << 20
	l := openManual(t, options)
	entries := []*raft.Log{entryWith(1, 1, 0), entryWith(2, 1, 2, 0, 4), entryWith(3, 1, 4, 2, 0, 4), entryWith(4, 1, 1, 4)}
	check(t, l.Store(one).StoreLogs(entries), l.Close())
	if stored := recordBytesOf(l); stored > 5*largeBytes {
		t.Errorf("%d bytes are stored for four different bodies", stored)
	}
	for _, e := range entries {
		wantEntry(t, openManual(t, testOptions(d.Clone())).Store(one), e)
	}
}

// A start replays all that no snapshot covers, and only old segments make the log ask for one.
func TestSharingFillsSegmentsWhichAreThenFreed(t *testing.T) {
	const entries = 300
	d, asked := disktest.New(1), false
	options := testOptions(d)
	options.WantSnapshot = func(Key) { asked = true }
	l := openManual(t, options)
	s := l.Store(one)
	for index := uint64(1); index <= entries; index++ {
		check(t, s.StoreLog(entryWith(index, 1, 0, 0, 0, 0, 0, 0, 0)))
	}
	if got, want := len(l.segments), entries*7*largeBytes/(maxSharing*testSegmentBytes); got < want {
		t.Fatalf("%d segments, want %d", got, want)
	}
	reclaimAll(t, l)
	if !asked {
		t.Fatal("no snapshot was asked for")
	}
	var kept []Reference
	for index := uint64(1); index < entries; index += 20 {
		kept = append(kept, Reference{First: index, Last: index, Bytes: largeBytes + 16, Mask: []byte{0b100}})
	}
	check(t, takeSnapshot(s, entries, nil, kept...))
	reclaimAll(t, l)
	if used := d.Bytes(); used > 4*testSegmentBytes {
		t.Errorf("%d bytes are on disk", used)
	}
	for _, ref := range kept {
		data, err := s.Body(ref.First)
		if err != nil || !bytes.Equal(trim(data, ref.Mask), trim(entryWith(ref.First, 1, 0, 0).Data, ref.Mask)) {
			t.Fatalf("body %d is %q, %v", ref.First, data, err)
		}
	}
}

// sharedHistory writes entries of replica one whose sources are mostly those of a replica that is then dropped.
func sharedHistory(t *testing.T) (*disktest.Disk, []*segment, replicaModel) {
	d, other := disktest.New(1), group(77)
	l := openManual(t, testOptions(d))
	model := replicaModel{last: 8}.clone()
	for index := uint64(1); index <= model.last; index++ {
		number := 2 * int(index)
		model.entries[index] = entryWith(index, 1, number, number+2)
		check(t, l.Store(other).StoreLog(entryWith(index, 2, number)), l.Store(one).StoreLog(model.entries[index]))
	}
	check(t, l.Drop(other), l.Close())
	return d, l.segments, model
}

func TestAFlippedBitInASourceOrAShortFormIsUndone(t *testing.T) {
	original, segments, model := sharedHistory(t)
	for _, g := range segments {
		for offset := int64(0); offset < g.size; offset += 43 {
			d := original.Clone()
			d.FlipBit(g.path, offset, int(offset%8))
			l := openManual(t, testOptions(d))
			if err := errors.Join(l.Store(one).Verify(), model.compare(l, one), heal(t, l, d, model)); err != nil {
				t.Fatalf("a flip in %s at %d: %v", g.path, offset, err)
			}
		}
	}
}

func TestWorseDamageToASourceOrAShortFormIsRepairedFromAPeer(t *testing.T) {
	original, segments, model := sharedHistory(t)
	peer, g := openManual(t, testOptions(original.Clone())), segments[0]
	random := rand.New(rand.NewPCG(1, 2))
	var fetched uint64
	for range 200 {
		d, offset := original.Clone(), segmentHeaderBytes+random.Int64N(g.size-2*segmentHeaderBytes)
		d.Garble(g.path, offset, 30)
		l := openManual(t, withPeers(d, peer))
		if err := l.Store(one).Verify(); err != nil {
			if damage := damageIn(err); damage == nil || damage.Reason != "bad record header" {
				t.Fatalf("at %d: %v", offset, err)
			}
		} else if err := errors.Join(model.compare(l, one), heal(t, l, d, model)); err != nil {
			t.Fatalf("at %d: %v", offset, err)
		}
		fetched += l.Damage().Fetched
	}
	if fetched < 100 {
		t.Errorf("%d records were fetched", fetched)
	}
}

func TestASharedBodyWithNoGoodCopyCostsOnlyTheMessagesOfItsEntries(t *testing.T) {
	const commandBytes = 10
	options := func(d *disktest.Disk) Options {
		o := testOptions(d)
		o.Outline = func(data []byte) uint32 { return checksum(data[:commandBytes]) }
		o.Blank = func(data []byte) []byte { return data[:commandBytes] }
		return o
	}
	original := disktest.New(1)
	s := openManual(t, options(original)).Store(one)
	entries := []*raft.Log{entryWith(1, 1, 0, 2), entryWith(2, 1, 0), entryWith(3, 1, 2), entryWith(4, 1, 2, 4)}
	check(t, s.StoreLogs(entries))
	for damaged, lost := range map[uint64]map[uint64]bool{1: {1: true, 2: true}, 4: {4: true}} {
		path, offset := whereIs(t, s, damaged)
		d := original.Clone()
		l := openManual(t, options(d))
		d.Garble(path, offset+headerBytes+200, 100)
		check(t, l.Store(one).Verify())
		for _, e := range entries {
			if lost[e.Index] {
				wantBody(t, l.Store(one), e.Index, e.Data[:commandBytes])
			} else {
				wantEntry(t, l.Store(one), e)
			}
		}
	}
}

func TestASourceWithoutItsHeaderStillServesTheOthers(t *testing.T) {
	original, other, shared := disktest.New(1), group(77), entryWith(1, 1, 2)
	l := openManual(t, testOptions(original))
	check(t, l.Store(other).StoreLog(entryWith(1, 2, 2)), l.Store(one).StoreLog(shared))
	path, offset := whereIs(t, l.Store(other), 1)
	d := original.Clone()
	l = openManual(t, testOptions(d))
	d.Garble(path, offset, 30)
	check(t, l.Store(one).Verify())
	wantEntry(t, l.Store(one), shared)
}

func TestASourceThatCannotBeReadForAWhileCostsNoMessage(t *testing.T) {
	original, shared := disktest.New(1), entryWith(1, 1, 2)
	l := openManual(t, testOptions(original))
	check(t, l.Store(group(77)).StoreLog(entryWith(1, 2, 2)), l.Store(one).StoreLog(shared))
	d := original.Clone()
	options := testOptions(d)
	options.Outline = func(data []byte) uint32 { return checksum(data[:10]) }
	options.Blank = func(data []byte) []byte { return data[:10] }
	s := openManual(t, options).Store(one)
	reads := 0
	d.Intercept(func(op disktest.Op, _ string) error {
		if op != disktest.Read {
			return nil
		}
		if reads++; reads == 1 { // the short form
			return nil
		}
		return syscall.EIO
	})
	if damage := damageIn(s.GetLog(1, new(raft.Log))); damage == nil || !damage.transient {
		t.Fatalf("with the source unreadable: %v, after %d reads", damage, reads)
	}
	d.Intercept(nil)
	wantEntry(t, s, shared)
}

func TestARepairedSegmentIsSharedAgain(t *testing.T) {
	d := disktest.New(1)
	o := testOptions(d)
	o.SegmentBytes, o.CacheBytes = 1<<20, 1<<20
	l, random := openManual(t, o), rand.NewChaCha8([32]byte{})
	first := l.head()
	for index := uint64(1); l.head() == first; index++ {
		data := append(binary.BigEndian.AppendUint16(nil, 16<<10), make([]byte, 16<<10)...)
		_, _ = random.Read(data[2:])
		for n := range maxSharing {
			check(t, l.Store(group(n)).StoreLog(&raft.Log{Index: index, Term: 1, Data: data}))
		}
	}
	before := recordBytesOf(l)
	d.FlipBit(first.path, 5000, 1)
	l.reportDamage(first, damageIn(l.scrubSegment(first, first.synced.Load())))
	check(t, l.reclaimer.replaceDamaged())
	if after := recordBytesOf(l); l.Damage().Repaired != 1 || after > before*5/4 {
		t.Errorf("the log has gone from %d bytes to %d: %+v", before, after, l.Damage())
	}
}

func FuzzShortForm(f *testing.F) {
	seed := shortForm{checksum: 7, own: []byte("before, after"), gaps: []gap{{after: 7, length: 30, source: source{location{64, 90}, 5}}}}
	f.Add(seed.encode(), uint32(38), uint32(4))
	f.Fuzz(func(t *testing.T, b []byte, start, length uint32) {
		form, ok := parseShortForm(b, 512)
		if !ok || start > 1<<20 || length == 0 {
			return
		}
		var whole []byte
		own := form.own
		for _, gap := range form.gaps {
			whole, own = append(append(whole, own[:gap.after]...), make([]byte, gap.length)...), own[gap.after:]
		}
		if got := form.ownBytes(start, length); got != nil && !bytes.Equal(got, slice(append(whole, own...), start, length)) {
			t.Errorf("%d bytes from %d of %+v are %q", length, start, form, got)
		}
	})
}
