// Package mqttstate holds what MQTT needs on every node and no queue has: who holds each client ID, the sessions
// that outlive their connections, wills, and retained messages.
//
// It is a section of the cluster's metadata. The core (state.go, txn*.go) turns one immutable state into the next, so
// reading takes no lock. Each node gathers its changes into one command at a time, so clients share their commits.
// The metadata's leader does the maintenance: it ends the claims of nodes that are gone, lets time pass, publishes
// wills and deletes the queues of ended sessions.
//
// Invariants:
//   - A client ID has at most one holder. The next connection's session opens in the change that ends the holder's.
//   - A will is either withdrawn or becomes due, once. It is published again only if its publisher is given up.
//   - The queues of an ended session are noted by ID, and a new session waits until their names are free.
//   - A shared queue is discarded only when no session has a subscription to it.
//   - A node's changes take effect in the order in which it has submitted them.
//
// Only package broker is a promise to Go programs. This one may change in any release.
package mqttstate

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

const (
	sectionName = "mqtt"
	// closeTimeout is how long a node that stops waits for its last changes to be committed.
	closeTimeout = time.Second
)

var (
	feature     = cluster.Feature{Name: "MQTT", Level: 1}
	errStopping = fault.Errorf(fault.Unavailable, "the node is stopping")
)

// Config is what a Store is made of. One that is never started needs only Node and Router.
type Config struct {
	Node     *cluster.Node
	Router   *router.Router
	Queues   *quorum.Service
	Sessions *session.Service
	Logger   *slog.Logger
	Metrics  prometheus.Registerer // may be nil
	Limits
}

// A Store is one node's access to MQTT's replicated state. It is safe for concurrent use.
type Store struct {
	config Config
	self   process
	tasks  *work.Tasks

	state   atomic.Pointer[state]
	changed work.Signal // of state

	proposer    proposer
	claims      localClaims
	maintenance maintenance
	counters    counters
}

// New mounts the store, before the node starts. Every node must have one, whether or not it speaks MQTT.
func New(config Config) *Store {
	config.Logger, config.Limits = cmp.Or(config.Logger, slog.Default()), config.withDefaults()
	s := &Store{config: config, self: process{config.Node.ID(), config.Node.Incarnation()}, tasks: work.NewTasks()}
	s.state.Store(new(state))
	s.proposer.store = s
	s.claims = localClaims{store: s, byKey: map[string][]*Claim{}}
	s.maintenance = newMaintenance(s)
	config.Node.Metadata.MountFeature(feature, sectionName, section{s})
	if config.Metrics != nil {
		s.registerMetrics(config.Metrics)
	}
	return s
}

// Start begins the maintenance, after the node and its queues have started.
func (s *Store) Start() { s.maintenance.start() }

// Close comes after the connections have ended, and before the queues close. Other nodes finish what it leaves.
func (s *Store) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	s.proposer.awaitIdle(ctx)
	s.tasks.Stop(errStopping)
	s.proposer.close()
	return nil
}

// Now is the cluster's time.
func (s *Store) Now() time.Time { return s.config.Node.Peers.Now() }

// Limits returns the limits in force on this node.
func (s *Store) Limits() Limits { return s.config.Limits }

// Usage returns what is stored, in all vhosts.
func (s *Store) Usage() Usage { return s.state.Load().usage }

// vhostNamed names the vhost that has a name now. If there is none, a change to it is refused.
func (s *Store) vhostNamed(name string) vhost {
	if v := s.config.Router.View().Vhost(name); v != nil {
		return vhost{name, v.CreatedIndex}
	}
	return vhost{name: name}
}

// stateOf returns the state in which to read a vhost. That is empty if what it has is left from a deleted one.
func (s *Store) stateOf(vhost string) *state {
	current := s.state.Load()
	if v := current.vhosts.Get(vhost); v == nil || !s.topology().hasVhost(*v) {
		return new(state)
	}
	return current
}

func (s *Store) topology() topology { return viewTopology{s.config.Router.View()} }

type viewTopology struct{ view *router.View }

func (t viewTopology) hasVhost(v vhost) bool {
	found := t.view.Vhost(v.name)
	return found != nil && found.CreatedIndex == v.createdIndex
}

func (t viewTopology) queue(vhost, name string) (id router.QueueID, durable bool) {
	q, err := t.view.Queue(vhost, name, router.Owner{})
	if err != nil {
		return 0, false
	}
	return q.ID, q.Durable && !q.Exclusive
}

// hasQueue leaves out a queue that has given up its name, and stays only to forward its dead letters.
func (t viewTopology) hasQueue(id router.QueueID) bool {
	q := t.view.QueueByID(id)
	return q != nil && !q.Deleted()
}

// A section is the store's side of the metadata state machine.
type section struct{ store *Store }

func (s section) Apply(_ uint64, data []byte) ([]byte, error) {
	c, err := decodeCommand(data)
	if err != nil {
		return nil, err
	}
	tx, outcomes := s.store.state.Load().apply(c, s.store.topology())
	s.publish(new(tx.state))
	s.store.claims.review(tx.touched...)
	return encodeOutcomes(outcomes), nil
}

func (s section) Snapshot() func(io.Writer) error { return s.store.state.Load().write }

// Restore must not look at the topology, which may be restored after it.
func (s section) Restore(r io.Reader) error {
	restored, err := readState(r)
	if err != nil {
		return err
	}
	s.publish(restored)
	s.store.claims.reviewAll()
	return nil
}

func (s section) publish(next *state) {
	s.store.state.Store(next)
	s.store.changed.Notify()
	if next.dueWills.Len()+next.discarded.Len() > 0 {
		work.Wake(s.store.maintenance.wake)
	}
}
