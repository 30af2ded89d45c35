package demo

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
	"github.com/warrenmq/warren/session"
)

const (
	refundChecks   = "refund-checks"
	refundInterval = 4 * time.Second
	checkAfter     = 2 * time.Second
	// centsHeader is a header because a check has no body.
	centsHeader = "cents"
	// The desk grants refunds below grantedCents and denies the others, but from largeCents on only a manager may decide.
	grantedCents, largeCents = 8_000, 50_000
)

// A refund is a prepared message.
type refund struct {
	id    string
	cents int32
}

func newRefund(cents int32) refund {
	return refund{fmt.Sprintf("refund-%s-%d", strconv.FormatInt(time.Now().UnixMilli(), 36), cents), cents}
}

// prepare needs a channel in confirm mode.
func (r refund) prepare(channel *amqpclient.Channel) error {
	confirm, err := channel.PublishWithDeferredConfirm(events, "refund.due", false, false, amqp.Publishing{
		Headers:     amqp.Table{"x-prepare": r.id, "x-check-queue": refundChecks, "x-check-after": checkAfter.Milliseconds(), centsHeader: r.cents},
		ContentType: "application/json", DeliveryMode: amqp.Persistent, MessageId: r.id, AppId: "shop",
		Body: fmt.Appendf(nil, `{"refund_id":%q,"cents":%d}`, r.id, r.cents),
	})
	if err == nil && !confirm.Wait() {
		return errors.New("a refund was not prepared")
	}
	return err
}

// decide goes by the amount alone, where a real shop would ask its database. So the desk and the checker agree.
func (r refund) decide(channel *amqpclient.Channel) error {
	switch {
	case r.cents >= largeCents:
		return nil
	case r.cents >= grantedCents:
		return channel.Publish(session.RollbackExchange, r.id, false, false, amqp.Publishing{})
	}
	return channel.Publish(session.CommitExchange, r.id, false, false, amqp.Publishing{})
}

func prepareLargeRefund(_ context.Context, channel *amqpclient.Channel) error {
	if err := channel.Confirm(false); err != nil {
		return err
	}
	return newRefund(largeCents).prepare(channel)
}

// refundDesk forgets to decide every third refund, as if it had crashed. A check then settles it.
func refundDesk(ctx context.Context, channel *amqpclient.Channel) error {
	if err := channel.Confirm(false); err != nil {
		return err
	}
	for n := 0; ctx.Err() == nil; n++ {
		r := newRefund(250 + rand.Int32N(9_750))
		err := r.prepare(channel)
		if err == nil && n%3 != 0 {
			err = r.decide(channel)
		}
		if err != nil {
			return err
		}
		pause(ctx, refundInterval)
	}
	return ctx.Err()
}

// answerCheck acks first. If the visitor has decided otherwise, the channel closes, and the check must not come back.
// One that is lost does no harm, since checks repeat until there is a decision.
func answerCheck(channel *amqpclient.Channel, d amqp.Delivery) error {
	id, hasID := d.Headers["x-prepare"].(string)
	cents, hasCents := d.Headers[centsHeader].(int32)
	if err := d.Ack(false); err != nil || !hasID || !hasCents {
		return err
	}
	return refund{id, cents}.decide(channel)
}
