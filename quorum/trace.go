package quorum

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/history"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/router"
)

const (
	// MaxTraced is the most messages that a trace tells of, counting one in several queues for each.
	MaxTraced = 1000
	// traceTime bounds a whole trace, and queuesAtOnce the queues that it searches at a time.
	traceTime    = 15 * time.Second
	queuesAtOnce = 8
	// leaderTime into a trace, it waits no more for queues that have no leader, or they would keep it from the others.
	leaderTime = 3 * time.Second
)

// A Search asks for the messages that have a message ID, or else a correlation ID. Exactly one is set.
type Search struct{ MessageID, CorrelationID string }

func (s Search) term() (history.Term, error) {
	term := history.Term{Property: history.MessageID, Value: s.MessageID}
	if s.CorrelationID != "" {
		term = history.Term{Property: history.CorrelationID, Value: s.CorrelationID}
	}
	if (s.MessageID == "") == (s.CorrelationID == "") || len(term.Value) > math.MaxUint8 {
		return term, fault.Errorf(fault.PreconditionFailed, "a trace needs either a message_id or a correlation_id, of 1 to 255 bytes")
	}
	return term, nil
}

// A Summary is what tells a message from others.
type Summary = replica.Summary

// A Traced is one message in one queue.
type Traced struct {
	Queue   *router.Queue
	ID      MessageID
	Summary Summary
	// Story begins with its arrival. A queue that does not retain knows no more than when that was.
	Story []Event
	// Present says that it is still in the queue, in State. The rest is as in Stored.
	Present    bool
	State      State
	Due        time.Time
	Deliveries uint32
	Holder     ConsumerID
	ParkedFor  string
}

// A Trace is what some queues know of the messages that match a Search.
type Trace struct {
	Messages []Traced // in the order of their arrivals
	// Incomplete lists the queues that could not be searched to their end, or that have more matches than fit.
	Incomplete []*router.Queue
}

// Trace searches what some queues hold and retain.
func (b *Browser) Trace(ctx context.Context, queues []*router.Queue, search Search) (trace Trace, err error) {
	term, err := search.term()
	if err != nil {
		return trace, err
	}
	bounded, cancel := context.WithTimeout(ctx, traceTime)
	defer cancel()
	waiting, stopWaiting := context.WithTimeout(bounded, leaderTime)
	defer stopWaiting()
	var mu sync.Mutex
	var searchers sync.WaitGroup
	next := make(chan *router.Queue)
	for range min(queuesAtOnce, len(queues)) {
		searchers.Go(func() {
			for q := range next {
				answer, err := b.askWhile(bounded, waiting, q, replica.Question{Trace: &term, Limit: MaxTraced})
				mu.Lock()
				trace.add(q, answer, err, b.router.View())
				mu.Unlock()
			}
		})
	}
	for _, q := range queues {
		if !q.Coordinates() {
			next <- q
		}
	}
	close(next)
	searchers.Wait()
	slices.SortFunc(trace.Incomplete, func(a, b *router.Queue) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(trace.Messages, func(a, b Traced) int {
		return cmp.Or(a.Story[0].Time.Compare(b.Story[0].Time), cmp.Compare(a.Queue.Name, b.Queue.Name), cmp.Compare(a.ID, b.ID))
	})
	return trace, context.Cause(ctx)
}

func (t *Trace) add(q *router.Queue, answer replica.Answer, err error, view *router.View) {
	room := MaxTraced - len(t.Messages)
	if err != nil && !fault.Is(err, fault.NotFound) || answer.Incomplete || len(answer.Traces) > room {
		t.Incomplete = append(t.Incomplete, q)
	}
	for _, each := range answer.Traces[max(len(answer.Traces)-room, 0):] {
		// That a dead letter was forwarded shows where it arrived.
		story := slices.DeleteFunc(each.Story, func(s history.Step) bool { return s.Kind == history.Forwarded })
		m := Traced{Queue: q, ID: MessageID(each.Message), Summary: each.Summary, Story: eventsOf(story, view)}
		if item := each.Item; item != nil {
			m.Present, m.State, m.Due, m.Deliveries = true, State(item.State), message.Time(item.Due), item.Deliveries
			m.Holder, m.ParkedFor = ConsumerID{cluster.NodeID(item.Node), item.Consumer}, item.ParkedFor.String()
		}
		t.Messages = append(t.Messages, m)
	}
}
