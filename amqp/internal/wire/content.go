package wire

import "github.com/warrenmq/warren/internal/netbuf"

// AddContent gathers a content header and its body frames. The body may be borrowed.
func AddContent(b *netbuf.Batch, channel uint16, properties, body []byte, frameMax int) {
	b.Frames = AppendHeader(b.Frames, channel, uint64(len(body)), properties)
	for len(body) > 0 {
		size := min(len(body), frameMax-FrameOverhead)
		b.Frames = appendFrameStart(b.Frames, FrameBody, channel, size)
		b.Add(body[:size])
		b.Frames = append(b.Frames, frameEnd)
		body = body[size:]
	}
}

// AppendContent adds a content header and its body frames to b, copying the body.
func AppendContent(b []byte, channel uint16, properties, body []byte, frameMax int) []byte {
	b = AppendHeader(b, channel, uint64(len(body)), properties)
	for len(body) > 0 {
		size := min(len(body), frameMax-FrameOverhead)
		b = append(append(appendFrameStart(b, FrameBody, channel, size), body[:size]...), frameEnd)
		body = body[size:]
	}
	return b
}
