package linkspec

import (
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/warrenmq/warren/internal/field"
)

// A Protocol is what one end of a shovel speaks.
type Protocol string

// The protocols. All URIs of a Local end are local, whatever host they name.
const (
	AMQP091 Protocol = "amqp091"
	Local   Protocol = "local"
	AMQP10  Protocol = "amqp10"
)

// A Shovel moves messages from a source to a destination.
type Shovel struct {
	Source      Source
	Destination Destination
	AckMode     AckMode
	// ReconnectDelay is 0 only if the value says so, which in RabbitMQ means never to reconnect.
	ReconnectDelay time.Duration
}

// An End is what a shovel's source and destination have in common.
type End struct {
	Protocol Protocol
	// URIs has at least one. Their default vhost is "/".
	URIs []URI
	// Address is set for AMQP10, and then nothing below is.
	Address string
	// Queue is declared with QueueArguments if it is missing, unless it is Predeclared. It is "" for an exchange.
	Queue          string
	QueueArguments field.Table
	Predeclared    bool
}

// A Source is where a shovel consumes: an Address, a Queue, or else an Exchange.
type Source struct {
	End
	Exchange, ExchangeKey string
	ConsumerArguments     field.Table
	ConsumerTag           string
	// Prefetch is 0 if it is not given.
	Prefetch    int
	DeleteAfter DeleteAfter
}

// DeleteAfter says when a shovel deletes itself. The zero value means never.
type DeleteAfter struct {
	// QueueLength is for after as many messages as the queue had when the shovel started.
	QueueLength bool
	// Count is a number of messages, which may be 0.
	Count *int64
}

// Never reports whether the shovel stays.
func (d DeleteAfter) Never() bool { return d == DeleteAfter{} }

// A Destination is where a shovel publishes.
type Destination struct {
	End
	// Exchange and ExchangeKey are nil where a message keeps its own. They do not count if there is a Queue.
	Exchange, ExchangeKey                 *string
	AddForwardHeaders, AddTimestampHeader bool
	PublishProperties                     Properties
	// These three are for AMQP10. The names in Properties are those of its properties section, such as content_type.
	Properties, ApplicationProperties, MessageAnnotations field.Table
}

// Properties take the place of a message's own, where they are not nil.
type Properties struct {
	ContentType, ContentEncoding, CorrelationID, ReplyTo, Expiration *string
	MessageID, Type, UserID, AppID, ClusterID                        *string
	DeliveryMode, Priority                                           *uint8
	Timestamp                                                        *time.Time
}

// ParseShovel reads the value of a shovel.
func ParseShovel(value json.RawMessage) (Shovel, error) {
	o := readObject(value)
	s := Shovel{
		Source: o.source(), Destination: o.destination(),
		AckMode: o.ackMode(OnConfirm), ReconnectDelay: o.reconnectDelay(DefaultReconnectDelay),
	}
	o.ignore("internal", "internal_owner") // they mark a shovel that a plugin of RabbitMQ has made
	if s.AckMode == NoAck && s.Source.DeleteAfter.Count != nil {
		o.fail("'src-delete-after' cannot be a number if 'ack-mode' is no-ack")
	}
	if err := o.finish(fmt.Sprintf("a shovel from %s to %s", s.Source.Protocol, s.Destination.Protocol)); err != nil {
		return Shovel{}, err
	}
	return s, nil
}

// end reads the keys that start with "src" or with "dest".
func (o *object) end(side string) End {
	e := End{Protocol: oneOf(o, side+"-protocol", AMQP091, AMQP091, Local, AMQP10), URIs: o.uris(side+"-uri", "/")}
	for i := range e.URIs {
		if e.Protocol == Local {
			e.URIs[i].Host = ""
		} else if e.Protocol == AMQP10 && e.URIs[i].Local() {
			o.fail("'%s-uri' needs a host for amqp10: use the protocol local for this cluster", side)
		}
	}
	if e.Protocol != AMQP10 {
		e.Queue, e.QueueArguments, e.Predeclared = o.name(side+"-queue"), o.table(side+"-queue-args"), o.flag(side+"-predeclared", false)
	} else if e.Address = o.text(side + "-address"); e.Address == "" {
		o.fail("'%s-address' is required for amqp10", side)
	}
	return e
}

func (o *object) source() Source {
	s := Source{
		End: o.end("src"), ConsumerTag: o.name("src-consumer-name"),
		Prefetch: o.prefetch(o.spelling("src-prefetch-count", "prefetch-count"), 0), DeleteAfter: o.deleteAfter(),
	}
	if s.Protocol == AMQP10 {
		if s.DeleteAfter.QueueLength {
			o.fail("'src-delete-after' cannot be queue-length for amqp10, which does not tell a queue's length")
		}
		return s
	}
	s.Exchange, s.ExchangeKey, s.ConsumerArguments = o.name("src-exchange"), o.name("src-exchange-key"), o.table("src-consumer-args")
	switch {
	case s.Queue == "" && s.Exchange == "":
		o.fail("'src-queue' or 'src-exchange' is required")
	case s.Queue != "" && s.Exchange != "":
		o.fail("only one of 'src-queue' and 'src-exchange' may be given")
	}
	return s
}

func (o *object) deleteAfter() (d DeleteAfter) {
	take(o, o.spelling("src-delete-after", "delete-after"), "never, queue-length or a number of messages", func(v field.Value) bool {
		if n, isInteger := v.Int(); isInteger {
			d.Count = &n
			return n >= 0
		}
		word, _ := v.Text()
		d.QueueLength = word == "queue-length"
		return d.QueueLength || word == "never"
	})
	return d
}

func (o *object) destination() Destination {
	d := Destination{
		End:                o.end("dest"),
		AddForwardHeaders:  o.flag(o.spelling("dest-add-forward-headers", "add-forward-headers"), false),
		AddTimestampHeader: o.flag(o.spelling("dest-add-timestamp-header", "add-timestamp-header"), false),
	}
	if d.Protocol == AMQP10 {
		d.Properties, d.ApplicationProperties = o.table("dest-properties"), o.table("dest-application-properties")
		d.MessageAnnotations = o.table("dest-message-annotations")
		return d
	}
	d.Exchange, d.ExchangeKey = o.optionalName("dest-exchange"), o.optionalName("dest-exchange-key")
	d.PublishProperties = o.properties(o.spelling("dest-publish-properties", "publish-properties"))
	if d.Queue != "" && valueOr(d.Exchange, "") != "" {
		o.fail("only one of 'dest-queue' and 'dest-exchange' may be given")
	}
	return d
}

func (o *object) properties(key string) Properties {
	text, _ := o.table(key).MarshalJSON() // it never fails
	inner := readObject(text)
	octet := func(key string, least, most int64) *uint8 {
		if n := inner.integer(key, least, most); n != nil {
			return new(uint8(*n))
		}
		return nil
	}
	name := inner.optionalName
	p := Properties{
		ContentType: name("content_type"), ContentEncoding: name("content_encoding"), CorrelationID: name("correlation_id"),
		ReplyTo: name("reply_to"), Expiration: name("expiration"), MessageID: name("message_id"), Type: name("type"),
		UserID: name("user_id"), AppID: name("app_id"), ClusterID: name("cluster_id"),
		DeliveryMode: octet("delivery_mode", 1, 2), Priority: octet("priority", 0, math.MaxUint8),
	}
	if seconds := inner.integer("timestamp", 0, math.MaxInt64); seconds != nil {
		p.Timestamp = new(time.Unix(*seconds, 0))
	}
	if err := inner.finish("a message's properties"); err != nil {
		o.fail("in '%s', %v", key, err)
	}
	return p
}
