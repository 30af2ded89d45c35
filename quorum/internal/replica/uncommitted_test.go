package replica

import (
	"testing"
	"time"
)

func TestSmallEntriesOverlapOnlyWhileTheNetworkIsWhatTheyWaitFor(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		name                      string
		roundTrip, oldest, latest time.Duration
		wait                      time.Duration
		ok                        bool
	}{
		{name: "near nodes", roundTrip: ms / 2, oldest: ms / 2, latest: ms / 2},
		{name: "distant nodes", roundTrip: 16 * ms, oldest: 20 * ms, latest: ms, ok: true},
		{name: "too soon after the last", roundTrip: 32 * ms, oldest: 20 * ms, latest: ms, wait: ms, ok: true},
		{name: "too soon for any distance", roundTrip: ms, wait: leastSpacing, ok: true},
		{name: "a busy log", roundTrip: 16 * ms, oldest: 32 * ms, latest: 10 * ms},
	} {
		now := time.Now()
		wait, ok := uncommitted{{at: now.Add(-c.oldest)}, {at: now.Add(-c.latest)}}.overlap(now, c.roundTrip)
		if wait != c.wait || ok != c.ok {
			t.Errorf("%s: got %v, %t", c.name, wait, ok)
		}
	}
}

func TestUncommittedEntriesAreBounded(t *testing.T) {
	for bytes, want := range map[int]int{entryBytes: maxEntries, 1: maxEntries + 2*entriesPerRoundTrip} {
		var u uncommitted
		for !u.atLimit() && len(u) <= want {
			u.add(time.Now(), bytes)
		}
		if len(u) != want {
			t.Errorf("%d entries of %d bytes may be uncommitted, want %d", len(u), bytes, want)
		}
	}
}
