package quorum

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/tick"
	"github.com/warrenmq/warren/quorum/internal/placement"
	"github.com/warrenmq/warren/router"
)

const (
	planPause = 200 * time.Millisecond
	// planPatience bounds the wait for one step of a plan. The next plan starts from what took effect.
	planPatience = 10 * time.Second
	// rearrangementsPerCommand keeps a command's apply short.
	rearrangementsPerCommand = 1024
)

func (s *Service) members() (members []placement.Member) {
	for _, m := range s.node.Members.List() {
		peer := s.node.Peers.Peer(m.ID)
		members = append(members, placement.Member{ID: m.ID, Up: peer.Alive && peer.Condition != cluster.DiskStalled, MemberState: s.node.Members.State(m.ID)})
	}
	return members
}

// Place chooses a new queue's nodes.
func (s *Service) Place(settings router.Settings, replicated bool) router.Placement {
	p := router.Placement{Home: s.node.ID(), Incarnation: s.node.Incarnation()}
	if replicated {
		turn := uint64(s.node.ID()) + s.placed.Add(1)
		p.Replicas = placement.New(s.members(), s.node.ID(), settings, turn, s.router.View().Queues())
		p.Home = p.Replicas[0]
	}
	return p
}

// A planner keeps the queues' records in line with the members, while its node leads the metadata.
// It only says where replicas should be. Each queue's leader takes them there: see arrange.
type planner struct {
	*Service
	// What the last plan that was carried out saw.
	view    *router.View
	members []placement.Member
	lost    map[router.QueueID]bool
}

func (s *Service) plan() {
	p := planner{Service: s}
	s.every(planPause, func() {
		view, members := s.router.View(), s.members()
		if !s.node.Metadata.Leading() || !s.node.Metadata.Leased() {
			p.view = nil
		} else if view != p.view || !slices.Equal(members, p.members) || slices.ContainsFunc(members, isLeaving) {
			p.view, p.members = view, members
			if err := p.step(); err != nil {
				p.view = nil
			}
		}
	})
}

func isLeaving(m placement.Member) bool { return m.Leaving }

func (p *planner) step() error {
	ctx, cancel := context.WithTimeout(p.ctx, planPatience)
	defer cancel()
	p.reportLost()
	changes, balanced := placement.Plan(p.members, p.view.Queues())
	if err := p.rearrange(ctx, changes); err != nil {
		return err
	}
	for _, m := range p.members {
		if m.Leaving && !holdsReplicas(p.view, m.ID) {
			p.node.Members.Expel(m.ID)
		} else if balanced && m.NeedsRebalancing && m.Up && !m.Drained && !m.Leaving {
			if err := p.node.Members.Change(ctx, cluster.MarkRebalanced, m.ID); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Service) rearrange(ctx context.Context, changes []router.Rearrangement) error {
	for batch := range slices.Chunk(changes, rearrangementsPerCommand) {
		s.logger.Info("rearranging queues", "count", len(batch))
		if err := s.router.Rearrange(ctx, batch...); err != nil {
			return err
		}
	}
	return nil
}

// reportLost names each queue that has no copy left, once. Its record stays, so that its publishers
// get no confirm until somebody has seen the loss and deleted the queue.
func (p *planner) reportLost() {
	known := maps.Clone(p.lost)
	p.lost = map[router.QueueID]bool{}
	for q := range p.view.Queues() {
		if placement.Lost(q, p.members) {
			if p.lost[q.ID] = true; !known[q.ID] {
				p.logger.Error("a queue has lost every replica, and all its messages: delete it and declare it again", "vhost", q.Vhost, "queue", q.Name)
			}
		}
	}
}

func holdsReplicas(view *router.View, node cluster.NodeID) bool {
	for q := range view.Queues() {
		if _, holds := q.ReplicaOn(node); holds {
			return true
		}
	}
	return false
}

// every calls f at once and then at an interval, until the service closes.
func (s *Service) every(interval time.Duration, f func()) {
	_ = poll(s.ctx, interval, func() bool { f(); return false }) // it ends with s.ctx
}

// poll returns when done reports true, or with the cause of ctx's end.
func poll(ctx context.Context, interval time.Duration, done func() bool) error {
	if done() {
		return nil
	}
	for range tick.Every(ctx.Done(), interval) {
		if done() {
			return nil
		}
	}
	return context.Cause(ctx)
}
