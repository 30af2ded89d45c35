package quorum

import (
	"log/slog"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/router"
)

// A leadership is the latest that this node has heard of who leads a queue.
type leadership struct {
	node cluster.NodeID
	term uint64
}

// send never blocks. A frame for this node is handed over as it is.
func (s *Service) send(to cluster.NodeID, queue router.QueueID, f frame.Frame) {
	if to == s.node.ID() {
		s.dispatch(to, queue, f)
	} else {
		s.node.Peers.Send(to, cluster.TopicLane, uint64(queue), frame.Encode(uint64(queue), f)...)
	}
}

func (s *Service) receive(from cluster.NodeID, data []byte) {
	queue, f, err := frame.Decode(data)
	if err != nil {
		s.logger.Error("a peer sent a frame that cannot be read", "peer", from, "error", err)
		return
	}
	s.dispatch(from, router.QueueID(queue), f)
}

func (s *Service) dispatch(from cluster.NodeID, queue router.QueueID, f frame.Frame) {
	addressee := queue
	switch f := f.(type) {
	case *frame.Leading:
		s.learnLeader(queue, leadership{from, f.Term})
		return
	case *frame.Deliveries:
		s.postToLane(queue, f)
		return
	case *frame.Answer:
		if addressee = router.QueueID(f.Lane.Queue); addressee == 0 {
			s.postToLane(queue, f)
			return
		}
	}
	if r := s.replica(addressee); r != nil {
		r.Receive(from, queue, f)
	}
}

func (s *Service) postToLane(queue router.QueueID, f frame.Frame) {
	if l := s.existingLane(queue); l != nil {
		l.post(f)
	}
}

func (s *Service) learnLeader(queue router.QueueID, news leadership) {
	s.mu.Lock()
	fresh := news.term > s.leaders[queue].term && !s.router.View().Removed(queue)
	if fresh {
		s.leaders[queue] = news
	}
	l := s.lanes[queue]
	s.mu.Unlock()
	if fresh && l != nil {
		l.attach()
	}
}

// Leader is the node that last announced that it leads the queue, or 0.
func (s *Service) Leader(queue router.QueueID) cluster.NodeID {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.leaders[queue].node
}

// peerEvent makes up for whatever was lost between this node and a peer while their link was down.
func (s *Service) peerEvent(event cluster.PeerEvent) {
	if event.Kind != cluster.PeerLinked {
		return
	}
	select {
	case s.peerChanged <- struct{}{}:
	default:
	}
	s.announceTo(event.Node)
	for _, l := range s.allLanes() {
		if s.Leader(l.queue.ID) == event.Node {
			l.attach()
		}
	}
}

// announceTo tells a node of every queue that this one leads.
func (s *Service) announceTo(node cluster.NodeID) {
	for _, id := range s.hosted() {
		if r := s.replica(id); r != nil {
			if term := r.Term(); term != 0 {
				s.send(node, id, &frame.Leading{Term: term})
			}
		}
	}
}

// host is the service as its replicas see it.
type host struct {
	*cluster.Node
	s *Service
}

func (h host) Now() time.Time                      { return h.Peers.Now() }
func (h host) Peer(id cluster.NodeID) cluster.Peer { return h.Peers.Peer(id) }
func (h host) Leased() bool                        { return h.Metadata.Leased() }

func (h host) View() *router.View                      { return h.s.router.View() }
func (h host) Leader(id router.QueueID) cluster.NodeID { return h.s.Leader(id) }
func (h host) Remove(id router.QueueID)                { h.s.unremoved.Add(id) }
func (h host) Stale(id router.QueueID)                 { h.s.noted.Add(id) }
func (h host) Fail(err error)                          { h.s.fail(err) }
func (h host) Logger() *slog.Logger                    { return h.s.logger }

func (h host) Send(to cluster.NodeID, queue router.QueueID, f frame.Frame) { h.s.send(to, queue, f) }

func (h host) Unanswered(queue router.QueueID, first uint64) []byte {
	if l := h.s.existingLane(queue); l != nil {
		return l.batchFrom(first)
	}
	return nil
}

func (h host) Announce(queue router.QueueID, term uint64) {
	if h.s.durableReplica(queue) != nil {
		h.s.metrics.elections.Inc()
		h.s.unarranged.Add(queue)
	}
	for _, member := range h.Members.List() {
		h.s.send(member.ID, queue, &frame.Leading{Term: term})
	}
}
