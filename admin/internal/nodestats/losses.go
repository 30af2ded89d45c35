package nodestats

import (
	"maps"
	"sync"

	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// Losses count the messages that left a queue without an ack, by reason.
type Losses struct {
	Dropped, DeadLettered map[string]uint64
	// GaveWay counts retained messages that were dropped early. They had left the queue before.
	GaveWay uint64
}

// The reasons that x-death gives, and those for which a message is only ever dropped.
var (
	deathReasons = []string{"rejected", "expired", "maxlen", "delivery_limit"}
	dropReasons  = []struct {
		name  string
		count func(*quorum.Report) uint64
	}{
		{"purged", func(r *quorum.Report) uint64 { return r.Purged }},
		{"discarded", func(r *quorum.Report) uint64 { return r.Discarded }},
		{"duplicate", func(r *quorum.Report) uint64 { return r.Duplicates }},
		{"dead_letter_unroutable", func(r *quorum.Report) uint64 { return r.Unroutable }},
		{"dead_letter_cycle", func(r *quorum.Report) uint64 { return r.Cycled }},
	}
)

// LossesOf lists a queue's losses. A reason that has never applied is absent.
func LossesOf(r *quorum.Report) Losses {
	losses := Losses{maps.Clone(r.Dropped), r.DeadLettered, r.GaveWay}
	for _, reason := range dropReasons {
		if n := reason.count(r); n > 0 {
			if losses.Dropped == nil {
				losses.Dropped = map[string]uint64{}
			}
			losses.Dropped[reason.name] = n
		}
	}
	return losses
}

// lossTotals adds up what queues lose while this node leads them. Unlike a sum
// of the queues' own counts, it does not fall when one moves or is deleted.
type lossTotals struct {
	mu      sync.Mutex
	total   Losses
	counted map[router.QueueID]Losses
}

func newLossTotals() *lossTotals {
	t := &lossTotals{total: Losses{map[string]uint64{}, map[string]uint64{}, 0}, counted: map[router.QueueID]Losses{}}
	for _, reason := range deathReasons {
		t.total.Dropped[reason], t.total.DeadLettered[reason] = 0, 0
	}
	for _, reason := range dropReasons {
		t.total.Dropped[reason.name] = 0
	}
	return t
}

func (t *lossTotals) update(r *quorum.Report, inherited bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := LossesOf(r)
	before, known := t.counted[r.Queue]
	t.counted[r.Queue] = now
	if inherited && !known {
		return
	}
	for reason, n := range now.Dropped {
		t.total.Dropped[reason] += n - before.Dropped[reason]
	}
	for reason, n := range now.DeadLettered {
		t.total.DeadLettered[reason] += n - before.DeadLettered[reason]
	}
	t.total.GaveWay += now.GaveWay - before.GaveWay
}

func (t *lossTotals) forget(id router.QueueID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.counted, id)
}

// Losses returns what queues have lost while this node led them, as of the last sample. Every reason is present.
func (s *Collector) Losses() Losses {
	s.losses.mu.Lock()
	defer s.losses.mu.Unlock()
	return Losses{maps.Clone(s.losses.total.Dropped), maps.Clone(s.losses.total.DeadLettered), s.losses.total.GaveWay}
}
