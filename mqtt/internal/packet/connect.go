package packet

import (
	"bytes"
	"io"
	"math"
	"strings"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"
)

// A Connect is a CONNECT packet. What the client has left out has its default.
type Connect struct {
	Version        Version
	ClientID       string
	CleanStart     bool
	KeepAlive      uint16 // in seconds
	User, Password string
	Will           *Will
	// Renews says that the client has named TokenMethod, and so may send AUTH. Its data is then the Password.
	Renews bool

	SessionExpiry     uint32 // in seconds
	ReceiveMaximum    int
	MaximumPacketSize int
	TopicAliasMaximum int
	UserProperties    []UserProperty
}

// A Will is a message for when the connection fails.
type Will struct {
	Message
	Delay uint32 // in seconds
}

// The flags of a CONNECT.
const (
	reservedFlag = 1 << 0
	willFlag     = 1 << 2
	willQoSFlags = 3 << 3
	willFlags    = willQoSFlags | 1<<5 // with its retain flag
	passwordFlag = 1 << 6
	userFlag     = 1 << 7
)

// DecodeConnect keeps none of the frame's bytes. Even if it fails, it gives the Version in which to answer, or 0 for none.
func DecodeConnect(f Frame) (Connect, error) {
	c := Connect{ReceiveMaximum: math.MaxUint16, MaximumPacketSize: MaxBytes}
	s := scan(f, V311)
	name, level := string(s.binary()), Version(s.uint(1))
	switch {
	case name == "MQIsdp" && level == V31, name == "MQTT" && (level == V311 || level == V5):
		c.Version, s.version = level, level
	case name == "MQIsdp" || name == "MQTT":
		c.Version = V311
		s.fail(UnsupportedVersion, "level %d of %s is none of MQTT 3.1, 3.1.1 and 5", level, name)
	default:
		s.fail(UnsupportedVersion, "its protocol is %.16q", name)
	}
	willProperties, namesMethod := s.connect()
	if err := s.end(); err != nil {
		return c, err
	}
	decode := c.decode3
	if c.Version == V5 {
		decode = c.decode5
	}
	err := unpack(f.Type, func() error { return decode(bytes.NewBuffer(f.Body)) })
	if c.Will != nil {
		c.Will.setProperties(&willProperties)
	}
	if err == nil && namesMethod && !c.Renews {
		err = Errorf(BadAuthenticationMethod, "the only method of enhanced authentication is %s; or give a user name and a password", TokenMethod)
	}
	return c, err
}

// connect checks what follows the protocol level.
func (s *scanner) connect() (willProperties scanned, namesMethod bool) {
	flags := s.uint(1)
	switch {
	case flags&reservedFlag != 0, flags&willQoSFlags == willQoSFlags, flags&willFlag == 0 && flags&willFlags != 0:
		s.fail(Malformed, "its flags are %08b", flags)
	case s.version < V5 && flags&passwordFlag != 0 && flags&userFlag == 0:
		s.fail(Malformed, "it has a password but no user name")
	}
	s.take(2) // the keep alive
	found := s.properties(inConnect)
	if found.has(v5.PropAuthData) && !found.has(v5.PropAuthMethod) {
		s.fail(ProtocolError, "it has authentication data but no method")
	}
	s.text() // the client ID
	if flags&willFlag != 0 {
		willProperties = s.properties(inWill)
		if len(s.topic()) == 0 {
			s.fail(TopicNameInvalid, "its will has no topic")
		}
		s.binary()
	}
	if flags&userFlag != 0 {
		s.text()
	}
	if flags&passwordFlag != 0 {
		s.binary()
	}
	return willProperties, found.has(v5.PropAuthMethod)
}

func (c *Connect) decode3(body *bytes.Buffer) error {
	var p v3.ConnectPacket
	err := p.Unpack(body)
	c.ClientID, c.CleanStart, c.KeepAlive = p.ClientIdentifier, p.CleanSession, p.Keepalive
	c.User, c.Password = p.Username, string(p.Password)
	if p.WillFlag {
		c.Will = &Will{Message: Message{Topic: []byte(p.WillTopic), QoS: p.WillQos, Retain: p.WillRetain, Payload: p.WillMessage}}
	}
	return err
}

func (c *Connect) decode5(body *bytes.Buffer) error {
	p := v5.Connect{Properties: new(v5.Properties)}
	if err := p.Unpack(body); err != nil {
		return err
	}
	c.ClientID, c.CleanStart, c.KeepAlive = p.ClientID, p.CleanStart, p.KeepAlive
	c.User, c.Password = p.Username, string(p.Password)
	c.Renews = p.Properties.AuthMethod == TokenMethod
	if len(p.Properties.AuthData) > 0 {
		c.Password = string(p.Properties.AuthData)
	}
	c.SessionExpiry, c.UserProperties = valueOr(p.Properties.SessionExpiryInterval, 0), p.Properties.User
	c.ReceiveMaximum = int(valueOr(p.Properties.ReceiveMaximum, math.MaxUint16))
	c.MaximumPacketSize = int(min(valueOr(p.Properties.MaximumPacketSize, MaxBytes), MaxBytes))
	c.TopicAliasMaximum = int(valueOr(p.Properties.TopicAliasMaximum, 0))
	if p.WillFlag {
		c.Will = &Will{
			Message: Message{Topic: []byte(p.WillTopic), QoS: p.WillQOS, Retain: p.WillRetain, Payload: p.WillMessage},
			Delay:   valueOr(p.WillProperties.WillDelayInterval, 0),
		}
	}
	return nil
}

