package forward

import (
	"errors"
	"fmt"

	"github.com/warrenmq/warren/internal/backref"
	"github.com/warrenmq/warren/quorum/internal/forward/forwardpb"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/router"
)

// maxFrameBytes is above the largest message, and the largest transaction, that a node accepts.
const maxFrameBytes = 1 << 30

type packetReceiver interface {
	Recv() (*forwardpb.Packet, error)
}

// receive hands on the peer's frames until the stream ends, and returns why it did.
func (s *Stream) receive(call packetReceiver) error {
	frames := newAssembler()
	for {
		packet, err := call.Recv()
		if err != nil {
			return err
		}
		if err := s.handOn(packet, frames); err != nil {
			return err
		}
	}
}

func (s *Stream) handOn(packet *forwardpb.Packet, frames *assembler) error {
	s.receiving.Lock()
	defer s.receiving.Unlock()
	if s.closed {
		return errSuperseded
	}
	var bytes int
	for _, piece := range packet.Pieces {
		f, err := frames.add(piece)
		if err != nil {
			// To skip it would leave its sender waiting for good, and what follows may depend on it.
			s.streams.logger.Error("a node sent a frame that this one cannot read", "peer", s.peer, "queue", piece.Queue, "error", err)
			return err
		}
		if f != nil {
			s.streams.handler.Receive(s.peer, router.QueueID(piece.Queue), f)
		}
		bytes += len(piece.Data)
	}
	s.streams.metrics.received.Add(float64(bytes))
	return nil
}

// An assembler makes frames of one stream's pieces.
type assembler struct {
	partial map[uint64][]byte // each queue's frame that has come in part; the capacity is the frame's size
	bodies  backref.Decoder
}

func newAssembler() *assembler { return &assembler{partial: map[uint64][]byte{}} }

// add returns the frame that a piece completes, or nil.
func (a *assembler) add(piece *forwardpb.Piece) (frame.Frame, error) {
	data, begun := a.partial[piece.Queue]
	switch {
	case begun == (piece.FrameBytes > 0):
		return nil, errors.New("its pieces are out of order")
	case piece.FrameBytes > maxFrameBytes:
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", piece.FrameBytes, maxFrameBytes)
	case piece.Shortened:
		return a.expand(piece)
	case !begun && piece.FrameBytes == uint64(len(piece.Data)):
		return frame.Decode(piece.Data)
	case !begun:
		data = make([]byte, 0, piece.FrameBytes)
	}
	if len(piece.Data) > cap(data)-len(data) {
		return nil, errors.New("its pieces are longer than it is")
	}
	data = append(data, piece.Data...)
	if len(data) < cap(data) {
		a.partial[piece.Queue] = data
		return nil, nil
	}
	delete(a.partial, piece.Queue)
	return frame.Decode(data)
}

func (a *assembler) expand(piece *forwardpb.Piece) (frame.Frame, error) {
	parts, err := a.bodies.Parts(piece.Data, pieceBytes)
	if err != nil {
		return nil, err
	}
	if uint64(sizeOf(parts)) != piece.FrameBytes {
		return nil, errors.New("its short form does not stand for the whole of it")
	}
	return frame.DecodeParts(parts)
}
