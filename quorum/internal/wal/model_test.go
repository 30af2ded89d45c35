package wal

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/hashicorp/raft"
)

// A replicaModel is what a Store must hold, kept in the plainest way.
type replicaModel struct {
	dropped   bool
	vote      string
	last      uint64
	entries   map[uint64]*raft.Log // all that may be served
	installed uint64               // none up to here may be
	snapshot  snapshotModel
	shipped   map[uint64][]byte
}

type snapshotModel struct {
	index   uint64
	content []byte
	live    map[uint64]liveEntry
}

type liveEntry struct{ data, mask []byte }

func (m replicaModel) clone() replicaModel {
	entries, shipped := make(map[uint64]*raft.Log), make(map[uint64][]byte)
	maps.Copy(entries, m.entries)
	maps.Copy(shipped, m.shipped)
	m.entries, m.shipped = entries, shipped
	return m
}

func (m *replicaModel) truncate(first uint64) {
	maps.DeleteFunc(m.entries, func(index uint64, _ *raft.Log) bool { return index >= first })
	m.last = first - 1
}

// references joins whole neighbours into ranges.
func (m snapshotModel) references() []Reference {
	var refs []Reference
	for _, index := range slices.Sorted(maps.Keys(m.live)) {
		e := m.live[index]
		size := uint64(len(trim(e.data, e.mask)))
		if n := len(refs) - 1; n >= 0 && e.mask == nil && refs[n].Mask == nil && refs[n].Last+1 == index {
			refs[n].Last, refs[n].Bytes = index, refs[n].Bytes+size
		} else {
			refs = append(refs, Reference{First: index, Last: index, Bytes: size, Mask: e.mask})
		}
	}
	return refs
}

func (m replicaModel) liveBytes() int64 {
	total := 256 + int64(len(m.snapshot.content))
	for _, e := range m.snapshot.live {
		total += headerBytes + 16 + int64(len(trim(e.data, e.mask)))
	}
	for index, e := range m.entries {
		if index > m.snapshot.index {
			total += headerBytes + int64(len(e.Data))
		}
	}
	for _, data := range m.shipped {
		total += headerBytes + int64(len(data))
	}
	return total
}

// compare returns how the replica differs from the model, if it does.
func (m replicaModel) compare(l *Log, key Key) error {
	if m.dropped {
		if slices.Contains(l.Keys(), key) {
			return errors.New("it was dropped, and is listed")
		}
		return nil
	}
	s := l.Store(key)
	if vote, err := s.Get([]byte("Vote")); err != nil || string(vote) != m.vote {
		return fmt.Errorf("vote %q, want %q: %w", vote, m.vote, err)
	}
	if err := m.compareEntries(s); err != nil {
		return err
	}
	for index, want := range m.shipped {
		if got, err := s.Body(index); err != nil || !bytes.Equal(got, want) {
			return fmt.Errorf("shipped body %d is %q, want %q: %w", index, got, want, err)
		}
	}
	list, err := s.List()
	if err != nil || len(list) != int(min(m.snapshot.index, 1)) {
		return fmt.Errorf("%d snapshots: %w", len(list), err)
	}
	if len(list) == 0 {
		return nil
	}
	meta, reader, err := s.Open(list[0].ID)
	if err != nil {
		return err
	}
	defer reader.Close()
	if meta.Index != m.snapshot.index || !reflect.DeepEqual(meta.Configuration, testConfiguration) {
		return fmt.Errorf("snapshot %+v, want index %d", meta, m.snapshot.index)
	}
	return m.snapshot.compare(reader.(*Snapshot))
}

func (m replicaModel) compareEntries(s *Store) error {
	last, err := s.LastIndex()
	if replaced := last == 0 && m.last == m.snapshot.index; err != nil || last != m.last && !replaced {
		return fmt.Errorf("last index %d, want %d: %w", last, m.last, err)
	}
	for index := m.last + 3; index > 0; index-- {
		var got raft.Log
		err := s.GetLog(index, &got)
		want := m.entries[index]
		switch {
		case err == raft.ErrLogNotFound && index != last && (index > m.last || index <= m.snapshot.index): //nolint:errorlint // as Raft compares
		case err != nil:
			return fmt.Errorf("entry %d: %w", index, err)
		case want == nil || index <= m.installed || !sameEntry(&got, want):
			return fmt.Errorf("entry %d is %+v, want %+v", index, got, want)
		}
	}
	return nil
}

func (m snapshotModel) compare(reader *Snapshot) error {
	if content, err := snapshotContent(reader); err != nil || !bytes.Equal(content, m.content) {
		return fmt.Errorf("the snapshot has %d bytes, want %d others: %w", len(content), len(m.content), err)
	}
	rest := slices.Sorted(maps.Keys(m.live))
	err := reader.Bodies(0, func(index uint64, data []byte) error {
		if e := m.live[index]; len(rest) == 0 || index != rest[0] || !bytes.Equal(data, trim(e.data, e.mask)) {
			return fmt.Errorf("body %d is %q; want the first of %v, from %q", index, data, rest, e.data)
		}
		rest = rest[1:]
		return nil
	})
	if err == nil && len(rest) > 0 {
		return fmt.Errorf("bodies %v are missing", rest)
	}
	return err
}
