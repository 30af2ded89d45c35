package quorum

import "sync/atomic"

// A session's first consumer gets the most credit, and later ones a share that shrinks to the least. Credit
// comes back through the queue's log, behind the publishes, so with less than a lane may have unanswered
// a consumer would fall behind its publishers however fast it reads. All above startCredit is earned
// by reading, so a consumer that never reads keeps little from the others.
const (
	mostCredit  = laneBytes
	startCredit = 4 << 20
	leastCredit = 64 << 10
	// Several messages must be on their way however large they are. So while they are multiples of startCredit,
	// a consumer may borrow up to largeShares times its share, of the mostLoans that its node has to lend.
	largeShares = 4
	mostLoans   = 64 << 20
)

// A credit bounds the bytes that are on their way to a consumer and not yet written to its socket.
type credit struct {
	total, share  int64 // total is all of it, wherever it is now
	owed, largest int64 // what is spent and not yet given back, and the largest message in that
	loans         *atomic.Int64
}

func newCredit(nth int64, loans *atomic.Int64) credit {
	share := max(leastCredit, mostCredit/nth)
	return credit{total: min(share, startCredit), share: share, loans: loans}
}

func (c *credit) spend(message int64) { c.owed, c.largest = c.owed+message, max(c.largest, message) }

// refund returns what to give back now. It does so in large pieces, which seldom need an entry of their own.
func (c *credit) refund() (bytes int64) {
	if c.owed < c.total/4 {
		return 0
	}
	wanted := c.share * min(max(c.largest/startCredit, 1), largeShares)
	total := c.total + min(max(wanted-c.total, -c.owed/4), c.owed/4)
	if more := c.loan(total) - c.loan(c.total); c.loans.Add(more) > mostLoans && more > 0 {
		c.loans.Add(-more)
		total -= more
	}
	bytes = c.owed + total - c.total
	c.total, c.owed, c.largest = total, 0, 0
	return bytes
}

func (c *credit) loan(total int64) int64 { return max(total-c.share, 0) }

func (c *credit) close() { c.loans.Add(-c.loan(c.total)) }
