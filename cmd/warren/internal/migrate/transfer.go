package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
	"github.com/warrenmq/warren/session"
)

const (
	consumerTag  = "warren-migrate"
	idleInterval = time.Second
)

// A transfer carries one consumer's deliveries to Warren.
//
// Unless something fails it gives nothing back, since that would count toward
// a delivery limit: it lets in no more than its quota, and when it stops early
// it carries all that is already on its way.
type transfer struct {
	mover
	q             *queue
	quota, window int64
	capacityBytes *int64
	arguments     amqp.Table // of the consumer
	// last, if set, says whether to stop after a delivery.
	last func(*amqp.Delivery) bool
	// exhausted is asked whenever nothing has come for a while.
	exhausted func(idle time.Duration) (bool, error)

	source, target *amqpclient.Channel
	cancel         func() error // nil once no more is wanted
	// Both channels are new, so these counts are also their tags. acked <= confirmed <= published.
	published, confirmed, acked int64
	fault                       error // after which nothing more is published
}

func (t *transfer) run(ctx context.Context) (err error) {
	t.window = min(t.window, t.quota)
	t.target, err = t.to.Channel()
	if err != nil {
		return err
	}
	defer t.target.Close()
	if err := t.target.Confirm(false); err != nil {
		return t.target.Explain(err)
	}
	confirms := t.target.NotifyPublish(make(chan amqp.Confirmation, t.window))
	t.source, err = t.from.Channel()
	if err != nil {
		return err
	}
	defer t.source.Close()
	deliveries, err := t.subscribe()
	if err != nil {
		return t.source.Explain(err)
	}
	t.relay(ctx.Done(), deliveries, confirms)
	// The answer shows that the source has read the acks, which a closing channel might overtake.
	return cmp.Or(t.fault, t.q.recount(t.source))
}

func (t *transfer) subscribe() (deliveries <-chan amqp.Delivery, err error) {
	if t.q.source.Is("auto_delete") {
		deliveries, t.cancel = fetch(t.source, t.q.name, t.quota)
		t.exhausted = func(time.Duration) (bool, error) { return false, nil } // fetch sees that for itself
		return deliveries, nil
	}
	if err := t.source.Qos(int(t.window), 0, false); err != nil {
		return nil, err
	}
	t.cancel = func() error { return t.source.Cancel(consumerTag, false) }
	return t.source.Consume(t.q.name, consumerTag, false, false, false, false, t.arguments)
}

// relay returns when the deliveries have ended, and all that will be confirmed is.
func (t *transfer) relay(interrupted <-chan struct{}, deliveries <-chan amqp.Delivery, confirms <-chan amqp.Confirmation) {
	ticker := time.NewTicker(idleInterval)
	defer ticker.Stop()
	var idle time.Duration
	for deliveries != nil || confirms != nil && t.confirmed < t.published {
		next := deliveries
		if confirms != nil && t.published-t.confirmed >= t.window {
			next = nil
		}
		select {
		case delivery, open := <-next:
			idle = 0
			if !open {
				deliveries, t.cancel = nil, nil
			} else if t.fault == nil {
				t.publish(&delivery)
			}
		case confirm, open := <-confirms:
			idle = 0
			if !t.confirm(confirm, open) {
				confirms = nil // whatever follows is behind a gap, and stays at the source
			}
		case <-interrupted:
			interrupted = nil
			t.stop(nil)
		case <-ticker.C:
			if t.cancel == nil || t.confirmed < t.published {
				break
			}
			if idle > 0 { // so for a whole interval
				if done, err := t.exhausted(idle); done {
					t.stop(err)
				}
			}
			idle += idleInterval
		}
		if len(confirms) == 0 {
			t.acknowledge()
		}
	}
	t.acknowledge()
}

func (t *transfer) stop(fault error) {
	t.fault = cmp.Or(t.fault, fault)
	if cancel := t.cancel; cancel != nil {
		t.cancel = nil
		t.fault = cmp.Or(t.fault, t.source.Explain(cancel()))
	}
}

func (t *transfer) publish(d *amqp.Delivery) {
	*t.capacityBytes -= int64(len(d.Body))
	if *t.capacityBytes < 0 {
		t.stop(errFull)
		return
	}
	isLast := t.published+1 == t.quota || t.last != nil && t.last(d)
	if err := t.target.Publish(session.RestoreExchange, t.q.name, false, false, publishing(d, t.q.isStream())); err != nil {
		t.stop(t.refusal(err))
		return
	}
	t.published++
	t.q.hasMessageTTL = t.q.hasMessageTTL || d.Expiration != ""
	if d.Redelivered {
		t.q.repeats++
	}
	if isLast {
		t.stop(nil)
	}
}

func (t *transfer) confirm(confirm amqp.Confirmation, open bool) (accepted bool) {
	switch {
	case !open:
		t.stop(t.refusal(amqp.ErrClosed))
	case !confirm.Ack:
		t.stop(t.refusal(errors.New("it was nacked")))
	default:
		t.confirmed++
		t.q.moved++
		t.progress.moved.Add(1)
		return true
	}
	return false
}

func (t *transfer) refusal(err error) error {
	return fmt.Errorf("a message was not taken by Warren: %w", t.target.Explain(err))
}

// acknowledge holds back the last window's acks while the consumer lasts, as they would let in more than the quota.
func (t *transfer) acknowledge() {
	upTo := t.confirmed
	if t.cancel != nil {
		upTo = min(upTo, t.quota-t.window)
	}
	if upTo <= t.acked {
		return
	}
	if err := t.source.Ack(uint64(upTo), true); err != nil {
		t.stop(t.source.Explain(err))
	}
	t.acked = upTo
}

// failures counts a message's deliveries that came back. A classic queue of RabbitMQ's says only whether there were any.
func failures(d *amqp.Delivery) int64 {
	if !d.Redelivered {
		return 0
	}
	return max(1, header(d, "x-delivery-count"))
}

// publishing is a delivery as it goes to session.RestoreExchange.
func publishing(d *amqp.Delivery, fromStream bool) amqp.Publishing {
	headers := d.Headers
	if headers == nil {
		headers = amqp.Table{}
	}
	if fromStream {
		headers[offsetHeader] = headers[streamOffset]
		delete(headers, streamOffset)
	}
	headers[session.RestoreHeader] = []any{d.Exchange, d.RoutingKey, failures(d)}
	return amqp.Publishing{
		Headers: headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding,
		DeliveryMode: d.DeliveryMode, Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo,
		Expiration: d.Expiration, MessageId: d.MessageId, Timestamp: d.Timestamp,
		Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
	}
}
