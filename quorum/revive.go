package quorum

import (
	"context"
	"slices"
	"time"

	"github.com/warrenmq/warren/audit"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/hosting"
	"github.com/warrenmq/warren/quorum/internal/survey"
	"github.com/warrenmq/warren/router"
)

const (
	// surveyedAtOnce keeps the time between a queue's survey and the decision on it short.
	surveyedAtOnce = 256
	// revivalAttempts is how often a queue is examined if its record keeps changing before the decision.
	revivalAttempts = 3
	// decisionTimeout keeps a decision from waiting for the metadata's majority, which may bring the queue's back too.
	decisionTimeout = 5 * time.Second
	// takeOverTimeout is how long Revive waits for the survivors to lead. They go on afterwards.
	takeOverTimeout = 30 * time.Second
)

// A Cause says why a queue has no leader.
type Cause = survey.Cause

// The causes.
const (
	HasLeader      = survey.HasLeader
	Electing       = survey.Electing
	MajorityDown   = survey.MajorityDown
	MajorityLost   = survey.MajorityLost
	NoCopy         = survey.NoCopy
	CopyUnreadable = survey.CopyUnreadable
)

// An Outage says why a queue is stopped, and what is left of it.
type Outage struct {
	Queue *router.Queue
	Cause Cause
	// Down names the members that should have a copy, and are not up.
	Down []string
	// Unreadable names those that are up, and cannot read their copies.
	Unreadable []string
	// Voters is the size of its group, and Left how many of those still have their copies, up or down.
	Voters, Left int
	// Survivor is the best copy on the nodes that are up, or nil.
	Survivor *Survivor

	down []cluster.NodeID
}

// A Survivor is a copy that a queue can go on from.
type Survivor struct {
	Node       string
	Holds      Report    // only its depth
	LastChange time.Time // it has nothing of what the queue did after this
	Suspect    bool      // its node has lost records, perhaps of this queue

	replica cluster.ReplicaID
}

// Consent is what an operator accepts, beyond the loss of all that the survivor lacks.
type Consent struct {
	EvenIfDown bool // the copies on nodes that are down, or that cannot read them, are given up too
	AllowEmpty bool // a queue with no survivor starts empty
}

// An Obstacle is why a queue is not revived.
type Obstacle uint8

// The obstacles.
const (
	NoObstacle   Obstacle = iota
	HasMajority           // or may have one, for all that is known
	NodesAreDown          // see Consent.EvenIfDown
	WouldBeEmpty          // see Consent.AllowEmpty
)

// Obstacle says what keeps the queue from being revived.
func (o *Outage) Obstacle(consent Consent) Obstacle {
	switch {
	case o.Cause == HasLeader || o.Cause == Electing:
		return HasMajority
	case len(o.Down)+len(o.Unreadable) > 0 && !consent.EvenIfDown:
		return NodesAreDown
	case o.Survivor == nil && !consent.AllowEmpty:
		return WouldBeEmpty
	}
	return NoObstacle
}

// A Revival is what became of one queue in a call of Revive.
type Revival struct {
	Outage
	Revived bool // the decision is committed, and will be carried out whatever crashes
	Running bool // and the queue has a leader
}

// A Reviver examines stopped queues, and has them go on from one copy. docs/architecture.md has the steps, and
// why nothing of a queue's old group can affect the new one.
type Reviver struct {
	node         *cluster.Node
	router       *router.Router
	planner      *Planner
	availability *Availability
	reconciler   *hosting.Reconciler
	audit        *audit.Recorder
}

// Examine returns an Outage for each of some durable queues. It asks other nodes only about those that are stopped.
func (r *Reviver) Examine(ctx context.Context, queues []*router.Queue) (outages []Outage) {
	names := map[cluster.NodeID]string{}
	for _, m := range r.node.Members.List() {
		names[m.ID] = m.Name
	}
	for some := range slices.Chunk(queues, surveyedAtOnce) {
		stopped := slices.DeleteFunc(slices.Clone(some), func(q *router.Queue) bool {
			_, stopped := r.availability.StoppedSince(q.ID)
			return !stopped
		})
		copies := r.reconciler.Survey(ctx, stopped)
		for _, q := range some {
			a := survey.Assessment{Cause: Electing}
			if slices.Contains(stopped, q) {
				a = survey.Assess(q, copies[q.ID], func(node cluster.NodeID) bool { return names[node] != "" })
			} else if r.availability.leaderOf(q.ID) != 0 {
				a.Cause = HasLeader
			}
			outages = append(outages, newOutage(q, a, names))
		}
	}
	return outages
}

