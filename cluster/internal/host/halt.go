package host

import (
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// A failed read of an entry is tried again every readRetryPause, and halts its replica after
	// readTimeout. That leaves the Storage time to repair the entry, or to replace it with a snapshot.
	readRetryPause = 250 * time.Millisecond
	readTimeout    = 3 * time.Second
)

// halt takes a replica that cannot go on out of its group, and asks its owner to stop it.
func (g *Group) halt(cause error) {
	if g.stopped() {
		return
	}
	g.cancel(cause)
	g.host.log.Error("a replica cannot go on, and has left its group", "group", g.config.ID, "error", cause)
	g.config.Halted(cause)
}

// stopped reports whether the replica has halted, or Stop has been called. From then on raft is cut
// off, though it runs until it is shut down:
//
//   - the transport sends no entries or snapshots, and the inbox passes on no answer of raft's;
//   - the Storage is given no entries and deletes none;
//   - the FSM is given no entries, and takes no snapshot.
//
// Those are all the ways in which an entry that raft has read can have an effect.
func (g *Group) stopped() bool { return g.ctx.Err() != nil }

// GetLog never fails for an entry that exists, because raft panics if it cannot read one that it is to
// apply. Nor can it wait for ever, because raft's shutdown waits for it. So when it has to give up, it
// first cuts raft off and then returns a placeholder, which can reach nothing.
func (s *store) GetLog(index uint64, entry *raft.Log) error {
	err := s.read(index, entry)
	if err != nil && s.group.stopped() {
		*entry = raft.Log{Index: index, Type: raft.LogNoop}
		return nil
	}
	return err
}

// read is the Storage's GetLog with retries. If the replica can halt, any error but
// raft.ErrLogNotFound means that it has stopped.
func (s *store) read(index uint64, entry *raft.Log) error {
	g := s.group
	for waited := time.Duration(0); !g.stopped(); waited += readRetryPause {
		err := s.Storage.GetLog(index, entry)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, raft.ErrLogNotFound):
			return raft.ErrLogNotFound // raft compares it with ==
		case g.config.Halted == nil:
			return err
		case waited >= readTimeout:
			g.halt(fmt.Errorf("read entry %d: %w", index, err))
			return err
		}
		select {
		case <-g.ctx.Done():
		case <-time.After(readRetryPause):
		}
	}
	return ErrStopped
}
