package amqp

import (
	"crypto/rand"
	"slices"

	"github.com/warrenmq/warren/amqp/internal/ledger"
	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

const (
	// maxConsumers bounds those of one connection, and so what its queues may have on the way to it.
	maxConsumers = 10_000
	// maxReportedArgumentBytes bounds what a consumer keeps of its arguments. Larger ones work, but are not shown.
	maxReportedArgumentBytes = 1 << 10
)

var deliveryPool ledger.Pool[quorum.Delivery]

// A consumer receives from a queue, or direct replies at an address.
type consumer struct {
	ch        *channel
	tag       string
	noAck     bool
	prefetch  int    // its own limit; 0: none
	address   string // empty for a queue's consumer
	exclusive bool
	arguments field.Table
	meter     *deliveryMeter

	// Guarded by ch.mu.
	source  *quorum.Consumer // nil for direct replies
	unacked int
	granted int // the prefetch that the queue was last given

	// Guarded by ch.conn.out.mu.
	inbox   ledger.Queue[quorum.Delivery] // arrived and not yet written
	started bool                          // consume-ok is in the output, so deliveries may follow
	listed  bool                          // in ch.ready
	gone    bool                          // its queue is
	stopped bool                          // it takes nothing more
}

func (ch *channel) consume(m *wire.BasicConsume) error {
	k := &consumer{
		ch: ch, tag: m.Tag, noAck: m.NoAck, exclusive: m.Exclusive,
		meter: ch.meter.from(router.Classic), inbox: ledger.NewQueue(&deliveryPool),
	}
	if len(m.Arguments.Append(nil)) <= maxReportedArgumentBytes {
		k.arguments = m.Arguments
	}
	if k.tag == "" {
		k.tag = "amq.ctag-" + rand.Text()
	}
	if ch.consumer(k.tag) != nil {
		return reply.Errorf(reply.NotAllowed, "attempt to reuse consumer tag '%s'", k.tag)
	}
	var err error
	if m.Queue == replyQueue {
		err = ch.subscribeToReplies(k)
	} else {
		err = ch.subscribe(k, m)
	}
	if err != nil {
		k.stop()
		return err
	}
	ch.start(k, m.NoWait)
	return nil
}

func (ch *channel) consumer(tag string) *consumer {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	return ch.consumers[tag]
}

func (ch *channel) subscribe(k *consumer, m *wire.BasicConsume) error {
	queue, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	if ch.conn.consumers.Load() >= maxConsumers {
		return reply.Errorf(reply.NotAllowed, "reached maximum (%d) of consumers per connection", maxConsumers)
	}
	ch.mu.Lock()
	k.prefetch = ch.prefetch
	k.granted = ch.allowance(k)
	ch.mu.Unlock()
	ch.used = true
	k.source, err = ch.conn.session.Consume(ch.conn.ctx, queue, quorum.Subscription{
		NoAck: m.NoAck, Exclusive: m.Exclusive, Prefetch: k.granted, Arguments: m.Arguments,
	}, k)
	if err == nil {
		k.meter = ch.meter.from(k.source.Queue().Type)
	}
	return err
}

// count follows each entry into ch.consumers, and each removal.
func (k *consumer) count(change int64) {
	if k.source != nil {
		k.ch.conn.consumers.Add(change)
	}
}

// start sends consume-ok and lets the deliveries follow it.
func (ch *channel) start(k *consumer, noWait bool) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if !ch.is(channelOpen) {
		k.stop()
		k.close()
		return
	}
	if ch.consumers == nil {
		ch.consumers, ch.retired = map[string]*consumer{}, map[*consumer]struct{}{}
	}
	ch.consumers[k.tag] = k
	if k.count(1); !k.mayRead() { // it may have been revoked while the queue was asked
		return
	}
	ch.grant(k)
	if !noWait {
		ch.send(&wire.BasicConsumeOk{Tag: k.tag}, nil)
	}
	ch.conn.out.mu.Lock()
	defer ch.conn.out.mu.Unlock()
	k.started = true
	k.list()
}

// Deliver implements quorum.Receiver.
func (k *consumer) Deliver(deliveries []quorum.Delivery) {
	for i := range deliveries {
		if m := &deliveries[i].Message; m.Annotations != nil {
			*m = m.ForAMQP091()
		}
	}
	k.ch.conn.out.mu.Lock()
	defer k.ch.conn.out.mu.Unlock()
	if !k.stopped {
		for i := range deliveries {
			k.inbox.Push(deliveries[i])
		}
		k.list()
	}
}

