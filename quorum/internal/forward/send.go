package forward

import (
	"context"

	"github.com/warrenmq/warren/internal/backref"
	"github.com/warrenmq/warren/quorum/internal/forward/forwardpb"
)

// A packet takes no further piece once it has packetBytes. A frame of more than pieceBytes is cut, and its
// pieces take turns with the other queues. Together they keep a packet under gRPC's limit of 4 MiB.
const (
	packetBytes = 256 << 10
	pieceBytes  = 1<<20 + 256<<10
)

type packetSender interface {
	Send(*forwardpb.Packet) error
}

// send is the stream's one sender. Each packet takes what became ready while the last was sent, so no timer
// is needed. It returns when the stream has ended; the receiver learns why.
func (s *Stream) send(ctx context.Context, call packetSender) {
	var p packet
	for ctx.Err() == nil {
		p.reset()
		s.fill(&p)
		if len(p.Pieces) == 0 {
			select {
			case <-s.wake:
			case <-ctx.Done():
			}
			continue
		}
		if call.Send(&p.Packet) != nil {
			return
		}
		s.streams.metrics.sent.Add(float64(len(p.buffer)))
	}
}

// fill adds one piece of each ready flow in turn, until the packet is full or none has more.
func (s *Stream) fill(p *packet) {
	for len(p.buffer) < packetBytes {
		f := s.nextFlow()
		if f == nil {
			return
		}
		first := f.current.bytes == 0
		if first {
			f.current = s.nextFrame(f)
		}
		if f.current.bytes > 0 {
			p.add(f, first)
		}
		s.putBack(f)
	}
}

func (s *Stream) nextFlow() *flow {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.ready) == 0 {
		return nil
	}
	f := s.ready[0]
	s.ready[0] = nil
	s.ready = s.ready[1:]
	return f
}

func (s *Stream) putBack(f *flow) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.current.bytes > 0 || len(f.pushed) > 0 || f.pull {
		s.ready = append(s.ready, f)
	} else {
		delete(s.flows, f.queue)
	}
}

// nextFrame returns the flow's next frame, or an empty one.
func (s *Stream) nextFrame(f *flow) encoded {
	if e, ok := s.takePushed(f); ok {
		s.stopWaiting(e.bytes)
		return e
	}
	// The flag is cleared first, so that a Notify during the pull is not lost.
	if !s.swapPull(f, false) {
		return encoded{}
	}
	pulled := s.streams.handler.Pull(s, f.queue)
	if pulled == nil {
		return encoded{}
	}
	s.swapPull(f, true)
	return encode(pulled)
}

func (s *Stream) swapPull(f *flow, pull bool) (was bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	was, f.pull = f.pull, pull
	return was
}

func (s *Stream) takePushed(f *flow) (e encoded, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(f.pushed) == 0 {
		return e, false
	}
	e, f.pushed[0] = f.pushed[0], encoded{}
	f.pushed = f.pushed[1:]
	return e, true
}

// A packet gathers its pieces in one buffer, which is used again: gRPC has encoded a packet when Send returns.
type packet struct {
	forwardpb.Packet
	buffer []byte
	bodies backref.Encoder // outlasts reset, and lives as long as the stream
}

func (p *packet) reset() {
	clear(p.Pieces)
	p.Pieces, p.buffer = p.Pieces[:0], p.buffer[:0]
}

// add takes the next piece off the flow's current frame.
func (p *packet) add(f *flow, first bool) {
	piece, e := &forwardpb.Piece{Queue: uint64(f.queue)}, &f.current
	if first {
		piece.FrameBytes = uint64(e.bytes)
	}
	start := len(p.buffer)
	if first && e.findBodies != nil && e.bytes <= pieceBytes {
		p.buffer, piece.Shortened = p.bodies.Shorten(p.buffer, e.parts, e.findBodies)
	}
	if piece.Shortened {
		*e = encoded{}
	}
	for wanted := min(e.bytes, pieceBytes); wanted > 0; {
		n := min(wanted, len(e.parts[0]))
		p.buffer = append(p.buffer, e.parts[0][:n]...)
		e.parts[0], e.bytes, wanted = e.parts[0][n:], e.bytes-n, wanted-n
		if len(e.parts[0]) == 0 {
			e.parts = e.parts[1:]
		}
	}
	piece.Data = p.buffer[start:]
	p.Pieces = append(p.Pieces, piece)
}
