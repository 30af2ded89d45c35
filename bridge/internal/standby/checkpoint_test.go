package standby

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// A ring is queues that dead-letter to one another, and a standby that reads them one at a time.
type ring struct {
	*rand.Rand
	queues   []*ringQueue
	coverage *coverage
	now      time.Time
	// confirmed has each message that is not acked, with when it was published.
	confirmed map[int]time.Time
	published int
}

type ringQueue struct {
	index    uint64
	messages []ringMessage
	targets  []uint64
	held     bool

	read      uint64 // the index of the latest read
	copies    map[ringMessage]bool
	left      []ringMessage // since fates were last read
	forwarded bool
	escaped   bool
	deferred  []ringMessage
	deferring bool
}

type ringMessage struct {
	number int
	index  uint64
}

func (q *ringQueue) add(number int) {
	q.index++
	q.messages = append(q.messages, ringMessage{number, q.index})
}

// stir publishes, acks and forwards.
func (r *ring) stir() {
	for range r.IntN(4) {
		r.now = r.now.Add(time.Millisecond)
		id := r.IntN(len(r.queues))
		q := r.queues[id]
		if len(r.confirmed) < 3 || r.IntN(30) == 0 {
			r.published++
			q.add(r.published)
			r.confirmed[r.published] = r.now
		}
		acks := r.IntN(20) == 0
		if len(q.messages) == 0 || q.held && !acks {
			continue
		}
		m := q.messages[0]
		q.messages, q.left, q.index = q.messages[1:], append(q.left, m), q.index+1
		if acks {
			delete(r.confirmed, m.number)
			continue
		}
		target := uint64(id+1) % uint64(len(r.queues))
		r.queues[target].add(m.number)
		q.targets, q.forwarded, q.escaped = []uint64{target}, true, q.escaped || m.index > q.read
	}
}

func (r *ring) round() {
	r.now = r.now.Add(time.Millisecond)
	began, heads := r.now, map[uint64]uint64{}
	for id, q := range r.queues {
		r.stir()
		heads[uint64(id)] = q.index
	}
	r.coverage.begin(began, heads)
	hold := r.coverage.needsHold()
	var forwarded []uint64
	for _, id := range r.Perm(len(r.queues)) {
		r.stir()
		q := r.queues[id]
		if r.IntN(10) == 0 {
			continue // the answer was full
		}
		for _, m := range q.messages {
			q.copies[m] = true
		}
		r.coverage.noteRead(uint64(id), q.index, q.targets, q.escaped)
		q.read, q.escaped, q.held = q.index, false, hold
		if q.deferring {
			continue
		}
		q.deferred, q.deferring, q.left = q.left, true, nil
		if q.forwarded {
			forwarded, q.forwarded = append(forwarded, uint64(id)), false
		}
	}
	r.coverage.end()
	for _, id := range forwarded {
		r.coverage.beginHandOver(id)
	}
	for id, q := range r.queues {
		if q.deferring && r.coverage.endHandOver(uint64(id)) {
			maps.DeleteFunc(q.copies, func(m ringMessage, _ bool) bool { return slices.Contains(q.deferred, m) })
			q.deferring = false
		}
	}
}

func TestAMessageThatGoesRoundIsAlwaysSomewhere(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			r := &ring{Rand: rand.New(rand.NewPCG(seed, 0)), coverage: newCoverage(), now: time.Unix(1, 0), confirmed: map[int]time.Time{}}
			for range 2 + seed%3 {
				r.queues = append(r.queues, &ringQueue{index: 1, copies: map[ringMessage]bool{}})
			}
			var covered []time.Time
			for round := range 100 {
				r.round()
				covered = append(covered, r.coverage.through)
				if round >= 40 && !covered[round].After(covered[round-40]) {
					t.Fatalf("round %d: the lag has only grown for 40 rounds", round)
				}
				here := map[int]bool{}
				for _, q := range r.queues {
					for m := range q.copies {
						here[m.number] = true
					}
				}
				for number, at := range r.confirmed {
					if at.Before(r.coverage.through) && !here[number] {
						t.Fatalf("round %d: message %d is within the instant that is covered, and in no queue of the standby", round, number)
					}
				}
			}
		})
	}
}

func TestAStoppedQueueHoldsTheLagAndNoOtherQueue(t *testing.T) {
	v, start := newCoverage(), time.Unix(1, 0)
	for round := range uint64(3 * maxOpenInstants) {
		v.begin(start.Add(time.Duration(round)), map[uint64]uint64{1: round + 1, 2: round + 1, 3: 0})
		v.noteRead(1, round+1, []uint64{2}, false)
		v.noteRead(2, round+1, nil, false)
		v.end()
		if round > 0 && !v.endHandOver(1) {
			t.Fatal("a hand-over waits for a queue that it has nothing to do with")
		}
		v.beginHandOver(1)
	}
	if !v.through.IsZero() || len(v.instants) > maxOpenInstants {
		t.Fatalf("covered through %v, with %d open instants", v.through, len(v.instants))
	}
	v.begin(start.Add(time.Hour), map[uint64]uint64{1: 1, 2: 1})
	if v.end(); !v.through.Equal(start.Add(time.Hour)) {
		t.Fatalf("after the queue's deletion, covered through %v", v.through)
	}
}

func TestADeletedQueueMayHaveMovedItsMessagesAnywhere(t *testing.T) {
	v, start := newCoverage(), time.Unix(1, 0)
	v.begin(start, map[uint64]uint64{1: 5, 2: 5})
	v.noteRead(2, 5, nil, false)
	v.end()
	v.begin(start.Add(time.Second), map[uint64]uint64{2: 9})
	if v.end(); !v.through.IsZero() {
		t.Fatalf("covered through %v, with the deleted queue never read and the other behind", v.through)
	}
	v.noteRead(2, 9, nil, false)
	if v.end(); v.through.IsZero() {
		t.Fatal("nothing is covered with the other queue read")
	}
}

func TestShortLivedQueuesDoNotHoldTheLagForEver(t *testing.T) {
	v, start := newCoverage(), time.Unix(1, 0)
	for round := range uint64(5) {
		v.begin(start.Add(time.Duration(round)), map[uint64]uint64{100 + round: 1})
		v.end()
	}
	if v.through.Before(start.Add(2)) {
		t.Fatalf("covered through %v", v.through)
	}
}
