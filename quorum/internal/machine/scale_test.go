package machine

import (
	"runtime"
	"slices"
	"testing"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

// backlog returns a queue of so many entries, each with perEntry messages.
func backlog(t testing.TB, entries, perEntry uint64, publish func(n uint64) entry.Publish) *Queue {
	return backlogWith(t, plainSettings(), entries, perEntry, publish)
}

func backlogWith(t testing.TB, settings entry.Settings, entries, perEntry uint64, publish func(n uint64) entry.Publish) *Queue {
	q := New()
	applyEntry(t, q, 1, entry.Encode(epoch, seal(entry.Header{}, &entry.Configure{Revision: 1, Settings: settings}).data))
	var b entry.Builder
	var p entry.Publish
	for i := range entries {
		for j := range perEntry {
			p = publish(i*perEntry + j)
			b.Add(&p)
			b.AddBody([]byte("message"))
		}
		applyEntry(t, q, i+2, entry.Encode(epoch, b.Seal(entry.Header{Lane: entry.Lane{Origin: entry.Origin{Node: 1}}, First: i*perEntry + 1})))
	}
	return q
}

func plain(uint64) entry.Publish { return entry.Publish{BodyBytes: 1} }

func heapBytes() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func TestPlainMessageTakesAboutFourBytes(t *testing.T) {
	const entries, perEntry = 400, 512
	before := heapBytes()
	q := backlog(t, entries, perEntry, plain)
	if each := float64(heapBytes()-before) / (entries * perEntry); each > 4.75 {
		t.Errorf("a message takes %.2f bytes", each)
	}
	last := slices.Collect(q.List(Ready, entries*perEntry-1, 5))
	if len(last) != 1 || last[0].Message != entry.MakeID(entries+1, perEntry-1) {
		t.Errorf("the far end is %+v", last)
	}
}

func TestPublishingAllocatesForEachEntryNotForEachMessage(t *testing.T) {
	allocations := func(perEntry uint64) float64 {
		return testing.AllocsPerRun(1, func() { backlog(t, 20, perEntry, plain) })
	}
	if few, many := allocations(10), allocations(1000); many > few+100 {
		t.Errorf("%v allocations for 200 messages, and %v for 20,000", few, many)
	}
}

// BenchmarkPlainPublishes builds, decodes and applies 100,000 plain publishes.
func BenchmarkPlainPublishes(b *testing.B) {
	for b.Loop() {
		backlog(b, 200, 500, plain)
	}
}

// BenchmarkListFarEnd lists the last of a million messages at the worst, which is when no two are alike.
func BenchmarkListFarEnd(b *testing.B) {
	q := backlog(b, 1000, 1000, func(n uint64) entry.Publish {
		return entry.Publish{Attributes: entry.Attributes{Delay: int64(1 + n*7919%1_000_003)}}
	})
	for b.Loop() {
		if page := slices.Collect(q.List(Delayed, 999_950, 100)); len(page) != 50 {
			b.Fatalf("got %d messages", len(page))
		}
	}
}

func keyed(keys uint64) func(uint64) entry.Publish {
	return func(n uint64) entry.Publish {
		return entry.Publish{BodyBytes: 1, Attributes: entry.Attributes{OrderKey: 1 + n%keys*0x9E3779B97F4A7C15}}
	}
}

func TestWaitingKeyTakesUnder64Bytes(t *testing.T) {
	const entries, perEntry = 100, 500
	before := heapBytes()
	q := backlog(t, entries, perEntry, keyed(entries*perEntry))
	each := float64(heapBytes()-before) / (entries * perEntry)
	if keys := q.Stats().Keys; each > 64 || keys != entries*perEntry {
		t.Errorf("each of %d keys takes %.1f bytes", keys, each)
	}
	t.Logf("a key takes %.1f bytes", each)
}

// countingTree counts the items that are looked at.
type countingTree[T any] struct {
	ordered[T]
	visits *int
}

func (c countingTree[T]) Ascend(from T, each func(T) bool) {
	c.ordered.Ascend(from, func(item T) bool { *c.visits++; return each(item) })
}

// countVisits has a tree, which sorts by less, add its comparisons and the items that it lists to visits.
func countVisits[T any](tree *ordered[T], less func(a, b T) bool, visits *int) {
	counting := newTree(func(a, b T) bool { *visits++; return less(a, b) })
	for _, item := range (*tree).Items() {
		counting.Set(item)
	}
	*tree = countingTree[T]{counting, visits}
}

// In each round the head of a hot key is acked, and a message of another key is published and delivered past its backlog.
func TestDeliveryTakesNoMoreWorkBehindALongLine(t *testing.T) {
	const rounds, perEntry = 200, 500
	visitsWith := func(entries uint64) (visits int) {
		q := backlog(t, entries, perEntry, keyed(1))
		countVisits(&q.order.turns, turn.before, &visits)
		for _, set := range []*rangeSet{q.ready.ranges, q.order.deliverable} {
			countVisits(&set.blocks, func(a, b *rangeBlock) bool { return a.first.compare(b.first) < 0 }, &visits)
		}
		index, header := entries+1, entry.Header{Lane: entry.Lane{Origin: entry.Origin{Node: 2}}, First: 1}
		send := func(commands ...entry.Command) {
			index++
			applyEntry(t, q, index, entry.Encode(epoch, seal(header, commands...).data))
			header.First += uint64(len(commands))
		}
		send(&entry.Consume{Prefetch: entry.Unlimited, Credit: 1 << 40})
		visits = 0
		for range rounds {
			ack := &entry.Settle{Outcome: entry.Ack, First: 1, Count: q.Delivered(header.Lane)}
			send(ack, &entry.Publish{Attributes: entry.Attributes{OrderKey: 2}})
		}
		if got := q.Delivered(header.Lane); got != 1+2*rounds {
			t.Fatalf("%d messages were delivered", got)
		}
		return visits
	}
	if short, long := visitsWith(1), visitsWith(100); long > 3*short {
		t.Errorf("%d steps in the trees behind 500 messages, and %d behind 50,000", short, long)
	}
}

func TestRetainedMessagesTakeMemoryOnlyForEachChunk(t *testing.T) {
	const entries, perEntry = 400, 512
	settings := plainSettings()
	settings.MaxLength, settings.Retention = 0, entry.Retention{Age: 1 << 40, Bytes: entry.Unlimited}
	before := heapBytes()
	q := backlogWith(t, settings, entries, perEntry, plain)
	each := float64(heapBytes()-before) / (entries * perEntry)
	if s := q.Stats(); each > 0.5 || s.Retained != entries*perEntry || len(q.StoredEntries()) > 0 {
		t.Errorf("each of %d messages takes %.2f bytes, and %d entries are in the store", s.Retained, each, len(q.StoredEntries()))
	}
}
