package wal

import (
	"errors"
	"io"
	"path/filepath"
	"slices"

	"github.com/hashicorp/raft"
)

// lossFile exists from when records are found to have vanished until Resolve has marked the replicas.
const lossFile = "in-doubt" // the name is stored

// integrity is how far a replica's records can be relied on. It is stored in the replica's state.
type integrity uint8

const (
	sound integrity = iota
	// suspect means that the replica may have lost entries or votes, though what is left fits together.
	// It must not take part in a group that has other replicas.
	suspect
	// broken means that its state, its snapshot's references or entries after that snapshot are gone.
	broken
)

var (
	// ErrSuspect means that a replica may have lost records that it had synced.
	ErrSuspect = errors.New("the replica may have lost synced records")
	// ErrBroken means that a replica has lost records without which it cannot run.
	ErrBroken = errors.New("the replica has lost its state, its snapshot or entries after that")
)

func (f *files) lossMarked() (bool, error) {
	names, err := f.fs.List(f.dir)
	return slices.Contains(names, lossFile), err
}

func (f *files) markLoss() error {
	file, err := f.fs.Create(filepath.Join(f.dir, lossFile))
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close(), f.fs.SyncDir(f.dir))
}

// Resolve is told every replica that the node should have. If records have vanished from the log, all of
// these become suspect: also one of which there is no trace, as it may have had nothing but those.
// Replicas that are made afterwards are sound.
func (l *Log) Resolve(keys []Key) error {
	b, err := l.markSuspect(keys)
	if b == nil {
		return err
	}
	if err := b.wait(); err != nil {
		return err
	}
	f := l.files
	if err := l.fail(errors.Join(f.remove(filepath.Join(f.dir, lossFile)), f.fs.SyncDir(f.dir))); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lossPending = false
	l.reclaimer.wake()
	return nil
}

// markSuspect returns nil if no loss is pending.
func (l *Log) markSuspect(keys []Key) (*batch, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.awaitCapacity(); err != nil || !l.lossPending {
		return nil, err
	}
	for _, key := range keys {
		l.store(key)
	}
	for _, s := range l.stores {
		if !s.dropped && s.integrity == sound {
			s.integrity = suspect
			s.writeState()
		}
	}
	return l.writeCatalog(), nil // which no longer lists what is missing
}

// Verify returns nil if Raft can start on the replica, and repairs what it can for that. Otherwise it
// returns ErrSuspect, ErrBroken, a *DamageError, or a failure that says nothing about the data.
func (s *Store) Verify() error {
	s.log.mu.Lock()
	integrity, lossPending, hasSnapshot := s.integrity, s.log.lossPending, s.snapshot != nil
	first, last := min(s.snapshotIndex()+1, s.last), s.last // Raft reads the last entry, covered or not
	s.log.mu.Unlock()
	switch {
	case integrity == broken:
		return ErrBroken
	case integrity == suspect || lossPending:
		return ErrSuspect
	}
	if hasSnapshot {
		_, snapshot, err := s.Open("")
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, snapshot)
		if err := errors.Join(err, snapshot.Close()); err != nil {
			return err
		}
	}
	for index := first; index <= last; index++ {
		if err := s.GetLog(index, new(raft.Log)); err != nil && !errors.Is(err, raft.ErrLogNotFound) {
			return err
		}
	}
	return nil
}

// Salvage makes a suspect replica sound again. It is for one that has no peer, and so no election to mislead.
// Bodies that its snapshot refers to and that have vanished become ErrLost. It returns the last entry left.
func (s *Store) Salvage() (last uint64, err error) {
	err = s.commit(func() error {
		last = s.last
		if s.integrity != suspect {
			return nil
		}
		if s.snapshot != nil {
			for _, ref := range s.snapshot.references {
				for index := ref.First; index <= ref.Last; index++ {
					if s.spans[classBody].find(index) == nil && s.spans[classEntry].find(index) == nil {
						s.write(newRecord(header{kind: kindBody, key: s.key, index: index}, []byte(lostBody)))
					}
				}
			}
		}
		s.integrity = sound
		s.writeState()
		return nil
	})
	return last, err
}
