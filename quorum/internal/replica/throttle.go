package replica

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

const (
	// throttlePeriod is how long consumers are watched for each decision.
	throttlePeriod = 100 * time.Millisecond
	// Consumers wait for the log, more than for their own work, if they hold a message no longer than so many commits take.
	logBoundCommits = 4
	// A window is at least leastWindowBytes, and that much for each farRoundTrip: bytes on a long link delay nobody.
	leastWindowBytes = 64 << 10
)

// A throttle slows publishers down for consumers that are working off a backlog.
//
// An ack must be committed before the next message is delivered, so consumers get one prefetch for each commit.
// A publisher with megabytes in flight makes every commit slow, and would outrun them for good. So while they wait
// for the log, a lane may have only half as much unanswered as they hold. Consumers that are slow by themselves
// slow no publisher.
type throttle struct {
	window uint64 // in bytes; 0 for none

	// What has happened in this period.
	began                      time.Time
	deliveries, deliveredBytes uint64
	commits                    int
	commitTime                 time.Duration // their sum
}

func (t *throttle) delivered(items []frame.Delivery) {
	t.deliveries += uint64(len(items))
	for i := range items {
		t.deliveredBytes += uint64(items[i].Cost)
	}
}

func (t *throttle) committed(took time.Duration) {
	t.commits++
	t.commitTime += took
}

// decide sets the window from the period that ends now, and begins the next.
func (t *throttle) decide(now time.Time, ready, held uint64, roundTrip time.Duration) {
	next := throttle{began: now}
	if t.deliveries > 0 && t.commits > 0 && ready > held {
		// A poller that pauses between its gets holds nothing, and is slow by itself all the same.
		holdTime := now.Sub(t.began).Seconds() * float64(max(held, 1)) / float64(t.deliveries)
		if holdTime <= logBoundCommits*t.commitTime.Seconds()/float64(t.commits) {
			least := leastWindowBytes * max(roundTrip, farRoundTrip) / farRoundTrip
			next.window = max(held*(t.deliveredBytes/t.deliveries)/2, uint64(least))
		}
	}
	*t = next
}

// noteCommits drops the entries that have been applied from those that are uncommitted, and times them.
func (l *leader) noteCommits(committed uint64) {
	now := time.Now()
	n := max(len(l.uncommitted)-int(l.proposed-committed), 0)
	for _, p := range l.uncommitted[:n] {
		l.throttle.committed(now.Sub(p.at))
	}
	l.uncommitted = slices.Delete(l.uncommitted, 0, n)
	if now.Sub(l.throttle.began) >= throttlePeriod {
		l.mu.Lock()
		counts := l.queue.Counts()
		l.mu.Unlock()
		l.throttle.decide(now, counts[machine.Ready], counts[machine.Unacked], l.log.roundTrip())
	}
}
