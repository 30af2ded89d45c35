// Package forward carries frames between this node's lanes and the leaders on other nodes, over gRPC.
//
// A node keeps one Forward stream open to each peer. Commands go out on it, and answers, deliveries and
// announcements of leaders come back. Each end has one sender, which pulls a frame from a lane only when
// it can send it, so HTTP/2's window is the back-pressure and no command is queued twice.
//
// Invariants:
//   - The frames of one queue arrive in order. A frame is lost only with its stream, and both ends are told
//     of the stream that follows.
//   - Nothing from a peer's earlier stream is handed on after something from a later one.
//   - What is unanswered on a stream, and what waits for it, is bounded. Reaching a bound slows the
//     senders down, and never breaks the stream.
package forward

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/forward/forwardpb"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/router"
)

const (
	minRetryPause = 10 * time.Millisecond
	maxRetryPause = time.Second
	// warnAfter is how long a peer that answers pings may be without a stream before that is logged.
	warnAfter = 5 * time.Second
)

var errSuperseded = errors.New("the caller has opened a newer stream")

// Peers is the cluster's transport. A *cluster.Peers is one.
type Peers interface {
	grpc.ServiceRegistrar
	Conn(cluster.NodeID) (grpc.ClientConnInterface, error)
	Peer(cluster.NodeID) cluster.Peer
	Watch(func(cluster.PeerEvent))
}

// A Handler is the node that the streams serve. None of its methods may block.
type Handler interface {
	// Opened says that there is a new stream to a peer. The lanes to its queues must attach again.
	Opened(to cluster.NodeID)
	// Accepted says that there is a new stream from a peer. It must be told which queues this node leads.
	Accepted(from cluster.NodeID)
	// Pull returns the next frame that this node's lane to a queue has for a stream, or nil.
	Pull(s *Stream, queue router.QueueID) frame.Frame
	// Receive takes a frame from a peer.
	Receive(from cluster.NodeID, queue router.QueueID, f frame.Frame)
	// Resume says that a stream which the queue's leader found congested has capacity again.
	Resume(queue router.QueueID)
}

// Streams is one node's streams to and from all its peers.
type Streams struct {
	peers   Peers
	handler Handler
	tasks   *work.Tasks
	logger  *slog.Logger
	metrics metrics

	mu       sync.RWMutex
	to, from map[cluster.NodeID]*Stream
	linked   map[cluster.NodeID]chan struct{} // wakes the task that keeps the stream to a peer open
}

// New serves the peers' streams, and opens one to each peer that links. Call it before the node starts.
// The streams end with tasks.
func New(peers Peers, handler Handler, tasks *work.Tasks, logger *slog.Logger, registry prometheus.Registerer) *Streams {
	s := &Streams{
		peers: peers, handler: handler, tasks: tasks, logger: logger,
		to: map[cluster.NodeID]*Stream{}, from: map[cluster.NodeID]*Stream{}, linked: map[cluster.NodeID]chan struct{}{},
	}
	s.metrics = newMetrics(registry, s.inFlightBytes)
	forwardpb.RegisterQueuesServer(peers, server{streams: s})
	peers.Watch(func(event cluster.PeerEvent) {
		if event.Kind == cluster.PeerLinked {
			s.peerLinked(event.Node)
		}
	})
	return s
}

// To returns the stream that carries commands to a peer, or nil while there is none.
func (s *Streams) To(peer cluster.NodeID) *Stream {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.to[peer]
}

// From returns the stream that carries answers and deliveries back to a peer, or nil while there is none.
func (s *Streams) From(peer cluster.NodeID) *Stream {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.from[peer]
}

// Broadcast sends a frame back to every peer that has a stream open.
func (s *Streams) Broadcast(queue router.QueueID, f frame.Frame) {
	s.mu.RLock()
	streams := slices.Collect(maps.Values(s.from))
	s.mu.RUnlock()
	for _, stream := range streams {
		stream.Push(queue, f)
	}
}

