// Package workload is the clients of a run. They use the stock amqp091-go and go-amqp libraries, or for MQTT Paho's
// packets. They move to another node when they lose theirs, and record all that they see.
//
// Under a light load they work in short bursts with pauses between, so that batches form and yet the machine
// stays idle. A heavy load adds clients that keep it saturated, and hurries the transactions and prepared messages.
package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/e2e/chaos/internal/history"
	"github.com/warrenmq/warren/internal/work"
)

// A Node is where clients can connect. It need not be running.
type Node struct{ Name, URL, AMQPAddr, MQTTAddr string }

// A Workload is the clients of one cluster.
type Workload struct {
	nodes    []Node
	flows    []flow
	topics   []topic
	heavy    bool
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
	transactions         atomic.Int64 // so far
	// undecided takes IDs from those who prepare them to those who decide. What does not fit is left to the checks.
	undecided chan history.Decision

	identities      []*mqttIdentity
	mqttSubscribers []*mqttSubscriber

	mu      sync.Mutex
	history history.History
	awaited map[arrival]bool // the last messages, until they arrive
}

// An arrival is a message in one of its queues.
type arrival struct {
	id    history.ID
	queue string
}

// Start declares the queues and starts the clients. The first size nodes must be ready.
func Start(seed uint64, nodes []Node, size int, kinds []Kind, heavy bool) (*Workload, error) {
	w := &Workload{nodes: nodes, heavy: heavy, start: time.Now(), seeds: rand.New(rand.NewPCG(seed, 1)), noise: make([]byte, 2*largestBody), awaited: map[arrival]bool{}}
	w.flows, w.backlogs = flowsOf(kinds, heavy), map[string]*atomic.Int64{}
	w.history.Limited = []string{limited}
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
	if slices.Contains(kinds, MQTT) {
		w.topics = mqttTopics
	}
	if err := w.subscribeMQTT(nodes[:size]); err != nil {
		w.Close()
		return nil, err
	}
	for _, f := range w.flows {
		if !f.shared {
			w.history.Ordered = append(w.history.Ordered, f.queue)
		}
		if f.outputs != nil {
			w.history.Inputs = append(w.history.Inputs, f.queue)
		}
		for range f.publishers {
			w.startPublisher(f)
		}
		for i := range f.consumers {
			w.startConsumer(f, i)
		}
	}
	if slices.Contains(kinds, Plain) {
		for i := range churners {
			c := churner{w.newClient(fmt.Sprint("churner ", i))}
			w.producers.Go(func() { c.keepConnected(w.working, c.work) })
		}
	}
	if slices.Contains(kinds, Habits) {
		w.startSubscribers()
	}
	if slices.Contains(kinds, Transactions) {
		w.startTransactors()
	}
	if slices.Contains(kinds, Prepared) {
		w.startPreparers()
		w.startDeciders()
	}
	w.startMQTT()
	return w, nil
}

func (w *Workload) startProducer(a *author, work func(*session) error) {
	w.surges = append(w.surges, a.surge)
	w.producers.Go(func() { a.keepConnected(w.working, work) })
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
		if f.auxiliary {
			continue
		}
		if f.consumers == 0 {
			w.startConsumer(f, 0)
		}
		for _, node := range nodes {
			p := w.newPublisher(f)
			w.producers.Go(func() { p.publishLast(node) })
		}
	}
	for _, t := range w.topics {
		for _, node := range nodes {
			p := w.newMQTTPublisher(t)
			w.producers.Go(func() { p.publishLast(node) })
		}
	}
	return w.within(timeout, "a node confirms nothing", w.producers.Wait)
}

// await makes Drained wait for a message.
func (w *Workload) await(id history.ID, queues ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, queue := range queues {
		w.awaited[arrival{id, queue}] = true
	}
}

// Drained returns nil once the last messages have arrived, and those at QoS 2 are released.
func (w *Workload) Drained() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, d := range w.history.Deliveries {
		delete(w.awaited, arrival{d.ID, d.Queue})
	}
	for _, p := range w.history.Publishes {
		if w.awaited[arrival{p.ID, p.Queue}] {
			return fmt.Errorf("the last messages have not all come from %s", p.Queue)
		}
	}
	for _, s := range w.mqttSubscribers {
		if count := s.unreleased.Load(); count > 0 {
			return fmt.Errorf("%s waits for the PUBREL of %d packet IDs", s.name, count)
		}
	}
	return nil
}

// StopConsumers ends the consumers.
func (w *Workload) StopConsumers() {
	w.stopConsumers()
	w.consumers.Wait()
}

// DeleteQueues deletes every queue that any client may have made. Those of MQTT must go with their sessions.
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
		err = errors.Join(err, w.endMQTTSessions(node))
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
