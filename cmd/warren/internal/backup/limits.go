package backup

import (
	"context"
	"fmt"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/definitions"
)

// This file keeps the policies of a backup from dropping what a live queue holds.

func lower[N ~int64](limit, than N) bool {
	return limit != router.Unlimited && (than == router.Unlimited || limit < than)
}

// keepsLess reports whether a queue may drop, under its next settings, a message that it keeps now.
func keepsLess(next, now router.Settings) bool {
	isBounded := next.MaxLength != router.Unlimited || next.MaxLengthBytes != router.Unlimited
	return lower(next.MessageTTL, now.MessageTTL) || lower(next.Expires, now.Expires) || lower(next.MaxAge, now.MaxAge) ||
		lower(next.MaxLength, now.MaxLength) || lower(next.MaxLengthBytes, now.MaxLengthBytes) ||
		lower(droppingLimit(next), droppingLimit(now)) ||
		isBounded && next.Overflow == router.DropHead && now.Overflow != router.DropHead ||
		now.DeadLetter && (!next.DeadLetter || next.DeadLetterAtMostOnce && !now.DeadLetterAtMostOnce)
}

// droppingLimit is the delivery limit, unless that is the default one, which only parks or dead-letters.
func droppingLimit(s router.Settings) int64 {
	if s.DeliveryLimitIsDefault {
		return router.Unlimited
	}
	return s.DeliveryLimit
}

// preview returns the topology that the files give, one imported after the other.
func preview(ctx context.Context, files ...management.Definitions) (*router.View, error) {
	var all []*router.Definitions
	for _, f := range files {
		parsed, err := definitions.Parse(f.File(), "")
		if err != nil {
			return nil, err
		}
		all = append(all, parsed)
	}
	return router.Preview(ctx, all...)
}

// tightened returns the live queues that would keep less after an import, as they would then be.
func tightened(live, after *router.View) (queues []*router.Queue) {
	for now := range live.Queues() {
		if next := queueIn(after, now.Vhost, now.Name); next != nil && keepsLess(next.Settings, now.Settings) {
			queues = append(queues, next)
		}
	}
	return queues
}

func errTightened(q *router.Queue) error {
	return fmt.Errorf("nothing was changed, because %s could drop the messages that it holds: the backup's policies would give it %s",
		queueName{q.Vhost, q.Name}, q.EffectiveDefinition)
}

// checkBacklogs is for a full restore, which overwrites policies. It refuses to tighten a queue that holds messages.
func checkBacklogs(ctx context.Context, api *management.Client, file management.Definitions) error {
	text, err := exportDefinitions(ctx, api)
	if err != nil {
		return err
	}
	liveFile, live, err := readDefinitions(ctx, text)
	if err != nil {
		return err
	}
	after, err := preview(ctx, liveFile, file)
	if err != nil {
		return fmt.Errorf("the definitions: %w", err)
	}
	for _, q := range tightened(live, after) {
		name := queueName{q.Vhost, q.Name}
		if present, err := inspect(ctx, api, name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		} else if present.messages {
			return errTightened(q)
		}
	}
	return nil
}
