// Package quorum is Warren's queues: the replicas that this node holds, and the lanes on which its
// clients reach any queue's leader.
//
// An edge works through a Session. Each command goes on this node's lane to its queue, numbered, and is
// kept until the queue has answered it. A leader change therefore costs a client a pause and nothing
// else: the lane sends again, and the queue's state machine takes each number once.
//
// Callbacks into an edge run on a lane's goroutine with no lock held. They must not block.
package quorum

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/browsepb"
	"github.com/warrenmq/warren/quorum/internal/quorumpb"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/quorum/internal/wal"
	"github.com/warrenmq/warren/router"
)

// concurrency is how many queues are seen to side by side, so that they share fsyncs and metadata commits.
const concurrency = 64

// Config is what a Service is made of.
type Config struct {
	Node    *cluster.Node
	Router  *router.Router
	DataDir string
	Logger  *slog.Logger
	Metrics prometheus.Registerer // may be nil

	// Tests put the log on a disk of their own, in small segments.
	disk         disk.FS
	segmentBytes int64
}

// A Service is one node's part in all queues.
type Service struct {
	node    *cluster.Node
	router  *router.Router
	logger  *slog.Logger
	log     *wal.Log
	metrics metrics
	repairs repairs

	// mu guards the maps. It is never held while a lane's or a replica's lock is taken.
	mu        sync.RWMutex
	durable   map[router.QueueID]*replica.Durable
	memory    map[router.QueueID]*replica.Memory
	lanes     map[router.QueueID]*lane
	leaders   map[router.QueueID]leadership
	stored    map[router.QueueID][]wal.Key // the replicas that may have data in the log, running or not
	condemned map[wal.Key]bool

	unreconciled, unsnapshotted, unremoved, unarranged, unrenewed *work.Queue[router.QueueID]

	noted       work.Set[router.QueueID] // for the next patrol
	reconciled  work.Signal
	peerChanged chan struct{}
	removals    atomic.Bool // a queue has gone since the leaders last looked

	sessions       atomic.Uint64
	loans          atomic.Int64  // of credit, to all consumers
	declarations   atomic.Uint64 // of queues, by any session
	started, ready atomic.Bool
	placed         atomic.Uint64 // counts the queues that this node has placed
	retiring       atomic.Bool
	conditionMu    sync.Mutex // orders the calls of tellCondition
	failed         chan error
	ctx            context.Context
	cancel         context.CancelCauseFunc
	tasksMu        sync.RWMutex // keeps a task from starting while Close waits
	tasks          sync.WaitGroup
}

var errShutdown = fault.Errorf(fault.Unavailable, "broker forced connection closure with reason 'shutdown'")

// Open reads the node's shared log. Call it before the node starts.
func Open(config Config) (*Service, error) {
	s := &Service{
		node: config.Node, router: config.Router, logger: config.Logger, metrics: newMetrics(config.Metrics),
		durable: map[router.QueueID]*replica.Durable{}, memory: map[router.QueueID]*replica.Memory{},
		lanes: map[router.QueueID]*lane{}, leaders: map[router.QueueID]leadership{},
		unreconciled: work.NewQueue[router.QueueID](), unsnapshotted: work.NewQueue[router.QueueID](), unremoved: work.NewQueue[router.QueueID](),
		unarranged: work.NewQueue[router.QueueID](), unrenewed: work.NewQueue[router.QueueID](),
		stored: map[router.QueueID][]wal.Key{}, condemned: map[wal.Key]bool{},
		peerChanged: make(chan struct{}, 1), failed: make(chan error, 1),
	}
	var err error
	if s.log, err = s.openLog(config); err != nil {
		return nil, err
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	for _, key := range s.log.Keys() {
		s.stored[router.QueueID(key.Group)] = append(s.stored[router.QueueID(key.Group)], key)
	}
	s.tellCondition()
	s.node.Peers.Handle(cluster.TopicLane, s.receive)
	s.node.Peers.Watch(s.peerEvent)
	quorumpb.RegisterReplicasServer(s.node.Peers, &shipServer{s: s})
	browsepb.RegisterMessagesServer(s.node.Peers, &listServer{s: s})
	s.router.Watch(func(changed []router.QueueID) { s.unreconciled.Add(changed...) })
	return s, nil
}

// Start begins to run the replicas that the metadata gives this node. Call it after the node has started.
func (s *Service) Start() {
	s.spawn(func() {
		// Until its first lease the node may be replaying old metadata, which is no ground for starting anything.
		if s.node.Metadata.AwaitLease(s.ctx) != nil {
			return
		}
		if err := s.resolveDoubt(); err != nil {
			s.fail(err)
			return
		}
		for _, key := range s.log.Keys() {
			s.unreconciled.Add(router.QueueID(key.Group))
		}
		for q := range s.router.View().Queues() {
			s.unreconciled.Add(q.ID)
		}
		s.started.Store(true)
		s.spawn(func() { s.unsnapshotted.Run(s.ctx, concurrency, s.snapshot) })
		s.spawn(func() { s.unremoved.Run(s.ctx, concurrency, s.removeRecord) })
		s.spawn(func() { s.unarranged.Run(s.ctx, maxArranging, s.arrange) })
		s.spawn(func() { s.unrenewed.Run(s.ctx, concurrency, s.renew) })
		s.spawn(s.patrol)
		s.spawn(func() { s.every(repairPause, s.retryRepairs) })
		s.spawn(s.plan)
		s.spawn(s.watchCondition)
		s.unreconciled.Run(s.ctx, concurrency, s.reconcile)
	})
}

// spawn runs a task that Close waits for, unless the service is closing.
func (s *Service) spawn(task func()) {
	s.tasksMu.RLock()
	defer s.tasksMu.RUnlock()
	if s.ctx.Err() == nil {
		s.tasks.Go(task)
	}
}

// Close stops the replicas and closes the log. Call it before the node closes.
func (s *Service) Close() error {
	s.tasksMu.Lock()
	s.cancel(errShutdown)
	s.tasksMu.Unlock()
	s.tasks.Wait()
	var stops sync.WaitGroup
	for _, id := range s.hosted() {
		stops.Go(func() { s.stopReplica(id) })
	}
	stops.Wait()
	return s.log.Close()
}

// Failed yields the error after which the node must not go on.
func (s *Service) Failed() <-chan error { return s.failed }

func (s *Service) fail(err error) {
	select {
	case s.failed <- err:
	default:
	}
}
