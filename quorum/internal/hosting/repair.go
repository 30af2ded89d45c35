package hosting

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/wal"
	"github.com/warrenmq/warren/router"
)

const (
	// repairInterval is the time between attempts to start a replica that cannot be read.
	repairInterval = 500 * time.Millisecond
	// stoppedAfter is how long such a replica waits for its queue to get a leader without it, before the
	// queue is reported as stopped and no longer keeps the node from being ready.
	stoppedAfter = 10 * time.Second
)

// A repairer looks after the replicas that this node should run and cannot, because of their data.
//
// Such a replica is replaced only when its queue has a leader elsewhere, which shows that a majority does
// without it. Until then its files may be the best that is left, and a peer that returns may repair them.
type repairer struct {
	config      Config
	log         *wal.Log
	toReconcile *work.Queue[router.QueueID]
	toRenew     *work.Queue[router.QueueID]
	replaced    prometheus.Counter

	mu        sync.Mutex
	unusable  map[wal.Key]*downtime
	toReplace map[wal.Key]bool
	// unapplied holds the replicas that met an entry which they cannot apply. A new copy would meet it too,
	// so they stay stopped for as long as this binary runs.
	unapplied map[wal.Key]error
}

// A downtime is the time for which a replica has been unusable.
type downtime struct {
	since   time.Time
	err     error // the latest
	stopped bool  // its queue has been reported as stopped
}

func newRepairer(config Config, log *wal.Log, toReconcile *work.Queue[router.QueueID]) *repairer {
	r := &repairer{
		config: config, log: log, toReconcile: toReconcile, toRenew: work.NewQueue[router.QueueID](),
		unusable: map[wal.Key]*downtime{}, toReplace: map[wal.Key]bool{}, unapplied: map[wal.Key]error{},
	}
	r.registerMetrics(promauto.With(config.Metrics))
	return r
}

func (r *repairer) run() {
	r.config.Tasks.Every(repairInterval, r.retry)
	r.toRenew.Run(r.config.Tasks.Context(), concurrency, r.renew)
}

// usable reports whether a replica may start. If not, it sees to its repair or its replacement.
func (r *repairer) usable(q *router.Queue, self cluster.ReplicaID) bool {
	key, logger := keyOf(q.ID, self), r.config.Logger
	err := r.applyError(key)
	if err == nil {
		err = r.verify(q, self)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	o := r.unusable[key]
	if err == nil {
		if o != nil {
			delete(r.unusable, key)
			logger.Info("repaired a replica", "vhost", q.Vhost, "queue", q.Name)
		}
		return true
	}
	if o == nil {
		o = &downtime{since: time.Now()}
		r.unusable[key] = o
		logger.Error("a replica cannot run on its data", "vhost", q.Vhost, "queue", q.Name, "error", err)
	}
	o.err = err
	_, damaged := errors.AsType[*wal.DamageError](err)
	// A peer that has the record may be only just linking up.
	beyondRepair := errors.Is(err, wal.ErrSuspect) || errors.Is(err, wal.ErrBroken) || damaged && time.Since(o.since) >= repairInterval
	leader := r.config.Leader(q.ID)
	switch led := leader != 0 && leader != self.Node && r.config.Node.Peers.Peer(leader).Alive; {
	case led && beyondRepair:
		logger.Warn("replacing a damaged replica with a new copy", "vhost", q.Vhost, "queue", q.Name)
		r.replaced.Inc()
		r.toReplace[key] = true
		r.toReconcile.Add(q.ID)
	case !led && !o.stopped && time.Since(o.since) >= stoppedAfter:
		o.stopped = true
		logger.Error("a queue is stopped: its replica here is damaged, and no majority of sound ones is running. If none returns, see warren ctl revive_queue",
			"vhost", q.Vhost, "queue", q.Name, "error", err)
	}
	return false
}

func (r *repairer) verify(q *router.Queue, self cluster.ReplicaID) error {
	store := r.log.Store(keyOf(q.ID, self))
	err := store.Verify()
	alone := self == q.Revival.Survivor || len(otherNodes(q, self.Node)) == 0
	if !errors.Is(err, wal.ErrSuspect) || !alone {
		return err
	}
	last, err := store.Salvage()
	if err != nil {
		return err
	}
	r.config.Logger.Error("a queue with no other replica goes on with what is left of it; anything after its last entry is lost",
		"vhost", q.Vhost, "queue", q.Name, "last_entry", last)
	return store.Verify()
}

func (r *repairer) cannotApply(key wal.Key, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unapplied[key] = err
}

func (r *repairer) applyError(key wal.Key) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.unapplied[key]
}

