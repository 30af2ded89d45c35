package tagged

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/warrenmq/warren/session/internal/fifo"
)

func seeded(t *testing.T) *rand.Rand {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	return rand.New(rand.NewPCG(seed, 0))
}

func TestMapAgreesWithAMap(t *testing.T) {
	r := seeded(t)
	l, model := NewMap(new(fifo.Pool[Entry[uint64]])), map[uint64]uint64{}
	var last uint64
	var taken []Entry[uint64]
	for range 20_000 {
		tag := last + 2 - min(last+2, r.Uint64N(60))
		switch n := r.IntN(100); {
		case n < 45:
			last += 1 + r.Uint64N(5)/4
			l.Add(last, last*3)
			model[last] = last * 3
		case n < 97:
			value, ok := l.Remove(tag)
			if want, there := model[tag]; ok != there || value != want {
				t.Fatalf("Remove(%d) = %d, %v", tag, value, ok)
			}
			delete(model, tag)
			if ok && n < 50 {
				taken = append(taken, Entry[uint64]{Tag: tag, Value: value})
			}
		case n < 99:
			l.RemoveThrough(tag, func(got, value uint64) {
				if got > tag || model[got] != value {
					t.Fatalf("RemoveThrough(%d) gave %d under %d", tag, value, got)
				}
				delete(model, got)
			})
			if first, ok := l.First(); ok && first <= tag {
				t.Fatalf("RemoveThrough(%d) left %d", tag, first)
			}
		default:
			l.Restore(taken)
			for _, e := range taken {
				model[e.Tag] = e.Value
			}
			taken = nil
		}
		var tags []uint64
		for tag := range l.All() {
			tags = append(tags, tag)
		}
		if want := slices.Sorted(maps.Keys(model)); !slices.Equal(tags, want) || l.Len() != len(want) {
			t.Fatalf("got %v, want %v", tags, want)
		}
	}
}

func TestOneOldEntryPinsNoMemory(t *testing.T) {
	l := NewMap(new(fifo.Pool[Entry[int]]))
	for tag := uint64(1); tag < 100_000; tag++ {
		l.Add(tag, 0)
		if tag > 11 {
			l.Remove(tag - 10)
		}
	}
	if size := l.entries.Cap(); l.Len() != 11 || size > 64 {
		t.Errorf("%d entries take the memory of %d", l.Len(), size)
	}
}

func TestEveryPublishGetsItsOwnVerdictOnce(t *testing.T) {
	r := seeded(t)
	c := NewConfirms()
	var owed []uint64                                       // a tag for each answer to come
	refused, waiting := map[uint64]bool{}, map[uint64]int{} // waiting has the tags that the client has not been told of
	floor := uint64(1)                                      // the lowest of them
	client := func(tag uint64, accepted, multiple bool) {
		if _, open := waiting[tag]; !open {
			t.Fatalf("%d is confirmed twice", tag)
		}
		first := tag
		if multiple {
			first = floor
		}
		for covered := first; covered <= tag; covered++ {
			if waiting[covered] > 0 || refused[covered] == accepted {
				t.Fatalf("confirm (%d, %v, %v) is wrong for %d", tag, accepted, multiple, covered)
			}
			delete(waiting, covered)
		}
		for _, open := waiting[floor]; !open && floor <= c.last; _, open = waiting[floor] {
			floor++
		}
	}
	for step := 0; step < 50_000 || len(owed) > 0; step++ {
		switch n := r.IntN(20); {
		case n < 6 && step < 50_000:
			queues := r.IntN(4)
			tag := c.Expect(queues)
			waiting[tag] = queues
			owed = append(owed, slices.Repeat([]uint64{tag}, queues)...)
		case n < 19 && len(owed) > 0:
			i, accepted := r.IntN(len(owed)), r.IntN(30) > 0
			tag := owed[i]
			owed = slices.Delete(owed, i, i+1)
			waiting[tag]--
			refused[tag] = refused[tag] || !accepted
			c.Answer(tag, accepted)
		case n == 19:
			c.Flush(client)
		}
	}
	c.Flush(client)
	if len(waiting) > 0 {
		t.Errorf("never confirmed: %v", waiting)
	}
}

func TestAStuckPublishHoldsBackNoOtherAndRunsAreJoined(t *testing.T) {
	type confirm struct {
		tag      uint64
		multiple bool
	}
	c := NewConfirms()
	for tag := range uint64(5) {
		c.Expect(1)
		if tag+1 != 4 {
			c.Answer(tag+1, true)
		}
	}
	var got []confirm
	c.Flush(func(tag uint64, _, multiple bool) { got = append(got, confirm{tag, multiple}) })
	if want := []confirm{{3, true}, {5, false}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
