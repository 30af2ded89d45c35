package rate

import (
	"math/rand/v2"
	"testing"
	"time"
)

// TestSeriesAgainstAFullRecord has busy and idle spells, and asks for every kind of window all along.
func TestSeriesAgainstAFullRecord(t *testing.T) {
	random, now := rand.New(rand.NewPCG(1, 2)), time.Unix(6000, 0)
	table, full := Table[string]{Clock: func() time.Time { return now }}, map[int64]uint64{}
	var count uint64
	for round := range 3000 {
		now = now.Add(Interval)
		if round/800%2 == 0 || random.IntN(40) == 0 {
			count++
		}
		full[now.UnixMilli()] = count
		table.Record("q", now, 0, one(count))
		age := time.Duration(1+random.IntN(2*600)) * time.Second * time.Duration(1+2*random.IntN(2))
		w, meters := Last(age, time.Duration(random.IntN(100))*time.Second, now.Add(time.Duration(random.IntN(5))*time.Second)), one(count)
		table.FillPast("q", w, meters)
		if points := len(table.subjects["q"].series); len(meters[0].Past) != w.Samples || points > 190 {
			t.Fatalf("round %d: %d samples for %+v, from %d points", round, len(meters[0].Past), w, points)
		}
		for _, s := range meters[0].Past {
			if s.Count != full[s.At] {
				t.Fatalf("round %d, %+v: %+v, want %d", round, w, s, full[s.At])
			}
		}
	}
}

func TestAnIdleSubjectKeepsOnePointAndAnInheritedOneNoPast(t *testing.T) {
	var now time.Time
	table := Table[string]{Clock: func() time.Time { return now }, Inherited: func(string) bool { return true }}
	for second := 0; second <= 20; second += 5 {
		now = at(second)
		table.Record("q", now, 0, one(7))
	}
	meters := one(7)
	table.FillPast("q", Last(time.Minute, 0, at(21)), meters)
	if past := meters[0].Past; len(past) != 5 || past[4].Count != 7 || len(table.subjects["q"].series) != 1 {
		t.Errorf("the past is %v, of %v", past, table.subjects["q"].series)
	}
}
