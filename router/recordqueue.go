package router

import "context"

// RecordQueueName names the queue of Warren's own in which a protocol keeps the records that it calls name.
func RecordQueueName(name string) string { return ownName(ownPrefix, name) }

// EnsureRecordQueue returns that queue, and makes it if need be.
func (r *Router) EnsureRecordQueue(ctx context.Context, vhost, name string, place Placer) (*Queue, error) {
	return r.ensureOwnQueue(ctx, vhost, RecordQueueName(name), nil, place)
}