func valueOr[T any](given *T, fallback T) T {
	if given == nil {
		return fallback
	}
	return *given
}

// A Connack is a CONNACK that accepts a client. Before version 5 it says only whether the session is present.
type Connack struct {
	SessionPresent    bool
	SessionExpiry     *uint32 // nil if it is what the client asked for
	AssignedClientID  string
	AuthMethod        string // that the client has named
	ReceiveMaximum    uint16
	MaximumPacketSize uint32
	TopicAliasMaximum uint16
}

// Append encodes the packet.
func (c *Connack) Append(b []byte, version Version) []byte {
	if version < V5 {
		return appendConnack3(b, c.SessionPresent && version == V311, Success)
	}
	return append5(b, &v5.Connack{SessionPresent: c.SessionPresent, Properties: &v5.Properties{
		SessionExpiryInterval: c.SessionExpiry, AssignedClientID: c.AssignedClientID, AuthMethod: c.AuthMethod,
		ReceiveMaximum: &c.ReceiveMaximum, MaximumPacketSize: &c.MaximumPacketSize, TopicAliasMaximum: &c.TopicAliasMaximum,
	}})
}

func appendConnack3(b []byte, present bool, reason Reason) []byte {
	return append3(b, &v3.ConnackPacket{FixedHeader: v3.FixedHeader{MessageType: v3.Connack}, SessionPresent: present, ReturnCode: reason.returnCode()})
}

// A Refusal ends a connection.
type Refusal struct {
	Reason Reason
	Text   string
	// MaxBytes is the largest packet that the client takes. The text is left out if it would not fit.
	MaxBytes int
}

// AppendConnack encodes it as the answer to a CONNECT. Before version 5, a malformed one gets no answer.
func (r Refusal) AppendConnack(b []byte, version Version) []byte {
	switch {
	case version == V5:
		return append5(b, &v5.Connack{ReasonCode: byte(r.Reason), Properties: r.properties()})
	case version == 0, r.Reason == Malformed, r.Reason == ProtocolError, r.Reason == TopicNameInvalid:
		return b
	}
	return appendConnack3(b, false, r.Reason)
}

// AppendDisconnect encodes it as a DISCONNECT, which a server sends only in version 5.
func (r Refusal) AppendDisconnect(b []byte, version Version) []byte {
	if version < V5 {
		return b
	}
	return append5(b, &v5.Disconnect{ReasonCode: byte(r.Reason), Properties: r.properties()})
}

func (r Refusal) properties() *v5.Properties {
	const maxTextBytes, otherBytes = 1 << 10, 10
	text := strings.ToValidUTF8(strings.ReplaceAll(r.Text[:min(len(r.Text), maxTextBytes)], "\x00", ""), "")
	if len(text)+otherBytes > r.MaxBytes {
		text = ""
	}
	return &v5.Properties{ReasonString: text}
}

// A Disconnect is a client's DISCONNECT packet.
type Disconnect struct {
	Reason        Reason
	SessionExpiry *uint32 // nil if it stays as it was
}

// DecodeDisconnect decodes one.
func DecodeDisconnect(f Frame, version Version) (Disconnect, error) {
	s := scan(f, version)
	reason, found := s.optionalReason(inDisconnect)
	if err := s.end(); err != nil || !found.has(v5.PropSessionExpiryInterval) {
		return Disconnect{Reason: reason}, err
	}
	p := v5.Disconnect{Properties: new(v5.Properties)}
	err := unpack(f.Type, func() error { return p.Unpack(bytes.NewBuffer(f.Body)) })
	return Disconnect{reason, p.Properties.SessionExpiryInterval}, err
}

// CheckPingreq fails unless the frame is a sound PINGREQ.
func CheckPingreq(f Frame, version Version) error {
	s := scan(f, version)
	return s.end()
}

// AppendPingresp encodes a PINGRESP.
func AppendPingresp(b []byte) []byte { return append(b, byte(TypePingresp)<<4, 0) }

func append3(b []byte, p v3.ControlPacket) []byte {
	out := bytes.NewBuffer(b)
	_ = p.Write(out) // a Buffer does not fail
	return out.Bytes()
}

func append5(b []byte, p io.WriterTo) []byte {
	out := bytes.NewBuffer(b)
	_, _ = p.WriteTo(out) // a Buffer does not fail
	return out.Bytes()
}
