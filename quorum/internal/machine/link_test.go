package machine

import (
	"slices"
	"testing"

	"github.com/warrenmq/warren/internal/linkwire"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// checkLinks checks that the links' slots agree with what the lanes hold, and that no link waits for nothing.
func checkLinks(t testing.TB, q *Queue) {
	t.Helper()
	delivered := map[*outboundLink][]uint64{}
	for _, l := range q.lanes {
		for _, h := range l.held {
			if h.linkNumber != 0 && h.message.count > 0 {
				k := q.outbound.of(l, h.consumer)
				delivered[k] = append(delivered[k], h.linkNumber)
			}
		}
	}
	for _, k := range q.outbound.all {
		var numbers [slotSettled + 1][]uint64
		for i, s := range k.slots {
			numbers[s.state] = append(numbers[s.state], k.floor+uint64(i))
		}
		slices.Sort(delivered[k])
		if !slices.Equal(delivered[k], numbers[slotDelivered]) || k.delivered != len(delivered[k]) || k.returned != len(numbers[slotReturned]) {
			t.Fatalf("%+v has the deliveries %v", k, delivered[k])
		}
		if c := q.consumerOf(k); c != nil && c.eligible && k.returned > 0 && !q.awaitsSettlements() || slices.Contains(numbers[slotSettled], k.floor) {
			t.Fatalf("%+v has not moved on", k)
		}
	}
	var kept int64
	for _, r := range q.retrying.ranges.Items() {
		if r.keptForLink {
			kept++
		}
	}
	if kept != q.retrying.keptForLinks.count {
		t.Fatalf("%d messages are kept for links, and count as %d", kept, q.retrying.keptForLinks.count)
	}
	bytes := 0
	for _, k := range q.inbound.all {
		bytes += k.footprint().bytes
	}
	if bytes != q.inbound.bytes || bytes > linkBudgetBytes || len(q.outbound.byConsumer) != len(q.outbound.all) {
		t.Fatalf("inbound links take %d bytes and count as %d; %d outbound ones have %d consumers", bytes, q.inbound.bytes, len(q.outbound.all), len(q.outbound.byConsumer))
	}
}

// A drivenQueue is a queue with its log's index and its lanes' numbers.
type drivenQueue struct {
	*Queue
	t     testing.TB
	index uint64
	clock int64
	sent  map[entry.Lane]uint64
}

func newDrivenQueue(t testing.TB, settings entry.Settings) *drivenQueue {
	q := &drivenQueue{Queue: New(), t: t, clock: epoch, sent: map[entry.Lane]uint64{}}
	settings.Rules = entry.CurrentRules
	q.lead(&entry.Configure{Revision: 1, Settings: settings})
	return q
}

func (q *drivenQueue) commit(batches ...[]byte) {
	q.index++
	applyEntry(q.t, q.Queue, q.index, entry.Encode(q.clock, batches...))
}

func (q *drivenQueue) lead(command entry.Command) { q.commit(seal(entry.Header{}, command).data) }

// send commits a lane's next commands, and returns how the last went.
func (q *drivenQueue) send(lane entry.Lane, commands ...entry.Command) Result {
	q.commit(seal(entry.Header{Lane: lane, First: q.sent[lane] + 1, Acknowledged: q.sent[lane]}, commands...).data)
	q.sent[lane] += uint64(len(commands))
	if replies := q.Answer(lane).Replies; len(replies) > 0 && replies[len(replies)-1].Last == q.sent[lane] {
		return replies[len(replies)-1].Result
	}
	return OK
}

func nodeLane(node uint64) entry.Lane { return entry.Lane{Origin: entry.Origin{Node: node}} }

func linkConsume(id uint64, key entry.LinkKey, prefetch int64) *entry.Consume {
	return &entry.Consume{Consumer: id, Prefetch: prefetch, Credit: 1 << 40, Link: entry.LinkAttempt{Key: key, Attempt: id, Series: id}}
}

func plainPublishes(count int) []entry.Command {
	return slices.Repeat([]entry.Command{&entry.Publish{BodyBytes: 1}}, count)
}

func TestALinkGetsNoNumberBeyondItsWindow(t *testing.T) {
	q, lane := newDrivenQueue(t, plainSettings()), nodeLane(1)
	for q.Ready() <= linkwire.Window {
		q.send(lane, plainPublishes(1000)...)
	}
	q.send(lane, linkConsume(1, entry.LinkKey{}, entry.Unlimited))
	q.send(lane, &entry.Settle{First: 2, Count: linkwire.Window})
	if got := q.Delivered(lane); got != linkwire.Window {
		t.Fatalf("%d deliveries follow the first unacked one", got)
	}
	q.send(lane, &entry.Settle{First: 1, Count: 1})
	if q.Ready() != 0 {
		t.Fatalf("%d messages still wait", q.Ready())
	}
}

func TestAUserWithManyLinksPushesOutOnlyItsOwn(t *testing.T) {
	publish := func(key entry.LinkKey) entry.Command {
		ticket := entry.LinkTicket{Key: key, Ticket: linkwire.Ticket{Series: 1, Number: linkwire.Window, Floor: 1}}
		return &entry.Publish{BodyBytes: 1, Attributes: entry.Attributes{Link: ticket}}
	}
	q, lane, modest := newDrivenQueue(t, plainSettings()), nodeLane(1), entry.LinkKey{User: 1}
	q.send(lane, publish(modest), linkConsume(1, modest, 1), &entry.Inspect{}, &entry.Abandon{Consumer: 1})
	const links = linkBudgetBytes/linkBytes + 10
	for id := uint64(2); id < links; id++ {
		key := entry.LinkKey{User: 2, Name: id}
		q.send(lane, publish(key), linkConsume(id, key, 1), &entry.Inspect{}, &entry.Abandon{Consumer: id})
	}
	checkLinks(t, q.Queue)
	if in, out := len(q.inbound.all), len(q.outbound.all); in > linkBudgetBytes/(linkwire.Window/8) || out > linkBudgetBytes/linkBytes {
		t.Fatalf("%d inbound and %d outbound links are remembered", in, out)
	}
	q.send(nodeLane(2), publish(modest), linkConsume(links, modest, 1))
	deliveries := slices.Collect(q.Deliveries(nodeLane(2), 0))
	if q.counters.Duplicates != 1 || len(deliveries) != 1 || deliveries[0].Ticket.Series != 1 {
		t.Fatalf("the other user's link was forgotten: %d duplicates, %+v", q.counters.Duplicates, deliveries)
	}
}

func TestWhatIsKeptForALinkCountsAsUnacked(t *testing.T) {
	q, lane := newDrivenQueue(t, plainSettings()), nodeLane(1)
	q.send(lane, append(plainPublishes(3), linkConsume(1, entry.LinkKey{}, 2))...)
	q.lead(&entry.EndLane{Lane: lane})
	q.Queue = restored(t, q.Queue)
	if s := q.Stats(); s.Ready != 1 || s.Unacked != 2 || s.UnackedBytes != 2 || s.Delayed != 0 {
		t.Fatalf("while they are kept: %+v", s)
	}
	q.clock += linkwire.Hold.Microseconds()
	q.commit()
	if s := q.Stats(); s.Ready != 3 || s.Unacked != 0 || s.UnackedBytes != 0 {
		t.Fatalf("afterwards: %+v", s)
	}
}
