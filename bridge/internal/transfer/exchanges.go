package transfer

import (
	"context"
	"errors"
	"fmt"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/bridge/internal/endpoint"
	"github.com/warrenmq/warren/internal/linkwire"
	"github.com/warrenmq/warren/internal/reply"
)

const (
	// headerFrameBytes is what a frame of properties takes besides them.
	headerFrameBytes = 20
	// maxReturns is how many returns may wait to be handled. The library drops one that has found no room for 5 s.
	maxReturns = 1024
	// maxBatches bounds the writes that are unanswered.
	maxBatches = 4096
)

const nackReason = "the destination refuses a message, as a queue does that is full or has no majority"

// Exchanges is a destination that speaks AMQP 0-9-1: each message goes to the exchange that it names.
// The connection must not be the source's.
type Exchanges struct{ Conn *endpoint.Conn }

func (d Exchanges) takesTickets() bool { return d.Conn.Capable(linkwire.Capability) }

func (d Exchanges) prepare(m *Message) error {
	bytes, _ := m.propertiesBytes()
	if limit := d.Conn.FrameMax() - headerFrameBytes; bytes > limit { // the broker would close the connection
		return fmt.Errorf("the next message has %d bytes of properties, and the destination's frame_max allows %d", bytes, limit)
	}
	return nil
}

func (d Exchanges) blocked() string {
	if reason, blocked := d.Conn.Blocked(); blocked {
		return "the destination has blocked its publishers: " + reason
	}
	return ""
}

func (d Exchanges) open(_ context.Context, t *transfer) (publisher, error) {
	channel, err := d.Conn.Channel()
	if err != nil {
		return nil, err
	}
	closes, returns := channel.NotifyClose(make(chan *amqp.Error, 1)), channel.NotifyReturn(make(chan amqp.Return, maxReturns))
	if err := d.Conn.Call(func() error { return channel.Confirm(false) }); err != nil {
		return nil, err
	}
	p := &channelPublisher{
		conn: d.Conn, channel: channel, mandatory: !t.DropUnroutable,
		batches: make(chan []*amqp.DeferredConfirmation, maxBatches),
	}
	var end context.CancelCauseFunc
	p.ctx, end = context.WithCancelCause(context.Background())
	go func() {
		p.readAnswers(t, returns)
		end(closeCause(d.Conn, <-closes))
	}()
	return p, nil
}

// A channelPublisher's context ends once its channel has closed and its last answer is handed on.
type channelPublisher struct {
	conn      *endpoint.Conn
	channel   *amqp.Channel
	mandatory bool
	ctx       context.Context
	// batches are waited for, and not NotifyPublish, which lets an ack of many undo an earlier nack.
	batches chan []*amqp.DeferredConfirmation
}

func (p *channelPublisher) publish(_ context.Context, batch []*Message) error {
	confirmations := make([]*amqp.DeferredConfirmation, len(batch))
	err := p.conn.InOneWrite(func() (err error) {
		for i := 0; i < len(batch) && err == nil; i++ {
			m := batch[i]
			confirmations[i], err = p.channel.PublishWithDeferredConfirm(m.Exchange, m.RoutingKey, p.mandatory, false, m.Publishing)
		}
		return err
	})
	if err != nil && !p.channel.IsClosed() {
		p.conn.Abort(err) // a part of the message may have been sent
	}
	if err == nil {
		select {
		case p.batches <- confirmations:
			return nil
		case <-p.ctx.Done():
		}
	}
	<-p.ctx.Done()
	return context.Cause(p.ctx)
}

// readAnswers returns when the channel has closed, which closes returns.
func (p *channelPublisher) readAnswers(t *transfer, returns <-chan amqp.Return) {
	var pending []*amqp.DeferredConfirmation
	for {
		batches, answered := p.batches, (<-chan struct{})(nil)
		if len(pending) > 0 {
			batches, answered = nil, pending[0].Done()
		}
		select {
		case pending = <-batches:
		case r, open := <-returns:
			if !open {
				return
			}
			t.returned(r.Exchange, r.RoutingKey, r.Body)
		case <-answered:
			count, accepted := countAlike(pending)
			for range len(returns) { // each came before its confirm
				r := <-returns
				t.returned(r.Exchange, r.RoutingKey, r.Body)
			}
			if accepted {
				t.confirm(pending[count-1].DeliveryTag, true, "")
			} else if !p.channel.IsClosed() { // or else it is the library's own nack
				t.confirm(pending[count-1].DeliveryTag, true, nackReason)
			} else {
				return
			}
			pending = pending[count:]
		}
	}
}

// countAlike counts the leading publishes that have the answer of the first.
func countAlike(pending []*amqp.DeferredConfirmation) (count int, accepted bool) {
	accepted = pending[0].Acked()
	for count = 1; count < len(pending); count++ {
		select {
		case <-pending[count].Done():
			if pending[count].Acked() == accepted {
				continue
			}
		default:
		}
		break
	}
	return count, accepted
}

func (p *channelPublisher) context() context.Context { return p.ctx }

func (p *channelPublisher) close() {
	_ = p.conn.Call(p.channel.Close) // a failure has closed it too
	<-p.ctx.Done()
}

func (p *channelPublisher) refusal(cause error) (reason string, refused bool) {
	closed, ok := errors.AsType[*reply.Error](cause)
	if !ok || closed.Code.Hard() {
		return "", false
	}
	reason = "the destination refuses a message: " + closed.Text
	if strings.Contains(closed.Text, "user_id") {
		reason += ". The link's user there needs the tag impersonator to pass on the user_id of another"
	}
	return reason, true
}
