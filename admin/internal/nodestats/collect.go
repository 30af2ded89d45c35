package nodestats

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
	// pastSince is the time, in Unix milliseconds, before which the member's share of any sum is unknown.
	pastSince int64
}

// Answers has one for each member, in order of name.
type Answers []Answer

// Collect puts a question to all members at once.
func (s *Collector) Collect(ctx context.Context, q Question) Answers {
	members := s.Node.Members.List()
	answers := make(Answers, len(members))
	var requests sync.WaitGroup
	for i, member := range members {
		requests.Go(func() {
			report, err := s.ask(ctx, member.ID, q)
			answers[i] = Answer{Member: member, Report: report, Err: err}
			if err == nil {
				answers[i].pastSince = report.PastSince
			} else {
				answers[i].pastSince = s.takenOverAt(member.ID)
			}
		})
	}
	requests.Wait()
	return answers
}

// Presence is what this node knows without asking: an empty report for each member that answers its pings.
func (s *Collector) Presence() (answers Answers) {
	for _, member := range s.Node.Members.List() {
		if s.reachable(member.ID) {
			answers = append(answers, Answer{Member: member, Report: new(Report)})
		} else {
			answers = append(answers, Answer{Member: member, Err: errSilent})
		}
	}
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
	as.cutPast(append(sum.lengths(), sum.rates()...))
	return sum
}

// Exchanges adds up each exchange that has had traffic.
func (as Answers) Exchanges() map[ExchangeName]Exchange {
	sums := map[ExchangeName]Exchange{}
	for _, r := range as.Reports() {
		for _, x := range r.Exchanges {
			sum := sums[x.ExchangeName]
			rate.Add(x.meters(), sum.meters())
			as.cutPast(x.meters())
			sums[x.ExchangeName] = x
		}
	}
	return sums
}

// A LeaderReport is a queue's report, and the node that gave it.
type LeaderReport struct {
	*Queue
	Node cluster.NodeID
}

// LeaderReports holds the queues whose depth is known.
type LeaderReports map[router.QueueID]LeaderReport

// merge keeps the report of the latest term, in case a leader has yet to learn that it was replaced.
func (leaders LeaderReports) merge(answers Answers) {
	for member, r := range answers.Reports() {
		for i := range r.Queues {
			q := &r.Queues[i]
			if other, ok := leaders[q.Facts.Queue]; !ok || other.Facts.Term < q.Facts.Term {
				leaders[q.Facts.Queue] = LeaderReport{q, member.ID}
			}
		}
	}
}

// CollectQueues is Collect, and finds the leaders of queues as well. For those that have a
// majority but are still electing a leader, it asks again until the timeout.
func (s *Collector) CollectQueues(ctx context.Context, q Question, queues []*router.Queue, timeout time.Duration) (Answers, LeaderReports) {
	deadline, leaders := time.Now().Add(timeout), make(LeaderReports, len(queues))
	answers := s.Collect(ctx, q.forQueues(queues))
	leaders.merge(answers)
	queues = slices.Clone(queues)
	for pause := leaderPoll; ; pause *= 2 {
		view := s.Router.View()
		queues = slices.DeleteFunc(queues, func(queue *router.Queue) bool {
			_, known := leaders[queue.ID]
			_, stopped := s.Queues.Availability.StoppedSince(queue.ID)
			return known || stopped || view.Removed(queue.ID) || !HasMajority(queue, answers.Up)
		})
		if len(queues) == 0 || !time.Now().Before(deadline) {
			return answers, leaders
		}
		select {
		case <-time.After(min(pause, time.Until(deadline))):
			leaders.merge(s.Collect(ctx, Question{Vhost: q.Vhost, QueueDetails: q.QueueDetails, Lengths: q.Lengths, Rates: q.Rates}.forQueues(queues)))
		case <-ctx.Done():
			return answers, leaders
		}
	}
}

func (q Question) forQueues(queues []*router.Queue) Question {
	q.Queues = len(queues) > 0
	if len(queues) <= maxQueueIDs {
		for _, queue := range queues {
			q.QueueIDs = append(q.QueueIDs, queue.ID)
		}
	}
	return q
}
