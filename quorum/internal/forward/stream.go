package forward

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/backref"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/router"
)

const (
	// windowBytes bounds the commands that a peer has been sent and has not answered, and so what its
	// leaders hold of them.
	windowBytes = 64 << 20
	// congestedBytes is how much may wait for a stream before leaders stop pushing deliveries and dead letters.
	congestedBytes = 16 << 20
)

// A Stream is this node's end of one Forward call. None of its exported methods blocks.
type Stream struct {
	streams *Streams
	peer    cluster.NodeID
	end     context.CancelCauseFunc
	wake    chan struct{}

	inFlight atomic.Int64 // bytes of the window that are in use

	mu           sync.Mutex
	flows        map[router.QueueID]*flow // those that are in ready, or with the sender
	ready        []*flow                  // next first
	waitingBytes int                      // of the frames that are pushed or admitted
	refused      map[router.QueueID]bool  // the queues that found the stream congested

	receiving sync.Mutex // held while frames are handed on
	closed    bool       // guarded by receiving
}

// A flow is what one queue has to send on a stream.
type flow struct {
	queue  router.QueueID
	pushed []encoded // guarded by Stream.mu, as is pull
	pull   bool      // the lane may have a frame

	current encoded // what is left of the frame under way; the sender's own
}

// An encoded is a frame in parts that share its large byte strings.
type encoded struct {
	parts      [][]byte
	bytes      int
	findBodies backref.Finder // nil unless the frame has a batch
}

func encode(f frame.Frame) encoded {
	parts := frame.Encode(f)
	e := encoded{parts: parts, bytes: sizeOf(parts)}
	if commands, ok := f.(*frame.Commands); ok {
		e.findBodies = entry.FindBatchBodies
		if commands.Batch.Shared != nil {
			e.findBodies = entry.FindSharedBodies
		}
	}
	return e
}

func sizeOf(parts [][]byte) (bytes int) {
	for _, part := range parts {
		bytes += len(part)
	}
	return bytes
}

func (s *Streams) newStream(peer cluster.NodeID, end context.CancelCauseFunc) *Stream {
	return &Stream{streams: s, peer: peer, end: end, wake: make(chan struct{}, 1), flows: map[router.QueueID]*flow{}}
}

// Notify says that this node's lane to a queue has something to send. The sender will Pull it.
func (s *Stream) Notify(queue router.QueueID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flowOf(queue).pull = true
}

// Push queues a frame. Whoever has large ones to send calls Admit first.
func (s *Stream) Push(queue router.QueueID, f frame.Frame) {
	e := encode(f)
	s.mu.Lock()
	defer s.mu.Unlock()
	flow := s.flowOf(queue)
	flow.pushed = append(flow.pushed, e)
	s.waitingBytes += e.bytes
}

// flowOf returns the queue's flow, and has the sender look at it. It needs s.mu.
func (s *Stream) flowOf(queue router.QueueID) *flow {
	f := s.flows[queue]
	if f == nil {
		f = &flow{queue: queue}
		s.flows[queue] = f
		s.ready = append(s.ready, f)
		work.Wake(s.wake)
	}
	return f
}

// TryPush is Push, but drops the frame if the stream is congested.
func (s *Stream) TryPush(queue router.QueueID, f frame.Frame) (pushed bool) {
	release, ok := s.Admit(queue, 0)
	if ok {
		s.Push(queue, f)
		release()
	}
	return ok
}

// Admit counts a frame that is yet to be made as waiting, until release, so that many leaders cannot all
// read bodies at once. It is not ok while the stream is congested, and the handler is then told to Resume the queue.
func (s *Stream) Admit(queue router.QueueID, bytes int) (release func(), ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waitingBytes >= congestedBytes {
		if s.refused == nil {
			s.refused = map[router.QueueID]bool{}
		}
		s.refused[queue] = true
		return nil, false
	}
	s.waitingBytes += bytes
	return func() { s.stopWaiting(bytes) }, true
}

// stopWaiting takes bytes off what waits, and resumes the queues that were refused if that ends the congestion.
func (s *Stream) stopWaiting(bytes int) {
	var resumed map[router.QueueID]bool
	s.mu.Lock()
	s.waitingBytes -= bytes
	if s.waitingBytes < congestedBytes/2 {
		resumed, s.refused = s.refused, nil
	}
	s.mu.Unlock()
	for queue := range resumed {
		s.streams.handler.Resume(queue)
	}
}

// Reserve takes a part of the window for a batch, and reports whether the batch may go. A lane's only
// unanswered batch always may, so queues that cannot answer hold up no other. It follows that a lane which
// is refused has an answer to come, and can try again then.
func (s *Stream) Reserve(bytes int, only bool) bool {
	if !only && s.inFlight.Load()+int64(bytes) > windowBytes {
		return false
	}
	s.inFlight.Add(int64(bytes))
	return true
}

// Release gives back what Reserve took.
func (s *Stream) Release(bytes int) { s.inFlight.Add(-int64(bytes)) }

// close ends the stream. No frame is handed on after its return.
func (s *Stream) close(cause error) {
	s.end(cause)
	s.receiving.Lock()
	defer s.receiving.Unlock()
	s.closed = true
}
