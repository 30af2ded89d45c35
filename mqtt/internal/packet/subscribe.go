package packet

import (
	"bytes"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"
)

// The values of the option Retain Handling.
const (
	SendRetained = iota
	SendRetainedIfNew
	SendNoRetained
)

// A Subscription is a topic filter with its options. The filter has not been checked.
type Subscription struct {
	Filter                     string
	QoS, RetainHandling        uint8
	NoLocal, RetainAsPublished bool
}

// A Subscribe is a SUBSCRIBE packet.
type Subscribe struct {
	PacketID       uint16
	SubscriptionID uint32 // 0 is none
	Subscriptions  []Subscription
}

// DecodeSubscribe keeps none of the frame's bytes.
func DecodeSubscribe(f Frame, version Version) (Subscribe, error) {
	s := scan(f, version)
	decoded := Subscribe{PacketID: s.packetID()}
	s.properties(inSubscribe)
	for more := true; more; more = len(s.rest) > 0 {
		s.text()
		s.subscriptionOptions()
	}
	if s.err != nil {
		return decoded, s.err
	}
	if version < V5 {
		p := v3.SubscribePacket{FixedHeader: v3.FixedHeader{RemainingLength: len(f.Body)}}
		err := unpack(f.Type, func() error { return p.Unpack(bytes.NewReader(f.Body)) })
		for i, qos := range p.Qoss {
			decoded.Subscriptions = append(decoded.Subscriptions, Subscription{Filter: p.Topics[i], QoS: qos})
		}
		return decoded, err
	}
	p := v5.Subscribe{Properties: new(v5.Properties)}
	err := unpack(f.Type, func() error { return p.Unpack(bytes.NewBuffer(f.Body)) })
	decoded.SubscriptionID = uint32(valueOr(p.Properties.SubscriptionIdentifier, 0))
	for _, each := range p.Subscriptions {
		decoded.Subscriptions = append(decoded.Subscriptions, Subscription{each.Topic, each.QoS, each.RetainHandling, each.NoLocal, each.RetainAsPublished})
	}
	return decoded, err
}

func (s *scanner) subscriptionOptions() {
	const qos, retainHandling, reserved = 3, 3 << 4, 3 << 6
	switch options := s.uint(1); {
	case options&reserved != 0, s.version < V5 && options > 2:
		s.fail(Malformed, "a subscription has the options %08b", options)
	case options&qos == qos, options&retainHandling == retainHandling:
		s.fail(ProtocolError, "a subscription has the options %08b", options)
	}
}

// AppendSuback encodes a SUBACK. Before version 5, all failures have one code.
func AppendSuback(b []byte, version Version, packetID uint16, reasons []Reason) []byte {
	codes := codesOf(reasons)
	if version == V5 {
		return append5(b, &v5.Suback{PacketID: packetID, Reasons: codes, Properties: new(v5.Properties)})
	}
	for i := range codes {
		codes[i] = min(codes[i], byte(Unspecified))
	}
	return append3(b, &v3.SubackPacket{FixedHeader: v3.FixedHeader{MessageType: v3.Suback}, MessageID: packetID, ReturnCodes: codes})
}

func codesOf(reasons []Reason) []byte {
	codes := make([]byte, len(reasons))
	for i, reason := range reasons {
		codes[i] = byte(reason)
	}
	return codes
}

// An Unsubscribe is an UNSUBSCRIBE packet.
type Unsubscribe struct {
	PacketID uint16
	Filters  []string
}

// DecodeUnsubscribe keeps none of the frame's bytes. It does without Paho, which takes an empty filter for the end of the list.
func DecodeUnsubscribe(f Frame, version Version) (Unsubscribe, error) {
	s := scan(f, version)
	decoded := Unsubscribe{PacketID: s.packetID()}
	s.properties(inUnsubscribe)
	for more := true; more; more = len(s.rest) > 0 {
		decoded.Filters = append(decoded.Filters, string(s.text()))
	}
	return decoded, s.err
}

// AppendUnsuback encodes an UNSUBACK. Before version 5 it has no reasons.
func AppendUnsuback(b []byte, version Version, packetID uint16, reasons []Reason) []byte {
	if version == V5 {
		return append5(b, &v5.Unsuback{PacketID: packetID, Reasons: codesOf(reasons), Properties: new(v5.Properties)})
	}
	return append3(b, &v3.UnsubackPacket{FixedHeader: v3.FixedHeader{MessageType: v3.Unsuback}, MessageID: packetID})
}