// fault is why a replica cannot run, or nil.
func (r *repairer) fault(key wal.Key) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if o := r.unusable[key]; o != nil {
		return o.err
	}
	return nil
}

// faultLasts reports whether a replica has been unable to run for stoppedAfter.
func (r *repairer) faultLasts(key wal.Key) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	o := r.unusable[key]
	return o != nil && time.Since(o.since) >= stoppedAfter
}

func (r *repairer) stopped(key wal.Key) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	o := r.unusable[key]
	return o != nil && o.stopped
}

func (r *repairer) replace(key wal.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.toReplace[key] = true
	r.toReconcile.Add(router.QueueID(key.Group))
}

func (r *repairer) replacing(key wal.Key) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.toReplace[key]
}

// renew gives this node a new replica of a queue, if the one that it should have is to be replaced. A record
// that changes meanwhile is reconciled, which calls it again.
func (r *repairer) renew(id router.QueueID) {
	q := r.config.Router.View().QueueByID(id)
	if q == nil {
		return
	}
	old, _ := q.ReplicaOn(r.config.Node.ID())
	i := slices.Index(q.Replicas, old)
	if i < 0 || !r.replacing(keyOf(id, old)) {
		return
	}
	change := router.PlacementChange{From: q, Home: q.Home, Replicas: slices.Clone(q.Replicas), Leaving: append(slices.Clip(q.Leaving), old)}
	change.Replicas[i].Number = 0
	ctx := r.config.Tasks.Context()
	if err := r.config.Router.ChangePlacement(ctx, change); err != nil && ctx.Err() == nil {
		r.config.Logger.Error("cannot have a replica replaced", "vhost", q.Vhost, "queue", q.Name, "error", err)
	}
}

// retry has the unusable replicas looked at again, and forgets those that have been replaced.
func (r *repairer) retry() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range r.unusable {
		var self cluster.ReplicaID
		q := r.config.Router.View().QueueByID(router.QueueID(key.Group))
		if q != nil {
			self, _ = q.ReplicaOn(r.config.Node.ID())
		}
		if self.Number != key.Replica {
			delete(r.unusable, key)
			delete(r.unapplied, key)
		} else if !r.toReplace[key] {
			r.toReconcile.Add(q.ID)
		}
	}
}

func (r *repairer) registerMetrics(factory promauto.Factory) {
	counter := func(name, help string, labels prometheus.Labels, count func() uint64) {
		factory.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 { return float64(count()) })
	}
	log, folder := r.log, r.config.Node.Folder
	for part, count := range map[string]func() uint64{
		"log":      func() uint64 { return log.Damage().Found },
		"metadata": func() uint64 { return folder.Damage().Metadata },
		"identity": func() uint64 { return folder.Damage().Identity },
	} {
		counter("warren_damage_found_total", "Files of the data folder that were found damaged or missing.", prometheus.Labels{"part": part}, count)
	}
	counter("warren_damage_fetched_entries_total", "Damaged entries for which a peer sent a good copy.", nil, func() uint64 { return log.Damage().Fetched })
	counter("warren_damage_lost_entries_total", "Damaged entries of which no replica had a good copy.", nil, func() uint64 { return log.Damage().Lost })
	r.replaced = factory.NewCounter(prometheus.CounterOpts{
		Name: "warren_damage_replaced_replicas_total", Help: "Damaged replicas that were given up for a new copy.",
	})
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "warren_damage_unrepaired", Help: "Damaged log files that are still in use, and replicas that cannot run on their data.",
	}, func() float64 {
		r.mu.Lock()
		defer r.mu.Unlock()
		return float64(len(r.unusable)) + float64(log.Damage().Pending)
	})
}
