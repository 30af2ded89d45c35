package wire

import "github.com/warrenmq/warren/internal/netbuf"

// A Reader cuts a stream into frames without copying them. The zero Reader is ready for use.
type Reader struct{ netbuf.Reader }

// Next consumes a frame, if a whole one has arrived. frameMax is at most MaxFrameMax.
func (r *Reader) Next(frameMax int) (f Frame, ok bool, err error) {
	f, size, err := ParseFrame(r.Unread(), frameMax)
	r.Skip(size)
	return f, size > 0, err
}
