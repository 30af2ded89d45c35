// Package quorum is Warren's queues: the replicas that this node holds, and the lanes on which its
// clients reach any queue's leader. It knows no user and no protocol.
//
// A connection works through a Conn. Each command goes on this node's lane to its queue, numbered, and is
// kept until the queue has answered it. A leader change therefore costs a client a pause and nothing
// else: the lane sends again, and the queue's state machine takes each number once.
//
// Callbacks run on a lane's goroutine with no lock held. They must not block.
//
// Only package broker is a promise to Go programs. This one may change in any release.
package quorum

import (
	"cmp"
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenmq/warren/audit"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/forward"
	"github.com/warrenmq/warren/quorum/internal/hosting"
	"github.com/warrenmq/warren/quorum/internal/keypage"
	"github.com/warrenmq/warren/router"
)

var errShutdown = fault.Errorf(fault.Unavailable, "broker forced connection closure with reason 'shutdown'")

// Config is what a Service is made of.
type Config struct {
	Node    *cluster.Node
	Router  *router.Router
	DataDir string
	Logger  *slog.Logger
	Metrics prometheus.Registerer // may be nil
	Audit   *audit.Recorder       // may be nil
	// ConsumerTimeout, unless it is 0, is for this node's consumers of queues that set none. A negative one is none.
	ConsumerTimeout time.Duration

	// Tests put the log on a disk of their own, in small segments.
	disk         disk.FS
	segmentBytes int64
}

// A Service assembles one node's part in all queues, and starts and stops it.
type Service struct {
	Client       *Client
	Browser      *Browser
	Leaders      *Leaders
	Reports      *Reports
	Planner      *Planner
	Nodes        *Nodes
	Readiness    *Readiness
	Availability *Availability
	Reviver      *Reviver

	node       *cluster.Node
	router     *router.Router
	replicas   *hosting.Replicas
	reconciler *hosting.Reconciler
	finisher   *finisher
	balancer   *leaderBalancer
	diskRelief *diskRelief
	depths     *depthTeller
	tasks      *work.Tasks
	failed     chan error
}

// Open reads the node's shared log. Call it before the node starts.
func Open(config Config) (*Service, error) {
	node, topology, logger, metrics := config.Node, config.Router, config.Logger, newMetrics(config.Metrics)
	topology.SetNode(node.ID())
	s := &Service{node: node, router: topology, replicas: new(hosting.Replicas), tasks: work.NewTasks(), failed: make(chan error, 1)}
	s.Leaders = &Leaders{router: topology, known: map[router.QueueID]leadership{}}
	s.Reports = &Reports{self: node.ID(), router: topology, replicas: s.replicas}
	s.Planner = &Planner{node: node, router: topology, logger: logger}
	s.balancer = &leaderBalancer{node: node, router: topology, logger: logger}
	s.Nodes = &Nodes{node: node, audit: config.Audit, router: topology, leaders: s.Leaders}
	s.Browser = newBrowser(node.Peers, topology, s.Leaders, s.replicas, s.tasks)

	dispatcher := &dispatcher{self: node.ID(), leaders: s.Leaders, replicas: s.replicas}
	dispatcher.streams = forward.New(node.Peers, dispatcher, s.tasks, logger, config.Metrics)
	var err error
	s.reconciler, err = hosting.Open(hosting.Config{
		Node: node, Router: topology, Replicas: s.replicas, Removed: dispatcher.forget, Leader: s.Leaders.serving,
		Host: &replicaHost{service: s, dispatcher: dispatcher, logger: logger, elections: metrics.elections, keyFilters: keypage.NewFilters()},
		Disk: timedFS{cmp.Or(config.disk, node.Folder.Disk()), metrics.fsyncs}, Dir: filepath.Join(config.DataDir, "log"), SegmentBytes: config.segmentBytes,
		Tasks: s.tasks, Logger: logger, Metrics: config.Metrics,
	})
	if err != nil {
		s.tasks.Stop(err)
		return nil, err
	}
	s.Client = &Client{
		node: node, router: topology, planner: s.Planner, browser: s.Browser, reconciler: s.reconciler, dispatcher: dispatcher,
		tasks: s.tasks, logger: logger, audit: config.Audit, confirms: metrics.confirms, consumerTimeout: config.ConsumerTimeout,
	}
	s.finisher = newFinisher(s.Client, s.replicas)
	s.diskRelief = &diskRelief{client: s.Client, replicas: s.replicas}
	s.Client.registerMetrics(config.Metrics)
	s.Readiness = &Readiness{node: node, router: topology, leaders: s.Leaders, replicas: s.replicas, reconciler: s.reconciler}
	s.Readiness.tellPeers()
	s.Availability = &Availability{
		node: node, router: topology, leaders: s.Leaders, replicas: s.replicas, reconciler: s.reconciler, dispatcher: dispatcher, logger: logger,
	}
	s.Reviver = &Reviver{node: node, router: topology, planner: s.Planner, availability: s.Availability, reconciler: s.reconciler, audit: config.Audit}
	topology.Watch(s.Client.endSupersededLanes)
	s.depths = &depthTeller{members: node.Members, router: topology, dispatcher: dispatcher}
	return s, nil
}

// Start begins to run the replicas that the metadata gives this node. Call it after the node has started.
func (s *Service) Start() {
	s.tasks.Go(func() {
		if s.node.Metadata.AwaitLease(s.tasks.Context()) != nil {
			return
		}
		s.tasks.Every(planInterval, func() { s.Planner.plan(s.tasks.Context()) })
		s.tasks.Every(balanceInterval, func() { s.balancer.step(s.tasks.Context()) })
		s.tasks.Every(absenceInterval, s.Client.checkAbsences)
		s.tasks.Every(readinessInterval, s.Readiness.update)
		s.tasks.Every(availabilityInterval, s.Availability.check)
		s.tasks.Every(depthInterval, s.depths.tell)
		s.tasks.Go(s.finisher.run)
		s.reconciler.Run()
	})
}

// Close stops the replicas and closes the log. Call it before the node closes.
func (s *Service) Close() error {
	s.tasks.Stop(errShutdown)
	return s.reconciler.Close()
}

// NoteDiskSpace tells the queues how far the node's disk is above the limit of its alarm, so that what they retain
// can give way in time. It does not block. Call it several times a second, from one goroutine.
func (s *Service) NoteDiskSpace(freeBytes, limitBytes uint64) {
	s.diskRelief.note(int64(freeBytes) - int64(limitBytes))
}

// Failed yields the error after which the node must not go on.
func (s *Service) Failed() <-chan error { return s.failed }

// Holds reports whether this node's log has a copy of a queue, however old.
func (s *Service) Holds(q *router.Queue) bool {
	self, _ := q.ReplicaOn(s.node.ID())
	return slices.Contains(s.reconciler.Stored(q.ID), self)
}

// Recover makes this node, which has forced a new cluster and started, the only replica of every queue. A
// queue that it has no copy of starts empty. It takes the place of Start, and may be repeated after a crash.
func (s *Service) Recover(ctx context.Context) error {
	if err := s.Planner.placeAllHere(ctx); err != nil {
		return err
	}
	return s.reconciler.ForceSoleReplicas()
}
