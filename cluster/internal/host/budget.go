package host

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/semaphore"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

const (
	// An append is catch-up, which no commit waits for, if it ends this many entries before the commit index.
	backlogEntries = 2 * queueBatchEntries
	// backlogBytes of catch-up may be on their way to one node, for all groups together. That is all
	// that a client's entry can find ahead of it, on the link and on the follower's disk.
	backlogBytes = 2 * maxAppendBytes
	// backlogPatience frees the room of an append that is parked, so that it holds up no other group.
	backlogPatience = time.Second
	// maxShipments bounds the snapshots whose bodies are on their way to one node.
	maxShipments = 2
)

// A throttle leaves room for clients while a node catches up.
type throttle struct{ appends, shipments *semaphore.Weighted }

func (h *Host) throttleOf(node mesh.NodeID) *throttle {
	h.mu.Lock()
	defer h.mu.Unlock()
	t := h.throttles[node]
	if t == nil {
		t = &throttle{semaphore.NewWeighted(backlogBytes), semaphore.NewWeighted(maxShipments)}
		h.throttles[node] = t
	}
	return t
}

// admit waits until there is room for an append of old entries.
func (t *throttle) admit(ctx context.Context, entries []*raft.Log) (done func(), err error) {
	var bytes int64
	for _, e := range entries {
		bytes += int64(len(e.Data))
	}
	bytes = min(bytes, backlogBytes)
	if err := t.appends.Acquire(ctx, bytes); err != nil {
		return nil, err
	}
	release := sync.OnceFunc(func() { t.appends.Release(bytes) })
	parked := time.AfterFunc(backlogPatience, release)
	return func() { parked.Stop(); release() }, nil
}
