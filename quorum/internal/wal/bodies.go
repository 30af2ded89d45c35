package wal

// Body returns an entry's data, or what remains of it if it has been moved or
// shipped. It is there for every entry above the snapshot and every one that the
// snapshot refers to; for the others it may be ErrNoBody. A damaged one is fetched
// from a peer, and is ErrLost for good if none has it.
func (s *Store) Body(index uint64) ([]byte, error) { return lostOr(s.body(index, readOften)) }

// BodyOnce is Body for a reader that is only passing through, and so leaves the cache as it is.
func (s *Store) BodyOnce(index uint64) ([]byte, error) { return lostOr(s.body(index, readOnce)) }

func lostOr(data []byte, err error) ([]byte, error) {
	if isLost(data) {
		return nil, ErrLost
	}
	return data, err
}

// lostBody is stored, moved and shipped in place of a body that is lost. No entry's data is like it.
const lostBody = "\x00lost"

func isLost(data []byte) bool { return string(data) == lostBody }

func (s *Store) body(index uint64, keep bool) ([]byte, error) {
	r, err := s.fetch(index, keep, func() (*extent, *record, error) {
		// A body wins, because the entry that it was shipped to stand in for may be
		// a deposed leader's. So may any below the floor that nothing refers to.
		r := s.spans[classBody].find(index)
		if r == nil && (index > s.floor || s.refersTo(index)) {
			r = s.spans[classEntry].find(index)
		}
		if r == nil {
			return nil, nil, ErrNoBody
		}
		return r, nil, nil
	})
	if err != nil {
		return nil, err
	}
	return r.payload, nil
}

func (s *Store) refersTo(index uint64) bool {
	if s.snapshot != nil && len(s.snapshot.references.within(index, index)) > 0 {
		return true
	}
	for _, reader := range s.readers {
		if len(reader.snapshot.references.within(index, index)) > 0 {
			return true
		}
	}
	return false
}

// PutBody stores the data of a committed entry, shipped ahead of a snapshot that
// refers to it. It waits only for capacity; Sync, or that snapshot, makes it durable.
// It is kept while it is above the snapshot's index or referred to, unless DiscardShipped is called.
func (s *Store) PutBody(index uint64, data []byte) error {
	if err := checkData(index, data); err != nil {
		return err
	}
	r := newRecord(header{kind: kindBody, key: s.key, index: index}, data)
	_, err := s.update(func() error {
		if s.spans[classBody].find(index) != nil || s.spans[classEntry].find(index) != nil {
			s.revision++
		}
		s.write(r)
		return nil
	})
	return err
}
