// Package wire is the AMQP 0-9-1 frame and method codec. It follows the protocol definition and
// knows nothing of connections or queues.
//
// Decoding trusts no length in its input, and reports each fault as a *reply.Error.
package wire

import (
	"encoding/binary"

	"github.com/warrenmq/warren/internal/netbuf"
	"github.com/warrenmq/warren/internal/reply"
)

// ProtocolHeader opens a connection.
const ProtocolHeader = "AMQP\x00\x00\x09\x01"

// A FrameType says what a frame's payload is.
type FrameType uint8

// The frame types.
const (
	FrameMethod    FrameType = 1
	FrameHeader    FrameType = 2
	FrameBody      FrameType = 3
	FrameHeartbeat FrameType = 8
)

// A frame is laid out as
//
//	type (1) | channel (2) | size (4) | payload (size) | 0xCE
//
// and the payload of a content header as
//
//	class (2) | weight (2) | body size (8) | properties
const (
	frameStartBytes  = 7
	frameEnd         = 0xCE
	headerStartBytes = 12
	basicClass       = 60

	// FrameOverhead is the size of a frame without its payload.
	FrameOverhead = frameStartBytes + 1
	// HeaderOverhead is the size of a content header frame without its properties.
	HeaderOverhead = FrameOverhead + headerStartBytes
	// MinFrameMax is the smallest limit on frames that peers may agree on.
	MinFrameMax = 4096
	// MaxFrameMax is the largest that a Reader supports.
	MaxFrameMax = netbuf.MaxFrameBytes
)

// A Frame is a decoded frame. Its payload aliases the input.
type Frame struct {
	Type    FrameType
	Channel uint16
	Payload []byte
}

// ParseFrame decodes the frame at the start of data and returns its size, or 0 if it is incomplete.
// As in RabbitMQ, frameMax bounds the payload alone, because some clients forget the overhead.
func ParseFrame(data []byte, frameMax int) (Frame, int, error) {
	if len(data) < frameStartBytes {
		return Frame{}, 0, nil
	}
	kind, size := FrameType(data[0]), binary.BigEndian.Uint32(data[3:])
	if (kind < FrameMethod || kind > FrameBody) && kind != FrameHeartbeat {
		return Frame{}, 0, frameError(kind, "unknown_frame")
	}
	if uint64(size) > uint64(frameMax) {
		return Frame{}, 0, reply.Errorf(reply.FrameError,
			"type %d, all octets = <<>>: {frame_too_large,%d,%d}", kind, size, frameMax-FrameOverhead)
	}
	end := frameStartBytes + int(size)
	if len(data) <= end {
		return Frame{}, 0, nil
	}
	if data[end] != frameEnd {
		return Frame{}, 0, frameError(kind, "invalid_frame_end_marker")
	}
	return Frame{kind, binary.BigEndian.Uint16(data[1:]), data[frameStartBytes:end:end]}, end + 1, nil
}

func frameError(kind FrameType, cause string) error {
	return reply.Errorf(reply.FrameError, "type %d, all octets = <<>>: %s", kind, cause)
}

// ParseHeader decodes a content header's payload. The properties alias it, and are not checked.
func ParseHeader(payload []byte) (bodyBytes uint64, properties []byte, err error) {
	if len(payload) < headerStartBytes {
		return 0, nil, reply.Errorf(reply.FrameError, "cannot decode content header: %v", errTruncated)
	}
	if class := binary.BigEndian.Uint16(payload); class != basicClass {
		return 0, nil, reply.Errorf(reply.UnexpectedFrame,
			"expected content header for class %d, got one for class %d instead", basicClass, class)
	}
	return binary.BigEndian.Uint64(payload[4:]), payload[headerStartBytes:], nil
}

// AppendHeartbeat adds a heartbeat frame to b.
func AppendHeartbeat(b []byte) []byte {
	return append(appendFrameStart(b, FrameHeartbeat, 0, 0), frameEnd)
}

// AppendHeader adds a content header frame to b.
func AppendHeader(b []byte, channel uint16, bodyBytes uint64, properties []byte) []byte {
	b = appendFrameStart(b, FrameHeader, channel, headerStartBytes+len(properties))
	b = binary.BigEndian.AppendUint64(append(b, 0, basicClass, 0, 0), bodyBytes)
	return append(append(b, properties...), frameEnd)
}

func appendFrameStart(b []byte, kind FrameType, channel uint16, size int) []byte {
	return append(b, byte(kind), byte(channel>>8), byte(channel), byte(size>>24), byte(size>>16), byte(size>>8), byte(size))
}

// endFrame closes the frame that begins at b[start], and fills in its size.
func endFrame(b []byte, start int) []byte {
	binary.BigEndian.PutUint32(b[start+3:], uint32(len(b)-start-frameStartBytes))
	return append(b, frameEnd)
}
