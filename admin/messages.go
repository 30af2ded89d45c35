package admin

import (
	"cmp"
	"context"
	"encoding/base64"
	"unicode/utf8"

	"github.com/warrenmq/warren/audit"
	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/session"
)

// messageHandlers publish, get and browse messages, and act on those in a queue.
type messageHandlers struct {
	stats           clusterStats
	sessions        callerSessions
	alarms          *alarm.Monitor
	audit           *audit.Recorder
	maxMessageBytes int
}

// Limits of one request for messages. It ends early, with at least one, when the bodies reach maxGetBytes.
const (
	maxGetMessages = 10_000
	maxGetBytes    = 16 << 20
)

// publish answers when every queue has committed the message. For a decision, a 404 is about its ID.
func (h messageHandlers) publish(c *call) error {
	if session.IsDecision(c.name()) {
		return h.publishAndWait(c)
	}
	return withAbsent("exchange_not_found", h.publishAndWait)(c)
}

func (h messageHandlers) publishAndWait(c *call) error {
	m, err := h.readPublication(c)
	if err != nil {
		return err
	}
	if alarms := h.alarms.Raised(); len(alarms) > 0 && !session.IsDecision(c.name()) {
		return unavailable("publishing is blocked: node '%s' is low on %s", alarms[0].Node, alarms[0].Resource)
	}
	return h.sessions.with(c, func(s *session.Session) error {
		var watch *duplicateWatch
		if c.flag("duplicates") {
			watch = watchDuplicates(c, h.stats, m)
		}
		receipt, err := s.Publish(c.ctx, *m, session.PublishOptions{})
		if err != nil {
			return err
		}
		if receipt.Refused {
			return badRequest("a queue refused the message: it is full, or gone with its node")
		}
		return send(c, struct {
			Routed bool `json:"routed"`
			*duplicates
		}{receipt.Routed, watch.result(c)})
	})
}

func (h messageHandlers) readPublication(c *call) (*message.Message, error) {
	spec, err := read[struct {
		RoutingKey *string    `json:"routing_key"`
		Properties properties `json:"properties"`
		Payload    *string    `json:"payload"`
		Encoding   string     `json:"payload_encoding"`
	}](c)
	switch {
	case err != nil:
		return nil, err
	case spec.Payload == nil:
		return nil, missing("payload")
	case spec.RoutingKey == nil:
		return nil, missing("routing_key")
	}
	m := new(message.Message)
	*m, err = newEnvelope(c, *spec.RoutingKey, &spec.Properties, new(message.Properties))
	if err != nil {
		return nil, err
	}
	switch spec.Encoding {
	case "string", "":
		m.Body = []byte(*spec.Payload)
	case "base64":
		m.Body, err = base64.StdEncoding.DecodeString(*spec.Payload)
		if err != nil {
			return nil, badRequest("payload is not base64: %v", err)
		}
	default:
		return nil, badRequest("payload_encoding must be string or base64, not %.40q", spec.Encoding)
	}
	if len(m.Body) > h.maxMessageBytes {
		return nil, badRequest("message size %d is larger than configured max size %d", len(m.Body), h.maxMessageBytes)
	}
	return m, nil
}

// newEnvelope checks and makes all but the body of a message for the path's exchange, and parses its properties into parsed.
func newEnvelope(c *call, key string, given *properties, parsed *message.Properties) (message.Message, error) {
	m := message.Message{Exchange: []byte(exchangeName(c.name())), RoutingKey: []byte(key), Properties: given.Append(nil)}
	if len(key) > maxShortString {
		return m, badRequest("routing_key is longer than %d bytes", maxShortString)
	}
	if len(m.Properties) > maxPropertiesBytes {
		return m, badRequest("the properties take %d bytes, and a frame holds %d", len(m.Properties), maxPropertiesBytes)
	}
	if err := parsed.Parse(m.Properties); err != nil {
		return m, badRequest("properties: %v", err)
	}
	return m, nil
}

// content is what a publisher sent, with a body that may have been cut.
type content struct {
	Protocol     string     `json:"protocol"`
	Exchange     string     `json:"exchange"`
	RoutingKey   string     `json:"routing_key"`
	Properties   properties `json:"properties"`
	Payload      string     `json:"payload"`
	PayloadBytes int        `json:"payload_bytes"`
	Encoding     string     `json:"payload_encoding"`
}

