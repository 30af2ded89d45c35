package quorum

import "time"

const (
	// A buffer asks for what its client takes in readAheadTime, within these bounds, when half of that is left.
	// With less time, the commits would take the processor from the client.
	readAheadTime                 = 8 * time.Millisecond
	leastReadAhead, mostReadAhead = 4, 128
	// readAheadAfter is how many messages in a row a client must take quickly before any is read ahead.
	readAheadAfter = 8
)

// A pace is how quickly a client comes back for more, leaving out the time that it waits for the queue.
type pace struct {
	given  time.Time     // when it last got a message; zero while it waits for one
	turn   time.Duration // the moving average from then until it wants another
	streak int           // turns in a row that were quick
}

func (p *pace) wantsMore(now time.Time) {
	if p.given.IsZero() {
		return
	}
	turn := now.Sub(p.given)
	p.given = time.Time{}
	if turn > readAheadHold {
		p.streak = 0
		return
	}
	if p.streak == 0 {
		p.turn = turn
	}
	p.turn += (turn - p.turn) / 8
	p.streak++
}

// window is how many messages to read ahead, or 0.
func (p *pace) window() int {
	n := int(min(readAheadTime/max(p.turn, 1), mostReadAhead))
	if p.streak < readAheadAfter || n < leastReadAhead {
		return 0
	}
	return n
}
