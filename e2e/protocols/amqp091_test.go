//go:build unix

package protocols

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

var amqp091 = protocol{
	name: "AMQP 0-9-1", format: "AMQP 0-9-1", address: amqpAddr, open: openAMQP091, carries: everything,
	malformed: "\x01\x00\x00\x00\x00\x00\x04\x00\x0a\x00\x32!", // with no frame-end
	oversized: "\x01\x00\x01\x7f\xff\xff\xff",
}

type amqp091Client struct {
	connection *amqp.Connection
	channel    *amqp.Channel
	queueFor   func(key string) string
}

type anonymous struct{}

func (anonymous) Mechanism() string { return "ANONYMOUS" }
func (anonymous) Response() string  { return "" }

func openAMQP091(e *Env, n *testcluster.Node, conn net.Conn, l login) (client, error) {
	var mechanism amqp.Authentication = anonymous{}
	if l.user != "" {
		mechanism = &amqp.PlainAuth{Username: l.user, Password: l.password}
	}
	connection, err := amqp.Open(conn, amqp.Config{SASL: []amqp.Authentication{mechanism}, Vhost: l.vhost, Locale: "en_US"})
	if err != nil {
		return nil, err
	}
	channel, err := connection.Channel()
	if err != nil {
		return nil, err
	}
	return &amqp091Client{connection, channel, func(key string) string { return boundQueue(e, n, l, key) }}, channel.Confirm(false)
}

func (c *amqp091Client) close() { _ = c.connection.Close() }

func (c *amqp091Client) send(key string, m Msg) error {
	confirmation, err := c.channel.PublishWithDeferredConfirm("amq.topic", key, false, false, m)
	if err == nil && !confirmation.Wait() {
		err = errors.New("the message was not confirmed")
	}
	return err
}

func (c *amqp091Client) publish(key string, m message) error {
	p := Msg{
		Body: []byte(m.body), Priority: m.priority, ContentType: m.contentType, ContentEncoding: m.contentEncoding, Headers: Table{},
		MessageId: m.messageID, CorrelationId: m.correlationID, ReplyTo: m.replyTo, UserId: m.userID, AppId: m.appID, Type: m.kind,
	}
	if m.persistent {
		p.DeliveryMode = amqp.Persistent
	}
	if m.expiration != 0 {
		p.Expiration = strconv.FormatInt(m.expiration.Milliseconds(), 10)
	}
	if m.timestamp != 0 {
		p.Timestamp = time.Unix(m.timestamp, 0)
	}
	for name, value := range m.headers() {
		p.Headers[name] = value
	}
	return c.send(key, p)
}

func (c *amqp091Client) publishOriginal(key string) (string, error) {
	nested, body := Table{"short": int16(-1), "bytes": []byte{0, 0xff}, "list": []any{1.5, nil, true}}, []byte{0, 0xff}
	return originalOf091(nested, body), c.send(key, Msg{DeliveryMode: amqp.Persistent, Headers: Table{"nested": nested}, Body: body})
}

func originalOf091(nested Table, body []byte) string { return fmt.Sprintf("%#v %q", nested, body) }

func (c *amqp091Client) subscribe(key string) (<-chan delivery, error) {
	received, err := c.channel.Consume(c.queueFor(key), "", true, false, false, false, nil)
	if err != nil {
		return nil, err
	}
	deliveries := make(chan delivery, maxDeliveries)
	go func() {
		defer close(deliveries)
		for d := range received {
			deliveries <- from091(d)
		}
	}()
	return deliveries, nil
}

func from091(d amqp.Delivery) delivery {
	m := message{
		body: string(d.Body), persistent: d.DeliveryMode == amqp.Persistent, priority: d.Priority,
		contentType: d.ContentType, contentEncoding: d.ContentEncoding,
		messageID: d.MessageId, correlationID: d.CorrelationId, replyTo: d.ReplyTo, userID: d.UserId, appID: d.AppId, kind: d.Type,
	}
	m.expiration, _ = time.ParseDuration(d.Expiration + "ms")
	if !d.Timestamp.IsZero() {
		m.timestamp = d.Timestamp.Unix()
	}
	m.colour, _ = d.Headers[colourHeader].(string)
	m.origin, _ = d.Headers[originHeader].(string)
	m.replyTopic, _ = d.Headers[replyTopicHeader].(string)
	nested, _ := d.Headers["nested"].(Table)
	return delivery{m, d.RoutingKey, originalOf091(nested, d.Body)}
}
