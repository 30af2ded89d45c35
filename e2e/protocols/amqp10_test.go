//go:build unix

package protocols

import (
	"bytes"
	"context"
	"encoding/binary"
	"net"
	"strings"
	"sync"
	"time"

	amqp "github.com/Azure/go-amqp"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

var amqp10 = protocol{
	name: "AMQP 1.0", format: "AMQP 1.0", address: amqpAddr, open: openAMQP10, carries: everything,
	malformed: "\x00\x00\x00\x0c\x02\x00\x00\x00\x00\x53\x11\xff", // a begin whose fields are of no type
	oversized: "\x7f\xff\xff\xff\x02\x00\x00\x00",
}

const (
	queuesPrefix   = "/queues/"
	typeAnnotation = "x-basic-type"
	// defaultPriority stands for none.
	defaultPriority = 4
)

type amqp10Client struct {
	ctx        context.Context
	wire       *recorder
	connection *amqp.Conn
	session    *amqp.Session
	queueFor   func(key string) string
}

func openAMQP10(e *Env, n *testcluster.Node, conn net.Conn, l login) (_ client, err error) {
	c := &amqp10Client{ctx: e.Context(), wire: &recorder{Conn: conn}, queueFor: func(key string) string { return boundQueue(e, n, l, key) }}
	options := &amqp.ConnOptions{HostName: "vhost:" + l.vhost, SASLType: amqp.SASLTypeAnonymous()}
	if l.user != "" {
		options.SASLType = amqp.SASLTypePlain(l.user, l.password)
	}
	if c.connection, err = amqp.NewConn(c.ctx, c.wire, options); err != nil {
		return nil, err
	}
	c.session, err = c.connection.NewSession(c.ctx, nil)
	return c, err
}

func (c *amqp10Client) close() { _ = c.connection.Close() }

func (c *amqp10Client) send(key string, m *amqp.Message) error {
	sender, err := c.session.NewSender(c.ctx, "/exchanges/amq.topic/"+key, nil)
	if err != nil {
		return err
	}
	return sender.Send(c.ctx, m, nil)
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func orEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}

func (c *amqp10Client) publish(key string, m message) error {
	p := &amqp.MessageProperties{ContentType: optional(m.contentType), ContentEncoding: optional(m.contentEncoding), GroupID: optional(m.appID)}
	out := &amqp.Message{
		Header: &amqp.MessageHeader{Durable: m.persistent, Priority: defaultPriority, TTL: m.expiration}, Annotations: amqp.Annotations{},
		Properties: p, ApplicationProperties: map[string]any{}, Data: [][]byte{[]byte(m.body)},
	}
	if m.priority != 0 {
		out.Header.Priority = m.priority
	}
	if m.messageID != "" {
		p.MessageID = m.messageID
	}
	if m.correlationID != "" {
		p.CorrelationID = m.correlationID
	}
	if m.userID != "" {
		p.UserID = []byte(m.userID)
	}
	if m.replyTo != "" {
		p.ReplyTo = new(queuesPrefix + m.replyTo)
	}
	if m.timestamp != 0 {
		p.CreationTime = new(time.Unix(m.timestamp, 0))
	}
	if m.kind != "" {
		out.Annotations[typeAnnotation] = m.kind
	}
	for name, value := range m.headers() {
		if strings.HasPrefix(name, "x-") {
			out.Annotations[name] = value
		} else {
			out.ApplicationProperties[name] = value
		}
	}
	return c.send(key, out)
}

func (c *amqp10Client) publishOriginal(key string) (string, error) {
	err := c.send(key, &amqp.Message{
		Header: &amqp.MessageHeader{Durable: true, Priority: defaultPriority},
		Properties: &amqp.MessageProperties{
			MessageID: amqp.UUID{1, 2, 3}, CorrelationID: uint64(7), To: new("the depot"), Subject: new("a parcel"),
			CreationTime: new(time.UnixMilli(1_700_000_000_123)), GroupID: new("north"), GroupSequence: new(uint32(3)), ReplyToGroupID: new("south"),
		},
		ApplicationProperties: map[string]any{"byte": uint8(1), "ulong": uint64(1 << 63), "uuid": amqp.UUID{4}, "null": nil},
		Value:                 map[string]any{"sizes": []int32{1, 2}, "fragile": true},
		Footer:                amqp.Annotations{"x-checksum": []byte{0, 0xff}},
	})
	return c.wire.lastSent(), err
}

func (c *amqp10Client) subscribe(key string) (<-chan delivery, error) {
	receiver, err := c.session.NewReceiver(c.ctx, queuesPrefix+c.queueFor(key), nil)
	if err != nil {
		return nil, err
	}
	deliveries := make(chan delivery, maxDeliveries)
	go func() {
		defer close(deliveries)
		for {
			m, err := receiver.Receive(c.ctx, nil)
			if err != nil {
				return
			}
			key, _ := m.Annotations["x-routing-key"].(string)
			d := delivery{from10(m), key, c.wire.lastReceived()}
			if receiver.AcceptMessage(c.ctx, m) != nil {
				return
			}
			deliveries <- d
		}
	}()
	return deliveries, nil
}

func from10(in *amqp.Message) message {
	m := message{body: string(bytes.Join(in.Data, nil))}
	if h := in.Header; h != nil {
		m.persistent, m.expiration = h.Durable, h.TTL
		if h.Priority != defaultPriority {
			m.priority = h.Priority
		}
	}
	if p := in.Properties; p != nil {
		m.contentType, m.contentEncoding, m.appID, m.userID = orEmpty(p.ContentType), orEmpty(p.ContentEncoding), orEmpty(p.GroupID), string(p.UserID)
		m.messageID, _ = p.MessageID.(string)
		m.correlationID, _ = p.CorrelationID.(string)
		if queue, ok := strings.CutPrefix(orEmpty(p.ReplyTo), queuesPrefix); ok {
			m.replyTo = queue
		}
		if p.CreationTime != nil {
			m.timestamp = p.CreationTime.Unix()
		}
	}
	m.kind, _ = in.Annotations[typeAnnotation].(string)
	m.origin, _ = in.Annotations[originHeader].(string)
	m.replyTopic, _ = in.Annotations[replyTopicHeader].(string)
	m.colour, _ = in.ApplicationProperties[colourHeader].(string)
	return m
}

// A recorder keeps a connection's bytes, since the library shows only decoded messages.
type recorder struct {
	net.Conn
	mu             sync.Mutex
	sent, received []byte
}

func (r *recorder) Read(p []byte) (int, error) {
	n, err := r.Conn.Read(p)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.received = append(r.received, p[:n]...)
	return n, err
}

func (r *recorder) Write(p []byte) (int, error) {
	r.mu.Lock()
	r.sent = append(r.sent, p...)
	r.mu.Unlock()
	return r.Conn.Write(p)
}

func (r *recorder) lastSent() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return lastBareMessage(r.sent)
}

func (r *recorder) lastReceived() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return lastBareMessage(r.received)
}

// lastBareMessage returns the last transfer frame of a stream, from its message's properties on.
func lastBareMessage(stream []byte) (bare string) {
	const headerBytes, transfer, properties = 8, "\x00\x53\x14", "\x00\x53\x73"
	for len(stream) >= headerBytes {
		size := int(binary.BigEndian.Uint32(stream))
		if bytes.HasPrefix(stream, []byte("AMQP")) {
			size = headerBytes
		}
		if size > len(stream) {
			break
		}
		if body := string(stream[headerBytes:size]); strings.HasPrefix(body, transfer) {
			_, bare, _ = strings.Cut(body, properties)
		}
		stream = stream[size:]
	}
	return bare
}
