package wire

// The protocol headers with which a connection and its SASL layer begin.
const (
	AMQPHeader = "AMQP\x00\x01\x00\x00"
	SASLHeader = "AMQP\x03\x01\x00\x00"
)

// HeaderBytes is the size of a frame's header, and of a protocol header.
const HeaderBytes = 8

// MinMaxFrameBytes is the least that a peer may give as its max-frame-size.
const MinMaxFrameBytes = 512

// EmptyFrame is what keeps an idle connection open.
const EmptyFrame = "\x00\x00\x00\x08\x02\x00\x00\x00"

// A FrameType says to which layer a frame belongs.
type FrameType uint8

// The frame types.
const (
	AMQPFrame FrameType = 0
	SASLFrame FrameType = 1
)

// A FrameHeader is the start of a frame.
type FrameHeader struct {
	Size       int // of the whole frame
	BodyOffset int // from the start of the frame. It equals Size in an empty one.
	Type       FrameType
	Channel    uint16
}

// ParseFrameHeader reads the first HeaderBytes of data. It refuses a frame of more than maxBytes.
func ParseFrameHeader(data []byte, maxBytes int) (FrameHeader, error) {
	size, offset, kind := int64(be.Uint32(data)), 4*int64(data[4]), FrameType(data[5])
	switch {
	case size > int64(maxBytes):
		return FrameHeader{}, Errorf(FramingError, "a frame of %d bytes exceeds the maximum of %d", size, maxBytes)
	case offset < HeaderBytes || offset > size:
		return FrameHeader{}, Errorf(FramingError, "the body of a frame of %d bytes cannot begin at byte %d", size, offset)
	case kind != AMQPFrame && kind != SASLFrame:
		return FrameHeader{}, Errorf(FramingError, "a frame has the unknown type %d", kind)
	}
	return FrameHeader{Size: int(size), BodyOffset: int(offset), Type: kind, Channel: be.Uint16(data[6:])}, nil
}

// ParseBody splits the body of a frame that is not empty. The fields are for the Decode method of the
// performative that the descriptor names. Only a transfer has a payload.
func ParseBody(body []byte) (d Descriptor, fields Fields, payload []byte, err error) {
	v, payload, err := Cut(body)
	if err != nil {
		return 0, fields, nil, err
	}
	d = v.Descriptor()
	switch {
	case (d < OpenCode || d > CloseCode) && (d < SASLMechanismsCode || d > SASLOutcomeCode):
		return 0, fields, nil, Errorf(DecodeError, "a frame holds %s, which is no performative", v.Type())
	case d != TransferCode && len(payload) > 0:
		return 0, fields, nil, Errorf(DecodeError, "%d bytes follow the fields of %s", len(payload), d)
	}
	fields = v.Fields()
	return d, fields, payload, fields.err
}

// BeginFrame appends the header of an AMQP frame. The caller appends the body, and then calls EndFrame with
// the length that b had before.
func BeginFrame(b []byte, channel uint16) []byte {
	return append(b, 0, 0, 0, 0, HeaderBytes/4, byte(AMQPFrame), byte(channel>>8), byte(channel))
}

// EndFrame fills in the size of the frame that begins at start and ends with b.
func EndFrame(b []byte, start int) []byte {
	be.PutUint32(b[start:], uint32(len(b)-start))
	return b
}

// A Performative is the body of a frame.
type Performative interface{ Append(b []byte) []byte }

// AppendFrame appends a whole AMQP frame. Unlike BeginFrame and EndFrame, it moves p to the heap.
func AppendFrame(b []byte, channel uint16, p Performative) []byte {
	return EndFrame(p.Append(BeginFrame(b, channel)), len(b))
}

// AppendSASLFrame appends a whole SASL frame.
func AppendSASLFrame(b []byte, p Performative) []byte {
	start := len(b)
	b = AppendFrame(b, 0, p)
	b[start+5] = byte(SASLFrame)
	return b
}
