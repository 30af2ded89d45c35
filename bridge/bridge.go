// Package bridge runs links: shovels, federated exchanges and queues, and a standby's following of a vhost.
//
// Every node derives the same plans from the topology, so a link exists exactly as long as its parameter or policy
// does. A section of the metadata says which process runs each. The metadata's leader places new links and those of
// nodes that are gone, and a node that stops or is drained hands over its own.
//
// Invariants:
//   - A node runs a link only while the link is assigned to its process, and it has had a lease within leaseGrace.
//   - The leader takes links from a node only when that has restarted, or has been out of its reach for longer than
//     a lease and that grace.
//   - A link's attempts have rising numbers, so the far side can refuse a process that has stood still.
//   - What a link reports loses its passwords before it is kept, logged or published.
//
// Only package broker is a promise to Go programs. This one may change in any release.
package bridge

import (
	"context"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/bridge/internal/link"
	"github.com/warrenmq/warren/bridge/internal/placement"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/work"
)

const (
	sectionName = "links"
	// stepInterval is how often a node looks at its lease, its peers and the topology.
	stepInterval = 100 * time.Millisecond
	// handOverTimeout is how long a node that stops waits for its links to be assigned to others.
	handOverTimeout      = time.Second
	maxChangesPerCommand = 1000
)

var (
	feature     = cluster.Feature{Name: "a link to another broker", Level: 1}
	errStopping = fault.Errorf(fault.Unavailable, "the node is stopping")
)

// A Service runs one node's share of the links. It is safe for concurrent use.
type Service struct {
	config Config
	self   placement.Process
	tasks  *work.Tasks

	table      atomic.Pointer[placement.Table]
	catalog    catalog
	placer     placer
	supervisor supervisor
}

// New mounts the service, before the node starts.
func New(config Config) *Service { return newService(config, config.planners()) }

func newService(config Config, planners []link.Planner) *Service {
	s := &Service{config: config, self: placement.Process{Node: config.Node.ID(), Incarnation: config.Node.Incarnation()}, tasks: work.NewTasks()}
	s.table.Store(new(placement.Table))
	s.catalog.init(s, planners)
	s.placer.init(s)
	s.supervisor.init(s)
	config.Node.Metadata.MountFeature(feature, sectionName, section{s})
	return s
}

// Start comes after the node has started.
func (s *Service) Start() {
	s.tasks.Go(func() {
		select {
		case <-s.config.Booted:
		case <-s.tasks.Context().Done():
			return
		}
		s.tasks.Go(s.catalog.run)
		s.tasks.Go(s.placer.run)
		s.tasks.Go(s.supervisor.run)
		s.tasks.Every(stepInterval, s.tick)
	})
}

// tick wakes nothing on a cluster that has no links.
func (s *Service) tick() {
	if s.catalog.mayBeStale() {
		work.Wake(s.catalog.wake)
	}
	if s.table.Load().Len() > 0 || len(s.catalog.latest().links) > 0 {
		s.wake()
	}
}

func (s *Service) wake() {
	work.Wake(s.supervisor.wake)
	work.Wake(s.placer.wake)
}

// loop calls step after each wake, until the service closes.
func (s *Service) loop(wake <-chan struct{}, step func(context.Context)) {
	for ctx := s.tasks.Context(); ; {
		select {
		case <-wake:
			step(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// Close stops the node's links and hands them to other nodes. It comes before the clients are closed.
func (s *Service) Close() error {
	s.tasks.Stop(errStopping)
	if s.config.Node.Metadata.InTouch() {
		ctx, cancel := context.WithTimeout(context.Background(), handOverTimeout)
		defer cancel()
		_ = s.commit(ctx, s.placer.handOver()) // if it fails, the leader moves them once this node is gone
	}
	return nil
}

func (s *Service) commit(ctx context.Context, changes []placement.Change) error {
	for some := range slices.Chunk(changes, maxChangesPerCommand) {
		if err := s.config.Node.Features.Require(feature); err != nil {
			return err
		}
		if _, err := s.config.Node.Metadata.Propose(ctx, sectionName, placement.EncodeCommand(some)); err != nil {
			return err
		}
	}
	return nil
}

// A section is the service's side of the metadata state machine.
type section struct{ service *Service }

func (s section) Apply(index uint64, data []byte) ([]byte, error) {
	changes, err := placement.DecodeCommand(data)
	if err == nil {
		s.publish(s.service.table.Load().Apply(index, changes))
	}
	return nil, err
}

func (s section) Snapshot() func(io.Writer) error { return s.service.table.Load().Write }

func (s section) Restore(r io.Reader) error {
	table, err := placement.ReadTable(r)
	if err == nil {
		s.publish(table)
	}
	return err
}

func (s section) publish(table placement.Table) {
	s.service.table.Store(&table)
	work.Wake(s.service.catalog.wake)
	work.Wake(s.service.supervisor.wake)
}