func (s *Streams) inFlightBytes() (total int64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, stream := range s.to {
		total += stream.inFlight.Load()
	}
	return total
}

func (s *Streams) peerLinked(peer cluster.NodeID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if linked := s.linked[peer]; linked != nil {
		work.Wake(linked)
		return
	}
	linked := make(chan struct{}, 1)
	s.linked[peer] = linked
	s.tasks.Go(func() {
		s.keepOpen(peer, linked)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.linked, peer)
	})
}

// keepOpen opens one stream after another, for as long as the node is a peer.
func (s *Streams) keepOpen(peer cluster.NodeID, linked <-chan struct{}) {
	pause, failingSince := minRetryPause, time.Now()
	for !s.peers.Peer(peer).Banned {
		began := time.Now()
		opened, err := s.open(peer)
		// A stream that breaks at once, as on a frame that cannot be read, counts as a failure.
		if opened && time.Since(began) > maxRetryPause || !s.peers.Peer(peer).Alive {
			failingSince = time.Now()
		}
		if opened && time.Since(began) > maxRetryPause {
			pause = minRetryPause
		}
		if time.Since(failingSince) > warnAfter {
			s.logger.Warn("cannot forward to a node that is in touch: clients of its queues wait", "peer", peer, "cause", err)
			failingSince = time.Now().Add(time.Minute)
		}
		select {
		case <-time.After(pause):
			pause = min(2*pause, maxRetryPause)
		case <-linked:
			pause = minRetryPause
		case <-s.tasks.Context().Done():
			return
		}
	}
}

// open runs one stream to a peer until it breaks.
func (s *Streams) open(peer cluster.NodeID) (opened bool, err error) {
	conn, err := s.peers.Conn(peer)
	if err != nil {
		return false, err
	}
	ctx, end := context.WithCancelCause(s.tasks.Context())
	defer end(nil)
	call, err := forwardpb.NewQueuesClient(conn).Forward(ctx)
	if err != nil {
		return false, err
	}
	// The header says that the peer has taken the stream. Without one, Recv has the reason.
	if header, _ := call.Header(); header == nil {
		_, err := call.Recv()
		return false, err
	}

	stream := s.newStream(peer, end)
	s.register(s.to, stream)
	s.metrics.opened.Inc()
	s.handler.Opened(peer)
	var receiver sync.WaitGroup
	receiver.Go(func() { end(stream.receive(call)) })
	stream.send(ctx, call)
	receiver.Wait()
	s.unregister(s.to, stream)
	s.logger.Debug("the forwarding stream to a node has ended", "peer", peer, "cause", context.Cause(ctx))
	return true, context.Cause(ctx)
}

type server struct {
	forwardpb.UnimplementedQueuesServer
	streams *Streams
}

func (server server) Forward(call forwardpb.Queues_ForwardServer) error {
	s := server.streams
	if err := context.Cause(s.tasks.Context()); err != nil {
		return err
	}
	if err := call.SendHeader(nil); err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(call.Context())
	defer end(nil)
	defer context.AfterFunc(s.tasks.Context(), func() { end(context.Cause(s.tasks.Context())) })()

	stream := s.newStream(cluster.Caller(ctx), end)
	s.register(s.from, stream)
	defer s.unregister(s.from, stream)
	s.handler.Accepted(stream.peer)
	// Only this function's return can free a blocked Recv, so the receiver ends just after it.
	go func() { end(stream.receive(call)) }()
	stream.send(ctx, call)
	return context.Cause(ctx)
}

// register makes a stream the current one of its peer. The one before may not have noticed its end yet.
func (s *Streams) register(streams map[cluster.NodeID]*Stream, stream *Stream) {
	s.mu.Lock()
	old := streams[stream.peer]
	streams[stream.peer] = stream
	s.mu.Unlock()
	if old != nil {
		old.close(errSuperseded)
	}
}

func (s *Streams) unregister(streams map[cluster.NodeID]*Stream, stream *Stream) {
	stream.close(nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	if streams[stream.peer] == stream {
		delete(streams, stream.peer)
	}
}
