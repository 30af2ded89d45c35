package packet

import (
	"bytes"
	"encoding/binary"

	v5 "github.com/eclipse/paho.golang/packets"
)

// A propertyList is where properties stand: in a packet of some Type, or in a will.
type propertyList uint16

const (
	inWill        propertyList = 1 << 0
	inConnect     propertyList = 1 << TypeConnect
	inPublish     propertyList = 1 << TypePublish
	inAck         propertyList = 1 << TypePuback
	inSubscribe   propertyList = 1 << TypeSubscribe
	inUnsubscribe propertyList = 1 << TypeUnsubscribe
	inDisconnect  propertyList = 1 << TypeDisconnect
	inAuth        propertyList = 1 << TypeAuth
	inMessage                  = inPublish | inWill
)

// A shape is the form of a property's value.
type shape uint8

const (
	flag shape = iota // a byte that is 0 or 1
	twoBytes
	fourBytes
	variable
	text
	topicName
	data
	pair
)

// clientProperties are those that a client may send, by identifier.
var clientProperties = [...]struct {
	in        propertyList
	shape     shape
	positive  bool
	forwarded bool // it reaches subscribers unchanged
}{
	v5.PropPayloadFormat:          {in: inMessage, shape: flag, forwarded: true},
	v5.PropMessageExpiry:          {in: inMessage, shape: fourBytes},
	v5.PropContentType:            {in: inMessage, shape: text, forwarded: true},
	v5.PropResponseTopic:          {in: inMessage, shape: topicName, forwarded: true},
	v5.PropCorrelationData:        {in: inMessage, shape: data, forwarded: true},
	v5.PropSubscriptionIdentifier: {in: inSubscribe, shape: variable, positive: true},
	v5.PropSessionExpiryInterval:  {in: inConnect | inDisconnect, shape: fourBytes},
	v5.PropAuthMethod:             {in: inConnect | inAuth, shape: text},
	v5.PropAuthData:               {in: inConnect | inAuth, shape: data},
	v5.PropRequestProblemInfo:     {in: inConnect, shape: flag},
	v5.PropWillDelayInterval:      {in: inWill, shape: fourBytes},
	v5.PropRequestResponseInfo:    {in: inConnect, shape: flag},
	v5.PropServerReference:        {in: inDisconnect, shape: text},
	v5.PropReasonString:           {in: inAck | inDisconnect | inAuth, shape: text},
	v5.PropReceiveMaximum:         {in: inConnect, shape: twoBytes, positive: true},
	v5.PropTopicAliasMaximum:      {in: inConnect, shape: twoBytes},
	v5.PropTopicAlias:             {in: inPublish, shape: twoBytes},
	v5.PropUser:                   {in: ^propertyList(0), shape: pair, forwarded: true},
	v5.PropMaximumPacketSize:      {in: inConnect, shape: fourBytes, positive: true},
}

// scanned is what the check of a property list finds.
type scanned struct {
	seen      uint64 // a bit for each identifier
	forwarded Properties
	expiry    uint32
	alias     uint16
}

func (p *scanned) has(id byte) bool { return p.seen&(1<<id) != 0 }

// properties checks a property list with its length, if the version has them.
func (s *scanner) properties(list propertyList) scanned {
	if s.version < V5 {
		return scanned{}
	}
	length := s.varint()
	if length > maxControlBytes {
		s.fail(PacketTooLarge, "its properties take %d bytes, and the limit is %d", length, maxControlBytes)
	}
	return s.propertiesIn(s.take(length), list)
}

func (s *scanner) propertiesIn(encoded []byte, list propertyList) (found scanned) {
	after := s.rest
	s.rest = encoded
	for len(s.rest) > 0 {
		start := s.rest
		id, number := s.property(list, &found)
		whole := start[:len(start)-len(s.rest)]
		switch {
		case s.err != nil:
			return scanned{}
		case id == v5.PropMessageExpiry:
			found.expiry = number
		case id == v5.PropTopicAlias:
			found.alias = uint16(number)
		case clientProperties[id].forwarded:
			found.forwarded = append(found.forwarded, whole...)
		}
	}
	s.rest = after
	return found
}

// property checks one, and returns its value if that is a number.
func (s *scanner) property(list propertyList, found *scanned) (id byte, number uint32) {
	id = byte(s.uint(1))
	if int(id) >= len(clientProperties) || clientProperties[id].in&list == 0 {
		s.fail(Malformed, "a client may not give it the property %#02x", id)
		return 0, 0
	}
	if found.has(id) && id != v5.PropUser {
		s.fail(ProtocolError, "it has the property %#02x twice", id)
	}
	found.seen |= 1 << id
	valid := true
	switch clientProperties[id].shape {
	case flag:
		valid = s.uint(1) <= 1
	case twoBytes:
		number = s.uint(2)
	case fourBytes:
		number = s.uint(4)
	case variable:
		number = uint32(s.varint())
	case text:
		s.text()
	case topicName:
		valid = ValidTopic(s.text())
	case data:
		s.binary()
	case pair:
		s.text()
		s.text()
	}
	if !valid || clientProperties[id].positive && number == 0 {
		s.fail(ProtocolError, "the property %#02x has a value that is not allowed", id)
	}
	return id, number
}

// Properties are those of a message that reach its subscribers unchanged, as the publisher encoded them.
type Properties []byte

// Check fails unless a PUBLISH could carry them, with nothing else among them.
func (p Properties) Check() error {
	s := scanner{of: TypePublish, version: V5}
	if found := s.propertiesIn(p, inPublish); len(found.forwarded) != len(p) {
		s.fail(Malformed, "it has a property that is not for subscribers")
	}
	return s.err
}

// A UserProperty is a name and a value.
type UserProperty = v5.User

// Metadata are the Properties that other protocols have a place for.
type Metadata struct {
	ContentType, ResponseTopic string
	CorrelationData            []byte
	User                       []UserProperty
}

// Metadata decodes properties that have been checked.
func (p Properties) Metadata() (Metadata, error) {
	var decoded v5.Properties
	counted := append(binary.AppendUvarint(nil, uint64(len(p))), p...)
	err := unpack(TypePublish, func() error { return decoded.Unpack(bytes.NewBuffer(counted), v5.PUBLISH) })
	return Metadata{decoded.ContentType, decoded.ResponseTopic, decoded.CorrelationData, decoded.User}, err
}

// Encode needs strings that are ValidText, a topic that is empty or a ValidTopic, and less than 64 KiB of correlation data.
func (m Metadata) Encode() Properties {
	p := v5.Properties{ContentType: m.ContentType, ResponseTopic: m.ResponseTopic, CorrelationData: m.CorrelationData, User: m.User}
	encoded, _ := p.Pack(v5.PUBLISH) // it fails only for a subscription identifier
	return encoded
}
