// Package packet reads and writes the control packets of MQTT 3.1, 3.1.1 and 5, as a server does.
//
// Eclipse Paho's codecs do the decoding and encoding. They are written for clients, and trust their input, so
// this package checks a packet's layout before they see it. PUBLISH and its acknowledgements are cut and
// joined here, since Paho would copy each payload.
package packet

import "fmt"

// A Version is a protocol level.
type Version uint8

// The versions.
const (
	V31  Version = 3
	V311 Version = 4
	V5   Version = 5
)

// A Type is the kind of a control packet.
type Type uint8

// The types.
const (
	TypeConnect Type = iota + 1
	TypeConnack
	TypePublish
	TypePuback
	TypePubrec
	TypePubrel
	TypePubcomp
	TypeSubscribe
	TypeSuback
	TypeUnsubscribe
	TypeUnsuback
	TypePingreq
	TypePingresp
	TypeDisconnect
	TypeAuth
)

var typeNames = [16]string{
	"packet of type 0", "CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC", "PUBREL", "PUBCOMP",
	"SUBSCRIBE", "SUBACK", "UNSUBSCRIBE", "UNSUBACK", "PINGREQ", "PINGRESP", "DISCONNECT", "AUTH",
}

func (t Type) String() string { return typeNames[t&15] }

const (
	// MaxBytes is the size of the largest packet that a fixed header can announce.
	MaxBytes = 5 + maxVarint
	// MaxSubscriptionID is the highest subscription identifier.
	MaxSubscriptionID = maxVarint
	// maxControlBytes bounds a property list, and any packet but PUBLISH. Decoded, they take many times their size.
	maxControlBytes = 256 << 10

	maxVarint = 1<<28 - 1
)

// The flags of a PUBLISH.
const (
	retainFlag = 1
	qosShift   = 1
	dupFlag    = 8
)

// A Frame is a packet of which only the fixed header has been read.
type Frame struct {
	Type  Type
	Flags uint8
	Body  []byte
}

// parseFrame reads the packet at the front of data, which may be of at most maxBytes. size is 0 if its fixed header
// has not arrived, and exceeds len(data) if its body has not.
func parseFrame(data []byte, maxBytes int) (f Frame, size int, err error) {
	if len(data) < 2 {
		return f, 0, nil
	}
	f.Type, f.Flags = Type(data[0]>>4), data[0]&15
	length, width := varint(data[1:])
	if width < 0 {
		return f, 0, Errorf(Malformed, "malformed %s: its remaining length takes more than four bytes", f.Type)
	}
	if width == 0 {
		return f, 0, nil
	}
	if f.Type != TypePublish {
		maxBytes = min(maxBytes, maxControlBytes)
	}
	size = 1 + width + length
	if size > maxBytes {
		return f, 0, Errorf(PacketTooLarge, "a %s of %d bytes is larger than the limit of %d", f.Type, size, maxBytes)
	}
	if size <= len(data) {
		f.Body = data[1+width : size : size]
	}
	return f, size, nil
}

// varint reads a variable byte integer. width is 0 if data ends first, and negative if the integer is too long.
func varint(data []byte) (value, width int) {
	for i, b := range data {
		value |= int(b&127) << (7 * i)
		switch {
		case b < 128:
			return value, i + 1
		case i == 3:
			return 0, -1
		}
	}
	return 0, 0
}

// unpack runs one of Paho's decoders, on a packet whose layout has been checked.
func unpack(t Type, decode func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if err != nil {
			err = Errorf(Malformed, "malformed %s: %v", t, err)
		}
	}()
	return decode()
}
