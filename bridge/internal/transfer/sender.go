package transfer

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	amqp10 "github.com/Azure/go-amqp"

	"github.com/warrenmq/warren/bridge/internal/endpoint"
	"github.com/warrenmq/warren/internal/amqptable"
	"github.com/warrenmq/warren/internal/message"
)

const (
	// maxReceipts bounds a sender's unanswered messages.
	maxReceipts = 4096
	// creditTimeout is how long a send waits before the link shows as waiting.
	creditTimeout = 2 * time.Second
)

// A Sender is a destination that speaks AMQP 1.0. Every message goes to its Address.
type Sender struct {
	Conn      *endpoint.Conn10
	Address   string
	Converter Converter
	// Edit, if set, changes each message once it is in the form of AMQP 1.0.
	Edit func(*amqp10.Message)

	sendingSince atomic.Pointer[time.Time]
}

func (*Sender) takesTickets() bool { return false }

func (s *Sender) prepare(m *Message) error {
	if m.Original == nil {
		properties := amqptable.PropertiesOf(&m.Publishing)
		payload := s.Converter.ToPayload(&message.Message{
			Exchange: []byte(m.Exchange), RoutingKey: []byte(m.RoutingKey), Properties: properties.Append(nil), Body: m.Body,
		})
		m.Original, m.originalBytes = new(amqp10.Message), len(payload)
		if err := m.Original.UnmarshalBinary(payload); err != nil {
			return fmt.Errorf("the next message cannot be converted to AMQP 1.0: %w", err)
		}
	}
	if s.Edit != nil {
		s.Edit(m.Original)
	}
	return nil
}

func (s *Sender) blocked() string {
	if since := s.sendingSince.Load(); since != nil && time.Since(*since) > creditTimeout {
		return "the destination gives no credit, as a broker does that has an alarm"
	}
	return ""
}

func (s *Sender) open(ctx context.Context, t *transfer) (publisher, error) {
	p := &linkPublisher{Sender: s, receipts: make(chan amqp10.SendReceipt, maxReceipts), done: make(chan struct{})}
	err := s.Conn.Call(ctx, func(ctx context.Context) (err error) {
		p.link, err = s.Conn.Session.NewSender(ctx, s.Address, &amqp10.SenderOptions{SettlementMode: amqp10.SenderSettleModeUnsettled.Ptr()})
		return err
	})
	if err != nil {
		return nil, err
	}
	p.ctx, p.end = context.WithCancelCause(s.Conn.Context())
	go func() {
		defer close(p.done)
		p.end(p.readAnswers(t))
	}()
	return p, nil
}

type linkPublisher struct {
	*Sender
	link     *amqp10.Sender
	receipts chan amqp10.SendReceipt
	ctx      context.Context
	end      context.CancelCauseFunc
	done     chan struct{} // closed after the last answer
}

func (p *linkPublisher) publish(ctx context.Context, batch []*Message) error {
	defer p.sendingSince.Store(nil)
	for _, m := range batch {
		p.sendingSince.Store(new(time.Now()))
		receipt, err := p.link.SendWithReceipt(ctx, m.Original, nil)
		if err != nil {
			return err
		}
		select {
		case p.receipts <- receipt:
		case <-p.ctx.Done():
			return context.Cause(p.ctx)
		}
	}
	return nil
}

func (p *linkPublisher) readAnswers(t *transfer) error {
	for sequence := uint64(1); ; sequence++ {
		select {
		case receipt := <-p.receipts:
			outcome, err := receipt.Wait(p.ctx)
			if err != nil {
				return err
			}
			t.confirm(sequence, false, p.refusalIn(outcome))
		case <-p.ctx.Done():
			return nil
		}
	}
}

// refusalIn is "" for an outcome that accepts.
func (p *linkPublisher) refusalIn(outcome amqp10.DeliveryState) string {
	switch o := outcome.(type) {
	case *amqp10.StateAccepted:
		return ""
	case *amqp10.StateReleased:
		return fmt.Sprintf("a message has no route: the destination's address '%s' leads to no queue", p.Address)
	case *amqp10.StateRejected:
		if o.Error != nil {
			return refusedWith(o.Error)
		}
	}
	return nackReason
}

func refusedWith(e *amqp10.Error) string {
	return fmt.Sprintf("the destination refuses a message: %s: %s", e.Condition, e.Description)
}

func (p *linkPublisher) context() context.Context { return p.ctx }

func (p *linkPublisher) refusal(cause error) (reason string, refused bool) {
	if e, ok := errors.AsType[*amqp10.Error](cause); ok && p.Conn.Context().Err() == nil {
		return refusedWith(e), true
	}
	return "", false
}

func (p *linkPublisher) close() {
	p.end(nil)
	_ = p.Conn.Call(context.Background(), p.link.Close) // a failure has closed it too
	<-p.done
}
