package machine

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

// The set grows to many blocks and shrinks to none, and must agree with a sorted slice all the while.
func TestRangeSetAgreesWithASortedSlice(t *testing.T) {
	for seed := range uint64(6) {
		r := rand.New(rand.NewPCG(seed, 1))
		set, model := newRangeSet(), []timedRange{}
		var earlier *rangeSet
		var earlierModel []timedRange
		for step := 0; step < 2000 || len(model) > 0; step++ {
			switch {
			case len(model) == 0 || step < 2000 && r.IntN(4) > 0:
				next := randomRange(r, step, seed%3)
				i, _ := slices.BinarySearchFunc(model, next, timedRange.compare)
				model = slices.Insert(model, i, next)
				set.Set(next)
			case r.IntN(3) == 0:
				if got, _ := set.PopMin(); got != model[0] {
					t.Fatalf("seed %d: popped %+v, want %+v", seed, got, model[0])
				}
				model = model[1:]
			default:
				i := r.IntN(len(model))
				set.Delete(model[i])
				model = slices.Delete(model, i, i+1)
			}
			if step == 1000 {
				earlier, earlierModel = set.Copy(), slices.Clone(model)
			}
			if step%7 == 0 {
				compareRanges(t, set, model, randomRange(r, r.IntN(step+1), seed%3))
			}
		}
		compareRanges(t, set, nil, timedRange{})
		compareRanges(t, earlier, earlierModel, timedRange{})
	}
}

// randomRange returns a range that is ready if variety is 0, also has a priority if it is 1, and else is delayed.
func randomRange(r *rand.Rand, n int, variety uint64) (t timedRange) {
	t.id, t.place, t.count = entry.MakeID(uint64(1+n/10), n%10*3), uint64(1+3*n), uint16(1+r.IntN(3))
	t.expires, t.failures = []int64{never, epoch, r.Int64()}[r.IntN(3)], []uint32{0, r.Uint32()}[r.IntN(2)]
	if variety > 0 {
		t.priority = uint8(85 * r.IntN(4))
	}
	if variety > 1 {
		t.place, t.due = 0, epoch+r.Int64N(500)
	}
	return t
}

func compareRanges(t *testing.T, set *rangeSet, model []timedRange, from timedRange) {
	t.Helper()
	if got := set.Items(); !slices.Equal(got, model) || set.Len() != len(model) {
		t.Fatalf("the set counts %d ranges and lists %d, which are not the model's %d", set.Len(), len(got), len(model))
	}
	var rest []timedRange
	set.Ascend(from, func(t timedRange) bool { rest = append(rest, t); return true })
	if i, _ := slices.BinarySearchFunc(model, from, timedRange.compare); !slices.Equal(rest, model[i:]) {
		t.Fatalf("from %+v on there are %d ranges, want %d", from, len(rest), len(model)-i)
	}
	if last, ok := set.Max(); ok != (len(model) > 0) || ok && last != model[len(model)-1] {
		t.Fatalf("the last range is %+v", last)
	}
	var want messageRange
	for _, each := range model {
		if each.expires != never && (want.count == 0 || each.expiresBefore(&want)) {
			want = each.messageRange
		}
	}
	if got, _ := set.FirstToExpire(); got != want {
		t.Fatalf("the first to expire is %+v, want %+v", got, want)
	}
}

// unlike makes messages of which no two neighbours can share a range.
var unlike = map[string]func(n uint64) entry.Attributes{
	"its own TTL":            func(n uint64) entry.Attributes { return entry.Attributes{HasTTL: true, TTL: scattered(n)} },
	"alternating priorities": func(n uint64) entry.Attributes { return entry.Attributes{HasPriority: true, Priority: uint8(n % 2)} },
	"its own delay":          func(n uint64) entry.Attributes { return entry.Attributes{Delay: scattered(n)} },
	"its own TTL and priority": func(n uint64) entry.Attributes {
		return entry.Attributes{HasTTL: true, TTL: scattered(n), HasPriority: true, Priority: uint8(n * 7 % 10)}
	},
}

// scattered is a whole number of milliseconds within a day.
func scattered(n uint64) int64 { return int64(1+n*0x9E3779B97F4A7C15>>20%86_400_000) * 1000 }

func unlikeBacklog(t testing.TB, entries uint64, attributes func(uint64) entry.Attributes) *Queue {
	settings := plainSettings()
	settings.MaxPriority = 9
	return backlogWith(t, settings, entries, 500, func(n uint64) entry.Publish { return entry.Publish{BodyBytes: 1, Attributes: attributes(n)} })
}

func TestAnyWaitingMessageTakesUnder24Bytes(t *testing.T) {
	const entries = 100
	for name, attributes := range unlike {
		before := heapBytes()
		q := unlikeBacklog(t, entries, attributes)
		each := float64(heapBytes()-before) / float64(q.Stats().Published)
		t.Logf("a message with %s takes %.1f bytes", name, each)
		if each >= 24 || q.Stats().Published != entries*500 {
			t.Errorf("%d messages with %s take %.1f bytes each", q.Stats().Published, name, each)
		}
	}
}

// BenchmarkUnlikeMessages publishes 100,000 messages, and takes them out in order.
func BenchmarkUnlikeMessages(b *testing.B) {
	for name, attributes := range unlike {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				q := unlikeBacklog(b, 200, attributes)
				for _, ok := q.takeHead(); ok; {
					_, ok = q.takeHead()
				}
			}
		})
	}
}
