package host

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/semaphore"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

const (
	// never is the length of raft's own timers.
	never = 10 * 365 * 24 * time.Hour
	// Raft bounds its batches and queues by count, and a queue's entries are large.
	queueBatchEntries    = 16
	metadataBatchEntries = 64
	// trailingEntries is how far a follower can lag a snapshot without needing it, on a Storage that
	// obeys raft's compaction.
	trailingEntries = 1024
)

// GroupConfig describes a replica.
type GroupConfig struct {
	ID   GroupID
	Self ReplicaID
	// Founders is the group's first membership, the same on every replica for good. It is
	// bootstrapped if Self is among them and Storage is empty. Founders[0] is the preferred leader
	// whenever logs are equal.
	Founders []ReplicaID
	// OldestPeer is the lowest Number of a replica that this one listens to. To the others it seems not to run.
	// It keeps the members of a group from one that ForceSoleVoter has taken out of it.
	OldestPeer uint64
	// FSM may also be a raft.BatchingFSM or a raft.ConfigurationStore. Entries do not carry
	// AppendedAt or Extensions to followers.
	FSM     raft.FSM
	Storage Storage
	// Elider is optional.
	Elider BodyElider
	// Changed must not block. It says that Status, CaughtUp or Leaderless may have changed, and can
	// be called before Start returns.
	Changed func()
	// Matched is optional and must not block. On the leader, it says that a follower has stored more entries.
	Matched func()
	// Halted says that the replica cannot read an entry, or restore a snapshot that it was sent. It has left
	// its group, and must be stopped. Halted must not block, and can be called twice, or before Start returns.
	// Without Halted, an error from the Storage's GetLog goes to raft, which may panic.
	Halted func(cause error)
	// ShipBodies is optional. It runs on the leader before a snapshot is offered to a follower.
	// snapshot is the reader that Storage.Open returned, still open. It must not be read from.
	ShipBodies func(ctx context.Context, to ReplicaID, snapshot io.Reader) error
}

// Status is a replica's view of who leads. A leader that is cut off may be deposed without knowing it.
type Status struct {
	Leading bool
	Term    uint64
	Leader  mesh.NodeID // 0 if none is known, or it is suspected
}

// A Group is this node's replica of a Raft group.
type Group struct {
	host   *Host
	config GroupConfig
	raft   *raft.Raft
	store  *store
	inbox  inbox
	ctx    context.Context // ends at Stop, or when the replica halts; see stopped
	cancel context.CancelCauseFunc
	stop   sync.Once

	// leader is nil unless raft leads. It changes on raft's main goroutine, in step with raft's state.
	leader     atomic.Pointer[leaderState]
	members    atomic.Pointer[membership] // the latest, which may not be committed
	leaderless atomic.Bool

	home         atomic.Uint64             // the preferred node, or 0
	balancing    atomic.Bool               // the monitor is transferring the leadership
	balanceAfter atomic.Pointer[time.Time] // it does not try again before then

	// snapshotting keeps a local snapshot apart from an install, after which it could move the
	// snapshot's index back (hashicorp/raft#248).
	snapshotting     *semaphore.Weighted
	snapshotsSending atomic.Int32

	mu        sync.Mutex // guards what follows, and the followers of a leadership
	calls     []*call
	heard     heard
	resigned  uint64 // no leader of this term or an earlier one still leads
	candidacy candidacy
}

// heard is what a follower last heard from a leader.
type heard struct {
	leader   ReplicaID
	term     uint64
	caughtUp bool
}

func openGroup(h *Host, config GroupConfig) (*Group, error) {
	g := &Group{host: h, config: config, snapshotting: semaphore.NewWeighted(1)}
	g.ctx, g.cancel = context.WithCancelCause(context.Background())
	g.inbox.init(g)
	if err := g.startRaft(); err != nil {
		g.cancel(err)
		return nil, err
	}
	g.loadMembers()
	// A filter runs on raft's own goroutine, so unlike a channel it is never late and drops nothing.
	g.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		if state, ok := o.Data.(raft.RaftState); ok {
			g.entered(state)
		}
		return false
	}))
	return g, nil
}

