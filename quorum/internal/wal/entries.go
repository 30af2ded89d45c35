package wal

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/hashicorp/raft"
)

// maxTailBytes is the largest last entry that a replica keeps outside the cache.
// Raft reads that entry for its term on every append, however long the group has
// been idle, and the last entry of an idle group is usually a tiny one.
const maxTailBytes = 256

// appended says that entries from first on are in a batch.
type appended struct {
	first uint64
	batch *batch
}

// FirstIndex is always 0. That stops Raft from reading its oldest entry for a
// metric, and makes its prefix deletes easy to tell.
func (s *Store) FirstIndex() (uint64, error) { return 0, nil }

// LastIndex returns the last entry's index, or 0 if the snapshot has replaced them all.
func (s *Store) LastIndex() (uint64, error) {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	if s.last == s.floor {
		return 0, s.usable()
	}
	return s.last, nil
}

// GetLog reads an entry. Those that a snapshot covers stay until their space is
// reclaimed, so a follower that is a little behind needs no snapshot.
// AppendedAt, which feeds only Raft's metrics, is not kept.
func (s *Store) GetLog(index uint64, entry *raft.Log) error {
	r, err := s.fetch(index, readOften, func() (*extent, *record, error) {
		if index <= s.floor || index > s.last {
			return nil, nil, raft.ErrLogNotFound
		}
		if index == s.last && s.tail != nil {
			return nil, s.tail, nil
		}
		return s.spans[classEntry].find(index), nil, nil
	})
	if err != nil && s.compacted(index) {
		return raft.ErrLogNotFound
	} else if err != nil {
		return err
	}
	*entry = raft.Log{Index: index, Term: r.term, Type: raft.LogType(r.entryType), Data: r.payload}
	return nil
}

func (s *Store) compacted(index uint64) bool {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	return index <= s.floor
}

// StoreLog durably appends an entry.
func (s *Store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

// StoreLogs durably appends consecutive entries, in place of any from the first one's index on.
func (s *Store) StoreLogs(entries []*raft.Log) error {
	b, err := s.append(entries)
	if err != nil {
		return err
	}
	return b.wait()
}

// StoreLogsLazily is StoreLogs without the wait. The entries can be read at once.
func (s *Store) StoreLogsLazily(entries []*raft.Log) error {
	_, err := s.append(entries)
	return err
}

// WaitDurable returns when the entries stored so far are durable up to index.
func (s *Store) WaitDurable(index uint64) error {
	s.log.mu.Lock()
	err, appends := s.log.err, s.appends
	s.log.mu.Unlock()
	switch {
	case err != nil:
		return err
	case index >= appends[1].first:
		return appends[1].batch.wait()
	case index >= appends[0].first:
		return appends[0].batch.wait()
	default:
		return nil
	}
}

func (s *Store) append(entries []*raft.Log) (*batch, error) {
	records, err := s.entryRecords(entries)
	if err != nil {
		return nil, err
	}
	return s.update(func() error {
		for len(records) > 0 && records[0].index <= s.snapshotIndex() {
			records = records[1:] // committed, so the snapshot already has their effect
		}
		if len(records) == 0 {
			return nil
		}
		first := records[0].index
		if first > s.last+1 {
			return fmt.Errorf("entry %d would leave a gap after entry %d", first, s.last)
		}
		s.truncate(first)
		for _, r := range records {
			s.write(r)
		}
		s.setLast(records[len(records)-1])
		if latest := &s.appends[1]; latest.batch == s.written {
			latest.first = min(latest.first, first)
		} else {
			s.appends = [2]appended{*latest, {first, s.written}}
		}
		return nil
	})
}

// entryRecords checks and checksums entries, outside the lock.
func (s *Store) entryRecords(entries []*raft.Log) ([]*record, error) {
	records := make([]*record, len(entries))
	for i, entry := range entries {
		if err := checkData(entry.Index, entry.Data); err != nil {
			return nil, err
		}
		if entry.Index != entries[0].Index+uint64(i) {
			return nil, fmt.Errorf("entry %d does not follow entry %d", entry.Index, entries[i-1].Index)
		}
		if entry.Type > raft.LogConfiguration {
			return nil, fmt.Errorf("entry %d has the unknown type %d", entry.Index, entry.Type)
		}
		if len(entry.Extensions) > 0 {
			return nil, errors.New("the log does not store entry extensions")
		}
		h := header{kind: kindEntry, entryType: uint8(entry.Type), key: s.key, index: entry.Index, term: entry.Term}
		h.outline = s.log.options.Outline(entry.Data)
		records[i] = newRecord(h, entry.Data)
	}
	return records, nil
}

func checkData(index uint64, data []byte) error {
	if index == 0 || index > maxIndex {
		return fmt.Errorf("%d is not an entry's index", index)
	}
	if len(data) > maxPayloadBytes {
		return fmt.Errorf("entry %d has %d bytes; the limit is %d", index, len(data), maxPayloadBytes)
	}
	return nil
}

func (s *Store) setLast(r *record) {
	s.last, s.tail = r.index, nil
	if len(r.payload) <= maxTailBytes {
		// A copy, as the payload may be a slice of a large buffer.
		s.tail = &record{header: r.header, payload: bytes.Clone(r.payload)}
	}
}

// truncate forgets the entries from first on, and reports whether there were any.
func (s *Store) truncate(first uint64) bool {
	if first > s.last {
		return false
	}
	s.spans[classEntry].cut(first, s.last)
	s.last, s.tail = first-1, nil
	s.needsChanged()
	return true
}

// DeleteRange deletes a suffix of the entries, and shares the next write's sync.
// A prefix (first is 0) is ignored: the log itself decides when those go.
func (s *Store) DeleteRange(first, last uint64) error {
	if first == 0 {
		return nil
	}
	_, err := s.update(func() error {
		if last < s.last {
			return fmt.Errorf("entries %d to %d are not a suffix of a log that ends at %d", first, last, s.last)
		}
		if s.truncate(max(first, s.snapshotIndex()+1)) {
			s.writeState()
		}
		return nil
	})
	return err
}
