package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

func TestClockStepsTakeNothingOffATTL(t *testing.T) {
	for name, steps := range map[string][]time.Duration{
		"back":                    {-2 * time.Hour},
		"back, and forward again": {-2 * time.Hour, 0},
		"forward":                 {4 * time.Hour},
		"forward, and back again": {2 * time.Hour, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := newBench(t)
				q := b.declare("q", field.Entry{Name: "x-message-ttl", Value: field.Int((3 * time.Hour).Milliseconds())})
				b.send(q, []string{"m"})
				expiry := time.Now().Add(3 * time.Hour)
				for _, skew := range steps {
					b.skew = skew
					b.idle(5*time.Minute, q)
					b.send(q, nil, &entry.Inspect{})
				}
				b.idle(time.Until(expiry)-time.Minute, q)
				if q.queue.Ready() != 1 {
					t.Fatal("the message has expired early")
				}
				b.idle(10*time.Minute, q)
				if q.queue.Ready() != 0 {
					t.Error("the message has not expired")
				}
			})
		})
	}
}

// After a restart, a leader may propose its first entry before its node has the queue's latest record.
func TestQueueGetsTheCurrentRulesAfterItsLeadersFirstEntry(t *testing.T) {
	b := newBench(t)
	q := b.expiringInto("missing", "")
	record := b.View().QueueByID(q.id)
	first := entry.Configure{Revision: record.Revision, Settings: settingsOf(record)}
	first.Settings.Rules = entry.FirstRules
	var own entry.Builder
	own.Add(&first)
	q.queue = machine.New()
	if err := q.propose(entry.Encode(time.Now().UnixMicro(), own.Seal(entry.Header{}))); err != nil {
		t.Fatal(err)
	}
	b.send(q, []string{"m"})
	if stats, _ := q.Stats(); stats.Parked != 1 {
		t.Errorf("got %+v, want a parked message", stats)
	}
}

func TestClockThatIsSetBackLengthensNoWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t)
		q := b.declare("q", field.Entry{Name: "x-deduplication-window", Value: field.Int(60_000)})
		b.stores(q, 0, 1, withKey)
		b.skew = -2 * time.Hour
		for _, pause := range []time.Duration{10 * time.Minute, 90 * time.Minute} {
			end := time.Now().Add(pause)
			b.idle(pause, q)
			time.Sleep(time.Until(end))
			if b.stores(q, 0, 1, withKey) != 1 {
				t.Errorf("a key still counts after %v", pause)
			}
		}
		b.idle(time.Hour, q)
		if !q.leader.Load().wakeAt.IsZero() {
			t.Error("the queue is left with a timer")
		}
	})
}
