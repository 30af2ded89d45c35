package replica

import (
	"io"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/quorum/internal/wal"
)

// Contents is what one copy of a queue holds.
type Contents struct {
	machine.Depth
	// LastChange is when the last entry of the copy was made, in microseconds. It is 0 if it has none.
	LastChange int64
}

func contentsOf(q *machine.Queue) Contents { return Contents{q.Depth(), q.LastChange()} }

// replayed is the contents of a log that ends at an index.
type replayed struct {
	Contents
	last uint64
}

// Contents is what the replica is known to hold, without a look at its log. After a start that is nothing,
// until a leader says which entries are committed or ReadContents has run.
func (d *Durable) Contents() (c Contents, known bool) {
	group := d.Group()
	if group == nil {
		return c, false
	}
	at := group.Indexes()
	if r := d.replayed.Load(); r != nil && r.last == at.Last && at.Commit < at.Last {
		return r.Contents, true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	c = contentsOf(d.queue)
	return c, c.LastChange != 0 && (d.index > 0 || at.Commit >= at.Last)
}

// ReadContents is what a running replica would hold if its whole log were committed. It may have to read
// that log, so it is for a replica that has no leader.
func (d *Durable) ReadContents() (Contents, error) {
	at := d.Group().Indexes()
	if r := d.replayed.Load(); at.Commit < at.Last && (r == nil || r.last != at.Last) {
		c, err := ReadContents(d.Store)
		if err != nil {
			return c, err
		}
		d.replayed.Store(&replayed{c, at.Last})
	}
	c, _ := d.Contents()
	return c, nil
}

// ReadContents replays all that a store has, committed or not, on a state machine of its own.
func ReadContents(store *wal.Store) (Contents, error) {
	s := &scratch{queue: machine.New()}
	if err := cluster.ReplayGroup(store, s); err != nil {
		return Contents{}, err
	}
	return contentsOf(s.queue), s.err
}

// scratch is a state machine that belongs to no replica.
type scratch struct {
	queue *machine.Queue
	entry entry.Entry
	err   error
}

func (s *scratch) Apply(l *raft.Log) any {
	if s.err == nil {
		s.err = s.entry.Decode(entry.UnmarkErased(l.Data))
	}
	if s.err == nil {
		_, s.err = s.queue.Apply(l.Index, &s.entry)
	}
	return nil
}

func (s *scratch) Restore(source io.ReadCloser) (err error) {
	s.queue, err = readSnapshot(source)
	return err
}

func (*scratch) Snapshot() (raft.FSMSnapshot, error) { return nil, raft.ErrNothingNewToSnapshot }
