package hosting

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/hosting/replicaspb"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/quorum/internal/spill"
	"github.com/warrenmq/warren/quorum/internal/wal"
	"github.com/warrenmq/warren/router"
)

// concurrency is how many queues are handled side by side, so that they share fsyncs and metadata commits.
const concurrency = 64

// termsPerGeneration puts the terms of a revived queue above all that its old group can reach. So no node takes
// a leader of the old group for the later one, and an index and a term still name one entry.
const termsPerGeneration = 1_000_000_000

// Config is what a Reconciler needs of its node.
type Config struct {
	Node     *cluster.Node
	Router   *router.Router
	Replicas *Replicas    // which the reconciler fills
	Host     replica.Host // of those replicas
	// Removed, which must not block, is told of each queue whose removal is committed.
	Removed func(router.QueueID)
	// Leader returns the node that leads a queue and has not resigned, or 0.
	Leader func(router.QueueID) cluster.NodeID

	Disk         disk.FS
	Dir          string // of the shared log
	SegmentBytes int64  // the default if 0

	Tasks   *work.Tasks
	Logger  *slog.Logger
	Metrics prometheus.Registerer // may be nil
}

// A Reconciler keeps what this node runs in line with the metadata.
type Reconciler struct {
	config   Config
	self     cluster.NodeID
	stores   *stores
	spill    *spill.Store
	repairer *repairer
	arranger *arranger
	monitor  *monitor
	bursts   *burstGatherer

	toReconcile, toSnapshot, toRemove, toRead *work.Queue[router.QueueID]

	reading    *semaphore.Weighted // one replay of a log at a time, as each builds a whole queue in memory
	reconciled work.Signal
	started    atomic.Bool // the node has had a lease, so its view of the metadata is not an old one
}

// Open reads the node's shared log. Call it before the node starts.
func Open(config Config) (*Reconciler, error) {
	r := &Reconciler{
		config: config, self: config.Node.ID(),
		toReconcile: work.NewQueue[router.QueueID](), toSnapshot: work.NewQueue[router.QueueID](), toRemove: work.NewQueue[router.QueueID](),
		toRead: work.NewQueue[router.QueueID](), reading: semaphore.NewWeighted(1),
	}
	fetcher := fetcher{config: config, started: r.Started}
	log, err := wal.Open(wal.Options{
		FS: config.Disk, Dir: config.Dir, SegmentBytes: config.SegmentBytes, MustExist: config.Node.Folder.Established(),
		Trim: entry.Trim, Outline: entry.CommandsChecksum, Blank: entry.EraseBodies, Fetch: fetcher.fetch, Fail: config.Host.Fail, Logger: config.Logger,
		FindBodies: entry.FindBodies, WantSnapshot: func(key wal.Key) { r.toSnapshot.Add(router.QueueID(key.Group)) },
	})
	if err != nil {
		return nil, err
	}
	r.stores, r.spill = newStores(log), openSpill(config)
	r.repairer = newRepairer(config, log, r.toReconcile)
	r.monitor = newMonitor(r)
	r.arranger = newArranger(config, r.monitor.revisitSoon)
	replicaspb.RegisterReplicasServer(config.Node.Peers, &server{reconciler: r, replicas: config.Replicas, log: log})
	config.Node.Peers.ShareBodies(entry.FindBodies)
	r.bursts = &burstGatherer{start: r.toReconcile.Add, used: func(id router.QueueID) bool {
		d := config.Replicas.Durable(id)
		return d != nil && d.Used()
	}}
	config.Router.Watch(r.recordsChanged)
	return r, nil
}

func (r *Reconciler) recordsChanged(changed []router.QueueID) {
	view := r.config.Router.View()
	for _, id := range changed {
		if q := view.QueueByID(id); q != nil && r.Started() && r.lacksReplica(q) {
			r.bursts.add(id)
		} else {
			r.toReconcile.Add(id)
		}
	}
}

func (r *Reconciler) lacksReplica(q *router.Queue) bool {
	_, wanted := q.ReplicaOn(r.self)
	return wanted && len(r.stores.of(q.ID)) == 0
}

