package rate

import (
	"slices"
	"time"
)

// A series has a point every Interval for FineAge, and then one every CoarseInterval up to MaxAge.
const (
	Interval       = 5 * time.Second
	FineAge        = 10 * time.Minute
	CoarseInterval = time.Minute
	MaxAge         = time.Hour
)

// A Sample is a count at a time, in Unix milliseconds.
type Sample struct {
	_     struct{} `cbor:",toarray"`
	At    int64
	Count uint64
}

// A Window names the times of some samples. The zero Window has none.
type Window struct {
	End, Step int64 // milliseconds
	Samples   int
}

// Last returns the window that reaches back for an age, in steps of at least the given length.
func Last(age, step time.Duration, now time.Time) Window {
	grain := Interval
	if age > FineAge {
		grain = CoarseInterval
	}
	step = max(grain, (step + grain - 1).Truncate(grain))
	// A round that has only just begun may not be over on every node.
	return Window{End: now.Add(-time.Second).Truncate(grain).UnixMilli(), Step: step.Milliseconds(), Samples: int(min(age, MaxAge)/step) + 1}
}

// A series is a subject's past, oldest first. It has a point only where the counts changed, and
// each holds until the next, so a subject that stands still costs one point and no work.
type series []point

type point struct {
	at     int64
	counts []uint64
}

func (t series) with(now time.Time, counts []uint64) series {
	at := now.Round(Interval).UnixMilli()
	for len(t) > 0 && t[len(t)-1].at >= at { // the clock was put back
		t = t[:len(t)-1]
	}
	t = append(t, point{at, counts})
	coarse := CoarseInterval.Milliseconds()
	fine, oldest, kept := at-FineAge.Milliseconds()-coarse, at-MaxAge.Milliseconds()-2*coarse, t[:0]
	for i, p := range t[:len(t)-1] {
		// An old point goes if the next has taken over by the first time that a window can name.
		if next := t[i+1].at; next > fine || next > oldest && (p.at+coarse-1)/coarse*coarse < next {
			kept = append(kept, p)
		}
	}
	return append(kept, t[len(t)-1])
}

// FillPast fills in the past of those of a subject's meters that are not nil. Before its first
// point a subject was at zero, unless it was inherited: then its past ends there.
func (t *Table[K]) FillPast(key K, w Window, meters []*Meter) {
	if w.Samples == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	var h history
	if known := t.subjects[key]; known != nil {
		h = *known
	}
	for n := range int64(w.Samples) {
		at := w.End - n*w.Step
		for len(h.series) > 0 && h.series[len(h.series)-1].at > at {
			h.series = h.series[:len(h.series)-1]
		}
		var then sample
		if len(h.series) > 0 {
			then.counts = h.series[len(h.series)-1].counts
		} else if h.inherited {
			return
		}
		for i, m := range meters {
			if m != nil {
				m.Past = append(m.Past, Sample{At: at, Count: then.count(i)})
			}
		}
	}
}

// sum adds two pasts of the same window.
func sum(a, b []Sample) []Sample {
	if len(a) < len(b) {
		a, b = b, a
	}
	a = slices.Clone(a)
	for i, s := range b {
		a[i].Count += s.Count
	}
	return a
}
