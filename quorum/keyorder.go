package quorum

import (
	"context"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/router"
)

// A HeldKey is an order key whose messages wait for an earlier one. Times that do not apply are zero.
type HeldKey struct {
	Key    string // cut at 255 bytes
	Behind uint64 // messages

	// These describe the earlier one, as in Stored. Its State is unacked, retrying, parked or forwarding.
	ID             MessageID
	Summary        Summary
	State          State
	Published, Due time.Time
	Deliveries     uint32
	Holder         ConsumerID
}

func checkLimit(limit int) error {
	if limit < 0 || limit > MaxPageMessages {
		return fault.Errorf(fault.PreconditionFailed, "a limit must be from 0 to %d, not %d", MaxPageMessages, limit)
	}
	return nil
}

// HeldKeys lists up to limit of a queue's keys that are held up, those with most messages behind them first, and counts them all.
func (b *Browser) HeldKeys(ctx context.Context, q *router.Queue, limit int) (keys []HeldKey, total uint64, err error) {
	if err := checkLimit(limit); err != nil {
		return nil, 0, err
	}
	answer, err := b.ask(ctx, q, replica.Question{HeldKeys: &struct{}{}, Limit: limit})
	for _, k := range answer.HeldKeys {
		keys = append(keys, HeldKey{
			Key: k.Key, Behind: k.Behind, ID: MessageID(k.Head.Message), Summary: k.Summary, State: State(k.Head.State),
			Published: message.Time(k.Published), Due: message.Time(k.Head.Due), Deliveries: k.Head.Deliveries,
			Holder: ConsumerID{cluster.NodeID(k.Head.Node), k.Head.Consumer},
		})
	}
	return keys, answer.Total, err
}
