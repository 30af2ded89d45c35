package mqtt

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/mqtt/internal/packet"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/session/mqttstate"
)

// maxTransactionMessages keeps a transaction within its size, even if each message goes to as many queues as it can span.
const maxTransactionMessages = 64

// A publisher handles a client's PUBLISH and PUBREL packets. It is a part of the reader.
type publisher struct {
	conn      *connection
	converter converter
	aliases   map[uint16][]byte

	// held are the steps that wait for the next flush: one that needs a commit, and all that follow it. No
	// message outside the transaction follows a step within it.
	held          []step
	inTransaction bool // one of them is
	transacted    int  // the messages that are
}

// A step is what one packet asks for.
type step struct {
	answer        answer           // of type 0 at QoS 0
	message       *message.Message // nil if there is only the answer
	retained      *retention       // nil unless the message is to be retained
	inTransaction bool
}

// A retention is a message on its way into the store of retained messages.
type retention struct {
	topic  string
	commit mqttstate.Commit
}

var answerTypes = [3]packet.Type{1: packet.TypePuback, 2: packet.TypePubrec}

// needsTransaction reports whether a message's packet ID must be stored in one commit with it.
func (p *publisher) needsTransaction(qos uint8) bool { return qos == 2 && p.conn.durable }

// mustFlushBefore reports whether a message would overtake the transaction, or make it too large.
func (p *publisher) mustFlushBefore(qos uint8) bool {
	return p.inTransaction && !p.needsTransaction(qos) || p.transacted >= maxTransactionMessages
}

func (p *publisher) handlePublish(batch *session.Batch, publish *packet.Publish) error {
	c := p.conn
	if err := p.resolveAlias(publish); err != nil {
		return err
	}
	if size, limit := len(publish.Payload), c.server.sessions.Limits().MaxMessageBytes; size > limit {
		return packet.Errorf(packet.PacketTooLarge, "message size %d is larger than configured max size %d", size, limit)
	}
	s := step{answer: answer{Ack: packet.Ack{Type: answerTypes[publish.QoS], PacketID: publish.PacketID}}}
	if publish.QoS == 2 {
		isNew, unreleased := c.inbound.receive(publish.PacketID)
		if !isNew {
			return p.take(&s)
		}
		if unreleased > receiveMaximum && c.version == packet.V5 {
			c.inbound.release(publish.PacketID)
			return packet.Errorf(packet.ReceiveMaximumExceeded, "the client has more than %d messages of QoS 2 unfinished", receiveMaximum)
		}
	}
	m, err := p.convert(publish)
	if err == nil && publish.Retain {
		s.retained, err = p.retain(&publish.Message, &m)
	}
	switch {
	case err != nil:
		if err := p.refuse(&s, err); err != nil {
			return err
		}
		return p.take(&s)
	case len(p.held) == 0 && !publish.Retain && !p.needsTransaction(publish.QoS):
		if err := p.send(batch, &s, &m); err != nil {
			return err
		}
		return p.owe(s.answer)
	}
	p.converter = converter{} // the message keeps its buffers
	s.message, s.inTransaction = new(m), p.needsTransaction(publish.QoS)
	p.hold(&s)
	return nil
}

func (p *publisher) resolveAlias(publish *packet.Publish) error {
	alias, limit := publish.TopicAlias, p.conn.server.config.TopicAliasMax
	switch {
	case alias == 0:
	case int(alias) > limit:
		return packet.Errorf(packet.TopicAliasInvalid, "the topic alias %d is above the maximum of %d", alias, limit)
	case len(publish.Topic) > 0:
		if p.aliases == nil {
			p.aliases = map[uint16][]byte{}
		}
		p.aliases[alias] = bytes.Clone(publish.Topic[:min(len(publish.Topic), maxTopicBytes+1)]) // enough to be refused
	case p.aliases[alias] == nil:
		return packet.Errorf(packet.ProtocolError, "the topic alias %d has not been given a topic", alias)
	default:
		publish.Topic = p.aliases[alias]
	}
	return nil
}

func (p *publisher) convert(publish *packet.Publish) (message.Message, error) {
	c, published := p.conn, publication{Message: publish.Message}
	if publish.Expires {
		published.receivedAt = c.server.state.Now().UnixMilli()
	}
	if c.subscriptions.anyNoLocal() {
		published.publisher = []byte(c.clientID)
	}
	return p.converter.toBroker(c.server.exchange, &published)
}

// retain begins to store a message. It is routed only after that, so a new subscriber gets it one way or the other.
func (p *publisher) retain(given *packet.Message, m *message.Message) (*retention, error) {
	c := p.conn
	if err := c.mayPublish(given.Topic); err != nil {
		return nil, err
	}
	retained := mqttstate.Retained{Topic: string(given.Topic), Message: *m, QoS: given.QoS}
	if given.Expires {
		retained.Expires = c.server.state.Now().Add(time.Duration(given.Expiry) * time.Second)
	}
	return &retention{retained.Topic, c.server.state.Retain(c.Context(), c.vhost, retained)}, nil
}

