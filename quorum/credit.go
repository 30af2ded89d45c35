package quorum

import "sync/atomic"

// A connection's first consumer gets the most credit, and later ones a share that shrinks to the least. Credit
// comes back through the queue's log, behind the publishes, so with less than a lane may have unanswered
// a consumer would fall behind its publishers however fast it reads. All above startCredit is earned
// by reading, so a consumer that never reads keeps little from the others.
const (
	mostCredit  = laneBytes
	startCredit = 4 << 20
	leastCredit = 64 << 10
	// Several messages must be on their way however large they are. So while they are multiples of startCredit,
	// a consumer may burst to burstShares times its share. All of a node's bursts add up to at most nodeBurstCredit.
	burstShares     = 4
	nodeBurstCredit = 64 << 20
)

// A credit bounds the bytes that are on their way to a consumer and not yet written to its socket.
type credit struct {
	total, share   int64         // total is all of it, wherever it is now
	spent, largest int64         // what is spent and not yet given back, and the largest message in that
	nodeBurst      *atomic.Int64 // the burst credit of all the node's consumers
}

func newCredit(nth int64, nodeBurst *atomic.Int64) credit {
	share := max(leastCredit, mostCredit/nth)
	return credit{total: min(share, startCredit), share: share, nodeBurst: nodeBurst}
}

func (c *credit) spend(message int64) { c.spent, c.largest = c.spent+message, max(c.largest, message) }

// refund returns what to give back now. It does so in large pieces, which seldom need an entry of their own.
func (c *credit) refund() (bytes int64) {
	if c.spent < c.total/4 {
		return 0
	}
	wanted := c.share * min(max(c.largest/startCredit, 1), burstShares)
	total := c.total + min(max(wanted-c.total, -c.spent/4), c.spent/4)
	more := c.burst(total) - c.burst(c.total)
	inUse := c.nodeBurst.Add(more)
	if inUse > nodeBurstCredit && more > 0 {
		c.nodeBurst.Add(-more)
		total -= more
	}
	bytes = c.spent + total - c.total
	c.total, c.spent, c.largest = total, 0, 0
	return bytes
}

// burst is the part of a total that lies above the share.
func (c *credit) burst(total int64) int64 { return max(total-c.share, 0) }

func (c *credit) close() { c.nodeBurst.Add(-c.burst(c.total)) }
