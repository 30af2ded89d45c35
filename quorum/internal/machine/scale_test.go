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
