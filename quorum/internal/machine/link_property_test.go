package machine

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/warrenmq/warren/internal/linkwire"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// TestLinkProperties plays a link between a source and two destinations. Its attempts overlap, die and lose their
// acks, the destinations refuse, and days pass. Every message must arrive once and in order, and the source must end
// empty. Some seeds also change the bindings, which may reorder, and others take the source back in time, which may repeat.
func TestLinkProperties(t *testing.T) {
	var duplicates, refused uint64
	for seed := *firstSeed; seed < *firstSeed+uint64(*seeds); seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			w := newLinkWorld(t, seed)
			for range 300 {
				w.step()
			}
			w.drain()
			w.checkArrivals()
			for _, q := range w.destinations {
				duplicates, refused = duplicates+q.counters.Duplicates, refused+q.counters.Refused
			}
		})
	}
	if *seeds >= quickSeeds && (duplicates == 0 || refused == 0) {
		t.Fatalf("the seeds made %d repeats and %d refusals", duplicates, refused)
	}
}

type linkWorld struct {
	*rand.Rand
	t                  testing.TB
	rebinds, rollsBack bool

	source       *drivenQueue
	saved        *drivenQueue // an earlier state of the source
	destinations [2]*drivenQueue
	attempts     []*linkAttempt // that are alive, the latest last
	started      uint64

	// Messages are numbered from 0 as they are published.
	byID      map[entry.ID]int
	byOffset  []int
	routes    [][]int // the destinations of each; none for one that the link drops
	rebound   map[int]bool
	lost      map[int]bool // to the source's going back in time
	delivered []int        // as they first were
	stored    [2][]int
}

// A linkAttempt is a link's client, with what the destination's node keeps for its channel.
type linkAttempt struct {
	lane     entry.Lane
	id       uint64
	received uint64
	pending  []carried // not yet acked
	next     int       // of those, the one to publish
	latest   linkwire.Ticket
	sent     [2]uint64
}

type carried struct {
	Delivery
	message  int
	accepted bool
}

func newLinkWorld(t testing.TB, seed uint64) *linkWorld {
	w := &linkWorld{Rand: rand.New(rand.NewPCG(seed, 1)), t: t, byID: map[entry.ID]int{}, rebound: map[int]bool{}, lost: map[int]bool{}}
	w.rebinds, w.rollsBack = w.IntN(3) == 0, w.IntN(3) == 0
	source := plainSettings()
	if source.Stream = w.IntN(4) == 0; !source.Stream {
		source.MaxPriority, source.DeliveryLimit, source.SingleActiveConsumer = uint8(w.IntN(3)), 0, w.IntN(3) == 0
	}
	w.source = newDrivenQueue(t, source)
	for i := range w.destinations {
		settings := plainSettings()
		settings.Overflow, settings.MaxLength = entry.RejectPublish, 2+w.Int64N(20)
		w.destinations[i] = newDrivenQueue(t, settings)
	}
	return w
}

func (w *linkWorld) step() {
	switch n := w.IntN(100); {
	case n < 10:
		w.publish()
	case n < 15 || len(w.attempts) == 0:
		w.start()
	case n < 18:
		w.end(w.IntN(len(w.attempts)))
	case n < 24:
		w.destinations[w.IntN(2)].send(nodeLane(1), &entry.Purge{})
	case n < 26:
		w.source.clock += w.Int64N(3 * linkwire.Hold.Microseconds())
		w.source.commit()
	case n < 30 && w.rebinds && len(w.routes) > 0:
		message := len(w.routes) - 1 - w.IntN(min(len(w.routes), 20))
		if len(w.routes[message]) > 0 {
			w.routes[message], w.rebound[message] = []int{w.IntN(2)}, true
		}
	case n < 33 && w.rollsBack:
		w.saveOrRollBack()
	case n == 33:
		w.elect()
	case n < 50:
		w.ack(w.attempts[w.IntN(len(w.attempts))])
	default:
		a := w.attempts[w.IntN(len(w.attempts))]
		for range 1 + w.IntN(6) {
			w.carry(a)
		}
	}
	for _, a := range w.attempts {
		w.receive(a)
	}
	q := []*drivenQueue{w.source, w.source, w.destinations[0], w.destinations[1]}[w.IntN(4)]
	checkStructure(w.t, q.Queue)
	if w.IntN(4) == 0 {
		q.Queue = restored(w.t, q.Queue)
	}
}

func (w *linkWorld) publish() {
	var commands []entry.Command
	for i := range 1 + w.IntN(5) {
		w.byID[entry.MakeID(w.source.index+1, i)], w.byOffset = len(w.routes), append(w.byOffset, len(w.routes))
		w.routes = append(w.routes, [][]int{nil, {0}, {1}, {0, 1}, {0, 1}}[w.IntN(5)])
		attributes := entry.Attributes{HasPriority: true, Priority: uint8(w.IntN(3)), OrderKey: uint64(max(w.IntN(6)-3, 0)), Delay: int64(w.IntN(8)/7) * 1000}
		commands = append(commands, &entry.Publish{BodyBytes: 1, Attributes: attributes})
	}
	w.source.send(nodeLane(1), commands...)
}

