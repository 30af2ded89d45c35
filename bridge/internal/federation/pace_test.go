package federation

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/warrenmq/warren/router"
)

var unlimited = &router.Settings{MaxLength: router.Unlimited, MaxLengthBytes: router.Unlimited}

// afterRounds is the prefetch for one consumer with a prefetch of 1, after some pulls of one prefetch each.
func afterRounds(roundTrip, perMessage time.Duration, movedBefore bool) (prefetch int) {
	var now time.Time
	p := newPace(0, now)
	for range 30 {
		prefetch = p.begin(1, unlimited, now)
		now = now.Add(roundTrip)
		for range prefetch {
			p.note(10, movedBefore, now)
		}
		now = now.Add(time.Duration(prefetch) * perMessage)
	}
	return prefetch
}

func TestThePrefetchFollowsTheConsumers(t *testing.T) {
	for _, c := range []struct {
		name                  string
		roundTrip, perMessage time.Duration
		movedBefore           bool
		least, most           int
	}{
		{"quick and far away", 200 * time.Millisecond, 0, false, 1000, 1000},
		{"ten a second", time.Millisecond, 100 * time.Millisecond, false, 5, 10},
		{"one a minute", time.Millisecond, time.Minute, false, 1, 1},
		{"taking back", time.Millisecond, time.Millisecond, true, 1, 1},
	} {
		if got := afterRounds(c.roundTrip, c.perMessage, c.movedBefore); got < c.least || got > c.most {
			t.Errorf("%s: the prefetch is %d, want %d to %d", c.name, got, c.least, c.most)
		}
	}
}

func TestAPullEndsWhenItsPrefetchIsTooLow(t *testing.T) {
	var now time.Time
	p := newPace(0, now)
	p.begin(1, unlimited, now)
	for i := 0; p.note(10, false, now); i++ {
		if i == 10 {
			t.Fatal("a prefetch of 1 has lasted for 10 round trips")
		}
		now = now.Add(40 * time.Millisecond)
	}
	if got := p.begin(1, unlimited, now); got < 2 {
		t.Errorf("the next prefetch is %d", got)
	}
}

func TestAPullFitsTheQueuesLimits(t *testing.T) {
	seed := rand.Uint64()
	random := rand.New(rand.NewPCG(seed, 0))
	for range 200 {
		var now time.Time
		most, size := 1+random.IntN(2000), 1+random.IntN(100)
		limits := &router.Settings{MaxLength: 1 + random.Int64N(500), MaxLengthBytes: 100 + random.Int64N(20_000)}
		p := newPace(most, now)
		for range 20 {
			n := p.begin(1+random.IntN(most), limits, now)
			if n < 1 || n > most || int64(n) > limits.MaxLength || int64(n*size) > limits.MaxLengthBytes {
				t.Fatalf("seed %d: a prefetch of %d, with at most %d, bodies of %d bytes and the limits %d and %d", seed, n, most, size, limits.MaxLength, limits.MaxLengthBytes)
			}
			for range n {
				now = now.Add(time.Duration(random.Int64N(int64(time.Millisecond))))
				if p.note(size, false, now) {
					t.Fatalf("seed %d: the pull goes on beyond one prefetch", seed)
				}
			}
		}
	}
}
