// Package metadata keeps the state that every node holds a copy of: the members,
// and the sections that the components mount. It is one Raft group, with a log of its own.
//
// Beside Raft, every node reports to the leader what it has applied, forwards
// its proposals there, and asks it for leases. The leader sends each committed
// entry straight to the members, and tells them the barrier: the index up to
// which every node with a lease has applied the log. With up to three voters a
// follower need not wait for that entry: its own copy and the leader's are a majority.
//
// Invariants:
//   - A proposal takes effect at most once, however often it is resent.
//   - A node with a lease has applied every change that was answered on any node.
//   - A node with a lease has its present feature level and zone on record.
//   - The cluster's feature level never falls, and rises only to one that every member has on record.
//   - The state machine stops for good at the first thing that it does not know, and then takes no snapshot.
package metadata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/cluster/internal/host"
	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/cluster/internal/metadatapb"
	"github.com/warrenmq/warren/cluster/internal/strictpb"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/work"
)

const (
	maxCommandBytes = 64 << 20
	// outOfTouchAfter is how long a node goes without a new lease before that counts as more than a pause.
	outOfTouchAfter = 3 * time.Second
)

var errClosed = errors.New("the node is stopping")

// Config is what a Group needs of its node.
type Config struct {
	Dir         string
	Name, Zone  string // valid UTF-8
	Incarnation uint64
	// Member says that the node has a cluster, and so must have a log.
	Member bool
	// Alone says that the node knows of no other, from which it could get the metadata again.
	Alone bool
	Disk  *disk.Reserve
	Mesh  *mesh.Mesh
	Host  *host.Host
	// SawLevel is told each feature level that the state machine reaches, before anyone can see it. It
	// is told again after a restart, and not in Replay. An error stops the machine.
	SawLevel func(mesh.FeatureLevel) error
	// Fail, which must not block, is told why the node cannot go on.
	Fail   func(error)
	Logger *slog.Logger
}

// A Group is this node's part in the metadata group.
type Group struct {
	config Config
	self   mesh.NodeID
	opened time.Time
	// wallOffset is added to the wall clock. With it, tests show a holder what a suspended machine sees.
	wallOffset atomic.Int64
	store      *store
	machine    *machine
	states     *memberStates
	proposals  proposals
	banned     int // how many of the replaced IDs the mesh knows; under machine.mu

	// Set by Start, before started.
	founders []Member
	replica  *host.Group
	started  atomic.Bool

	lease         atomic.Pointer[instant] // when this node asked for its latest lease; nil if it has had none, or given it up
	barrier       atomic.Uint64
	leading       atomic.Bool
	releaseWanted atomic.Bool
	progress      work.Signal // of lease, barrier and the end of ctx

	inbox         work.Mailbox[input]
	wake          chan struct{}
	snapshotDue   chan struct{}
	reconfiguring sync.Mutex
	ctx           context.Context
	cancel        context.CancelFunc
	tasks         sync.WaitGroup
}

