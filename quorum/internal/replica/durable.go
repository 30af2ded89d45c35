package replica

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/quorum/internal/wal"
	"github.com/warrenmq/warren/router"
)

// Durable is a replica in a Raft group, kept in the node's shared log.
type Durable struct {
	Replica
	Self  cluster.ReplicaID
	Store *wal.Store
	group atomic.Pointer[cluster.Group]

	founders   []cluster.ReplicaID
	oldestPeer uint64

	shipping      sync.Mutex // held while a shipped body is stored
	refusesBodies bool

	halted   atomic.Bool
	replayed atomic.Pointer[replayed] // see ReadContents
}

// ErrLost means, for good, that a message was damaged and that no replica has a good copy.
var ErrLost = wal.ErrLost

// NewDurable returns a replica on its store. It takes part in its group once it is started.
func NewDurable(host Host, q *router.Queue, self cluster.ReplicaID, store *wal.Store) *Durable {
	d := &Durable{Replica: Replica{host: host, id: q.ID, generation: q.Revival.Generation, queue: machine.New()}, Self: self, Store: store, founders: q.Founders}
	// Only a revival's survivor is known to the old group. Those that are added later must listen to the survivor.
	if self.Number < q.Revival.Index {
		d.oldestPeer = q.Revival.Index
	}
	d.log = d
	return d
}

// Start restores the replica's snapshot and joins its group. ship sends a follower the bodies that a
// snapshot refers to. halted, which must not block, says that Halted has become true. A replica that
// halts while it starts has no group, and is no error: that is damage to one queue, not a fault of the node.
func (d *Durable) Start(node *cluster.Node, ship func(context.Context, cluster.ReplicaID, io.Reader) error, halted func()) error {
	group, err := node.Groups.Start(cluster.GroupConfig{
		ID: d.id, Self: d.Self, Founders: d.founders, OldestPeer: d.oldestPeer, FSM: d.FSM(), Storage: d.Store,
		Elider: (*elider)(d), Changed: d.changed, Matched: d.matched, ShipBodies: ship,
		Halted: func(error) {
			d.halted.Store(true)
			halted()
		},
	})
	if err != nil {
		if d.Halted() {
			return nil
		}
		return err
	}
	d.group.Store(group)
	d.changed()
	return nil
}

// FSM is the replica as its Raft group sees it.
func (d *Durable) FSM() raft.FSM { return (*fsm)(d) }

// Group is the replica's Raft group, or nil before Start has returned.
func (d *Durable) Group() *cluster.Group { return d.group.Load() }

// Halted reports whether the replica has left its group, and must be stopped. It could not read an
// entry, or restore a snapshot from its leader.
func (d *Durable) Halted() bool { return d.halted.Load() }

// Stop leaves the group. The store stays as it is.
func (d *Durable) Stop() {
	d.retire()
	d.refuseBodies()
	if group := d.Group(); group != nil {
		group.Stop()
	}
	d.leaders.Wait()
}

func (d *Durable) changed() {
	d.leadership.Lock()
	defer d.leadership.Unlock()
	group := d.Group()
	if group == nil {
		return
	}
	if status := group.Status(); status.Leading {
		d.lead(status.Term)
	} else {
		d.lead(0)
	}
}

func (d *Durable) matched() {
	if l := d.leader.Load(); l != nil && l.awaitsFollower.Load() {
		l.wakeUp()
	}
}

func (d *Durable) propose(data []byte) error { return d.Group().Propose(data) }

func (d *Durable) read(index uint64, once bool) ([]byte, error) {
	body := d.Store.Body
	if once {
		body = d.Store.BodyOnce
	}
	data, err := body(index)
	if entry.BodiesErased(data) {
		return nil, ErrLost
	}
	return data, err
}

func (d *Durable) unchallenged() bool { return d.Group().Unchallenged() }

func (d *Durable) stored(node cluster.NodeID) uint64 {
	stored, _ := d.Group().Match(node)
	return stored
}

func (d *Durable) followerWithin(from, to uint64) bool { return d.Group().FollowerWithin(from, to) }

func (d *Durable) roundTrip() time.Duration { return d.Group().RoundTrip() }

// Stale reports whether enough of the messages that the last snapshot keeps on disk have left the queue
// for a new snapshot to be worth its cost. When the past has given way, any are.
func (d *Durable) Stale() bool {
	const worthASnapshot = 64 << 10
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.gaveWay || min(d.released, d.pinned) >= max(d.pinned/4, worthASnapshot)
}

// GaveWay reports whether the queue's past has been cut for want of disk space since the last snapshot.
func (d *Durable) GaveWay() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.gaveWay
}

// elider keeps the bodies that a node's edge sent from travelling back to that node's replica.
type elider Durable

func (*elider) ElideBodies(data []byte, to cluster.NodeID) []byte {
	return entry.ElideBodies(data, uint64(to))
}

func (e *elider) RestoreBodies(short []byte) []byte {
	return entry.RestoreBodies(short, func(h entry.Header) entry.Sealed { return e.host.Unanswered(e.id, h.First) })
}

// fsm is the replica as raft sees it.
type fsm Durable

func (f *fsm) Apply(l *raft.Log) any {
	f.apply(l.Index, l.Term, entry.UnmarkErased(l.Data))
	if (*Durable)(f).Stale() {
		f.host.Stale(f.id)
	}
	return nil
}

// StoreConfiguration lets raft snapshot right after a change of members.
func (*fsm) StoreConfiguration(uint64, raft.Configuration) {}

func (f *fsm) Snapshot() (raft.FSMSnapshot, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err != nil {
		return nil, f.err
	}
	f.pinned, f.released, f.gaveWay = f.queue.StoredBytes(), 0, false
	return &snapshot{f.queue.References(), f.queue.Capture()}, nil
}

// readSnapshot decodes a snapshot as it reads it, so that only the queue itself takes memory.
func readSnapshot(source io.ReadCloser) (*machine.Queue, error) {
	if err := wal.SkipReferences(source); err != nil {
		return nil, err
	}
	return machine.Read(source)
}

func (f *fsm) Restore(source io.ReadCloser) error {
	queue, err := readSnapshot(source)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.queue, f.pinned, f.released = queue, queue.StoredBytes(), 0
	return nil
}

type snapshot struct {
	references []machine.Reference
	write      func(io.Writer) error
}

func (s *snapshot) Persist(sink raft.SnapshotSink) error {
	references := make([]wal.Reference, len(s.references))
	for i, r := range s.references {
		references[i] = wal.Reference(r)
	}
	if err := wal.WriteReferences(sink, references); err != nil {
		return err
	}
	return s.write(sink)
}

func (*snapshot) Release() {}
