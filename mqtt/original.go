package mqtt

import (
	"math"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/mqtt/internal/packet"
)

// A kind is the first byte of a message's Original, and says what follows. These are stored formats. They may come
// back from a backup, so their decoders check all that could make a packet invalid.
type kind uint8

const (
	publicationKind kind = iota + 1
	noticeKind
	// The records of a journal.
	headerKind
	deliveryKind
	packetIDsKind
)

// kindOf returns 0 for a message of another protocol.
func kindOf(m *message.Message) kind {
	if m.Format != message.MQTT || len(m.Original) == 0 {
		return 0
	}
	return kind(m.Original[0])
}

func readerOf(original []byte, want kind) *codec.Reader {
	r := codec.NewReader(original)
	if kind(r.Byte()) != want {
		r.Fail()
	}
	return r
}

// A publication is a message with what its subscribers need to know of its origin.
type publication struct {
	packet.Message
	receivedAt int64  // when its expiry began, in Unix milliseconds, or 0 if that is not known
	publisher  []byte // a client ID, if a subscription with No Local could need it
}

// The flags of a stored publication, above its QoS.
const (
	qosMask     = 3
	retainFlag  = 1 << 2
	expiresFlag = 1 << 3
	allFlags    = 1<<4 - 1
)

// appendPublication encodes all but the payload: flags, expiry and its start if there is one, topic, publisher, properties.
func appendPublication(b []byte, p *publication, withTopic bool) []byte {
	flags := p.QoS
	if p.Retain {
		flags |= retainFlag
	}
	if p.Expires {
		b = codec.AppendInt(codec.AppendUint(append(b, flags|expiresFlag), uint64(p.Expiry)), p.receivedAt)
	} else {
		b = append(b, flags)
	}
	var topic []byte
	if withTopic {
		topic = p.Topic
	}
	return append(codec.AppendBytes(codec.AppendBytes(b, topic), p.publisher), p.Properties...)
}

// readPublication reads to the end. The topic may be empty.
func readPublication(r *codec.Reader, payload []byte) (p publication, err error) {
	flags := r.Byte()
	p.QoS, p.Retain, p.Expires = flags&qosMask, flags&retainFlag != 0, flags&expiresFlag != 0
	if p.Expires {
		p.Expiry, p.receivedAt = uint32(readAtMost(r, math.MaxUint32)), r.Int()
	}
	p.Topic, p.publisher, p.Properties, p.Payload = r.Bytes(), r.Bytes(), r.Rest(), payload
	if flags > allFlags || p.QoS > 2 || p.receivedAt < 0 || len(p.Topic) > 0 && !packet.ValidTopic(p.Topic) {
		r.Fail()
	}
	if err := r.Err(); err != nil {
		return p, err
	}
	return p, p.Properties.Check()
}

func readAtMost(r *codec.Reader, limit uint64) uint64 {
	n := r.Uint()
	if n > limit {
		r.Fail()
	}
	return n
}

// readPositive reads an identifier, of which none is 0.
func readPositive(r *codec.Reader, limit uint64) uint64 {
	n := readAtMost(r, limit)
	if n == 0 {
		r.Fail()
	}
	return n
}

func appendIDs[T uint16 | uint32](b []byte, ids []T) []byte {
	b = codec.AppendUint(b, uint64(len(ids)))
	for _, id := range ids {
		b = codec.AppendUint(b, uint64(id))
	}
	return b
}

func readIDs[T uint16 | uint32](r *codec.Reader, limit T) (ids []T) {
	for range r.Count() {
		ids = append(ids, T(readPositive(r, uint64(limit))))
	}
	return ids
}

func (n notice) encode() []byte {
	return codec.AppendInt(codec.AppendBytes(codec.AppendBytes([]byte{byte(noticeKind)}, n.filter), n.topic), n.stored)
}

// decodeNotice returns the zero notice, which stands for no message, if the message is a damaged one.
func decodeNotice(m *message.Message) (_ notice, isNotice bool) {
	if kindOf(m) != noticeKind {
		return notice{}, false
	}
	r := readerOf(m.Original, noticeKind)
	n := notice{filter: r.Text(), topic: r.Text(), stored: r.Int()}
	if r.End() != nil || !packet.ValidTopic([]byte(n.topic)) {
		return notice{}, true
	}
	return n, true
}

// encodeDelivery makes a journal's record of a delivery of QoS 2.
func encodeDelivery(d *delivery) message.Message {
	b := appendIDs(codec.AppendUint([]byte{byte(deliveryKind)}, uint64(d.PacketID)), d.SubscriptionIDs)
	return ownMessage(appendPublication(b, &publication{Message: d.Message, receivedAt: d.receivedAt}, true), d.Payload)
}

// decodeDelivery returns the delivery as it is to be sent again.
func decodeDelivery(m *message.Message) (*delivery, error) {
	r := readerOf(m.Original, deliveryKind)
	d := &delivery{recorded: true}
	d.PacketID, d.SubscriptionIDs, d.Dup = uint16(readPositive(r, math.MaxUint16)), readIDs[uint32](r, packet.MaxSubscriptionID), true
	p, err := readPublication(r, m.Body)
	if err == nil && (p.QoS != 2 || len(p.Topic) == 0) {
		err = codec.ErrMalformed
	}
	d.Message, d.receivedAt = p.Message, p.receivedAt
	return d, err
}

// packetIDs are the QoS 2 exchanges that are past their PUBREC.
type packetIDs struct {
	received []uint16 // of the client's publishes, until its PUBREL
	released []uint16 // of deliveries, until its PUBCOMP
}

func (ids packetIDs) encode() []byte {
	return appendIDs(appendIDs([]byte{byte(packetIDsKind)}, ids.received), ids.released)
}

func decodePacketIDs(original []byte) (packetIDs, error) {
	r := readerOf(original, packetIDsKind)
	ids := packetIDs{received: readIDs[uint16](r, math.MaxUint16), released: readIDs[uint16](r, math.MaxUint16)}
	return ids, r.End()
}
