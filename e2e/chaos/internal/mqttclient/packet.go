package mqttclient

import (
	"fmt"
	"io"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"
)

// A Type is that of a packet.
type Type byte

// The types that the client knows, with their numbers in MQTT.
const (
	Connect    Type = 1
	Connack    Type = 2
	Publish    Type = 3
	Puback     Type = 4
	Pubrec     Type = 5
	Pubrel     Type = 6
	Pubcomp    Type = 7
	Subscribe  Type = 8
	Suback     Type = 9
	Pingreq    Type = 12
	Pingresp   Type = 13
	Disconnect Type = 14
)

func (t Type) String() string { return v3.PacketNames[byte(t)] }

// firstError is the lowest reason code that reports a failure.
const firstError = 0x80

// A Packet has what the client needs of any packet, in either version.
type Packet struct {
	Type Type
	ID   uint16
	// Reason is a reason code, or a return code in MQTT 3.1.1. Text is the reason string.
	Reason byte
	Text   string

	// Of a PUBLISH; a SUBSCRIBE has the first two.
	Topic     string
	QoS       byte
	Duplicate bool
	Payload   []byte

	// Of a CONNECT. Without CleanStart the session outlives the connection, in MQTT 5 by an hour.
	ClientID   string
	CleanStart bool
	// Of a CONNACK.
	SessionPresent bool
}

const (
	user, password = "guest", "guest"
	sessionExpiry  = time.Hour
	// KeepAlive is how long the client promises not to be silent.
	KeepAlive = 10 * time.Second
)

// A Version is a version of MQTT.
type Version interface {
	fmt.Stringer
	Read(io.Reader) (Packet, error)
	Write(io.Writer, Packet) error
}

// The versions.
var (
	Version311 Version = version311{}
	Version5   Version = version5{}
)

type version311 struct{}

func (version311) String() string { return "MQTT 3.1.1" }

func (version311) Read(r io.Reader) (Packet, error) {
	read, err := v3.ReadPacket(r)
	if err != nil {
		return Packet{}, err
	}
	switch p := read.(type) {
	case *v3.ConnackPacket:
		return Packet{Type: Connack, Reason: p.ReturnCode, SessionPresent: p.SessionPresent}, nil
	case *v3.PublishPacket:
		return Packet{Type: Publish, ID: p.MessageID, Topic: p.TopicName, QoS: p.Qos, Duplicate: p.Dup, Payload: p.Payload}, nil
	case *v3.PubackPacket:
		return Packet{Type: Puback, ID: p.MessageID}, nil
	case *v3.PubrecPacket:
		return Packet{Type: Pubrec, ID: p.MessageID}, nil
	case *v3.PubrelPacket:
		return Packet{Type: Pubrel, ID: p.MessageID}, nil
	case *v3.PubcompPacket:
		return Packet{Type: Pubcomp, ID: p.MessageID}, nil
	case *v3.SubackPacket:
		return Packet{Type: Suback, ID: p.MessageID, Reason: onlyCode(p.ReturnCodes)}, nil
	case *v3.PingrespPacket:
		return Packet{Type: Pingresp}, nil
	}
	return Packet{}, fmt.Errorf("a broker may not send %v", read)
}

func (version311) Write(w io.Writer, p Packet) error {
	packet := v3.NewControlPacket(byte(p.Type))
	switch out := packet.(type) {
	case *v3.ConnectPacket:
		out.ProtocolName, out.ProtocolVersion, out.Keepalive = "MQTT", 4, uint16(KeepAlive.Seconds())
		out.ClientIdentifier, out.CleanSession = p.ClientID, p.CleanStart
		out.UsernameFlag, out.Username, out.PasswordFlag, out.Password = true, user, true, []byte(password)
	case *v3.PublishPacket:
		out.MessageID, out.TopicName, out.Qos, out.Dup, out.Payload = p.ID, p.Topic, p.QoS, p.Duplicate, p.Payload
	case *v3.PubackPacket:
		out.MessageID = p.ID
	case *v3.PubrecPacket:
		out.MessageID = p.ID
	case *v3.PubrelPacket:
		out.MessageID = p.ID
	case *v3.PubcompPacket:
		out.MessageID = p.ID
	case *v3.SubscribePacket:
		out.MessageID, out.Topics, out.Qoss = p.ID, []string{p.Topic}, []byte{p.QoS}
	}
	return packet.Write(w)
}

type version5 struct{}

func (version5) String() string { return "MQTT 5" }

func (version5) Read(r io.Reader) (Packet, error) {
	read, err := v5.ReadPacket(r)
	if err != nil {
		return Packet{}, err
	}
	packet := Packet{Type: Type(read.Type), ID: read.PacketID()}
	var properties *v5.Properties
	switch p := read.Content.(type) {
	case *v5.Connack:
		packet.Reason, packet.SessionPresent, properties = p.ReasonCode, p.SessionPresent, p.Properties
	case *v5.Publish:
		packet.Topic, packet.QoS, packet.Duplicate, packet.Payload = p.Topic, p.QoS, p.Duplicate, p.Payload
	case *v5.Puback:
		packet.Reason, properties = p.ReasonCode, p.Properties
	case *v5.Pubrec:
		packet.Reason, properties = p.ReasonCode, p.Properties
	case *v5.Suback:
		packet.Reason, properties = onlyCode(p.Reasons), p.Properties
	case *v5.Disconnect:
		packet.Reason, properties = p.ReasonCode, p.Properties
	}
	if properties != nil {
		packet.Text = properties.ReasonString
	}
	return packet, nil
}

func (version5) Write(w io.Writer, p Packet) error {
	packet := v5.NewControlPacket(byte(p.Type))
	switch out := packet.Content.(type) {
	case *v5.Connect:
		out.ClientID, out.CleanStart, out.KeepAlive = p.ClientID, p.CleanStart, uint16(KeepAlive.Seconds())
		out.UsernameFlag, out.Username, out.PasswordFlag, out.Password = true, user, true, []byte(password)
		if !p.CleanStart {
			out.Properties.SessionExpiryInterval = new(uint32(sessionExpiry.Seconds()))
		}
	case *v5.Publish:
		out.PacketID, out.Topic, out.QoS, out.Duplicate, out.Payload = p.ID, p.Topic, p.QoS, p.Duplicate, p.Payload
	case *v5.Puback:
		out.PacketID = p.ID
	case *v5.Pubrec:
		out.PacketID = p.ID
	case *v5.Pubrel:
		out.PacketID = p.ID
	case *v5.Pubcomp:
		out.PacketID = p.ID
	case *v5.Subscribe:
		out.PacketID, out.Subscriptions = p.ID, []v5.SubOptions{{Topic: p.Topic, QoS: p.QoS}}
	}
	_, err := packet.Content.WriteTo(w)
	return err
}

// onlyCode is the answer to a SUBSCRIBE with one filter.
func onlyCode(codes []byte) byte {
	if len(codes) != 1 {
		return firstError
	}
	return codes[0]
}