func (g *Group) startRaft() error {
	var err error
	g.store, err = openStore(g)
	if err != nil {
		return err
	}
	fsm := newStateMachine(g)
	g.raft, err = raft.NewRaft(g.raftConfig(), fsm, g.store, g.store, g.store, transport{g})
	if err != nil {
		return errors.Join(err, fsm.restoreErr)
	}
	// The replica may have halted while raft read its log.
	err = cmp.Or(context.Cause(g.ctx), checkServers(g.raft.GetConfiguration().Configuration()))
	if err != nil {
		_ = g.raft.Shutdown().Error() // always nil
	}
	return err
}

func (g *Group) raftConfig() *raft.Config {
	batch := queueBatchEntries
	if g.config.ID == MetadataGroup {
		batch = metadataBatchEntries
	}
	return &raft.Config{
		ProtocolVersion:    raft.ProtocolVersionMax,
		LocalID:            g.config.Self.serverID(),
		HeartbeatTimeout:   never,
		ElectionTimeout:    never,
		CommitTimeout:      never,
		LeaderLeaseTimeout: never,
		SnapshotInterval:   never,
		SnapshotThreshold:  math.MaxUint64,
		TrailingLogs:       trailingEntries,
		MaxAppendEntries:   batch,
		BatchApplyCh:       true,
		PreVoteDisabled:    true, // the supervisor's pre-vote is the pre-vote
		NoLegacyTelemetry:  true,
		Logger:             g.host.raftLog,
	}
}

func (g *Group) loadMembers() {
	g.members.Store(membershipOf(g.raft.GetConfiguration().Configuration()))
}

// entered follows raft into a new state.
func (g *Group) entered(state raft.RaftState) {
	var next *leaderState
	if state == raft.Leader {
		next = newLeaderState(g)
	}
	last := g.leader.Swap(next)
	if last != nil {
		last.end()
	}
	if next != nil {
		g.host.needsBalancing.Store(true)
	}
	g.mu.Lock()
	g.candidacy.entered(g.ctx, state)
	g.mu.Unlock()
	g.changed()
}

// changed tells the owner and the supervisor to look at the replica again.
func (g *Group) changed() {
	g.host.supervisor.look(g)
	g.notify()
}

func (g *Group) notify() {
	if g.config.Changed != nil {
		g.config.Changed()
	}
}

// Status says who leads.
func (g *Group) Status() Status {
	if l := g.leader.Load(); l != nil {
		return Status{Leading: true, Term: l.term, Leader: g.config.Self.Node}
	}
	term, heard := g.following()
	return Status{Term: term, Leader: heard.leader.Node}
}

// following returns the current term, and what was heard from its leader unless that one has
// resigned or is suspected.
func (g *Group) following() (uint64, heard) {
	g.mu.Lock()
	term, last, resigned := g.store.term.Load(), g.heard, g.resigned
	g.mu.Unlock()
	if last.term != term || term <= resigned || !g.host.working(last.leader.Node) {
		return term, heard{}
	}
	return term, last
}

// hear records a request of the current term's leader.
func (g *Group) hear(h heard) {
	g.mu.Lock()
	last := g.heard
	g.heard = h
	g.candidacy.attempts = 0
	g.mu.Unlock()
	if last.term != h.term {
		g.changed()
	} else if last != h {
		g.notify()
	}
}

// forget records that the leader of a term leads no longer. Its appends may still be on their way.
func (g *Group) forget(term uint64) {
	g.mu.Lock()
	news := term > g.resigned
	g.resigned = max(g.resigned, term)
	g.mu.Unlock()
	if news {
		g.changed()
	}
}

// CaughtUp reports whether this is a voter that leads, or that holds all that its live leader had
// committed when last heard.
func (g *Group) CaughtUp() bool {
	_, heard := g.following()
	return (g.leader.Load() != nil || heard.caughtUp) && g.members.Load().votes(g.config.Self)
}

