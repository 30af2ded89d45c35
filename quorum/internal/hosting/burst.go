package hosting

import (
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/tick"
	"github.com/warrenmq/warren/router"
)

const (
	// A burst is so many new replicas within burstWindow, none of which has had a client.
	burstReplicas = 16
	burstWindow   = 500 * time.Millisecond
	// burstInterval is the time between the starts of a burst. Every node's fall on the same instants.
	burstInterval = 50 * time.Millisecond
)

// A burstGatherer starts new replicas together while clients declare many queues and use none, as an
// application does that sets up its topology. Their elections then share syncs and writes to peers, which
// would otherwise come between the declarations. The first client of one of those queues ends the burst,
// so it waits for one burstInterval at most, and those who use each queue that they declare never wait.
type burstGatherer struct {
	used  func(router.QueueID) bool
	start func(...router.QueueID) // must not block

	mu      sync.Mutex
	latest  []newReplica // at most burstReplicas, oldest first
	waiting []router.QueueID
}

type newReplica struct {
	queue router.QueueID
	at    time.Time
}

// add starts a new replica, at once or with the others of its burst. It does not block.
func (g *burstGatherer) add(queue router.QueueID) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if slices.Contains(g.waiting, queue) {
		return
	}
	now := time.Now()
	if g.inBurst(now) {
		if len(g.waiting) == 0 {
			time.AfterFunc(tick.Until(burstInterval), g.flush)
		}
		g.waiting = append(g.waiting, queue)
	} else {
		g.start(queue)
	}
	if len(g.latest) == burstReplicas {
		g.latest = slices.Delete(g.latest, 0, 1)
	}
	g.latest = append(g.latest, newReplica{queue, now})
}

func (g *burstGatherer) inBurst(now time.Time) bool {
	return len(g.latest) == burstReplicas && now.Sub(g.latest[0].at) < burstWindow &&
		!slices.ContainsFunc(g.latest, func(r newReplica) bool { return g.used(r.queue) })
}

func (g *burstGatherer) flush() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.start(g.waiting...)
	g.waiting = nil
}

func (g *burstGatherer) idle() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.waiting) == 0
}
