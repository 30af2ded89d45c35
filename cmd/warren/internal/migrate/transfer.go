package migrate

import (
	"cmp"
	"context"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
	"github.com/warrenmq/warren/router"
)

// A transfer moves one batch of a queue's messages.
type transfer struct {
	mover
	q        *queue
	rooms    map[*queue]*room
	messages []*message
	atLimit  bool // the last message had reached its delivery limit
}

// room is what one of the target's queues can take within its length limits.
type room struct{ messages, bytes int64 }

func (t *transfer) roomIn(ctx context.Context, q *queue) (*room, error) {
	if t.rooms[q] != nil {
		return t.rooms[q], nil
	}
	target, err := t.inspectTarget(ctx, q)
	if err != nil {
		return nil, err
	}
	r := &room{unlimited, unlimited}
	if most := q.settings.MaxLength; most != router.Unlimited {
		r.messages = most - number(target, "messages_ready") - number(target, "messages_parked") - number(target, "messages_prepared")
	}
	if most := q.settings.MaxLengthBytes; most != router.Unlimited {
		r.bytes = most - number(target, "message_bytes_ready")
	}
	t.rooms[q] = r
	return r, nil
}

// size is how many messages to take. It avoids taking any that must go back, but it takes all that an earlier
// batch has given back: a quorum queue of RabbitMQ's would put a part that came back again behind the rest.
func (t *transfer) size(ctx context.Context) (int64, error) {
	size := t.q.window()
	r, err := t.roomIn(ctx, t.q)
	if err != nil {
		return 0, err
	}
	if t.q.shards == nil {
		size = min(size, r.messages)
	}
	size = min(max(size, t.q.journal.outstanding()), t.q.waiting)
	if size <= 0 {
		return 0, t.errFull()
	}
	return size, nil
}

// run leaves at the source, by closing its channel, the messages that the target does not take.
func (t *transfer) run(ctx context.Context, size int64) error {
	q, j := t.q, &t.q.journal
	channel, err := t.from.Channel()
	if err != nil {
		return err
	}
	defer channel.Close()
	if err := t.take(channel, size); err != nil || len(t.messages) == 0 {
		return err
	}
	j.enter(t.messages)
	if err := q.recount(channel); err != nil {
		return err
	}
	total := q.waiting + int64(len(t.messages))
	record := func(inHand []*message) error {
		j.hold(inHand, total-int64(len(inHand)))
		return q.saveJournal(ctx, t.warren)
	}

	admitted, fault := t.admit(ctx)
	if err := record(admitted); err != nil {
		return err
	}
	confirmed, refusal := t.deliver(ctx, admitted)
	if refusal != nil {
		fault = refusal
		if err := record(confirmed); err != nil {
			return cmp.Or(fault, err)
		}
	}
	if len(confirmed) == 0 {
		return fault
	}
	// One frame acknowledges them all, so the source gets all of it or none. The count shows that it has read it.
	if err := cmp.Or(channel.Explain(confirmed[len(confirmed)-1].Ack(true)), q.recount(channel)); err != nil {
		return err
	}
	t.count(q, confirmed)
	j.acknowledged()
	return cmp.Or(fault, q.saveJournal(ctx, t.warren))
}

// take reads first what the safeguard has caught, which was at the head of the queue.
func (t *transfer) take(channel *amqpclient.Channel, size int64) (err error) {
	q := t.q
	var batch []amqp.Delivery
	caught := q.safeguard.caught
	switch {
	case caught > 0:
		batch, err = t.receive(channel, q.workName(), min(size, caught))
	case q.source.Is("auto_delete"):
		batch, err = fetch(channel, q.name, size)
	default:
		batch, err = t.receive(channel, q.name, size)
		// Warren hands a consumer a message alone if it has often come back. A batch for each would take long.
		if err == nil && len(batch) == 1 && !q.settings.SingleActiveConsumer {
			var rest []amqp.Delivery
			rest, err = fetch(channel, q.name, size-1)
			batch = append(batch, rest...)
		}
	}
	if err != nil {
		return err
	}
	for i, delivery := range batch {
		// The client library drops a delivery that comes after its consumer's end. An acknowledgement past it would cover it too.
		if delivery.DeliveryTag != uint64(i+1) {
			break
		}
		m := newMessage(delivery, q)
		t.atLimit = m.failures >= q.settings.DeliveryLimit
		if caught > 0 {
			m.revive(q)
		}
		if m.isRetainedNotice(q) {
			m.to = nil
		}
		if m.to != nil && q.shards != nil {
			m.to = q.shards.place(m, q)
		}
		t.messages = append(t.messages, m)
	}
	return nil
}

// admit returns the messages, from the first on, that the target can take, and why it cannot take the next.
func (t *transfer) admit(ctx context.Context) ([]*message, error) {
	for i, m := range t.messages {
		if m.to == nil {
			continue
		}
		r, err := t.roomIn(ctx, m.to)
		if err := cmp.Or(err, t.inlet.check(m)); err != nil {
			return t.messages[:i], err
		}
		if m.sentBefore && t.target.isWarren() { // its room may be taken by itself
			continue
		}
		r.messages, r.bytes = r.messages-1, r.bytes-int64(len(m.Body))
		if r.messages < 0 || r.bytes < 0 {
			return t.messages[:i], t.errFull()
		}
	}
	return t.messages, nil
}

// deliver returns the messages, from the first on, that the source may let go of, and why it must keep the next.
func (t *transfer) deliver(ctx context.Context, messages []*message) ([]*message, error) {
	bound := slices.DeleteFunc(slices.Clone(messages), func(m *message) bool { return m.to == nil })
	stored, err := t.inlet.store(ctx, t.q, bound)
	if stored == len(bound) {
		return messages, err
	}
	return messages[:slices.Index(messages, bound[stored])], err
}

// count notes messages that have gone from a queue to the target.
func (m mover) count(from *queue, moved []*message) {
	for _, message := range moved {
		to := message.to
		if to == nil {
			continue
		}
		from.moved++
		m.progress.moved.Add(1)
		to.noteTTL(message.Expiration)
		if message.sentBefore && m.target.isWarren() {
			continue
		}
		to.arrived, to.arrivedBytes = to.arrived+1, to.arrivedBytes+int64(len(message.Body))
		if message.sentBefore {
			to.repeated++
		}
	}
}

func (q *queue) noteTTL(expiration string) {
	ttl, err := time.ParseDuration(expiration + "ms")
	if err != nil { // there is none, or it is centuries long
		return
	}
	if q.withTTL == 0 || ttl < q.shortestTTL {
		q.shortestTTL = ttl
	}
	q.withTTL++
}
