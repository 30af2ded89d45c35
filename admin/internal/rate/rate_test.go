package rate

import (
	"testing"
	"time"
)

func at(second int) time.Time { return time.Unix(1000+int64(second), 0) }

func one(count uint64) []*Meter { return []*Meter{new(Of(count))} }

func expect(t *testing.T, table *Table[string], key string, second int, count uint64, want float64) (idleSince time.Time) {
	t.Helper()
	meters := one(count)
	idleSince = table.Measure(key, at(second), meters)
	if meters[0].Rate != want {
		t.Errorf("%s at %d s: rate %v, want %v", key, second, meters[0].Rate, want)
	}
	return idleSince
}

func TestRateRisesAtOnceAndFallsToZero(t *testing.T) {
	var table Table[string]
	table.EndRound(at(0))
	expect(t, &table, "q", 2, 100, 50)

	table.Record("q", at(5), 7, one(100))
	table.EndRound(at(5))
	if since := expect(t, &table, "q", 8, 100, 12.5); !since.IsZero() {
		t.Errorf("idle since %v with a rate", since)
	}

	if table.Repeat("q", at(10), 8) || !table.Repeat("q", at(10), 7) {
		t.Fatal("only the recorded version repeats")
	}
	table.EndRound(at(10))
	if since := expect(t, &table, "q", 11, 100, 0); !since.Equal(at(5)) {
		t.Errorf("idle since %v", since)
	}
	expect(t, &table, "q", 15, 80, -2)
}

func TestInheritedCountsMakeNoSpike(t *testing.T) {
	table := Table[string]{Inherited: func(string) bool { return true }}
	table.EndRound(at(0))
	expect(t, &table, "q", 1, 1_000_000, 0)
	expect(t, &table, "q", 3, 1_000_020, 10)
}

func TestSubjectsThatAreGoneAreForgotten(t *testing.T) {
	var table Table[string]
	table.Record("q", at(0), 0, one(1))
	table.EndRound(at(0))
	if gone := table.EndRound(at(5)); len(gone) != 1 || len(table.subjects) > 0 {
		t.Errorf("kept %v", table.subjects)
	}
}
