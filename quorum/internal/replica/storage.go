package replica

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/quorum/internal/wal"
)

const (
	// An entry that Raft cannot be given is tried for again every mendPause, and halts its replica
	// after mendPatience. That leaves time for a snapshot to make it unnecessary.
	mendPause    = 250 * time.Millisecond
	mendPatience = 3 * time.Second
)

// ErrLost means, for good, that a message was damaged and that no replica has a good copy.
var ErrLost = wal.ErrLost

// storage is a replica's store as Raft sees it: one whose reads never fail.
type storage struct {
	*wal.Store
	life context.Context // ends when the replica is stopped
	halt func()          // has the replica stopped; it may be called more than once
}

// GetLog waits for an entry that cannot be read yet. Raft would panic at an error, and act on any entry
// made up in its place, so the only other way out is to end the calling goroutine. Raft's shutdown
// counts on deferred calls alone, which that runs.
func (s storage) GetLog(index uint64, log *raft.Log) error {
	for waited := time.Duration(0); ; waited += mendPause {
		err := s.Store.GetLog(index, log)
		if err == nil || errors.Is(err, raft.ErrLogNotFound) {
			return err
		}
		if waited >= mendPatience {
			s.halt()
		}
		select {
		case <-s.life.Done():
			runtime.Goexit()
		case <-time.After(mendPause):
		}
	}
}
