package machine

import (
	"bytes"
	"cmp"
	"reflect"
	"slices"
	"testing"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

func plainSettings() entry.Settings {
	const none = entry.Unlimited
	return entry.Settings{MessageTTL: none, Expires: none, MaxAge: none, MaxLength: none, MaxLengthBytes: none, DeliveryLimit: none, PageBytes: none}
}

func applyEntry(t testing.TB, q *Queue, index uint64, data []byte) Effects {
	var e entry.Entry
	if err := e.Decode(data); err != nil {
		t.Fatal(err)
	}
	effects, err := q.Apply(index, &e)
	if err != nil {
		t.Fatal(err)
	}
	return effects
}

// restored returns the queue as a replica has it that starts from its snapshot.
func restored(t testing.TB, q *Queue) *Queue {
	snapshot := q.Snapshot()
	twin, err := readBytes(snapshot)
	if err != nil {
		t.Fatal(err)
	}
	twin.workLimit = q.workLimit
	if !bytes.Equal(twin.Snapshot(), snapshot) {
		t.Fatal("a restored queue has another snapshot")
	}
	return twin
}

// checkStructure checks all that must hold between any two entries, whatever they were.
func checkStructure(t testing.TB, q *Queue) {
	var modifiedBytes int
	for id, modifications := range q.store.modified.byID {
		modifiedBytes += modifications.weight()
		if q.store.state(id) == absent {
			t.Fatalf("message %d has gone, and its modifications are still kept", id)
		}
	}
	if modifiedBytes != q.store.modified.bytes {
		t.Fatalf("modifications take %d bytes, and count as %d", modifiedBytes, q.store.modified.bytes)
	}
	t.Helper()
	checkConsumers(t, q)
	checkPlaces(t, q)
	checkLinks(t, q)
	if q.settings.Stream {
		return
	}
	checkBuffers(t, q)
	checkLines(t, q)
	checkChunks(t, q)
	n, counts := q.counters, q.Counts()
	accounted := n.Acked + n.Purged + n.Moved + n.Discarded + counts[Ready] + counts[Unacked] + counts[Delayed] + counts[Retrying] + uint64(len(q.outbox.moving))
	accounted += counts[Parked] + n.LettersResent
	for r := range reasons {
		accounted += n.Dropped[r] + n.DeadLettered[r]
	}
	if accounted != n.Published+n.LettersParked {
		t.Fatalf("%d messages are accounted for: %+v, %v", accounted, n, counts)
	}
	if q.following != nil {
		return // nothing is ever due
	}
	at := q.deadline()
	if at <= q.now {
		return // it is catching up, and has asked for the next entry
	}
	if q.overLimit() || len(q.purged) > 0 {
		t.Fatal("work is left, and no entry is asked for")
	}
	for _, state := range []State{Ready, Delayed, Retrying, Parked} {
		q.ranges(state).Scan(func(r timedRange) bool {
			if waits := state == Delayed || state == Retrying; !waits && r.expires < at || waits && r.due < at {
				t.Fatalf("%+v comes before the deadline %d", r, at)
			}
			return true
		})
	}
}

// checkPlaces checks that each stored message is in exactly one place, and that the sums are right.
func checkPlaces(t testing.TB, q *Queue) {
	t.Helper()
	unplaced, stored := map[uint64][]bool{}, uint64(0)
	for _, e := range q.store.entries {
		for _, size := range e.sizes {
			unplaced[e.index] = append(unplaced[e.index], size != absent)
		}
	}
	refs := q.store.references()
	for _, ref := range refs {
		stored += ref.Bytes
	}
	if stored != q.store.bytes {
		t.Fatalf("the references weigh %d, and the store %d", stored, q.store.bytes)
	}
	plain := !q.settings.Stream && !q.retains() && q.outbox.rewinding == 0
	if plain && (stored != q.StoredBytes() || !reflect.DeepEqual(refs, q.References())) {
		t.Fatalf("it keeps %v, and needs only %v", q.References(), refs)
	}
	place := func(id entry.ID, count uint64) {
		for i := range int(count) {
			positions := unplaced[id.Index()]
			if positions == nil || !positions[id.Position()+i] {
				t.Fatalf("message %x is in two places, or is not stored", id+entry.ID(i))
			}
			positions[id.Position()+i] = false
		}
	}
	sizes := [States]int64{Ready: q.ready.bytes, Delayed: q.delayed.bytes, Retrying: q.retrying.bytes, Parked: q.parked.bytes}
	counts, soonest := q.Counts(), int64(never)
	byReason := q.parked.byReason
	for _, state := range []State{Ready, Delayed, Retrying, Parked} {
		q.ranges(state).Scan(func(r timedRange) bool {
			place(r.id, uint64(r.count))
			if aside := q.store.state(r.id)&deadLettered != 0; r.state() != state || aside != (state == Parked) {
				t.Fatalf("%+v is among those of state %d", r, state)
			}
			if state == Parked {
				byReason[r.parkedFor]-- // each is a range of its own
			}
			counts[state] -= uint64(r.count)
			sizes[state] -= q.store.bodyBytes(r.id, r.count)
			if state == Ready {
				soonest = min(soonest, r.expires)
			}
			return true
		})
	}
	for _, s := range slices.AppendSeq(slices.Collect(q.unacked), q.outbox.itemRanges) {
		if !q.settings.Stream && !q.outbox.isRewound(s.Item) {
			place(s.Message, s.count)
		}
		counts[s.State] -= s.count
	}
	for h := range q.bufferedMessages {
		place(h.message.id, 1)
		counts[Ready]--
	}
	sizes[Prepared] = q.prepared.bytes
	for s := range q.preparedRanges {
		place(s.Message, 1)
		counts[Prepared], sizes[Prepared] = counts[Prepared]-1, sizes[Prepared]-q.store.bodyBytes(s.Message, 1)
	}
	if q.settings.Stream {
		counts[Ready] = 0 // those are in spans
	}
	for _, m := range q.stream.late {
		place(m.id, 1)
	}
	for _, c := range q.past.chunks {
		for _, r := range c.stragglers {
			place(r.id, uint64(r.count))
		}
	}
	for o := range q.OpenIDs() {
		place(o.Message, 1)
	}
	for _, ranges := range q.purged {
		ranges.Scan(func(r timedRange) bool { place(r.id, uint64(r.count)); return true })
	}
	if byReason != [entry.ParkReasons]int64{} {
		t.Fatalf("the counts of parked messages are off by %v", byReason)
	}
	if counts != (Counts{}) || sizes != [States]int64{} {
		t.Fatalf("the counts are off by %v, and the bytes by %v", counts, sizes)
	}
	if first, ok := q.ready.ranges.FirstToExpire(); ok != (soonest != never) || ok && first.expires != soonest {
		t.Fatalf("the first to expire is %+v, and should expire at %d", first, soonest)
	}
	for index, positions := range unplaced {
		if position := slices.Index(positions, true); position >= 0 {
			t.Fatalf("message %x is stored, and in no place", entry.MakeID(index, position))
		}
	}
}

// linesOf works out the messages of each key, in order, from their places alone.
func linesOf(q *Queue) map[uint64][]timedRange {
	lines := map[uint64][]timedRange{}
	for _, r := range slices.Concat(q.away(), q.ready.ranges.Items(), q.retrying.ranges.Items(), q.parked.ranges.Items()) {
		if key := q.order.keyOf(r.id); key != 0 && r.place != 0 {
			lines[key] = append(lines[key], r)
		}
	}
	for _, line := range lines {
		slices.SortFunc(line, func(a, b timedRange) int { return cmp.Compare(a.place, b.place) })
	}
	return lines
}

// behindKeys returns the messages that are in a line, and not at its head.
func behindKeys(q *Queue) map[entry.ID]bool {
	behind := map[entry.ID]bool{}
	for _, line := range linesOf(q) {
		for _, r := range line[1:] {
			behind[r.id] = true
		}
	}
	return behind
}

// checkLines checks that all the ready messages that are behind no other can be delivered, and no others.
func checkLines(t testing.TB, q *Queue) {
	t.Helper()
	behind, lines := behindKeys(q), linesOf(q)
	free := slices.DeleteFunc(q.ready.ranges.Items(), func(r timedRange) bool { return behind[r.id] })
	if got := q.deliverable().Items(); !slices.Equal(got, free) {
		t.Fatalf("%+v can be delivered, and %+v are free", got, free)
	}
	if s := q.Stats(); s.Keys != uint64(len(lines)) || s.BehindKey != uint64(q.ready.ranges.Len()-len(free)) {
		t.Fatalf("%d keys and %d messages behind them are counted in %+v", s.Keys, s.BehindKey, lines)
	}
	for index := range q.order.keys {
		if !q.store.holdsAny(entry.MakeID(index, 0), entry.MakeID(index, 0)) {
			t.Fatalf("the keys of entry %d have outlived its messages", index)
		}
	}
	held, total := q.HeldKeys(len(lines))()
	want := map[entry.ID]uint64{}
	for _, line := range lines {
		if head := line[0]; q.order.behind > 0 && len(line) > 1 && !slices.Contains(free, head) {
			want[head.id] = uint64(len(line) - 1)
		}
	}
	if int(total) != len(want) || len(held) != len(want) || slices.ContainsFunc(held, func(h HeldKey) bool { return want[h.Head.Message] != h.Behind }) {
		t.Fatalf("the %d held keys are %+v, and should be %v", total, held, want)
	}
}

// checkChunks checks the sums of the past.
func checkChunks(t testing.TB, q *Queue) {
	t.Helper()
	var sums past
	for _, c := range q.past.chunks {
		sums.tally(c, 1)
	}
	if p := q.past; p.messages != sums.messages || p.bytes != sums.bytes || p.pageBytes != sums.pageBytes || p.unsealed != sums.unsealed {
		t.Fatalf("the past has the sums %+v, and should have %+v", p, sums)
	}
}

// checkConsumers checks that deliverable messages and an eligible consumer have led to a delivery. It works out
// who is eligible from what the lanes hold.
func checkConsumers(t testing.TB, q *Queue) {
	t.Helper()
	var all []*consumer
	for _, l := range q.lanes {
		all = append(all, l.sortedConsumers()...)
	}
	if len(all) != q.consumers.count {
		t.Fatalf("%d consumers are counted as %d", len(all), q.consumers.count)
	}
	active := q.consumers.active
	if q.settings.SingleActiveConsumer && len(all) > 0 && !slices.Contains(all, active) {
		t.Fatal("no consumer is active")
	}
	at := q.deadline()
	for _, c := range all {
		checkIsolation(t, c)
		var holding int64
		for d := range q.Deliveries(c.lane.name, 0) {
			if d.Consumer == c.id {
				holding++
			}
		}
		eligible := c.credit > 0 && c.seekTo == 0 && c.isolatedUntil == 0 && c.buffered == 0 && (c.prefetch < 0 || holding < c.prefetch) &&
			(!c.limited || c.deliveries < c.limit) && (c.link == nil || c.link.mayDeliver())
		if q.settings.SingleActiveConsumer {
			outranked := slices.ContainsFunc(all, func(other *consumer) bool { return other.priority > c.priority })
			eligible = eligible && c == active && !outranked
			if c == active && outranked && holding+c.buffered == 0 {
				t.Fatal("the active consumer holds nothing, and has not given way")
			}
		}
		waiting := q.deliverable().Len() > 0 && at > q.now && !q.awaitsSettlements() || q.settings.Stream && max(c.offset, q.stream.first()) < q.stream.next
		if holding != c.holding || eligible != c.eligible || eligible && waiting {
			t.Fatalf("%+v holds %d; eligible: %v; messages wait: %v", c, holding, eligible, waiting)
		}
	}
}

// checkIsolation checks that a suspect whose loss would count is alone with its consumer, and that no consumer
// is isolated for nothing.
func checkIsolation(t testing.TB, c *consumer) {
	t.Helper()
	accused := slices.ContainsFunc(c.lane.held, func(h held) bool {
		return h.consumer == c.id && h.message.count > 0 && h.message.suspect && !h.spared
	})
	if accused && !c.keepsDeliveries && (c.holding != 1 || c.isolatedUntil == 0) || c.holding == 0 && (c.isolatedUntil != 0 || c.keepsDeliveries) {
		t.Fatalf("%+v; it holds a suspect: %v", c, accused)
	}
}