// Open opens the group's files and registers with the mesh, which has not started.
func Open(config Config) (*Group, error) {
	g := &Group{
		config:      config,
		self:        config.Mesh.Self(),
		opened:      time.Now(),
		wake:        make(chan struct{}, 1),
		snapshotDue: make(chan struct{}, 1),
	}
	var err error
	g.store, err = openStore(config, g.wakeLoop)
	if err != nil {
		return nil, fmt.Errorf("open the metadata in %s: %w", config.Dir, err)
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.machine = newMachine(g.applied, config.Fail)
	g.machine.highestLevel = config.Mesh.Level()
	g.states = newMemberStates(g.Members)
	g.Mount(memberStatesSection, g.states)
	g.proposals = proposals{node: uint64(g.self), incarnation: config.Incarnation, pending: make(map[uint64]*proposal)}
	config.Mesh.Handle(mesh.TopicLease, g.receive)
	config.Mesh.Watch(func(event mesh.PeerEvent) {
		if event.Kind == mesh.PeerLinked {
			g.post(input{from: event.Node})
		}
	})
	return g, nil
}

// Mount adds a section, before Start.
func (g *Group) Mount(name string, s Section) { g.MountFrom(mesh.FirstLevel, name, s) }

// MountFrom adds a section that exists from a feature level on. Until the cluster has that level, the
// section takes no command and is in no snapshot.
func (g *Group) MountFrom(level mesh.FeatureLevel, name string, s Section) {
	g.machine.sections[name], g.machine.sectionLevels[name] = s, level
}

// Level returns the cluster's feature level, as far as this node has applied.
func (g *Group) Level() mesh.FeatureLevel { return g.machine.position.Load().level }

// Start restores the last snapshot and takes part in the group. A founder whose
// log is empty bootstraps it; any other node waits to be admitted.
func (g *Group) Start(founders []Member) error {
	g.machine.sawLevel = g.config.SawLevel
	var voters []host.ReplicaID
	for _, m := range founders[:min(len(founders), maxVoters)] {
		voters = append(voters, m.replica())
	}
	replica, err := g.config.Host.Start(host.GroupConfig{
		Self:     g.member().replica(),
		Founders: voters,
		FSM:      g.machine,
		Storage:  g.store,
		Changed:  g.wakeLoop,
		Halted:   g.halted,
	})
	if err != nil {
		// Raft does not pass on why a snapshot was refused.
		return fmt.Errorf("start the metadata group: %w", cmp.Or(g.machine.failure(), err))
	}
	g.founders, g.replica = founders, replica
	g.started.Store(true)
	g.tasks.Go(g.loop)
	g.tasks.Go(g.takeSnapshots)
	g.wakeLoop()
	return nil
}

// halted fails the node when its replica has left the group. It also ends the loop, which grants and renews leases.
func (g *Group) halted(cause error) {
	g.config.Fail(fmt.Errorf("the metadata's replica cannot go on: %w", cause))
	g.cancel()
	g.progress.Notify()
}

// Close leaves the group and fails all that waits on it. It must not overlap Start.
func (g *Group) Close() error {
	g.cancel()
	g.progress.Notify()
	if g.started.Load() {
		g.replica.Stop()
	}
	g.tasks.Wait()
	g.lease.Store(nil)
	g.leading.Store(false)
	return g.store.close()
}

// applied follows every step of the machine, under its lock.
func (g *Group) applied() {
	at := g.machine.position.Load()
	for ; g.banned < len(at.replaced); g.banned++ {
		g.config.Mesh.Ban(at.replaced[g.banned])
	}
	g.proposals.answer(g.machine.sessions[uint64(g.self)])
	if g.machine.growth.due() {
		work.Wake(g.snapshotDue)
	}
	g.wakeLoop()
}

// now reads the clock by which the leader honours leases. It runs on while the process is frozen, and may
// stop while the machine is suspended. The leader then honours them for longer, which is safe.
func (g *Group) now() time.Duration { return time.Since(g.opened) }

// member is this node as it wants to be known.
func (g *Group) member() Member {
	return Member{ID: g.self, Name: g.config.Name, Zone: g.config.Zone, Level: g.config.Mesh.Level(), rebuilt: g.store.rebuilt}
}

// Members returns the members as far as this node has applied, in order of admission.
func (g *Group) Members() []Member { return slices.Clone(g.machine.position.Load().members) }

// Leading reports whether this node leads, and has applied all that earlier leaders committed.
func (g *Group) Leading() bool { return g.leading.Load() }

// CaughtUp reports whether this node has a lease and, if it is meant to vote, does so with a current log.
func (g *Group) CaughtUp() bool {
	voters, _ := g.states.layout(g.machine.position.Load().members)
	return g.started.Load() && g.Leased() && (!slices.Contains(voters, g.member().replica()) || g.replica.CaughtUp())
}

// Leased reports whether this node holds a lease. It reads the clock, since a
// flag cleared by a timer would be stale for a moment after a freeze.
func (g *Group) Leased() bool { return g.leasedWithin(leaseDuration) }

// InTouch reports whether this node holds a lease, or has been without one for only a moment.
func (g *Group) InTouch() bool { return g.leasedWithin(outOfTouchAfter) }

func (g *Group) leasedWithin(d time.Duration) bool {
	asked := g.lease.Load()
	return asked != nil && g.instant().since(*asked) < d
}

// ReleaseLease gives up the lease for the rest of this incarnation.
func (g *Group) ReleaseLease() {
	g.releaseWanted.Store(true)
	g.wakeLoop()
}

// AwaitLease returns when this node holds a lease.
func (g *Group) AwaitLease(ctx context.Context) error { return g.await(ctx, g.Leased) }

// Barrier returns when every node with a lease has applied all that this node has.
func (g *Group) Barrier(ctx context.Context) error {
	// The lock waits out an entry that the sections show already, and the position not yet.
	g.machine.mu.Lock()
	applied := g.machine.position.Load().applied
	g.machine.mu.Unlock()
	return g.await(ctx, func() bool { return g.barrier.Load() >= applied })
}

// Propose commits a command exactly once, and returns its result when every node with a lease
// has applied it. After an error the command may still take effect, once.
func (g *Group) Propose(ctx context.Context, section string, command []byte) ([]byte, error) {
	if err := cmp.Or(g.validate(section, command), ctx.Err()); err != nil {
		return nil, err
	}
	number, results := g.proposals.add(section, command)
	defer g.proposals.abandon(number)
	g.wakeLoop()
	select {
	case result := <-results:
		if err := g.Barrier(ctx); err != nil {
			return nil, err
		}
		return result, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-g.ctx.Done():
		return nil, errClosed
	}
}

// validate refuses a command that would stop the state machine, as far as this package can tell. What
// a component's command holds is for the component to check before it proposes.
func (g *Group) validate(section string, command []byte) error {
	if _, err := g.machine.section(section, g.Level()); err != nil {
		return err
	}
	if len(command) > maxCommandBytes {
		return fmt.Errorf("a metadata command of %d bytes is over the limit of %d", len(command), maxCommandBytes)
	}
	if section == memberStatesSection {
		return strictpb.Unmarshal(command, new(metadatapb.MemberCommand))
	}
	return nil
}

func (g *Group) await(ctx context.Context, condition func() bool) error {
	met := false
	err := g.progress.Await(ctx, func() bool {
		met = condition()
		return met || g.ctx.Err() != nil
	})
	switch {
	case met:
		return nil
	case err != nil:
		return ctx.Err()
	}
	return errClosed
}
