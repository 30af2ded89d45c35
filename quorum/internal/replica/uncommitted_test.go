package replica

import (
	"strings"
	"testing"
	"testing/synctest"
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
		{name: "distant nodes", roundTrip: 40 * ms, oldest: 20 * ms, latest: ms, ok: true},
		{name: "too soon after the last", roundTrip: 80 * ms, oldest: 20 * ms, latest: ms, wait: ms, ok: true},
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

// A slowLog commits only when it is told to.
type slowLog struct {
	*benchQueue
	distance time.Duration
	proposed [][]byte
}

func (s *slowLog) roundTrip() time.Duration { return s.distance }

func (s *slowLog) propose(data []byte) error {
	s.proposed = append(s.proposed, data)
	return nil
}

func (s *slowLog) commit(b *bench) {
	proposed := s.proposed
	s.proposed = nil
	for _, data := range proposed {
		_ = s.benchQueue.propose(data) // cannot fail
	}
	b.runLeaders()
}

func TestSmallBatchesWaitForACommitUnlessTheyFillAnEntryOrTheNodesAreDistant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t)
		q := b.declare("q")
		log := &slowLog{benchQueue: q}
		q.log = log
		publish := func(body string, wantUncommitted int) {
			t.Helper()
			time.Sleep(time.Millisecond)
			b.send(q, []string{body})
			if len(log.proposed) != wantUncommitted {
				t.Fatalf("%d entries are uncommitted, want %d", len(log.proposed), wantUncommitted)
			}
		}
		half := strings.Repeat("x", fullBytes/2)
		publish("first", 1)
		publish(half, 1)
		publish(half, 2)
		publish("waits", 2)
		log.commit(b)
		log.commit(b)
		if q.answer.Applied != 4 {
			t.Errorf("%d commands are answered", q.answer.Applied)
		}
		log.distance = 10 * time.Millisecond
		publish("first", 1)
		publish("overlaps", 2)
	})
}

func TestOverlapWaitsUntilALaggingFollowerHasCaughtUp(t *testing.T) {
	const applied = 1000
	var w lagWatch
	for _, step := range []struct {
		behind  uint64
		lagging bool
	}{{laggingEntries, false}, {laggingEntries + 1, true}, {caughtUpEntries + 1, true}, {caughtUpEntries, false}, {laggingEntries, false}} {
		w.update(applied, func(from, to uint64) bool { return from <= applied-step.behind && applied-step.behind < to })
		if w.lagging != step.lagging {
			t.Errorf("%d entries behind, it lags: %t", step.behind, w.lagging)
		}
	}
}
