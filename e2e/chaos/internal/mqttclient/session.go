// Package mqttclient is a client's side of a persistent MQTT session, on Paho's packets.
//
// A check of exactly once is only as good as the client's record of packet IDs. Here that record is a Session, which
// does no I/O and outlives every connection. It follows the specification's second method for QoS 2: a message is
// handed over when it arrives, and its ID is kept until the PUBREL.
package mqttclient

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
)

// A Session is the state that a client keeps across its connections. The zero Session is a new one.
type Session struct {
	// ReuseIDs gives each message the lowest free packet ID, where others count up. A broker that remembers an ID for too long then loses a message.
	ReuseIDs bool

	lastID uint16
	// outgoing has the last packet sent for each unfinished message, a PUBLISH or a PUBREL, in the order of publishing.
	outgoing []Packet
	// incoming has the payloads that came at QoS 2 and have not been released, by packet ID.
	incoming map[uint16][]byte
}

// An Event is what a packet from the broker means.
type Event struct {
	// Reply, unless its type is 0, is to be sent. If it is not, the broker asks again on the next connection.
	Reply Packet
	// Arrived says that the packet is a message for the application.
	Arrived bool
	// Answered says that the broker has just taken or refused the message with the packet's ID.
	Answered bool
}

// Publish gives a message its packet ID, and returns the packet to send. Fewer than 65,535 may be unfinished.
func (s *Session) Publish(topic string, qos byte, payload []byte) Packet {
	if s.ReuseIDs {
		s.lastID = 0
	}
	for taken := true; taken; taken = s.find(s.lastID) >= 0 {
		s.lastID = s.lastID%math.MaxUint16 + 1
	}
	p := Packet{Type: Publish, ID: s.lastID, Topic: topic, QoS: qos, Payload: payload}
	s.outgoing = append(s.outgoing, p)
	return p
}

// Unfinished counts the published messages whose packet IDs are still in use.
func (s *Session) Unfinished() int { return len(s.outgoing) }

// Unreleased lists the packet IDs of received messages that wait for a PUBREL.
func (s *Session) Unreleased() []uint16 { return slices.Sorted(maps.Keys(s.incoming)) }

// Resume returns the packets that a new connection must send first.
func (s *Session) Resume() []Packet {
	packets := slices.Clone(s.outgoing)
	for i := range packets {
		packets[i].Duplicate = packets[i].Type == Publish
	}
	return packets
}

// Handle takes a PUBLISH, or one of the four packets that follow one. An error means that the broker has broken the protocol.
func (s *Session) Handle(p Packet) (Event, error) {
	switch p.Type {
	case Publish:
		return s.receive(p)
	case Pubrel:
		delete(s.incoming, p.ID)
		return Event{Reply: Packet{Type: Pubcomp, ID: p.ID}}, nil
	case Puback, Pubrec, Pubcomp:
		return s.advance(p)
	}
	return Event{}, fmt.Errorf("a %v came in the middle of a connection", p.Type)
}

func (s *Session) receive(p Packet) (Event, error) {
	held, known := s.incoming[p.ID]
	switch {
	case p.QoS == 0:
		return Event{Arrived: true}, nil
	case known && (p.QoS != 2 || !bytes.Equal(held, p.Payload)):
		return Event{}, fmt.Errorf("the packet ID %d came with %.12q, before its PUBREL for %.12q", p.ID, p.Payload, held)
	case p.QoS == 1:
		return Event{Arrived: true, Reply: Packet{Type: Puback, ID: p.ID}}, nil
	}
	if s.incoming == nil {
		s.incoming = map[uint16][]byte{}
	}
	s.incoming[p.ID] = p.Payload
	return Event{Arrived: !known, Reply: Packet{Type: Pubrec, ID: p.ID}}, nil
}

// advance takes an answer to an outgoing packet.
func (s *Session) advance(answer Packet) (Event, error) {
	i := s.find(answer.ID)
	if i < 0 || answer.Type != s.outgoing[i].answeredBy() {
		return Event{}, fmt.Errorf("a %v came for the packet ID %d, which waits for none", answer.Type, answer.ID)
	}
	if answer.Type == Pubrec && answer.Reason < firstError {
		s.outgoing[i] = Packet{Type: Pubrel, ID: answer.ID}
		return Event{Answered: true, Reply: s.outgoing[i]}, nil
	}
	s.outgoing = slices.Delete(s.outgoing, i, i+1)
	return Event{Answered: answer.Type != Pubcomp}, nil
}

func (s *Session) find(id uint16) int {
	return slices.IndexFunc(s.outgoing, func(p Packet) bool { return p.ID == id })
}

func (p Packet) answeredBy() Type {
	switch {
	case p.Type == Pubrel:
		return Pubcomp
	case p.QoS == 2:
		return Pubrec
	}
	return Puback
}