// Leaderless reports whether the supervisor has, for a second or more, found no majority to elect a leader.
func (g *Group) Leaderless() bool { return g.leaderless.Load() && g.Status().Leader == 0 }

// Propose queues an entry and returns without waiting for its commit: the FSM sees the outcome.
// data must never change afterwards. An error means that the leadership of this term is over or
// ending, and that a call of Changed follows. Propose blocks while raft's short queue is full, so
// the FSM's own methods must not call it.
func (g *Group) Propose(data []byte) error {
	l := g.leader.Load()
	if l == nil || !l.admit() {
		return ErrNotLeading
	}
	// The future is dropped: one that is queued at shutdown never resolves (hashicorp/raft#498).
	g.raft.Apply(data, 0)
	if l.ctx.Err() != nil {
		return ErrNotLeading
	}
	return nil
}

// Match returns, on the leader, the last entry that the follower on a node has stored in this term and
// the last one on its way there. Both are 0 if there is no such follower.
func (g *Group) Match(node mesh.NodeID) (stored, sent uint64) {
	l := g.leader.Load()
	if l == nil {
		return 0, 0
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, f := range l.followers {
		// A node can have two entries while its replica is replaced. The old one is not running.
		if f.id.Node == node && f.sent >= sent {
			stored, sent = f.stored.index, f.sent
		}
	}
	return stored, sent
}

// FollowerWithin reports whether, on the leader, a follower on a healthy node has stored an entry from one index
// up to, but not as far as, another.
func (g *Group) FollowerWithin(from, to uint64) bool {
	l := g.leader.Load()
	if l == nil {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.ContainsFunc(l.followers, func(f *follower) bool {
		peer := g.host.mesh.Peer(f.id.Node)
		return peer.Alive && peer.Condition == mesh.Healthy && max(from, 1) <= f.stored.index && f.stored.index < to
	})
}

// RoundTrip is how long the network takes to reach a majority of the voters and return.
func (g *Group) RoundTrip() time.Duration {
	voters := g.members.Load().voters
	times := make([]time.Duration, 0, 8)
	for _, id := range voters {
		if peer := g.host.mesh.Peer(id.Node); peer.Alive {
			times = append(times, peer.RoundTrip)
		}
	}
	if len(times) < majority(len(voters)) {
		return 0
	}
	slices.Sort(times)
	return times[majority(len(voters))-1]
}

// Snapshot takes a snapshot now; none is ever taken unasked. It returns ErrSnapshotBusy while one is
// being sent, installed or taken, and raft.ErrNothingNewToSnapshot if nothing was applied since Start.
func (g *Group) Snapshot() error {
	// A newer snapshot would leave the receiver of the one being sent behind again.
	if g.snapshotsSending.Load() > 0 {
		return ErrSnapshotBusy
	}
	if ok := g.snapshotting.TryAcquire(1); !ok {
		return ErrSnapshotBusy
	}
	defer g.snapshotting.Release(1)
	if g.stopped() {
		return ErrStopped
	}
	if err := g.raft.Snapshot().Error(); err != nil {
		return err
	}
	return g.store.loadSnapshot()
}

// Stop releases whatever is parked and ends the replica. It waits only for calls into the Storage, the
// FSM and ShipBodies that have begun, and makes none afterwards.
func (g *Group) Stop() {
	g.stop.Do(func() {
		g.cancel(ErrStopped)
		_ = g.raft.Shutdown().Error() // always nil
		g.inbox.close()
		_ = g.snapshotting.Acquire(context.Background(), 1) // cannot fail
		defer g.snapshotting.Release(1)
		g.entered(raft.Shutdown) // raft may have won an election while it shut down
		g.host.release(g.config.ID)
	})
}

func (g *Group) addressTo(id ReplicaID) address {
	return address{group: g.config.ID, to: id.Number, from: g.config.Self.Number}
}

// send addresses a message to another replica, and is otherwise Host.send.
func (g *Group) send(to ReplicaID, m *message) (queued bool) {
	m.address = g.addressTo(to)
	return g.host.send(to.Node, m)
}
