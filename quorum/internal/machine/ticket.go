package machine

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// tickets remembers which messages of a migration's latest batch the queue has taken, in at most 8 KiB.
// One batch is enough, since a migration starts the next only when its source has let go of this one.
type tickets struct {
	batch uint64
	taken []uint8 // a bit for each position
}

func (t *tickets) has(ticket entry.Ticket) bool {
	i := int(ticket.Position / 8)
	return ticket.Batch == t.batch && i < len(t.taken) && t.taken[i]&(1<<(ticket.Position%8)) != 0
}

func (t *tickets) add(ticket entry.Ticket) {
	if ticket.Batch != t.batch {
		*t = tickets{batch: ticket.Batch}
	}
	i := int(ticket.Position / 8)
	for len(t.taken) <= i {
		t.taken = append(t.taken, 0)
	}
	t.taken[i] |= 1 << (ticket.Position % 8)
}

func (t *tickets) code(c *codec.Coder) {
	if c.Field(entry.TagTickets, t.batch != 0) {
		codec.Uint(c, &t.batch)
		codec.List(c, &t.taken, func(bits *uint8) { codec.Uint(c, bits) })
	}
}

// redeem decides whether a message with a ticket is to be stored and, if not, whether it is confirmed all the same.
// One that is past a length limit is refused whatever the overflow: its source still has it, and nothing need be dropped.
func (q *Queue) redeem(p *entry.Publish) (store, confirm bool) {
	if q.tickets.has(p.History.Ticket) {
		q.counters.Duplicates++
		return false, true
	}
	if !q.settings.Stream && q.exceeds(q.ready.count+q.parked.count+int64(q.arriving.count)+1, q.ready.bytes+q.parked.bytes+q.arrivedBytes+int64(p.BodyBytes)) {
		return false, false
	}
	q.tickets.add(p.History.Ticket)
	return true, true
}