func newContent(m *message.Message, bodyBytes int, inBase64 bool) (content, error) {
	c := content{Protocol: m.Format.String(), Exchange: string(m.Exchange), RoutingKey: string(m.RoutingKey), PayloadBytes: bodyBytes}
	if !inBase64 && utf8.Valid(m.Body) {
		c.Payload, c.Encoding = string(m.Body), "string"
	} else {
		c.Payload, c.Encoding = base64.StdEncoding.EncodeToString(m.Body), "base64"
	}
	err := c.Properties.Parse(m.ForAMQP091().Properties)
	return c, err
}

type fetchedMessage struct {
	content
	Redelivered  bool   `json:"redelivered"`
	MessageCount uint32 `json:"message_count"`
}

// The modes that requeue are how tools look into a queue, so they are no failed delivery.
var ackModes = map[string]quorum.Outcome{
	"ack_requeue_true": quorum.Peek, "ack_requeue_false": quorum.Ack,
	"reject_requeue_true": quorum.Peek, "reject_requeue_false": quorum.Reject,
}

type getSpec struct {
	Count    integer  `json:"count"`
	AckMode  string   `json:"ackmode"`
	Encoding string   `json:"encoding"`
	Truncate *integer `json:"truncate"`
}

func (spec *getSpec) check() error {
	switch _, known := ackModes[spec.AckMode]; {
	case !known:
		return badRequest("ackmode must be ack_requeue_true, ack_requeue_false, reject_requeue_true or reject_requeue_false")
	case spec.Count < 1 || spec.Count > maxGetMessages:
		return badRequest("count must be from 1 to %d", maxGetMessages)
	case cmp.Or(spec.Encoding, "auto") != "auto" && spec.Encoding != "base64":
		return badRequest("encoding must be auto or base64, not %.40q", spec.Encoding)
	case spec.Truncate != nil && *spec.Truncate < 0:
		return badRequest("truncate cannot be negative")
	}
	return nil
}

func (spec *getSpec) describe(d *quorum.Delivery, remaining uint32) (fetchedMessage, error) {
	m := d.Message
	if spec.Truncate != nil {
		m.Body = m.Body[:min(int64(len(m.Body)), int64(*spec.Truncate))]
	}
	shown, err := newContent(&m, len(d.Message.Body), spec.Encoding == "base64")
	return fetchedMessage{shown, d.Redelivered, remaining}, err
}

// get holds each message until it has them all, so that a requeued one is not taken twice.
func (h messageHandlers) get(c *call) error {
	spec, err := read[getSpec](c)
	if err == nil {
		err = spec.check()
	}
	if err != nil {
		return err
	}
	return h.sessions.with(c, func(s *session.Session) error {
		messages, tickets, err := fetchMessages(c, s, &spec)
		if err != nil { // nobody has seen them
			s.Settle(quorum.Release, tickets)
			return err
		}
		s.Sent(tickets)
		settle := func(outcome quorum.Outcome) {
			s.Settle(outcome, tickets)
			ctx, cancel := context.WithTimeout(c.r.Context(), callTimeout)
			defer cancel()
			_ = s.Drain(ctx) // only so that the client's next request sees the outcome
		}
		outcome := ackModes[spec.AckMode]
		if outcome == quorum.Peek {
			settle(outcome)
			return send(c, messages)
		}
		// A message is destroyed only once the whole answer has left, so a client that is gone or cut off loses none.
		err = send(c, messages)
		if !c.w.flushWhole() {
			outcome = quorum.Peek
		}
		settle(outcome)
		return err
	})
}

func fetchMessages(c *call, s *session.Session, spec *getSpec) (messages []fetchedMessage, tickets []quorum.Ticket, err error) {
	messages = []fetchedMessage{}
	for bytes := 0; len(messages) < int(spec.Count) && bytes < maxGetBytes; {
		d, remaining, ok, err := s.Get(c.ctx, c.name(), false)
		if !ok || err != nil {
			return messages, tickets, err
		}
		tickets = append(tickets, d.Ticket)
		m, err := spec.describe(&d, remaining)
		if err != nil {
			return nil, tickets, err
		}
		messages, bytes = append(messages, m), bytes+len(m.Payload)+len(d.Message.Properties)
	}
	return messages, tickets, nil
}
