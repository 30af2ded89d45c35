package machine

import (
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/linkwire"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// keptSeries is how many of a link's series a queue remembers. Only an attempt that has been replaced uses an old one.
const keptSeries = 16

// inboundLinks remembers which numbers the queue has taken from the links that publish to it. Package linkwire has the protocol.
type inboundLinks struct {
	all   []*inboundLink // sorted by key
	bytes int            // the sum of their footprints
}

type inboundLink struct {
	key    entry.LinkKey
	used   uint64         // the index of the entry that brought its latest message
	series []takenNumbers // the latest first
}

// takenNumbers are those of one series that need not be stored again.
type takenNumbers struct {
	series uint64
	floor  uint64   // every lower number has been taken here, or settled at the source
	above  []uint64 // a bit for each number, from the word that has the floor's
}

func (t *takenNumbers) has(number uint64) bool {
	if number < t.floor {
		return true
	}
	i := number/64 - t.floor/64
	return i < uint64(len(t.above)) && t.above[i]&(1<<(number%64)) != 0
}

// add takes a number that it does not have.
func (t *takenNumbers) add(ticket linkwire.Ticket) {
	t.raiseFloor(max(t.floor, ticket.Floor))
	i := int(ticket.Number/64 - t.floor/64)
	for len(t.above) <= i {
		t.above = append(t.above, 0)
	}
	t.above[i] |= 1 << (ticket.Number % 64)
	for t.has(t.floor) {
		t.raiseFloor(t.floor + 1)
	}
}

func (t *takenNumbers) raiseFloor(to uint64) {
	if words := to/64 - t.floor/64; words > 0 {
		t.above = slices.Delete(t.above, 0, int(min(words, uint64(len(t.above)))))
	}
	t.floor = to
}

func (links *inboundLinks) find(key entry.LinkKey) (int, bool) {
	return slices.BinarySearchFunc(links.all, key, func(k *inboundLink, key entry.LinkKey) int { return k.key.Compare(key) })
}

// taken returns nil if nothing is remembered of the ticket's series.
func (links *inboundLinks) taken(ticket *entry.LinkTicket) *takenNumbers {
	if i, ok := links.find(ticket.Key); ok {
		return links.all[i].taken(ticket.Series)
	}
	return nil
}

func (k *inboundLink) taken(series uint64) *takenNumbers {
	for i := range k.series {
		if k.series[i].series == series {
			return &k.series[i]
		}
	}
	return nil
}

// add takes a ticket that came in the entry of that index. A link that has to be forgotten for it may repeat what it
// has not acked, and loses nothing.
func (links *inboundLinks) add(ticket *entry.LinkTicket, index uint64) {
	i, known := links.find(ticket.Key)
	if !known {
		links.all = slices.Insert(links.all, i, &inboundLink{key: ticket.Key})
		links.bytes += linkBytes
	}
	k := links.all[i]
	links.bytes -= k.footprint().bytes
	if k.taken(ticket.Series) == nil {
		k.series = slices.Insert(k.series[:min(len(k.series), keptSeries-1)], 0, takenNumbers{series: ticket.Series})
	}
	k.taken(ticket.Series).add(ticket.Ticket)
	k.used = index
	links.bytes += k.footprint().bytes
	if links.bytes <= linkBudgetBytes {
		return
	}
	for _, forgotten := range overBudget(links.all) {
		i, _ := links.find(forgotten.key)
		links.all = slices.Delete(links.all, i, i+1)
		links.bytes -= forgotten.footprint().bytes
	}
}

func (k *inboundLink) footprint() footprint {
	f := footprint{k.key, k.used, linkBytes}
	for i := range k.series {
		f.bytes += 8 * len(k.series[i].above)
	}
	return f
}

// redeemLinkTicket decides whether a link's message is to be stored and, if not, whether it is confirmed all the same.
// One that finds the queue full is not dead-lettered, since its source still has it.
func (q *Queue) redeemLinkTicket(p *entry.Publish) (store, confirm bool) {
	ticket := &p.Link
	taken := q.inbound.taken(ticket)
	switch {
	case taken != nil && taken.has(ticket.Number):
		q.counters.Duplicates++
		return false, true
	case ticket.After != 0 && (taken == nil || ticket.After >= ticket.Floor && !taken.has(ticket.After)):
		return false, false
	case !q.hasCapacity(1, int64(p.BodyBytes)):
		q.counters.Refused++
		return false, false
	}
	q.inbound.add(ticket, q.index)
	return true, true
}

func (links *inboundLinks) code(c *codec.Coder) {
	if !c.Field(entry.TagInboundLinks, len(links.all) > 0) {
		return
	}
	codec.List(c, &links.all, func(each **inboundLink) {
		if c.Decoding() {
			*each = new(inboundLink)
		}
		k := *each
		k.key.Code(c)
		codec.Uint(c, &k.used)
		codec.List(c, &k.series, func(t *takenNumbers) {
			codec.Uint(c, &t.series, &t.floor)
			codec.List(c, &t.above, func(word *uint64) { codec.Uint(c, word) })
		})
		if c.Decoding() {
			links.bytes += k.footprint().bytes
		}
	})
}