// Run runs the replicas that the metadata gives this node, until its tasks are stopped. The node must hold a
// lease: until its first it may be replaying old metadata, which is no ground for starting anything.
func (r *Reconciler) Run() {
	if err := r.resolveSuspicion(); err != nil {
		r.config.Host.Fail(err)
		return
	}
	for _, key := range r.stores.log.Keys() {
		r.toReconcile.Add(router.QueueID(key.Group))
	}
	for q := range r.config.Router.View().Queues() {
		r.toReconcile.Add(q.ID)
	}
	r.started.Store(true)
	tasks, ctx := r.config.Tasks, r.config.Tasks.Context()
	tasks.Go(func() { r.toSnapshot.Run(ctx, concurrency, r.snapshot) })
	tasks.Go(func() { r.toRemove.Run(ctx, concurrency, r.removeRecord) })
	tasks.Go(func() { r.toRead.Run(ctx, 1, r.readContents) })
	tasks.Go(func() { r.spill.Run(ctx) })
	tasks.Go(r.arranger.run)
	tasks.Go(r.repairer.run)
	tasks.Go(r.monitor.run)
	r.toReconcile.Run(ctx, concurrency, r.reconcile)
}

// Close stops the replicas and closes the log, once the tasks have stopped.
func (r *Reconciler) Close() error {
	r.config.Replicas.stopAll()
	r.spill.Clear()
	return r.stores.log.Close()
}

// Started reports whether Run has begun to start replicas.
func (r *Reconciler) Started() bool { return r.started.Load() }

// Idle reports whether all that the metadata asks of this node has been acted on.
func (r *Reconciler) Idle() bool {
	return r.Started() && r.bursts.idle() && r.toReconcile.Idle() && r.toRemove.Idle()
}

// Reconcile has a queue looked at soon.
func (r *Reconciler) Reconcile(id router.QueueID) { r.toReconcile.Add(id) }

// Remove has a queue's record removed, in the background.
func (r *Reconciler) Remove(id router.QueueID) { r.toRemove.Add(id) }

// ReadContents has this node's replica of a stopped queue find out what it holds, in the background.
func (r *Reconciler) ReadContents(id router.QueueID) { r.toRead.Add(id) }

// AwaitRemoval returns when this node has seen a queue's record go.
func (r *Reconciler) AwaitRemoval(ctx context.Context, id router.QueueID) error {
	return r.reconciled.Await(ctx, func() bool { return r.config.Router.View().Removed(id) })
}

// Elected says that this node has begun to lead a queue, and so must keep its group in line with its record.
func (r *Reconciler) Elected(id router.QueueID) { r.arranger.queue.Add(id) }

// Stale says that a snapshot of a queue would free much. One whose past has given way cannot wait for the monitor.
func (r *Reconciler) Stale(id router.QueueID) {
	if d := r.config.Replicas.Durable(id); d != nil && d.GaveWay() {
		r.toSnapshot.Add(id)
	} else {
		r.monitor.revisitSoon(id)
	}
}

// Stored lists the replicas of a queue that may have data in this node's log.
func (r *Reconciler) Stored(id router.QueueID) (replicas []cluster.ReplicaID) {
	for _, key := range r.stores.of(id) {
		replicas = append(replicas, cluster.ReplicaID{Node: r.self, Number: key.Replica})
	}
	return replicas
}

// Replace stops one of this node's replicas for good, and has a new one take its place. Its files stay until
// that one votes. It does not block.
func (r *Reconciler) Replace(id router.QueueID, self cluster.ReplicaID) {
	r.repairer.replace(keyOf(id, self))
}

// Stopped reports whether one of this node's replicas is damaged, and has long waited in vain for a leader.
func (r *Reconciler) Stopped(id router.QueueID, self cluster.ReplicaID) bool {
	return r.repairer.stopped(keyOf(id, self))
}

// resolveSuspicion tells the log which replicas a loss found at start-up may have touched. It comes before any starts.
func (r *Reconciler) resolveSuspicion() error {
	var keys []wal.Key
	for q := range r.config.Router.View().Queues() {
		for _, id := range slices.Concat(q.Replicas, q.Leaving) {
			if id.Node == r.self {
				keys = append(keys, keyOf(q.ID, id))
			}
		}
	}
	r.stores.note(keys...)
	return r.stores.log.Resolve(keys)
}

// reconcile closes the difference between what the metadata says of a queue and what this node runs.
func (r *Reconciler) reconcile(id router.QueueID) {
	defer r.reconciled.Notify()
	view := r.config.Router.View()
	q, running := view.QueueByID(id), r.config.Replicas.Get(id)
	switch {
	case view.Removed(id):
		r.discard(id)
	case q == nil:
	case len(q.Replicas) > 0:
		r.reconcileDurable(q)
	case running != nil && running.Err() != nil: // its only copy is in memory, so it ends as it would with its node
		r.config.Logger.Error("a queue in memory cannot go on, and is deleted", "vhost", q.Vhost, "queue", q.Name, "error", running.Err())
		r.Remove(id)
	case running != nil:
		running.Wake()
	case q.Home != r.self:
	case q.Incarnation != r.config.Node.Incarnation():
		r.Remove(id)
	default:
		m := replica.NewMemory(r.config.Host, id, r.spill)
		r.config.Replicas.addMemory(id, m)
		m.Start()
	}
}