// Cancelled implements quorum.Receiver.
func (k *consumer) Cancelled() {
	k.ch.conn.out.mu.Lock()
	defer k.ch.conn.out.mu.Unlock()
	k.gone = true
	k.list()
}

// list asks the writer to visit the consumer, if there is cause. The caller holds conn.out.mu.
func (k *consumer) list() {
	if !k.started || k.stopped || k.inbox.Len() == 0 && !k.gone {
		return
	}
	if !k.listed {
		k.listed = true
		k.ch.ready = append(k.ch.ready, k)
	}
	k.ch.conn.out.list(k.ch)
}

func (ch *channel) cancel(tag string) error {
	k := ch.consumer(tag)
	if k == nil {
		return nil
	}
	if k.source == nil {
		ch.replyAddress = ""
	} else if err := k.source.Cancel(ch.conn.ctx); err != nil {
		return err
	}
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.retire(k)
	return nil
}

// retire ends a consumer that its queue has stopped serving. What the client holds can still be
// settled, and the rest goes back. The caller holds mu.
func (ch *channel) retire(k *consumer) {
	if ch.consumers[k.tag] != k {
		return
	}
	delete(ch.consumers, k.tag)
	k.count(-1)
	unsent := k.stop()
	if k.unacked == 0 {
		k.close()
		return
	}
	ch.retired[k] = struct{}{}
	if len(unsent) > 0 {
		ch.conn.session.Settle(quorum.Release, unsent)
	}
}

// stop empties the inbox for good, and returns the tickets that were in it.
func (k *consumer) stop() (unsent []quorum.Ticket) {
	ch := k.ch
	ch.conn.out.mu.Lock()
	defer ch.conn.out.mu.Unlock()
	for _, d := range k.inbox.Items() {
		if k.address == "" {
			unsent = append(unsent, d.Ticket)
		} else {
			ch.conn.out.directBytes -= weight(&d.Message)
			ch.conn.server.replies.dropped.Add(1)
		}
	}
	k.inbox.Clear()
	if k.listed {
		ch.ready = slices.DeleteFunc(ch.ready, func(other *consumer) bool { return other == k })
	}
	k.stopped, k.listed = true, false
	return unsent
}

// close requeues all that the consumer holds.
func (k *consumer) close() {
	if k.source != nil {
		k.source.Close()
	} else {
		k.ch.conn.server.replies.disconnect(k.address)
	}
}

func (ch *channel) qos(m *wire.BasicQos) error {
	if m.PrefetchSize != 0 {
		return reply.Errorf(reply.NotImplemented, "prefetch_size!=0 (%d)", m.PrefetchSize)
	}
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if !m.Global {
		ch.prefetch = int(m.PrefetchCount)
		return nil
	}
	ch.sharedPrefetch = int(m.PrefetchCount)
	ch.grantAll()
	ch.resume()
	return nil
}

// allowance is the prefetch for a consumer's queue. Under a shared limit it is what the consumer holds
// plus the channel's room: any one consumer can fill the channel, and a full channel draws nothing.
// Several may answer the same room at once; the surplus waits in their inboxes. The caller holds mu.
func (ch *channel) allowance(k *consumer) int {
	share := max(0, k.unacked+ch.sharedPrefetch-ch.inFlight)
	switch {
	case k.noAck || k.prefetch == 0 && ch.sharedPrefetch == 0:
		return router.Unlimited
	case ch.sharedPrefetch == 0:
		return k.prefetch
	case k.prefetch == 0:
		return share
	default:
		return min(k.prefetch, share)
	}
}

func (ch *channel) grant(k *consumer) {
	if n := ch.allowance(k); k.source != nil && n != k.granted {
		k.granted = n
		k.source.SetPrefetch(n)
	}
}

func (ch *channel) grantAll() {
	for _, k := range ch.consumers {
		ch.grant(k)
	}
}

// resume brings the writer back to deliveries that it had to hold back.
func (ch *channel) resume() {
	ch.conn.out.mu.Lock()
	defer ch.conn.out.mu.Unlock()
	if len(ch.ready) > 0 {
		ch.conn.out.list(ch)
	}
}
