// Package workload is the clients of a run. They use the stock amqp091-go library, move to another node
// when they lose theirs, and record all that they see.
//
// Under a light load they work in short bursts with pauses between, so that batches form and yet the machine
// stays idle. A heavy load adds clients that keep it saturated.
package workload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/chaos/internal/history"
	"github.com/warrenmq/warren/internal/work"
)

// The exchange that everything is published to, and the queue that the changing bindings lead to.
const exchange, sink = "chaos", "sink"

// A flow is a queue, with the clients that use it.
type flow struct {
	queue     string
	arguments amqp.Table
	// through is a queue that takes the messages first, and dead-letters them.
	through string
	// consumers run from the start. A queue with none is drained when the faults are over.
	publishers, consumers int
	shared, stream        bool
	traffic               traffic
}

// traffic is how each of a flow's publishers sends.
type traffic struct {
	size         func(*rand.Rand) int // of a body
	largestBurst int
	longestPause time.Duration // between bursts
	// backlog, if not 0, is how many confirmed messages may wait for a consumer. Beyond it bursts are left
	// out, so that slow consumers do not let the disks fill.
	backlog int64
	heavy   bool // see Ease
}

var (
	small = traffic{size: func(r *rand.Rand) int { return r.IntN(400) }, largestBurst: 24, longestPause: 400 * time.Millisecond}
	// Some bodies are large, so that segments fill and lagging replicas need snapshots.
	mixed = traffic{largestBurst: small.largestBurst, longestPause: small.longestPause, size: func(r *rand.Rand) int {
		if r.IntN(12) == 0 {
			return r.IntN(256 << 10)
		}
		return small.size(r)
	}}
	flood = traffic{size: small.size, largestBurst: window, longestPause: 8 * time.Millisecond, backlog: 20_000, heavy: true}
	bulk  = traffic{size: func(*rand.Rand) int { return largestBody }, largestBurst: 16, longestPause: 8 * time.Second, backlog: 16, heavy: true}
)

// heavyFlows saturate the machine. In a surge they send more to each node than its links hold.
func heavyFlows() []flow {
	flows := []flow{{queue: "flood", publishers: 2, consumers: 4, shared: true, traffic: flood}}
	for i := range 24 {
		flows = append(flows, flow{queue: fmt.Sprint("bulk-", i), publishers: 2, consumers: 1, traffic: bulk})
	}
	return flows
}

var lightFlows = []flow{
	{queue: "ordered", publishers: 2, consumers: 2, traffic: mixed},
	{queue: "shared", publishers: 1, consumers: 3, shared: true, traffic: small, arguments: amqp.Table{"x-quorum-initial-group-size": 5}},
	{queue: "backlog", publishers: 1, traffic: small},
	{queue: "dead-letters", through: "expiring", publishers: 1, consumers: 1, traffic: small},
	{queue: "stream", publishers: 1, consumers: 1, stream: true, traffic: small},
}

// Queues lists the queues that hold no message once the workload is drained.
func (w *Workload) Queues() (names []string) {
	for _, f := range w.flows {
		if !f.stream {
			names = append(names, f.queue)
		}
	}
	return names
}

// A Node is where clients can connect. It need not be running.
type Node struct{ Name, URL string }

// A Workload is the clients of one cluster.
type Workload struct {
	nodes    []Node
	flows    []flow
	backlogs map[string]*atomic.Int64 // by queue: confirms less deliveries
	start    time.Time
	seeds    *rand.Rand
	noise    []byte // bodies are cut from it

	// working ends when no more work is to be started, consuming when the consumers are to go, and
	// connected when all sockets are to be cut.
	working, consuming, connected       context.Context
	stopWork, stopConsumers, disconnect context.CancelFunc

	producers, consumers sync.WaitGroup
	surges               []chan struct{}
	publishers           int
	eased                atomic.Bool

	mu      sync.Mutex
	history history.History
	awaited map[history.ID]bool // the last messages, until they arrive
}

// Start declares the queues and starts the clients. The first size nodes must be ready.
func Start(seed uint64, nodes []Node, size int, heavy bool) (*Workload, error) {
	w := &Workload{nodes: nodes, start: time.Now(), seeds: rand.New(rand.NewPCG(seed, 1)), noise: make([]byte, 2*largestBody), awaited: map[history.ID]bool{}}
	w.flows, w.backlogs = lightFlows, map[string]*atomic.Int64{}
	if heavy {
		w.flows = slices.Concat(lightFlows, heavyFlows())
	}
	for _, f := range w.flows {
		w.backlogs[f.queue] = new(atomic.Int64)
	}
	for i := range w.noise {
		w.noise[i] = byte(w.seeds.Uint32())
	}
	w.connected, w.disconnect = context.WithCancel(context.Background())
	w.working, w.stopWork = context.WithCancel(w.connected)
	w.consuming, w.stopConsumers = context.WithCancel(w.connected)
	for i, f := range w.flows {
		if err := w.once("setup", nodes[i%size], f.declare); err != nil {
			w.Close()
			return nil, fmt.Errorf("declaring %s: %w", f.queue, err)
		}
	}
	for _, f := range w.flows {
		if !f.shared {
			w.history.Ordered = append(w.history.Ordered, f.queue)
		}
		for range f.publishers {
			p := w.newPublisher(f)
			w.surges = append(w.surges, p.surge)
			w.producers.Go(func() { p.keepConnected(w.working, p.work) })
		}
		for i := range f.consumers {
			w.startConsumer(f, i)
		}
	}
	for i := range churners {
		c := churner{w.newClient(fmt.Sprint("churner ", i))}
		w.producers.Go(func() { c.keepConnected(w.working, c.work) })
	}
	return w, nil
}

