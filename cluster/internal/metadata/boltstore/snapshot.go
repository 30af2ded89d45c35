package boltstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/hashicorp/raft"
)

// A snapshot is the latest one, which is all that a store keeps.
//
// raft.FileSnapshotStore would not do. It has no checksum on a snapshot's index and configuration, passes
// over a snapshot that it cannot read, and cannot draw on the disk's reserve.
type snapshot struct {
	meta  raft.SnapshotMeta // without ID and Size
	state []byte
}

func (s *snapshot) describe() *raft.SnapshotMeta {
	meta := s.meta
	meta.ID, meta.Size = fmt.Sprintf("%d-%d", meta.Term, meta.Index), int64(len(s.state))
	meta.Configuration = meta.Configuration.Clone()
	return &meta
}

// List implements raft.SnapshotStore.
func (s *Store) List() ([]*raft.SnapshotMeta, error) {
	if latest := s.content.Load().snapshot; latest != nil {
		return []*raft.SnapshotMeta{latest.describe()}, nil
	}
	return nil, nil
}

// Open implements raft.SnapshotStore. It returns the latest snapshot, whatever the ID: Raft goes by the
// description that is returned here.
func (s *Store) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	latest := s.content.Load().snapshot
	if latest == nil {
		return nil, nil, errors.New("the metadata has no snapshot")
	}
	return latest.describe(), io.NopCloser(bytes.NewReader(latest.state)), nil
}

// Create implements raft.SnapshotStore.
func (s *Store) Create(version raft.SnapshotVersion, index, term uint64, configuration raft.Configuration,
	configurationIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	taken := &snapshot{meta: raft.SnapshotMeta{
		Version: version, Index: index, Term: term, Configuration: configuration.Clone(), ConfigurationIndex: configurationIndex,
	}}
	return &sink{snapshot: taken, save: sync.OnceValue(func() error { return s.saveSnapshot(taken) })}, nil
}

// saveSnapshot replaces the snapshot's file, and then notes its index in the state record, so that the
// file is missed if it is lost.
func (s *Store) saveSnapshot(taken *snapshot) error {
	return s.write(func() error {
		next := *s.content.Load()
		if taken.meta.Index < next.snapshotIndex() {
			return nil // a later one was installed meanwhile, and the log may no longer lead from this one to it
		}
		if err := s.files.writeSnapshot(taken); err != nil {
			return err
		}
		next.snapshot = taken
		return s.commitState(next)
	})
}

// A sink gathers a snapshot in memory, and saves it when it is closed.
type sink struct {
	snapshot *snapshot
	save     func() error // saves only once, since Raft closes a sink twice
}

func (s *sink) ID() string    { return s.snapshot.describe().ID }
func (s *sink) Close() error  { return s.save() }
func (s *sink) Cancel() error { return nil }

func (s *sink) Write(b []byte) (int, error) {
	s.snapshot.state = append(s.snapshot.state, b...)
	return len(b), nil
}
