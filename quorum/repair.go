package quorum

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/wal"
	"github.com/warrenmq/warren/router"
)

const (
	// repairPause is the time between attempts to start a replica that cannot be read.
	repairPause = 500 * time.Millisecond
	// strandedAfter is how long such a replica waits for its queue to get a leader without it, before the
	// queue is reported as stopped and no longer keeps the node from being ready.
	strandedAfter = 10 * time.Second
)

// repairs lists the replicas that this node should run and cannot, because of their data.
//
// Such a replica is replaced only when its queue has a leader elsewhere, which shows that a majority does
// without it. Until then its files may be the best that is left, and a peer that returns may mend them.
type repairs struct {
	mu       sync.Mutex
	unusable map[wal.Key]*unusableReplica
	replaced prometheus.Counter
}

type unusableReplica struct {
	since    time.Time
	stranded bool
}

func (s *Service) openLog(config Config) (*wal.Log, error) {
	s.repairs.unusable = map[wal.Key]*unusableReplica{}
	log, err := wal.Open(wal.Options{
		FS: timedFS{cmp.Or(config.disk, s.node.Folder.Disk()), s.metrics.fsyncs}, SegmentBytes: config.segmentBytes,
		Dir: filepath.Join(config.DataDir, "log"), MustExist: s.node.Folder.Established(),
		Trim: entry.Trim, Outline: entry.Outline, Blank: entry.Blank, Fetch: s.fetch, Fail: s.fail, Logger: config.Logger,
		WantSnapshot: func(key wal.Key) { s.unsnapshotted.Add(router.QueueID(key.Group)) },
	})
	if err == nil {
		s.measureDamage(promauto.With(config.Metrics), log)
	}
	return log, err
}

// resolveDoubt tells the log which replicas a loss found at start-up may have touched. It needs a lease,
// and comes before any replica starts.
func (s *Service) resolveDoubt() error {
	var keys []wal.Key
	for q := range s.router.View().Queues() {
		for _, id := range slices.Concat(q.Replicas, q.Leaving) {
			if id.Node == s.node.ID() {
				keys = append(keys, keyOf(q.ID, id))
			}
		}
	}
	s.mu.Lock()
	for _, key := range keys {
		s.noteStored(key)
	}
	s.mu.Unlock()
	return s.log.Resolve(keys)
}

// usable reports whether a replica may start. If not, it sees to its repair or its replacement.
func (s *Service) usable(q *router.Queue, self cluster.ReplicaID) bool {
	key := keyOf(q.ID, self)
	err := s.verify(q, s.log.Store(key))
	r := &s.repairs
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.unusable[key]
	if err == nil {
		if delete(r.unusable, key); f != nil {
			s.logger.Info("repaired a replica", "vhost", q.Vhost, "queue", q.Name)
		}
		return true
	}
	if f == nil {
		f = &unusableReplica{since: time.Now()}
		r.unusable[key] = f
		s.logger.Error("a replica cannot run on its data", "vhost", q.Vhost, "queue", q.Name, "error", err)
	}
	_, unmended := errors.AsType[*wal.DamageError](err)
	// A peer that has the record may be only just linking up.
	beyondRepair := errors.Is(err, wal.ErrDoubted) || errors.Is(err, wal.ErrBroken) || unmended && time.Since(f.since) >= repairPause
	leader := s.Leader(q.ID)
	switch led := leader != 0 && leader != s.node.ID() && s.alive(leader); {
	case led && beyondRepair:
		s.logger.Warn("replacing a damaged replica with a new copy", "vhost", q.Vhost, "queue", q.Name)
		r.replaced.Inc()
		s.condemn(key)
	case !led && !f.stranded && time.Since(f.since) >= strandedAfter:
		f.stranded = true
		s.logger.Error("a queue is stopped: its replica here is damaged, and no majority of sound ones is running. If none returns, delete the queue",
			"vhost", q.Vhost, "queue", q.Name, "error", err)
	}
	return false
}

func (s *Service) verify(q *router.Queue, store *wal.Store) error {
	err := store.Verify()
	if !errors.Is(err, wal.ErrDoubted) || len(s.peersOf(q)) > 0 {
		return err
	}
	last, err := store.Salvage()
	if err != nil {
		return err
	}
	s.logger.Error("a queue with no other replica goes on with what is left of it; anything after its last entry is lost",
		"vhost", q.Vhost, "queue", q.Name, "last_entry", last)
	return store.Verify()
}

// stranded reports whether a replica is damaged, and has long waited in vain for a leader.
func (s *Service) stranded(key wal.Key) bool {
	s.repairs.mu.Lock()
	defer s.repairs.mu.Unlock()
	f := s.repairs.unusable[key]
	return f != nil && f.stranded
}

// retryRepairs has the unusable replicas looked at again, and forgets those that have been replaced.
func (s *Service) retryRepairs() {
	s.repairs.mu.Lock()
	defer s.repairs.mu.Unlock()
	for key := range s.repairs.unusable {
		var self cluster.ReplicaID
		q := s.router.View().QueueByID(router.QueueID(key.Group))
		if q != nil {
			self, _ = q.ReplicaOn(s.node.ID())
		}
		if self.Number != key.Replica {
			delete(s.repairs.unusable, key)
		} else if !s.isCondemned(key) {
			s.unreconciled.Add(q.ID)
		}
	}
}

func (s *Service) measureDamage(factory promauto.Factory, log *wal.Log) {
	counter := func(name, help string, labels prometheus.Labels, count func() uint64) {
		factory.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 { return float64(count()) })
	}
	for part, count := range map[string]func() uint64{
		"log":      func() uint64 { return log.Damage().Found },
		"metadata": func() uint64 { return s.node.Folder.Damage().Metadata },
		"identity": func() uint64 { return s.node.Folder.Damage().Identity },
	} {
		counter("warren_damage_found_total", "Files of the data folder that were found damaged or missing.", prometheus.Labels{"part": part}, count)
	}
	counter("warren_damage_fetched_entries_total", "Damaged entries for which a peer sent a good copy.", nil, func() uint64 { return log.Damage().Fetched })
	counter("warren_damage_lost_entries_total", "Damaged entries of which no replica had a good copy.", nil, func() uint64 { return log.Damage().Lost })
	s.repairs.replaced = factory.NewCounter(prometheus.CounterOpts{
		Name: "warren_damage_replaced_replicas_total", Help: "Damaged replicas that were given up for a new copy.",
	})
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "warren_damage_unrepaired", Help: "Damaged log files that are still in use, and replicas that cannot run on their data.",
	}, func() float64 {
		s.repairs.mu.Lock()
		defer s.repairs.mu.Unlock()
		return float64(len(s.repairs.unusable)) + float64(log.Damage().Pending)
	})
}
