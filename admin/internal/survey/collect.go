package survey

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/admin/internal/rate"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/router"
)

const (
	// maxQueueIDs is the most queues that a question names. Beyond it, asking for all is as cheap.
	maxQueueIDs = 1000
	leaderPoll  = 25 * time.Millisecond
)

// An Answer is a member's report, or the reason why there is none.
type Answer struct {
	Member cluster.Member
	*Report
	Err error
}

// Answers has one for each member, in order of name.
type Answers []Answer

// Gather puts a question to all members at once.
func (s *Surveyor) Gather(ctx context.Context, q Question) Answers {
	members := s.Node.Members.List()
	answers := make(Answers, len(members))
	var asking sync.WaitGroup
	for i, member := range members {
		asking.Go(func() {
			report, err := s.ask(ctx, member.ID, q)
			answers[i] = Answer{member, report, err}
		})
	}
	asking.Wait()
	return answers
}

// Reports yields the members that answered.
func (as Answers) Reports() iter.Seq2[cluster.Member, *Report] {
	return func(yield func(cluster.Member, *Report) bool) {
		for _, a := range as {
			if a.Err == nil && !yield(a.Member, a.Report) {
				return
			}
		}
	}
}

// Missing names the members that did not answer.
func (as Answers) Missing() (names []string) {
	for _, a := range as {
		if a.Err != nil {
			names = append(names, a.Member.Name)
		}
	}
	return names
}

// Up reports whether a node answered.
func (as Answers) Up(id cluster.NodeID) bool {
	return slices.ContainsFunc(as, func(a Answer) bool { return a.Member.ID == id && a.Err == nil })
}

// Name is a member's name, or the ID of a node that is a member no longer.
func (as Answers) Name(id cluster.NodeID) string {
	for _, a := range as {
		if a.Member.ID == id {
			return a.Member.Name
		}
	}
	return id.String()
}

// Totals adds up one vhost.
func (as Answers) Totals(vhost string) (sum Totals) {
	for _, r := range as.Reports() {
		if t := r.Totals[vhost]; t != nil {
			sum.Add(t)
		}
	}
	return sum
}

// Exchanges adds up each exchange that has had traffic.
func (as Answers) Exchanges() map[ExchangeName]Exchange {
	sums := map[ExchangeName]Exchange{}
	for _, r := range as.Reports() {
		for _, x := range r.Exchanges {
			sum := sums[x.ExchangeName]
			rate.Add(x.meters(), sum.meters())
			sums[x.ExchangeName] = x
		}
	}
	return sums
}

// A Lead is a queue's report, and the node that gave it.
type Lead struct {
	*Queue
	Node cluster.NodeID
}

// Leads holds the queues whose depth is known.
type Leads map[router.QueueID]Lead

// take keeps the report of the latest term, in case a leader has yet to learn that it was replaced.
func (leads Leads) take(answers Answers) {
	for member, r := range answers.Reports() {
		for i := range r.Queues {
			q := &r.Queues[i]
			if rival, ok := leads[q.Facts.Queue]; !ok || rival.Facts.Term < q.Facts.Term {
				leads[q.Facts.Queue] = Lead{q, member.ID}
			}
		}
	}
}

// GatherQueues is Gather, and finds the leaders of queues as well. For those that could have a
// leader but are new or between two, it asks again until its patience is over.
func (s *Surveyor) GatherQueues(ctx context.Context, q Question, queues []*router.Queue, patience time.Duration) (Answers, Leads) {
	deadline, leads := time.Now().Add(patience), make(Leads, len(queues))
	answers := s.Gather(ctx, q.about(queues))
	leads.take(answers)
	queues = slices.Clone(queues)
	for pause := leaderPoll; ; pause *= 2 {
		view := s.Router.View()
		queues = slices.DeleteFunc(queues, func(queue *router.Queue) bool {
			_, known := leads[queue.ID]
			return known || view.Removed(queue.ID) || !HasMajority(queue, answers.Up)
		})
		if len(queues) == 0 || !time.Now().Before(deadline) {
			return answers, leads
		}
		select {
		case <-time.After(min(pause, time.Until(deadline))):
			leads.take(s.Gather(ctx, Question{Vhost: q.Vhost, Lengths: q.Lengths, Rates: q.Rates}.about(queues)))
		case <-ctx.Done():
			return answers, leads
		}
	}
}

func (q Question) about(queues []*router.Queue) Question {
	q.Queues = len(queues) > 0
	if len(queues) <= maxQueueIDs {
		for _, queue := range queues {
			q.QueueIDs = append(q.QueueIDs, queue.ID)
		}
	}
	return q
}
