// Package rate turns counts into rates.
//
// A Table keeps the last two samples of each subject. A rate compares the live
// count with the older one, so it shows traffic at once, and is zero again two
// rounds after the traffic has stopped. It can also keep each subject's series, for charts.
package rate

import (
	"slices"
	"sync"
	"time"
)

// minWindow keeps the first few events of a subject from showing as a huge rate.
const minWindow = time.Second

// A Meter is a count and its recent change a second.
type Meter struct {
	_     struct{} `cbor:",toarray"`
	Count uint64
	Rate  float64
	Past  []Sample // newest first; only if it was asked for
}

// Of returns a meter whose rate is not yet known.
func Of(count uint64) Meter { return Meter{Count: count} }

// Plus adds two meters.
func (m Meter) Plus(other Meter) Meter {
	return Meter{Count: m.Count + other.Count, Rate: m.Rate + other.Rate, Past: sum(m.Past, other.Past)}
}

// Add adds each of from to its like in to.
func Add(to, from []*Meter) {
	for i, m := range to {
		*m = m.Plus(*from[i])
	}
}

// A Table holds the history of subjects that all have the same list of meters.
// Its zero value is ready, and it is safe for concurrent use.
type Table[K comparable] struct {
	// Inherited reports whether a subject that is new to the table had counted
	// elsewhere before. Without it, each starts from zero at the last round.
	Inherited func(K) bool
	// Clock, if set, makes the table keep series. All nodes must agree on it, so that theirs add up.
	Clock func() time.Time

	mu       sync.Mutex
	round    time.Time
	subjects map[K]*history
}

type history struct {
	older, newer sample
	version      uint64
	changed      time.Time
	inherited    bool
	series       series
}

type sample struct {
	at     time.Time
	counts []uint64 // never changed, so samples may share them; nil is all zero
}

func (s sample) count(i int) uint64 {
	if s.counts == nil {
		return 0
	}
	return s.counts[i]
}

func countsOf(meters []*Meter) []uint64 {
	counts := make([]uint64, len(meters))
	for i, m := range meters {
		counts[i] = m.Count
	}
	return counts
}

// history finds a subject, or enters it. It needs t.mu.
func (t *Table[K]) history(key K, now time.Time, meters []*Meter) *history {
	if h := t.subjects[key]; h != nil {
		return h
	}
	first, inherited := sample{at: t.round}, t.Inherited != nil && t.Inherited(key)
	if t.round.IsZero() || inherited {
		first = sample{now, countsOf(meters)}
	}
	if t.subjects == nil {
		t.subjects = map[K]*history{}
	}
	h := &history{older: first, newer: first, changed: now, inherited: inherited}
	t.subjects[key] = h
	return h
}

// Record samples a subject in the round of now. The version is for Repeat.
func (t *Table[K]) Record(key K, now time.Time, version uint64, meters []*Meter) {
	t.mu.Lock()
	defer t.mu.Unlock()
	h, counts := t.history(key, now, meters), countsOf(meters)
	changed := !slices.Equal(counts, h.newer.counts)
	if changed {
		h.changed = now
	}
	if t.Clock != nil && (changed || len(h.series) == 0) {
		h.series = h.series.with(t.Clock(), counts)
	}
	h.older, h.newer, h.version = h.newer, sample{now, counts}, version
}

// Repeat samples a subject without its counts, if it still has the version
// that was last recorded, and reports whether it did. Version 0 never repeats.
func (t *Table[K]) Repeat(key K, now time.Time, version uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.subjects[key]
	if h == nil || version == 0 || h.version != version {
		return false
	}
	h.older, h.newer.at = h.newer, now
	return true
}

// EndRound forgets the subjects that the round of now did not sample, and returns them.
func (t *Table[K]) EndRound(now time.Time) (gone []K) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.round = now
	for key, h := range t.subjects {
		if h.newer.at.Before(now) {
			delete(t.subjects, key)
			gone = append(gone, key)
		}
	}
	return gone
}

// Measure fills in the rates of a subject's live counts. If these have stood
// still for the whole window, it also returns since when.
func (t *Table[K]) Measure(key K, now time.Time, meters []*Meter) (idleSince time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.history(key, now, meters)
	seconds, idle := max(now.Sub(h.older.at), minWindow).Seconds(), h.changed.Before(h.newer.at)
	for i, m := range meters {
		m.Rate = float64(int64(m.Count-h.older.count(i))) / seconds // a depth can fall
		idle = idle && m.Rate == 0
	}
	if idle {
		return h.changed
	}
	return time.Time{}
}
