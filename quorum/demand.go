package quorum

import (
	"context"

	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/router"
)

// AwaitDemand waits until a queue is empty and has a consumer of priority 0 or more that could take a message. It returns
// how many all such consumers could take, from 1 up to limit.
func (b *Browser) AwaitDemand(ctx context.Context, q *router.Queue, limit int) (spare int, err error) {
	answer, err := b.ask(ctx, q, replica.Question{Demand: &replica.DemandWatch{Limit: uint64(max(limit, 1))}})
	return int(answer.Total), err
}

// AwaitDemandEnd waits until that has not held for a moment, or more than backlog messages are ready, or the queue has no consumer.
func (b *Browser) AwaitDemandEnd(ctx context.Context, q *router.Queue, backlog int) error {
	_, err := b.ask(ctx, q, replica.Question{Demand: &replica.DemandWatch{Ends: true, Limit: uint64(max(backlog, 1))}})
	return err
}
