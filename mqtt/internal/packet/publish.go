package packet

import (
	"encoding/binary"
	"math/bits"

	v5 "github.com/eclipse/paho.golang/packets"
)

// A Message is what a PUBLISH or a will carries from a publisher to its subscribers.
type Message struct {
	Topic      []byte
	QoS        uint8
	Retain     bool
	Expires    bool
	Expiry     uint32 // in seconds, if it Expires
	Properties Properties
	Payload    []byte
}

// A Publish is a PUBLISH packet.
type Publish struct {
	Message
	PacketID        uint16 // 0 at QoS 0
	Dup             bool
	TopicAlias      uint16 // 0 is none
	SubscriptionIDs []uint32
}

// DecodePublish returns a packet whose topic and payload alias the frame.
func DecodePublish(f Frame, version Version) (p Publish, err error) {
	s := scan(f, version)
	p.QoS, p.Retain, p.Dup = f.Flags>>qosShift&3, f.Flags&retainFlag != 0, f.Flags&dupFlag != 0
	if p.QoS == 3 || p.QoS == 0 && p.Dup && version > V31 {
		s.fail(Malformed, "its QoS is %d, and its DUP flag is %t", p.QoS, p.Dup)
	}
	p.Topic = s.topic()
	if p.QoS > 0 {
		p.PacketID = s.packetID()
	}
	found := s.properties(inPublish)
	p.setProperties(&found)
	p.TopicAlias = found.alias
	switch {
	case found.has(v5.PropTopicAlias) && p.TopicAlias == 0:
		s.fail(TopicAliasInvalid, "its topic alias is 0")
	case len(p.Topic) == 0 && p.TopicAlias == 0:
		s.fail(ProtocolError, "it has no topic")
	}
	p.Payload = s.rest
	return p, s.err
}

func (m *Message) setProperties(found *scanned) {
	m.Properties, m.Expires, m.Expiry = found.forwarded, found.has(v5.PropMessageExpiry), found.expiry
}

// AliasBytes is the most that a topic alias adds to a packet, with the two lengths that it may widen.
const AliasBytes = 5

// Size is that of the whole packet.
func (p *Publish) Size(version Version) int {
	remaining := p.remainingLength(version)
	return 1 + varintWidth(remaining) + remaining
}

func (p *Publish) remainingLength(version Version) int {
	length := 2 + len(p.Topic) + len(p.Payload)
	if p.QoS > 0 {
		length += 2
	}
	if version == V5 {
		properties := p.propertyLength()
		length += varintWidth(properties) + properties
	}
	return length
}

func (p *Publish) propertyLength() int {
	length := len(p.Properties)
	if p.Expires {
		length += 5
	}
	if p.TopicAlias != 0 {
		length += 3
	}
	for _, id := range p.SubscriptionIDs {
		length += 1 + varintWidth(int(id))
	}
	return length
}

func varintWidth(value int) int { return (bits.Len(uint(value)|1) + 6) / 7 }

// AppendHead encodes all that comes before the payload. The packet's Size must be at most MaxBytes.
func (p *Publish) AppendHead(b []byte, version Version) []byte {
	first := byte(TypePublish)<<4 | p.QoS<<qosShift
	if p.Retain {
		first |= retainFlag
	}
	if p.Dup {
		first |= dupFlag
	}
	b = binary.AppendUvarint(append(b, first), uint64(p.remainingLength(version)))
	b = append(be.AppendUint16(b, uint16(len(p.Topic))), p.Topic...)
	if p.QoS > 0 {
		b = be.AppendUint16(b, p.PacketID)
	}
	if version < V5 {
		return b
	}
	b = binary.AppendUvarint(b, uint64(p.propertyLength()))
	if p.Expires {
		b = be.AppendUint32(append(b, v5.PropMessageExpiry), p.Expiry)
	}
	if p.TopicAlias != 0 {
		b = be.AppendUint16(append(b, v5.PropTopicAlias), p.TopicAlias)
	}
	for _, id := range p.SubscriptionIDs {
		b = binary.AppendUvarint(append(b, v5.PropSubscriptionIdentifier), uint64(id))
	}
	return append(b, p.Properties...)
}

// An Ack is a PUBACK, PUBREC, PUBREL or PUBCOMP.
type Ack struct {
	Type     Type
	Reason   Reason // only version 5 carries it
	PacketID uint16
}

// DecodeAck decodes any of the four.
func DecodeAck(f Frame, version Version) (Ack, error) {
	s := scan(f, version)
	a := Ack{Type: f.Type, PacketID: s.packetID()}
	a.Reason, _ = s.optionalReason(inAck)
	return a, s.end()
}

// optionalReason reads the reason code and the properties with which a packet of version 5 may end.
func (s *scanner) optionalReason(list propertyList) (reason Reason, found scanned) {
	if s.version == V5 && len(s.rest) > 0 {
		reason = Reason(s.uint(1))
	}
	if len(s.rest) > 0 {
		found = s.properties(list)
	}
	return reason, found
}

// Append encodes the packet.
func (a Ack) Append(b []byte, version Version) []byte {
	first := byte(a.Type) << 4
	if a.Type == TypePubrel {
		first |= 1 << qosShift
	}
	if version < V5 || a.Reason == Success {
		return be.AppendUint16(append(b, first, 2), a.PacketID)
	}
	return append(be.AppendUint16(append(b, first, 3), a.PacketID), byte(a.Reason))
}