func (r *Reconciler) reconcileDurable(q *router.Queue) {
	replicas := r.config.Replicas
	self, wanted := q.ReplicaOn(r.self)
	if wanted && r.repairer.replacing(keyOf(q.ID, self)) {
		wanted = false
		r.repairer.toRenew.Add(q.ID)
	}
	if d := replicas.Durable(q.ID); d != nil {
		if err := d.Err(); err != nil {
			r.repairer.cannotApply(keyOf(q.ID, d.Self), err)
		}
		if !wanted || d.Self != self || d.Generation() != q.Revival.Generation || d.Halted() ||
			r.repairer.applyError(keyOf(q.ID, d.Self)) != nil || leadsInVain(q, d) {
			replicas.stop(q.ID)
		}
	}
	// A replica's number is the index of the change that made it, so a record that is newer has let it go.
	// The copies that a revival gives up stay until its survivor has shown that it can run.
	r.drop(q.ID, func(key wal.Key) bool {
		id := cluster.ReplicaID{Node: r.self, Number: key.Replica}
		return !q.Revival.Pending() && key.Replica < q.PlacementIndex && !slices.Contains(q.Replicas, id) && !slices.Contains(q.Leaving, id)
	})
	if wanted && replicas.Durable(q.ID) == nil && r.repairer.usable(q, self) {
		r.startDurable(q, self)
	}
	if d := replicas.Durable(q.ID); d != nil && d.Group() != nil {
		d.Group().Prefer(q.Home)
		d.Wake()
		r.arranger.check(q, d)
	}
}

// leadsInVain reports whether a replica leads a group that can never commit again, because too many of its voters
// were damaged and have been replaced. Their nodes are up, so it would not step down, and the queue would seem to run.
func leadsInVain(q *router.Queue, d *replica.Durable) bool {
	if d.Term() == 0 {
		return false
	}
	voters, replaced := d.Group().Voters(), 0
	for _, voter := range voters {
		if current, _ := q.ReplicaOn(voter.Node); current.Number > voter.Number {
			replaced++
		}
	}
	return 2*(len(voters)-replaced) <= len(voters)
}

func (r *Reconciler) startDurable(q *router.Queue, self cluster.ReplicaID) {
	key := keyOf(q.ID, self)
	d := replica.NewDurable(r.config.Host, q, self, r.stores.log.Store(key))
	r.stores.note(key)
	if self == q.Revival.Survivor {
		if err := r.forceSoleVoter(q, self, nil); err != nil {
			r.config.Host.Fail(fmt.Errorf("cannot revive %q: %w", q.String(), err))
			return
		}
	}
	r.config.Replicas.addDurable(q.ID, d)
	if err := d.Start(r.config.Node, shipper(r.config.Node.Peers, q.ID, d.Generation()), func() { r.toReconcile.Add(q.ID) }); err != nil {
		r.config.Host.Fail(fmt.Errorf("cannot start the replica of %q: %w", q.String(), err))
	}
}

// discard lets go of all that this node has of a removed queue.
func (r *Reconciler) discard(id router.QueueID) {
	r.monitor.removals.Store(true)
	r.config.Replicas.stop(id)
	r.config.Removed(id)
	r.drop(id, func(wal.Key) bool { return true })
}

func (r *Reconciler) drop(id router.QueueID, gone func(wal.Key) bool) {
	if err := r.stores.drop(id, gone); err != nil {
		r.config.Host.Fail(err)
	}
}

func (r *Reconciler) removeRecord(id router.QueueID) {
	ctx := r.config.Tasks.Context()
	if err := r.config.Router.RemoveQueues(ctx, id); err != nil && ctx.Err() == nil {
		r.config.Logger.Error("cannot remove the record of a queue that is gone", "queue", id, "error", err)
	}
}

func (r *Reconciler) snapshot(id router.QueueID) {
	defer r.monitor.revisitSoon(id)
	if d := r.config.Replicas.Durable(id); d != nil && d.Group() != nil {
		if err := d.Group().Snapshot(); err != nil {
			r.config.Logger.Debug("no snapshot was taken", "queue", id, "reason", err) // whoever wants one asks again
		}
	}
}
