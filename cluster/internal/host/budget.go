package host

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

// The bytes of appends that all groups together may have in flight to one peer. Their sum is a quarter
// of what makes the mesh reset a link. Each class has a queue of its own, served in order of arrival,
// so a small append never waits behind large ones, nor a client's entry behind catch-up.
const (
	smallBudgetBytes = 8 << 20
	largeBudgetBytes = 48 << 20
	// catchUpBudgetBytes is all the catch-up that a client's entry can find ahead of it, on the link and
	// on the follower's disk.
	catchUpBudgetBytes = 2 * maxAppendBytes

	// maxSmallAppendBytes divides the small appends from the large.
	maxSmallAppendBytes = 64 << 10
	// An append is catch-up, which no commit waits for, if it ends catchUpEntries before the commit index.
	catchUpEntries = 2 * queueBatchEntries
	// appendOverheadBytes stands for an append's header, so that empty ones are bounded too.
	appendOverheadBytes = 256

	// fullBudgetPeers bounds the sum for the node: with more peers than this, each gets a smaller share.
	// The shares are fixed, not pooled, so that a peer that has stopped holds nothing that another needs.
	fullBudgetPeers = 4
)

// budgets holds the budget of each peer.
type budgets struct {
	// scale multiplies the cost of every append, which shrinks all budgets while they are in use.
	scale atomic.Int64

	mu     sync.Mutex
	byNode map[mesh.NodeID]*budget
}

func newBudgets() *budgets {
	all := &budgets{byNode: map[mesh.NodeID]*budget{}}
	all.scale.Store(1)
	return all
}

// divide shares the node's budget among so many peers.
func (all *budgets) divide(peers int) {
	all.scale.Store(int64(max(1, (peers+fullBudgetPeers-1)/fullBudgetPeers)))
}

func (all *budgets) of(node mesh.NodeID) *budget {
	all.mu.Lock()
	defer all.mu.Unlock()
	b := all.byNode[node]
	if b == nil {
		b = &budget{
			scale: &all.scale,
			small: semaphore.NewWeighted(smallBudgetBytes), large: semaphore.NewWeighted(largeBudgetBytes),
			catchUp: semaphore.NewWeighted(catchUpBudgetBytes), waiting: semaphore.NewWeighted(waitingBudgetBytes),
			snapshots: semaphore.NewWeighted(maxSnapshotsToPeer), shipments: semaphore.NewWeighted(maxShipmentsToPeer),
			abandoned: map[uint64]abandonedAppend{},
		}
		all.byNode[node] = b
	}
	return b
}

// forget drops the budget of a node that will never be heard again.
func (all *budgets) forget(node mesh.NodeID) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byNode, node)
}

// A budget bounds what is in flight to one peer. An append is in flight from when it is handed to the
// mesh until the peer has served it, or has said that it will not.
type budget struct {
	scale                 *atomic.Int64
	small, large, catchUp *semaphore.Weighted // in bytes
	waiting               *semaphore.Weighted // in bytes that are not in flight yet: see unsent
	snapshots, shipments  *semaphore.Weighted // in transfers

	mu        sync.Mutex
	abandoned map[uint64]abandonedAppend // by call; each holds a grant, which bounds their number
}

// An abandonedAppend is one that its leader no longer waits for, and that may still be queued on the link.
type abandonedAppend struct {
	address address
	grant   grant
}

// A grant is one append's part of a budget. The zero value holds nothing.
type grant struct {
	from *semaphore.Weighted
	cost int64
}

// release may be called more than once.
func (g *grant) release() {
	if g.from != nil {
		g.from.Release(g.cost)
		g.from = nil
	}
}

func (g *grant) tryAcquire() bool { return g.from.TryAcquire(g.cost) }

// grantFor returns the grant that an append needs, not yet acquired. One entry can be larger than a whole budget,
// so a cost is capped: two of the largest appends may be in flight, or one if it is catch-up.
func (b *budget) grantFor(m *message, u *unsent) grant {
	bytes := u.bytes(m.entries)
	cost := max(bytes, appendOverheadBytes) * b.scale.Load()
	switch {
	case len(m.entries) > 0 && m.position.index+uint64(len(m.entries))+catchUpEntries < m.commit:
		return grant{b.catchUp, min(cost, catchUpBudgetBytes)}
	case bytes <= maxSmallAppendBytes:
		return grant{b.small, min(cost, smallBudgetBytes/2)}
	default:
		return grant{b.large, min(cost, largeBudgetBytes/2)}
	}
}

// acquire waits until an append may be sent.
func (b *budget) acquire(ctx context.Context, m *message, u *unsent) (grant, error) {
	// The metadata is one group on a link of its own, so raft's one append for each follower bounds it.
	if m.group == MetadataGroup {
		return grant{}, ctx.Err()
	}
	g := b.grantFor(m, u)
	if ctx.Err() == nil && g.tryAcquire() {
		return g, nil
	}
	u.wait(u.entries)
	if err := g.from.Acquire(ctx, g.cost); err != nil {
		return grant{}, err
	}
	return g, nil
}

// abandon keeps the grant of an append whose caller has gone, until the answer to a probe shows that
// the append has left the link. Otherwise each new leadership could queue a whole budget more.
func (h *Host) abandon(node mesh.NodeID, b *budget, m *message, g grant) {
	if g.from == nil {
		return
	}
	b.mu.Lock()
	b.abandoned[m.call] = abandonedAppend{m.address, g}
	b.mu.Unlock()
	h.probe(node, m.address, m.call)
}

// probeAbandoned repeats the probes that a broken link may have lost.
func (h *Host) probeAbandoned(node mesh.NodeID) {
	b := h.budgets.of(node)
	b.mu.Lock()
	defer b.mu.Unlock()
	for call, a := range b.abandoned {
		h.probe(node, a.address, call)
	}
}

// releaseAbandoned follows the answer to a probe.
func (b *budget) releaseAbandoned(call uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if a, ok := b.abandoned[call]; ok {
		a.grant.release()
		delete(b.abandoned, call)
	}
}
