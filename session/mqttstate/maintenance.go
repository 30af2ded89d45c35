package mqttstate

import (
	"context"
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/router"
)

const (
	maintenanceInterval = 200 * time.Millisecond
	// defaultGiveUpAfter is the silence after which a node's connections count as lost. The queues wait as long.
	defaultGiveUpAfter = 10 * time.Second
	// maxConcurrentWills is high because a will waits for as long as one of its queues has no majority.
	maxConcurrentWills     = 1024
	maxConcurrentDeletions = 32
)

// maintenance does what no connection is there to do. All of it is safe to do twice, so it is no harm if two
// nodes take themselves for the leader.
type maintenance struct {
	store     *Store
	wake      chan struct{}
	wills     *work.Queue[string]
	deletions *work.Queue[router.QueueID]
	// giveUpAfter is defaultGiveUpAfter, but in tests.
	giveUpAfter time.Duration
}

func newMaintenance(s *Store) maintenance {
	return maintenance{
		store: s, wake: make(chan struct{}, 1), wills: work.NewQueue[string](), deletions: work.NewQueue[router.QueueID](),
		giveUpAfter: defaultGiveUpAfter,
	}
}

func (m *maintenance) start() {
	s, ctx := m.store, m.store.tasks.Context()
	s.tasks.Go(func() { m.wills.Run(ctx, maxConcurrentWills, func(key string) { s.publishDueWill(ctx, key) }) })
	s.tasks.Go(func() {
		m.deletions.Run(ctx, maxConcurrentDeletions, func(id router.QueueID) {
			if err := s.deleteQueue(ctx, id); err != nil {
				s.pauseAfter(ctx, "cannot yet delete the queue of an ended MQTT session", err)
			}
		})
	})
	s.tasks.Every(maintenanceInterval, func() {
		if s.state.Load().vhosts.Len() > 0 {
			work.Wake(m.wake)
		}
	})
	s.tasks.Go(func() {
		for {
			select {
			case <-m.wake:
				m.step(ctx)
			case <-ctx.Done():
				return
			}
		}
	})
}

// step waits for its changes, so that the next step does not repeat them.
func (m *maintenance) step(ctx context.Context) {
	s := m.store
	current := s.state.Load()
	m.startWills(current)
	if metadata := s.config.Node.Metadata; !metadata.Leading() || !metadata.Leased() {
		return
	}
	commits := slices.Concat(m.giveUpClaims(current), m.takeWills(current))
	if m.deleteQueues(current) || m.sweepIsDue(current) {
		commits = append(commits, s.proposer.submit(&change{kind: sweep}))
	}
	for _, commit := range commits {
		_ = commit.Wait(ctx) // the next step sees what is left to do
	}
	if _, more := s.state.Load().firstDue(s.Now()); more {
		work.Wake(m.wake)
	}
}

// startWills starts on the wills that this node is to publish. While many are due, it puts off those that would wait
// for a queue's leader, since they would take all the workers.
func (m *maintenance) startWills(current *state) {
	s, leaderless := m.store, map[router.QueueID]bool{}
	if current.dueWills.Len() > maxConcurrentWills/2 {
		for _, q := range s.config.Queues.Availability.Leaderless() {
			leaderless[q.ID] = true
		}
	}
	for key, w := range current.dueWills.All {
		if w.publisher == s.self && (len(leaderless) == 0 || !s.routesToAny(w, leaderless)) {
			m.wills.Add(key)
		}
	}
}

func (m *maintenance) sweepIsDue(current *state) bool {
	topology := m.store.topology()
	for v := range current.vhosts.Values() {
		if !topology.hasVhost(*v) {
			return true
		}
	}
	_, due := current.firstDue(m.store.Now())
	return due
}

// deleteQueues starts on the discarded queues, and reports whether any of them is gone.
func (m *maintenance) deleteQueues(current *state) (someAreGone bool) {
	topology := m.store.topology()
	for id := range current.discarded.All {
		if topology.hasQueue(id) {
			m.deletions.Add(id)
		} else {
			someAreGone = true
		}
	}
	return someAreGone
}

// giveUpClaims ends the claims of the processes that are gone.
func (m *maintenance) giveUpClaims(current *state) (commits []Commit) {
	s := m.store
	for _, lost := range current.claimants {
		since, gone := s.goneSince(lost.process, m.giveUpAfter)
		if !gone {
			continue
		}
		s.config.Logger.Info("ending the MQTT connections of a node that is down or has restarted", "peer", s.nameOf(lost.node), "connections", lost.claims)
		for c := range current.clients.Values() {
			for _, claim := range []*claim{c.next, c.holder} { // one that waits must not get the client ID first
				if claim != nil && claim.process == lost.process {
					commits = append(commits, s.giveUp(*current.vhosts.Get(c.vhost), c.id, claim, since))
				}
			}
		}
	}
	return commits
}

// takeWills makes this node the publisher of the due wills that have none, or one that is gone.
func (m *maintenance) takeWills(current *state) (commits []Commit) {
	s, seen := m.store, map[process]bool{}
	for w := range current.dueWills.Values() {
		if seen[w.publisher] {
			continue
		}
		seen[w.publisher] = true
		if _, gone := s.goneSince(w.publisher, m.giveUpAfter); gone || w.publisher == (process{}) {
			commits = append(commits, s.proposer.submit(&change{kind: takeWills, from: w.publisher, token: token{process: s.self}}))
		}
	}
	return commits
}

// goneSince reports whether a process has ended, or has been silent for a time, and since when as far as that is known.
func (s *Store) goneSince(p process, silence time.Duration) (since time.Time, gone bool) {
	peer, now := s.config.Node.Peers.Peer(p.node), s.Now()
	switch {
	case peer.Banned || peer.Incarnation > p.incarnation:
		return now, true
	case !peer.Alive && peer.Silent >= silence:
		return now.Add(-peer.Silent), true
	}
	return now, false
}

// nameOf returns a member's name, or else the node's ID.
func (s *Store) nameOf(id cluster.NodeID) string {
	for _, member := range s.config.Node.Members.List() {
		if member.ID == id {
			return member.Name
		}
	}
	return id.String()
}

// freeNames deletes those of the named queues that are discarded.
func (s *Store) freeNames(ctx context.Context, vhost string, names []string) error {
	discarded := s.state.Load().discarded
	if discarded.Len() == 0 {
		return nil
	}
	for _, name := range names {
		if id, _ := s.topology().queue(vhost, name); discarded.Get(id) {
			if err := s.deleteQueue(ctx, id); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) deleteQueue(ctx context.Context, id router.QueueID) error {
	q := s.config.Router.View().QueueByID(id)
	if q == nil || q.Deleted() {
		return nil
	}
	if _, gone := s.goneSince(process{q.Home, q.Incarnation}, 0); gone && len(q.Replicas) == 0 { // it would not answer
		return s.config.Router.RemoveQueues(ctx, id)
	}
	// The connection holds nothing, and so needs no Close.
	_, err := s.config.Queues.Client.Connect(func(error) {}).Delete(ctx, q, false, false)
	return err
}

// pauseAfter keeps work that has failed from being tried again at once.
func (s *Store) pauseAfter(ctx context.Context, text string, err error) {
	if ctx.Err() != nil {
		return
	}
	s.config.Logger.Debug(text, "error", err)
	select {
	case <-time.After(time.Second):
	case <-ctx.Done():
	}
}