func newOutage(q *router.Queue, a survey.Assessment, names map[cluster.NodeID]string) Outage {
	o := Outage{Queue: q, Cause: a.Cause, Voters: a.Voters, Left: a.Left, down: a.Down}
	for _, node := range a.Down {
		o.Down = append(o.Down, names[node])
	}
	for _, node := range a.Unreadable {
		o.Unreadable = append(o.Unreadable, names[node])
	}
	slices.Sort(o.Down)
	slices.Sort(o.Unreadable)
	if best := a.Best; best != nil {
		o.Survivor = &Survivor{
			Node: names[best.Replica.Node], Holds: reportOfDepth(q, best.Depth), LastChange: message.Time(best.LastChange),
			Suspect: best.State == survey.Suspect, replica: best.Replica,
		}
	}
	return o
}

// Revive examines some durable queues, and revives those that have no Obstacle. It is safe to repeat, since a
// revived queue has a majority. After an error, some of them may have been revived.
func (r *Reviver) Revive(ctx context.Context, queues []*router.Queue, consent Consent) (revivals []Revival, err error) {
	for some := range slices.Chunk(queues, surveyedAtOnce) {
		for attempt := 1; len(some) > 0; attempt++ {
			outcomes, err := r.decide(ctx, r.Examine(ctx, some), consent)
			if err != nil {
				return revivals, err
			}
			some = nil
			for _, each := range outcomes {
				now := r.router.View().QueueByID(each.Queue.ID)
				if now != nil && !each.Revived && now.PlacementIndex != each.Queue.PlacementIndex && attempt < revivalAttempts {
					some = append(some, now)
				} else {
					revivals = append(revivals, each)
				}
			}
		}
	}
	r.awaitLeaders(ctx, revivals)
	return revivals, nil
}

// decide commits the revival of those queues that have no obstacle, unless their records change meanwhile.
func (r *Reviver) decide(ctx context.Context, outages []Outage, consent Consent) (revivals []Revival, err error) {
	deciding, cancel := context.WithTimeout(ctx, decisionTimeout)
	defer cancel()
	if slices.ContainsFunc(outages, func(o Outage) bool { return o.Obstacle(consent) == NoObstacle }) {
		if err := r.node.Metadata.Barrier(deciding); err != nil {
			return nil, err
		}
	}
	var orders []router.RevivalOrder
	for _, o := range outages {
		if o.Obstacle(consent) == NoObstacle && r.mayBeOver(&o) {
			o.Cause = Electing
		}
		revivals = append(revivals, Revival{Outage: o})
		if o.Obstacle(consent) != NoObstacle {
			continue
		}
		order := router.RevivalOrder{From: o.Queue}
		if o.Survivor != nil {
			order.Survivor = o.Survivor.replica
		} else {
			order.Survivor.Node = r.planner.Place(o.Queue.Settings, true).Home
		}
		orders = append(orders, order)
	}
	if len(orders) == 0 {
		return revivals, nil
	}
	if err := r.router.Revive(deciding, orders...); err != nil {
		return nil, err
	}
	for i := range revivals {
		each := &revivals[i]
		now := r.router.View().QueueByID(each.Queue.ID)
		each.Revived = each.Obstacle(consent) == NoObstacle && now != nil && now.Revival.Generation > each.Queue.Revival.Generation
		if each.Revived {
			r.audit.Record(ctx, revivedEvent(&each.Outage))
		}
	}
	return revivals, nil
}

// mayBeOver reports whether a queue has got a leader, or one of its nodes has returned, since its survey.
func (r *Reviver) mayBeOver(o *Outage) bool {
	_, stopped := r.availability.StoppedSince(o.Queue.ID)
	return !stopped || slices.ContainsFunc(o.down, aliveIn(r.node.Peers))
}

// revivedEvent is the record of what a queue went on from, and so of what may have been lost.
func revivedEvent(o *Outage) event.Event {
	e := event.Event{Kind: event.QueueRevived, Vhost: o.Queue.Vhost, Name: o.Queue.Name, Class: event.Removal}
	e.Details = append(e.Details, event.Flag("empty", o.Survivor == nil))
	if s := o.Survivor; s != nil {
		e.Details = append(e.Details, event.Text("survivor", s.Node), event.Text("last_change", s.LastChange.UTC().Format(time.RFC3339)),
			event.Number("messages", int64(s.Holds.Ready+s.Holds.Unacked)))
	}
	return e
}

func (r *Reviver) awaitLeaders(ctx context.Context, revivals []Revival) {
	ctx, cancel := context.WithTimeout(ctx, takeOverTimeout)
	defer cancel()
	_ = work.Poll(ctx, progressInterval, func() bool { // Running tells which have made it
		all := true
		for i := range revivals {
			each := &revivals[i]
			now := r.router.View().QueueByID(each.Queue.ID)
			each.Running = each.Revived && now != nil && !now.Revival.Pending() && r.availability.leaderOf(now.ID) != 0
			all = all && (each.Running || !each.Revived || now == nil)
		}
		return all
	})
}
