package federation

import (
	"cmp"
	"time"

	"github.com/warrenmq/warren/router"
)

const (
	// defaultPrefetch is RabbitMQ's.
	defaultPrefetch = 1000
	// A queue's link takes about so much work at a time. It must be well above the round trip to the upstream.
	horizon = time.Second
	// rateInterval is the least time over which the rate is measured.
	rateInterval = 100 * time.Millisecond
)

// A pace chooses the prefetch for each pull of a federated queue.
//
// What has been pulled stays here, so a fixed prefetch would take a whole backlog from the upstream's consumers for one
// slow consumer, and two queues that federate each other would pass it back and forth. So the prefetch is what
// the consumers can take at once, or what they have lately used within the horizon if that is more. A message that has been moved
// before adds nothing to that rate, and ends the pull.
type pace struct {
	maxPrefetch int
	// maxLength and maxBytes are the queue's limits, or negative. Under either, a pull takes one prefetch and no more.
	maxLength, maxBytes int64
	largest             int64 // of the bodies so far, or 0 before the first

	prefetch int // of the present pull
	usual    int // the rate, in messages within the horizon
	count    int // of messages since counting began
	since    time.Time
}

func newPace(maxPrefetch int, now time.Time) *pace {
	return &pace{maxPrefetch: cmp.Or(maxPrefetch, defaultPrefetch), since: now}
}

// begin returns the prefetch for a pull into the empty queue, whose consumers could take spare messages.
func (p *pace) begin(spare int, queue *router.Settings, now time.Time) int {
	p.maxLength, p.maxBytes = queue.MaxLength, queue.MaxLengthBytes
	p.measure(now)
	p.prefetch = max(min(max(spare, p.usual), p.ceiling()), 1)
	return p.prefetch
}

// ceiling is the highest prefetch that the upstream's setting and the queue's limits allow.
func (p *pace) ceiling() int {
	most := int64(p.maxPrefetch)
	if p.maxLength >= 0 {
		most = min(most, p.maxLength)
	}
	switch {
	case p.maxBytes < 0:
	case p.largest == 0:
		most = 1
	default:
		most = min(most, p.maxBytes/p.largest)
	}
	return int(most)
}

// note counts a message, and reports whether the pull may go on.
func (p *pace) note(bodyBytes int, movedBefore bool, now time.Time) (goOn bool) {
	p.largest = max(p.largest, int64(bodyBytes), 1)
	if movedBefore {
		return false
	}
	p.count++
	p.measure(now)
	outgrown := p.prefetch < p.maxPrefetch && p.usual >= 2*p.prefetch
	return !outgrown && p.maxLength < 0 && p.maxBytes < 0
}

func (p *pace) measure(now time.Time) {
	if elapsed := now.Sub(p.since); elapsed >= rateInterval {
		p.usual, p.count, p.since = int(time.Duration(p.count)*horizon/elapsed), 0, now
	}
}
