package boltstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk"
)

// A snapshot is the latest one, which is all that a store keeps. raft.FileSnapshotStore has no checksum on
// the index and the configuration, passes over what it cannot read, and cannot draw on the disk's reserve.
type snapshot struct {
	Meta  raft.SnapshotMeta
	State []byte
}

// readSnapshot returns the zero snapshot if there has never been one.
func (s *Store) readSnapshot() (snapshot, error) {
	sealed, err := disk.ReadFile(s.config.Disk, s.path(snapshotFile))
	if errors.Is(err, fs.ErrNotExist) && s.snapshot.Load().Index == 0 {
		return snapshot{}, nil
	} else if err != nil {
		return snapshot{}, readError(snapshotFile, err)
	}
	return decode[snapshot](snapshotFile, sealed)
}

func (s *Store) writeSnapshot(taken snapshot) error {
	if taken.Meta.Index < max(s.snapshot.Load().Index, 1) {
		return nil // there is none, or a later one was installed meanwhile, to which the log may not lead
	}
	taken.Meta.Size = int64(len(taken.State))
	if err := disk.ReplaceFile(s.config.Disk, s.path(snapshotFile), encode(taken)); err != nil {
		return err
	}
	meta := taken.Meta
	s.snapshot.Store(&meta)
	return nil
}

// List implements raft.SnapshotStore.
func (s *Store) List() ([]*raft.SnapshotMeta, error) {
	if latest := *s.snapshot.Load(); latest.Index > 0 {
		return []*raft.SnapshotMeta{&latest}, nil
	}
	return nil, nil
}

// Open implements raft.SnapshotStore. It returns the latest snapshot, whatever the ID: Raft goes by the
// description that is returned here.
func (s *Store) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	s.writing.Lock() // Windows cannot replace a file that is being read
	defer s.writing.Unlock()
	latest, err := read(s, s.readSnapshot)
	return &latest.Meta, io.NopCloser(bytes.NewReader(latest.State)), err
}

// Create implements raft.SnapshotStore.
func (s *Store) Create(version raft.SnapshotVersion, index, term uint64, c raft.Configuration, cIndex uint64, _ raft.Transport) (raft.SnapshotSink, error) {
	k := &sink{id: fmt.Sprintf("%d-%d", term, index)}
	meta := raft.SnapshotMeta{Version: version, ID: k.id, Index: index, Term: term, Configuration: c.Clone(), ConfigurationIndex: cIndex}
	k.save = sync.OnceValue(func() error { return s.write(func() error { return s.writeSnapshot(snapshot{meta, k.Bytes()}) }) })
	return k, nil
}

// A sink gathers a snapshot in memory, and saves it when it is closed.
type sink struct {
	bytes.Buffer
	id   string
	save func() error // saves only once, since Raft closes a sink twice
}

func (k *sink) ID() string    { return k.id }
func (k *sink) Close() error  { return k.save() }
func (k *sink) Cancel() error { return nil }
