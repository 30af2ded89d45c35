package transfer

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"
	"sync"

	amqp10 "github.com/Azure/go-amqp"

	"github.com/warrenmq/warren/bridge/internal/endpoint"
	"github.com/warrenmq/warren/internal/amqptable"
	"github.com/warrenmq/warren/internal/message"
)

const (
	// creditBytes is about what a receiver's credit may bring, going by its largest message so far.
	creditBytes = 4 << 20
	// firstCredit is given before any size is known, and maxCredit bounds the cost of a wrong guess.
	firstCredit, maxCredit = 8, 256
)

// A Converter converts between encoded messages of AMQP 1.0 and the broker's own form.
type Converter interface {
	FromPayload(payload []byte) (message.Message, error)
	ToPayload(*message.Message) []byte
}

// A Receiver is a source that speaks AMQP 1.0.
type Receiver struct {
	Conn    *endpoint.Conn10
	Address string
	// Prefetch has a default.
	Prefetch int
	// Converter is nil if the destination speaks AMQP 1.0 too.
	Converter Converter
}

func (Receiver) numbers() bool { return false }

func (r Receiver) consume(ctx context.Context, t *transfer) (consumer, error) {
	r.Prefetch = cmp.Or(r.Prefetch, defaultPrefetch)
	c := &linkConsumer{Receiver: r, limit: uint64(t.Limit), unsettled: map[uint64]*amqp10.Message{}, drained: make(chan struct{})}
	err := r.Conn.Call(ctx, func(ctx context.Context) (err error) {
		c.link, err = r.Conn.Session.NewReceiver(ctx, r.Address, &amqp10.ReceiverOptions{
			Credit: -1, MaxMessageSize: uint64(t.Budget.maxMessageBytes + readAheadBytes),
			RequestedSenderSettleMode: amqp10.SenderSettleModeUnsettled.Ptr(),
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	c.ctx, c.end = context.WithCancelCause(r.Conn.Context())
	go func() {
		defer close(c.drained)
		c.end(c.receive(t))
	}()
	return c, nil
}

type linkConsumer struct {
	Receiver
	link    *amqp10.Receiver
	limit   uint64
	ctx     context.Context
	end     context.CancelCauseFunc
	drained chan struct{}

	mu                 sync.Mutex
	unsettled          map[uint64]*amqp10.Message // by tag
	settledTo          uint64
	credited, received uint64
	largestBytes       int
}

func (c *linkConsumer) receive(t *transfer) error {
	for c.giveCredit(); ; c.giveCredit() {
		original, err := c.link.Receive(c.ctx, nil)
		if err != nil {
			return explainReceive(err)
		}
		m := c.convert(original)
		c.mu.Lock()
		c.received++
		tag := c.received
		c.unsettled[tag], c.largestBytes = original, max(c.largestBytes, m.originalBytes, 1)
		c.mu.Unlock()
		t.deliver(m, tag, func(bool) {}) // no credit is given meanwhile
	}
}

func explainReceive(err error) error {
	if strings.Contains(err.Error(), string(amqp10.ErrCondMessageSizeExceeded)) { // the library gives only the text
		return endpoint.ErrOversize
	}
	if e, ok := errors.AsType[*amqp10.LinkError](err); ok && e.RemoteErr != nil && e.RemoteErr.Condition == amqp10.ErrCondResourceDeleted {
		return errSourceGone
	}
	return err
}

// giveCredit lets the source send as much as the prefetch, the limit and creditBytes allow.
func (c *linkConsumer) giveCredit() {
	c.mu.Lock()
	defer c.mu.Unlock()
	ahead := firstCredit
	if c.largestBytes > 0 {
		ahead = min(max(creditBytes/c.largestBytes, 1), maxCredit)
	}
	allowed := c.received + uint64(max(min(ahead, c.Prefetch-len(c.unsettled)), 0))
	if c.limit > 0 {
		allowed = min(allowed, c.limit)
	}
	// Half of it is used up first, which spares a frame for each message.
	if allowed > c.credited && c.credited-min(c.received, c.credited) <= uint64(ahead/2) {
		_ = c.link.IssueCredit(uint32(allowed - c.credited)) // it fails only with automatic credit
		c.credited = allowed
	}
}

// convert leaves out what belongs to this delivery and not to the message.
func (c *linkConsumer) convert(received *amqp10.Message) (m Message) {
	m.Original = &amqp10.Message{
		Format: received.Format, Annotations: maps.Clone(received.Annotations), Properties: received.Properties,
		ApplicationProperties: received.ApplicationProperties, Footer: received.Footer,
		Data: received.Data, Value: received.Value, Sequence: received.Sequence,
	}
	if h := received.Header; h != nil {
		m.Original.Header, m.Redelivered = &amqp10.MessageHeader{Durable: h.Durable, Priority: h.Priority, TTL: h.TTL}, h.DeliveryCount > 0
	}
	m.Exchange, _ = received.Annotations["x-exchange"].(string)
	m.RoutingKey, _ = received.Annotations["x-routing-key"].(string)
	if p := received.Properties; m.RoutingKey == "" && p != nil && p.Subject != nil {
		m.RoutingKey = *p.Subject
	}
	delete(m.Original.Annotations, streamOffsetHeader)
	payload, err := m.Original.MarshalBinary()
	m.originalBytes = len(payload)
	if err == nil && c.Converter != nil {
		err = m.fillFromPayload(c.Converter, payload)
	}
	m.fault = err
	return m
}

func (m *Message) fillFromPayload(converter Converter, payload []byte) error {
	converted, err := converter.FromPayload(payload)
	if err != nil {
		return err
	}
	var p message.Properties
	if err := p.Parse(converted.Properties); err != nil {
		return err
	}
	m.Publishing = amqptable.PublishingOf(&p, converted.Body)
	return nil
}

func (c *linkConsumer) ack(upTo uint64, singles []uint64) error {
	var accepted []*amqp10.Message
	c.mu.Lock()
	take := func(tag uint64) {
		if m := c.unsettled[tag]; m != nil {
			accepted = append(accepted, m)
			delete(c.unsettled, tag)
		}
	}
	for ; c.settledTo < upTo; c.settledTo++ {
		take(c.settledTo + 1)
	}
	for _, tag := range singles {
		take(tag)
	}
	c.mu.Unlock()
	for _, m := range accepted {
		if err := c.link.AcceptMessage(c.ctx, m); err != nil {
			c.end(err)
			return err
		}
	}
	c.giveCredit()
	return nil
}

// cancel has nothing to do: Options.Stop is not for AMQP 1.0, and a limit bounds the credit.
func (c *linkConsumer) cancel() error { return nil }

func (c *linkConsumer) countReady(context.Context, bool) (int, error) {
	return 0, errors.ErrUnsupported
}
func (c *linkConsumer) context() context.Context { return c.ctx }

func (c *linkConsumer) close() {
	_ = c.Conn.Call(context.Background(), c.link.Close) // a failure has closed it too
	c.end(nil)
	<-c.drained
}
