package quorum

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/warrenmq/warren/audit"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/hosting"
	"github.com/warrenmq/warren/router"
)

// A Client is this node's way to every queue, wherever that is led. All its connections share one lane to each.
type Client struct {
	node       *cluster.Node
	router     *router.Router
	planner    *Planner
	browser    *Browser
	reconciler *hosting.Reconciler
	dispatcher *dispatcher
	tasks      *work.Tasks
	logger     *slog.Logger
	audit      *audit.Recorder
	confirms   prometheus.Observer

	consumerTimeout time.Duration // see Config

	unanswered   nodeInFlight // the batches of all lanes, up to nodeBytes
	copies       nodeInFlight // up to nodeCopyBytes
	absences     absences
	notices      work.Mailbox[notice]      // bounded by what the node's clients can finish in noticeDelay
	lateVerdicts work.Mailbox[lateVerdict] // bounded like the messages that are kept for absent nodes
	transactions atomic.Uint64             // that have spanned queues
	unwritten    atomic.Int64              // deliveries in memory, up to nodeUnwrittenBytes
	burstCredit  atomic.Int64              // given to all consumers, above their shares
	connections  atomic.Uint64             // ever made
	declarations atomic.Uint64             // of queues
}

func (c *Client) registerMetrics(registry prometheus.Registerer) {
	promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "warren_unanswered_bytes", Help: "Commands of this node's clients, mostly messages, that their queues have not answered.",
	}, func() float64 { return float64(c.unanswered.bytes.Load()) })
}

// Declarations counts the declarations of queues through this node, whether or not they made one.
func (c *Client) Declarations() uint64 { return c.declarations.Load() }

// Drain returns when the queues have answered all that this node has sent them.
func (c *Client) Drain(ctx context.Context) error {
	for _, l := range c.dispatcher.lanes.all() {
		l.mu.Lock()
		l.seal(false)
		last := l.numbered
		l.mu.Unlock()
		if err := l.awaitAnswer(ctx, last); err != nil {
			return err
		}
	}
	return nil
}

// lane returns the lane to a queue. For one that is gone it is over.
func (c *Client) lane(q *router.Queue) *lane {
	l, made := c.laneSince(q, 1)
	if made {
		l.attach()
	}
	return l
}

// laneSince returns the lane to a queue, and first makes a new one unless there is one of that epoch or later.
func (c *Client) laneSince(q *router.Queue, epoch uint64) (l *lane, made bool) {
	table := &c.dispatcher.lanes
	table.mu.Lock()
	defer table.mu.Unlock()
	if l := table.byQueue[q.ID]; l != nil && l.name.Epoch >= epoch {
		return l, false
	}
	if current := c.router.View().QueueByID(q.ID); current != nil {
		epoch = max(epoch, entry.FirstEpoch(current.Revival.Generation))
	}
	name := entry.Lane{Origin: entry.Origin{Node: uint64(c.node.ID())}, Incarnation: c.node.Incarnation(), Epoch: epoch}
	l = &lane{client: c, queue: q, name: name, consumers: map[uint64]*Consumer{}}
	// The lane to a removed queue leaves the table under the same lock, so none is left behind.
	if c.router.View().Removed(q.ID) {
		l.over.Store(true)
		return l, false
	}
	if table.byQueue == nil {
		table.byQueue = map[router.QueueID]*lane{}
	}
	table.byQueue[q.ID] = l
	return l, true
}

// A laneTable holds the current lane to each queue that this node has used. The zero value is empty.
type laneTable struct {
	mu      sync.RWMutex // never held while a lane's lock is taken
	byQueue map[router.QueueID]*lane
}

func (t *laneTable) get(queue router.QueueID) *lane {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byQueue[queue]
}

func (t *laneTable) all() []*lane {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Collect(maps.Values(t.byQueue))
}

func (t *laneTable) remove(queue router.QueueID) *lane {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.byQueue[queue]
	delete(t.byQueue, queue)
	return l
}