// mayPublish checks the rights that routing would.
func (c *connection) mayPublish(topic []byte) error {
	for _, key := range [][]byte{appendRoutingKey(nil, topic), swapSeparators(topic)} {
		if err := c.Session().MayPublish(c.server.config.Exchange, string(key)); err != nil {
			return err
		}
	}
	return nil
}

func (p *publisher) handlePubrel(f packet.Frame) error {
	c := p.conn
	pubrel, err := packet.DecodeAck(f, c.version)
	if err != nil {
		return err
	}
	s := step{answer: answer{Ack: packet.Ack{Type: packet.TypePubcomp, PacketID: pubrel.PacketID}}}
	switch known := c.inbound.release(pubrel.PacketID); {
	case known:
		s.inTransaction = c.durable
	case c.claim.Present:
		// Its PUBCOMP was lost with an earlier connection. MQTT.js would take any code but success for a failed publish.
	default:
		s.answer.Reason = packet.PacketIDNotFound
	}
	return p.take(&s)
}

// take sees to a step that has only an answer.
func (p *publisher) take(s *step) error {
	if len(p.held) == 0 && !s.inTransaction {
		return p.owe(s.answer)
	}
	p.hold(s)
	return nil
}

func (p *publisher) hold(s *step) {
	p.held = append(p.held, *s)
	p.inTransaction = p.inTransaction || s.inTransaction
	if s.inTransaction && s.message != nil {
		p.transacted++
	}
}

// send routes a step's message, and completes its answer.
func (p *publisher) send(batch *session.Batch, s *step, m *message.Message) error {
	c := p.conn
	confirmed, tag := s.answer.Type != 0 && !s.inTransaction, c.channel.NextConfirmTag()
	receipt, err := c.Session().Publish(c.Context(), *m, session.PublishOptions{Channel: c.channel, Batch: batch, Unconfirmed: !confirmed})
	switch {
	case !c.channel.Open(): // it may have dropped the message
		<-c.Context().Done() // Failed is about to give the cause
		return context.Cause(c.Context())
	case err != nil && c.channel.NextConfirmTag() != tag: // it may be on its way
		return err
	case err != nil:
		return p.refuse(s, err)
	}
	if confirmed {
		s.answer.confirmTag = tag
	}
	if !receipt.Routed {
		s.answer.Reason = packet.NoMatchingSubscribers
	}
	return nil
}

// refuse makes a step's answer say why its message is not taken. It returns the error if no answer can.
func (p *publisher) refuse(s *step, err error) error {
	c := p.conn
	if s.answer.Type == packet.TypePubrec {
		c.inbound.release(s.answer.PacketID)
	}
	reason, ok := reasonToGoOn(err)
	if !ok || c.version < packet.V5 || s.answer.Type == 0 {
		return err
	}
	c.Record(incident.Channel, err)
	s.answer.Reason, s.message = reason, nil
	return nil
}

func (p *publisher) owe(a answer) error {
	if a.Type == 0 {
		return nil
	}
	due, err := p.conn.inbound.owe(a)
	if due {
		p.conn.Outbox.Wake()
	}
	return err
}

// flush carries out the held steps, and commits the journal's changes with those that are in the transaction.
func (p *publisher) flush(batch *session.Batch, j *journal) error {
	held := p.held
	p.held, p.inTransaction, p.transacted = nil, false, 0
	first := slices.IndexFunc(held, func(s step) bool { return s.inTransaction })
	if first < 0 {
		first = len(held)
	}
	for i := range held[:first] {
		if err := p.carryOut(batch, &held[i]); err != nil {
			return err
		}
		if err := p.owe(held[i].answer); err != nil {
			return err
		}
	}
	batch.Flush()
	transaction := held[first:]
	err := j.commit(len(transaction) > 0, func() error {
		for i := range transaction {
			if err := p.carryOut(batch, &transaction[i]); err != nil {
				return err
			}
		}
		return nil
	})
	for i := 0; i < len(transaction) && err == nil; i++ {
		err = p.owe(transaction[i].answer)
	}
	return err
}

func (p *publisher) carryOut(batch *session.Batch, s *step) error {
	if s.retained != nil {
		if err := p.awaitRetention(s); err != nil {
			return err
		}
	}
	if s.message == nil {
		return nil
	}
	return p.send(batch, s, s.message)
}

// awaitRetention refuses a message that the store has refused. At QoS 0 the publisher could not be told, so there
// the subscribers still get it, and the topic only loses the message that it was to replace.
func (p *publisher) awaitRetention(s *step) error {
	c := p.conn
	err := s.retained.commit.Wait(c.Context())
	if err == nil {
		return nil
	}
	if _, ok := reasonToGoOn(err); !ok || s.answer.Type != 0 {
		return p.refuse(s, err)
	}
	c.Record(incident.Channel, err)
	return c.server.state.Retain(c.Context(), c.vhost, mqttstate.Retained{Topic: s.retained.topic}).Wait(c.Context())
}