func (w *linkWorld) start() *linkAttempt {
	w.started++
	a := &linkAttempt{lane: nodeLane(1 + w.started), id: w.started}
	consume := linkConsume(a.id, entry.LinkKey{}, 1+w.Int64N(12))
	consume.Start = entry.StartFirst
	if result := w.source.send(a.lane, consume); result != OK {
		w.t.Fatalf("attempt %d is refused: %s", a.id, resultNames[result])
	}
	// A destination remembers only so many series, so no attempt outlives that many others.
	w.attempts = append(slices.DeleteFunc(w.attempts, func(old *linkAttempt) bool { return old.id+keptSeries/4 < a.id }), a)
	return a
}

// end tells the source of an attempt's end, or does not. The attempt may go on publishing what it has.
func (w *linkWorld) end(i int) {
	a := w.attempts[i]
	switch w.IntN(4) {
	case 0:
		w.source.lead(&entry.EndLane{Lane: a.lane})
	case 1:
		w.source.send(a.lane, &entry.Abandon{Consumer: a.id, Sent: a.received})
	case 2:
		w.source.send(a.lane, &entry.Cancel{Consumer: a.id}, &entry.Abandon{Consumer: a.id})
	}
	if w.IntN(2) == 0 {
		w.attempts = slices.Delete(w.attempts, i, i+1)
	}
}

// saveOrRollBack stands for a revival from a copy that is behind, and for a restored disk. Either ends the link's connections.
func (w *linkWorld) saveOrRollBack() {
	if w.saved == nil {
		saved := *w.source
		saved.Queue, saved.sent = restored(w.t, saved.Queue), maps.Clone(saved.sent)
		w.saved = &saved
		return
	}
	for id, message := range w.byID {
		if id.Index() > w.saved.index {
			w.lost[message] = true
		}
	}
	w.byOffset = slices.DeleteFunc(w.byOffset, func(message int) bool { return w.lost[message] })
	w.saved.clock = w.source.clock + 1
	w.source, w.saved, w.attempts = w.saved, nil, nil
	w.elect()
}

// elect commits what a new leader of the source starts with.
func (w *linkWorld) elect() {
	w.source.lead(&entry.Configure{Revision: 1, Settings: w.source.settings})
}

func (w *linkWorld) receive(a *linkAttempt) {
	for d := range w.source.Deliveries(a.lane, a.received+1) {
		message := w.byID[d.Message]
		if w.source.IsStream() {
			message = w.byOffset[d.Offset]
		}
		if !slices.Contains(w.delivered, message) {
			w.delivered = append(w.delivered, message)
		}
		a.received, a.pending = d.Number, append(a.pending, carried{Delivery: d, message: message})
	}
}

// carry publishes an attempt's next message. It goes on after a refusal, and comes back to it only after the last.
func (w *linkWorld) carry(a *linkAttempt) {
	if a.next == len(a.pending) {
		a.next = 0
	}
	for a.next < len(a.pending) && a.pending[a.next].accepted {
		a.next++
	}
	if a.next == len(a.pending) {
		return
	}
	c := &a.pending[a.next]
	a.next++
	if c.Ticket.Series != a.latest.Series || c.Ticket.Number <= a.latest.Number {
		a.sent = [2]uint64{}
	}
	a.latest, c.accepted = c.Ticket, true
	for _, i := range w.routes[c.message] {
		q, ticket := w.destinations[i], entry.LinkTicket{Ticket: c.Ticket, After: a.sent[i]}
		a.sent[i] = c.Ticket.Number
		before := q.counters.Published
		if q.send(nodeLane(1), &entry.Publish{BodyBytes: 1, Attributes: entry.Attributes{Link: ticket}}) != OK {
			c.accepted = false
		}
		if q.counters.Published > before {
			w.stored[i] = append(w.stored[i], c.message)
		}
	}
}

func (w *linkWorld) ack(a *linkAttempt) {
	for i := len(a.pending) - 1; i >= 0; i-- {
		if c := a.pending[i]; c.accepted && w.IntN(4) > 0 {
			w.source.send(a.lane, &entry.Settle{First: c.Number, Count: 1})
			a.pending = slices.Delete(a.pending, i, i+1)
			if i < a.next {
				a.next--
			}
		}
	}
}

// drain lets one more attempt carry all that is left.
func (w *linkWorld) drain() {
	w.source.clock += 1000
	a := w.start()
	for w.receive(a); len(a.pending) > 0; w.receive(a) {
		for _, q := range w.destinations {
			q.send(nodeLane(1), &entry.Purge{})
		}
		for range a.pending {
			w.carry(a)
		}
		w.ack(a)
	}
	if counts := w.source.Counts(); !w.source.IsStream() && counts != (Counts{}) {
		w.t.Fatalf("the source still has %v", counts)
	}
}

func (w *linkWorld) checkArrivals() {
	for message, route := range w.routes {
		has := func(i int) bool { return slices.Contains(w.stored[i], message) }
		arrived := !slices.ContainsFunc(route, func(i int) bool { return !has(i) }) || w.rebound[message] && (has(0) || has(1))
		if !arrived && !w.lost[message] {
			w.t.Fatalf("message %d for %v is lost: %v", message, route, w.stored)
		}
	}
	for i, stored := range w.stored {
		want := slices.DeleteFunc(slices.Clone(w.delivered), func(message int) bool { return !slices.Contains(stored, message) })
		if !w.rollsBack && (len(stored) != len(want) || !w.rebinds && !slices.Equal(stored, want)) {
			w.t.Fatalf("destination %d has %v, and should have %v", i, stored, want)
		}
	}
}
