package migrate

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
	"github.com/warrenmq/warren/router"
)

// keepFromExpiring uses the queues that have x-expires, on both sides, until stop is called. With the applications
// stopped, one that waits for its turn or for the end of the run would be deleted with its messages.
func (p *Plan) keepFromExpiring(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var keepers sync.WaitGroup
	expiring := slices.DeleteFunc(slices.Clone(p.queues), func(q *queue) bool { return q.settings.Expires == router.Unlimited || q.fault != nil })
	for _, queues := range byVhost(expiring) {
		for _, e := range []*endpoint{p.from, p.to} {
			keepers.Go(func() {
				for e.keepUsing(ctx, queues); ctx.Err() == nil; e.keepUsing(ctx, queues) { // a live switch outlasts connections
					time.Sleep(poll)
				}
			})
		}
	}
	return func() {
		cancel()
		keepers.Wait()
	}
}

// keepUsing reports no failure: the move meets the same one, and the final count shows a queue that has gone.
func (e *endpoint) keepUsing(ctx context.Context, queues []*queue) {
	connection, err := e.dial(ctx, queues[0].vhost)
	if err != nil {
		return
	}
	defer connection.Close()
	interval := time.Minute
	for _, q := range queues {
		interval = min(interval, max(q.settings.Expires/4, 50*time.Millisecond))
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var channel *amqpclient.Channel
	for {
		for _, q := range queues {
			if channel == nil || channel.IsClosed() {
				channel, err = connection.Channel()
			}
			if err != nil {
				return
			}
			_, _ = inspect(channel, q.name)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}