func (f flow) declare(s *session) error {
	own := amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": -1, "x-single-active-consumer": !f.shared}
	maps.Copy(own, f.arguments)
	if f.stream {
		own = amqp.Table{"x-queue-type": "stream"}
	}
	queues, entrance := map[string]amqp.Table{f.queue: own, sink: {"x-max-length": 1}}, f.queue
	if f.through != "" {
		entrance = f.through
		queues[entrance] = amqp.Table{"x-queue-type": "quorum", "x-message-ttl": 50, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": f.queue}
	}
	err := s.ExchangeDeclare(exchange, amqp.ExchangeDirect, true, false, false, false, nil)
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		if err == nil {
			_, err = s.QueueDeclare(name, true, false, false, false, queues[name])
		}
	}
	return errors.Join(err, s.QueueBind(entrance, f.queue, exchange, false, nil))
}

// Now is the time as the history tells it.
func (w *Workload) Now() history.Time { return time.Since(w.start) }

// Surge makes every publisher send a burst now, so that a fault finds messages on their way.
func (w *Workload) Surge() {
	for _, surge := range w.surges {
		work.Wake(surge)
	}
}

// Ease holds back the heavy load, or lets it go on. The light load is never held back.
func (w *Workload) Ease(eased bool) { w.eased.Store(eased) }

// Stop ends the publishing and declaring, and waits until all of it is answered. The consumers go on, and
// no longer leave by choice: that would free whatever a queue wrongly thinks that they hold.
func (w *Workload) Stop(timeout time.Duration) error {
	w.stopWork()
	return w.within(timeout, "publishes or calls stay unanswered on open connections", w.producers.Wait)
}

// Drain starts the consumers that were held back, and has each of the nodes confirm a last message for each queue.
func (w *Workload) Drain(timeout time.Duration, nodes []Node) error {
	for _, f := range w.flows {
		if f.consumers == 0 {
			w.startConsumer(f, 0)
		}
		for _, node := range nodes {
			p := w.newPublisher(f)
			w.producers.Go(func() { p.publishLast(node) })
		}
	}
	return w.within(timeout, "a node confirms nothing", w.producers.Wait)
}

// Drained returns nil once the last messages have arrived.
func (w *Workload) Drained() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, d := range w.history.Deliveries {
		delete(w.awaited, d.ID)
	}
	for _, p := range w.history.Publishes {
		if w.awaited[p.ID] {
			return fmt.Errorf("the last messages have not all come from %s", p.Queue)
		}
	}
	return nil
}

// StopConsumers ends the consumers.
func (w *Workload) StopConsumers() {
	w.stopConsumers()
	w.consumers.Wait()
}

// DeleteQueues deletes every queue that any client may have made.
func (w *Workload) DeleteQueues(timeout time.Duration, node Node) (err error) {
	names := map[string]bool{sink: true}
	for _, f := range w.flows {
		names[f.queue], names[f.through] = true, f.through != ""
	}
	w.mu.Lock()
	for _, op := range w.history.Operations {
		names[op.Object] = kindOf(op.Object) == queueKind
	}
	w.mu.Unlock()
	late := w.within(timeout, "a queue cannot be deleted", func() {
		err = w.once("cleanup", node, func(s *session) (err error) {
			for name, queue := range names {
				if queue && err == nil {
					_, err = s.QueueDelete(name, false, false, false)
				}
			}
			return err
		})
	})
	return errors.Join(late, err)
}

// within cuts all clients off if wait takes too long, which makes it return.
func (w *Workload) within(timeout time.Duration, failure string, wait func()) error {
	timer := time.AfterFunc(timeout, w.disconnect)
	wait()
	if !timer.Stop() {
		return fmt.Errorf("%s, after %v", failure, timeout)
	}
	return nil
}

// Close cuts all clients off, and returns what they saw.
func (w *Workload) Close() *history.History {
	w.disconnect()
	w.producers.Wait()
	w.consumers.Wait()
	return &w.history
}

func (w *Workload) record(change func(h *history.History)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.history)
}
