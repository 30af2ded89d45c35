package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

const (
	// A window is the most that a queue has in flight.
	windowMessages = 1000
	windowBytes    = 64 << 20
	// stallTimeout is how long the source may hold back messages that it counts as waiting.
	stallTimeout = 30 * time.Second
)

var (
	errKeysHeld = errors.New("its messages wait for keys that parked, retrying or unacked messages hold: see list_held_keys at the source")
	errStalled  = fmt.Errorf("the source has delivered nothing for %v", stallTimeout)
)

// A mover moves the queues of one vhost.
type mover struct {
	source, target *endpoint
	warren         *endpoint // whichever keeps the journals
	from, to       *amqpclient.Connection
	inlet          inlet
	progress       *progress
}

func (m mover) errFull() error {
	return fmt.Errorf("the queue in %s is at its length limit: run again when its consumers have made room", m.target.product())
}

// moveInTurn moves queues whose messages may go to the same queues of Warren's. Those remember one batch of
// tickets, so a batch that is unfinished comes before any other. Faults are noted on the queues, and the error ends the run.
func (m mover) moveInTurn(ctx context.Context, queues []*queue) error {
	slices.SortStableFunc(queues, func(a, b *queue) int { return cmp.Compare(b.journal.outstanding(), a.journal.outstanding()) })
	for i, q := range queues {
		if q.fault == nil && ctx.Err() == nil {
			q.fault = cmp.Or(m.move(ctx, q), m.inlet.release(context.WithoutCancel(ctx), q))
		}
		if q.fault == nil {
			continue
		}
		if errors.As(q.fault, new(noAnswer)) || m.from.IsClosed() || m.to.IsClosed() {
			return fmt.Errorf("a connection was lost while moving %s: %w", q, q.fault)
		}
		for _, later := range queues[i+1:] {
			later.fault = cmp.Or(later.fault, errSharesKeys(q))
		}
		break
	}
	return nil
}

// move takes what waits in a queue now. When ctx ends, it finishes the batch in hand.
func (m mover) move(ctx context.Context, q *queue) error {
	counter, err := m.from.Channel()
	if err != nil {
		return err
	}
	defer counter.Close()
	if err := q.awaitReturns(counter, q.journal.returning()); err != nil {
		return err
	}
	if q.isStream() {
		return m.copyStream(ctx, q)
	}
	lasting := context.WithoutCancel(ctx)
	q.journal.resume(q.waiting)
	if err := q.saveJournal(lasting, m.warren); err != nil {
		return err
	}
	if q.waiting > 0 {
		if q.consumers > 0 && q.settings.SingleActiveConsumer {
			return errors.New("another consumer is its single active one")
		}
		if err := m.raiseSafeguard(lasting, q); err != nil {
			return fmt.Errorf("cannot keep the source from dropping messages at their delivery limit: %w", err)
		}
		err = m.moveBatches(ctx, q, counter)
	}
	if m.from.IsClosed() {
		return cmp.Or(err, error(amqp.ErrClosed))
	}
	// What was not moved must be back in its queue before the safeguard goes.
	if late := q.awaitReturns(counter, q.journal.returning()); late != nil {
		return cmp.Or(err, late)
	}
	return cmp.Or(err, m.lowerSafeguard(lasting, q))
}

func (m mover) moveBatches(ctx context.Context, q *queue, counter *amqpclient.Channel) error {
	// Where nothing else keeps the source from acting on its delivery limit, the messages that have reached it go one at a time. They are at the head.
	oneAtATime := q.protection() == unprotected
	lastProgress := time.Now()
	for quota := q.waiting; quota > 0 && q.waiting > 0 && ctx.Err() == nil; {
		t := transfer{mover: m, q: q, rooms: map[*queue]*room{}}
		size, err := t.size(context.WithoutCancel(ctx))
		if err != nil {
			return err
		}
		if oneAtATime {
			size = 1
		}
		if err := t.run(context.WithoutCancel(ctx), size); err != nil {
			return err
		}
		if n := len(t.messages); n > 0 {
			quota, lastProgress = quota-int64(n), time.Now()
			oneAtATime = oneAtATime && t.atLimit
		} else if m.keysAreHeld(ctx, q) {
			return errKeysHeld
		} else if time.Since(lastProgress) > stallTimeout {
			return errStalled
		}
		if err := q.recount(counter); err != nil {
			return err
		}
	}
	return nil
}

// keysAreHeld reports whether all that waits at the source is behind messages that a move cannot take.
// If the source does not say, the move goes on until it stalls.
func (m mover) keysAreHeld(ctx context.Context, q *queue) bool {
	if !m.source.isWarren() {
		return false
	}
	source, _ := get[management.Object](ctx, m.source, management.Path("queues", q.vhost, q.name))
	behind := number(source, "messages_behind_key")
	return behind > 0 && behind == number(source, "messages_ready")
}

func (q *queue) window() int64 {
	average := number(q.source, "message_bytes") / max(1, number(q.source, "messages"))
	return max(1, min(windowMessages, windowBytes/max(1, average)))
}

// inspectTarget remembers the first answer, to compare the counts with.
func (m mover) inspectTarget(ctx context.Context, q *queue) (management.Object, error) {
	target, err := m.inlet.inspect(ctx, q)
	if err == nil && q.before == nil {
		q.before, q.began = target, time.Now()
	}
	return target, err
}
