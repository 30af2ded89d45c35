package amqp10

import (
	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/netbuf"
)

// A frame has been split, and its fields are yet to be decoded.
type frame struct {
	wire.FrameHeader
	body    []byte // all that follows the header; empty in a heartbeat
	code    wire.Descriptor
	fields  wire.Fields
	payload []byte
}

// parse splits the body, which the other fields then alias.
func (f *frame) parse() (err error) {
	f.code, f.fields, f.payload, err = wire.ParseBody(f.body)
	return err
}

// input cuts a client's bytes into frames without copying them.
type input struct{ netbuf.Reader }

// next consumes a frame that is not empty, if a whole one has arrived. It is valid until the buffer is filled.
func (in *input) next(f *frame, maxBytes int) (ok bool, err error) {
	for unread := in.Unread(); len(unread) >= wire.HeaderBytes; unread = in.Unread() {
		f.FrameHeader, err = wire.ParseFrameHeader(unread, maxBytes)
		if err != nil || f.Size > len(unread) {
			return false, err
		}
		in.Skip(f.Size)
		f.body = unread[f.BodyOffset:f.Size]
		if len(f.body) > 0 {
			err = f.parse()
			return err == nil, err
		}
	}
	return false, nil
}

func appendHeartbeat(frames []byte) []byte { return append(frames, wire.EmptyFrame...) }
