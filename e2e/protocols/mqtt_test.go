//go:build unix

package protocols

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	paho3 "github.com/eclipse/paho.mqtt.golang"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

const (
	malformedMQTT = "\x32\x03\x00\x09a" // a PUBLISH that is shorter than its topic
	oversizedMQTT = "\x32\xff\xff\xff\x7f"
)

var mqtt3 = protocol{
	name: "MQTT 3.1.1", format: "MQTT", address: mqttAddr, open: openMQTT3, malformed: malformedMQTT, oversized: oversizedMQTT,
	carries: func(m message) message { return message{body: m.body, persistent: m.persistent} },
}

var mqtt5 = protocol{
	name: "MQTT 5", format: "MQTT", address: mqttAddr, open: openMQTT5, malformed: malformedMQTT, oversized: oversizedMQTT,
	carries: func(m message) message {
		return message{
			body: m.body, persistent: m.persistent, expiration: m.expiration, contentType: m.contentType, correlationID: m.correlationID,
			colour: m.colour, origin: m.origin, replyTopic: m.replyTopic,
		}
	},
}

func topicOf(key string) string { return strings.ReplaceAll(key, ".", "/") }

// keyOf is the inverse of topicOf. A topic that still has its dots gives no key that a test expects.
func keyOf(topic string) string { return strings.NewReplacer("/", ".", ".", "/").Replace(topic) }

func qosOf(m message) byte {
	if m.persistent {
		return 1
	}
	return 0
}

func (l login) mqttUser() string {
	if l.user == "" {
		return ""
	}
	return l.vhost + ":" + l.user
}

type mqtt3Client struct {
	paho       paho3.Client
	deliveries chan delivery
}

func openMQTT3(e *Env, _ *testcluster.Node, conn net.Conn, l login) (client, error) {
	const version311 = 4
	c := &mqtt3Client{deliveries: make(chan delivery, maxDeliveries)}
	c.paho = paho3.NewClient(paho3.NewClientOptions().
		AddBroker("tcp://" + conn.RemoteAddr().String()).
		SetCustomOpenConnectionFn(func(*url.URL, paho3.ClientOptions) (net.Conn, error) { return conn, nil }).
		SetProtocolVersion(version311).SetAutoReconnect(false).
		SetClientID(cmp.Or(l.session, e.Unique("device"))).SetCleanSession(l.session == "").
		SetUsername(l.mqttUser()).SetPassword(l.password).
		SetConnectionLostHandler(func(paho3.Client, error) { close(c.deliveries) }).
		SetDefaultPublishHandler(func(_ paho3.Client, m paho3.Message) {
			body := string(m.Payload())
			c.deliveries <- delivery{message{body: body, persistent: m.Qos() > 0}, keyOf(m.Topic()), body}
		}))
	return c, await(c.paho.Connect())
}

func await(token paho3.Token) error {
	if !token.WaitTimeout(lifetime) {
		return context.DeadlineExceeded
	}
	return token.Error()
}

func (c *mqtt3Client) close() { c.paho.Disconnect(uint(Patience.Milliseconds())) }

func (c *mqtt3Client) publish(key string, m message) error {
	return await(c.paho.Publish(topicOf(key), qosOf(m), false, m.body))
}

func (c *mqtt3Client) publishOriginal(key string) (string, error) {
	const body = "\x00\xff"
	return body, c.publish(key, message{body: body, persistent: true})
}

func (c *mqtt3Client) subscribe(key string) (<-chan delivery, error) {
	return c.deliveries, await(c.paho.Subscribe(topicOf(key), 1, nil))
}

type mqtt5Client struct {
	ctx        context.Context
	paho       *paho.Client
	deliveries chan delivery
}

func openMQTT5(e *Env, _ *testcluster.Node, conn net.Conn, l login) (client, error) {
	c := &mqtt5Client{ctx: e.Context(), deliveries: make(chan delivery, maxDeliveries)}
	receive := func(r paho.PublishReceived) (bool, error) {
		c.deliveries <- fromMQTT5(r.Packet)
		return true, nil
	}
	c.paho = paho.NewClient(paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(conn), PacketTimeout: lifetime, OnPublishReceived: []func(paho.PublishReceived) (bool, error){receive},
	})
	connect := &paho.Connect{
		ClientID: cmp.Or(l.session, e.Unique("device")), CleanStart: l.session == "",
		Username: l.mqttUser(), UsernameFlag: l.user != "", Password: []byte(l.password), PasswordFlag: l.user != "",
	}
	if l.session != "" {
		connect.Properties = &paho.ConnectProperties{SessionExpiryInterval: new(uint32(3600)), RequestProblemInfo: true}
	}
	if _, err := c.paho.Connect(c.ctx, connect); err != nil {
		return nil, err
	}
	go func() {
		<-c.paho.Done()
		close(c.deliveries)
	}()
	return c, nil
}

func (c *mqtt5Client) close() { _ = c.paho.Disconnect(&paho.Disconnect{}) }

func (c *mqtt5Client) publish(key string, m message) error {
	p := &paho.PublishProperties{ContentType: m.contentType, ResponseTopic: topicOf(m.replyTopic)}
	if m.correlationID != "" {
		p.CorrelationData = []byte(m.correlationID)
	}
	if m.expiration != 0 {
		p.MessageExpiry = new(uint32(m.expiration.Seconds()))
	}
	for name, value := range m.headers() {
		if name != replyTopicHeader {
			p.User.Add(name, value)
		}
	}
	return Err(c.paho.Publish(c.ctx, &paho.Publish{Topic: topicOf(key), QoS: qosOf(m), Properties: p, Payload: []byte(m.body)}))
}

func (c *mqtt5Client) publishOriginal(key string) (string, error) {
	publish := &paho.Publish{Topic: topicOf(key), QoS: 2, Payload: []byte("größe"), Properties: &paho.PublishProperties{
		PayloadFormat: new(byte(1)), ContentType: strings.Repeat("é", 200), ResponseTopic: "v1.2/replies", CorrelationData: []byte{0, 0xff},
		User: paho.UserProperties{{Key: "z", Value: "1"}, {Key: "a", Value: ""}, {Key: "z", Value: "2"}, {Key: strings.Repeat("k", 300), Value: "3"}},
	}}
	return fromMQTT5(publish).original, Err(c.paho.Publish(c.ctx, publish))
}

func (c *mqtt5Client) subscribe(key string) (<-chan delivery, error) {
	return c.deliveries, Err(c.paho.Subscribe(c.ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: topicOf(key), QoS: 2}}}))
}

func fromMQTT5(in *paho.Publish) delivery {
	p := in.Properties
	m := message{
		body: string(in.Payload), persistent: in.QoS > 0, contentType: p.ContentType, correlationID: string(p.CorrelationData),
		colour: p.User.Get(colourHeader), origin: p.User.Get(originHeader), replyTopic: keyOf(p.ResponseTopic),
	}
	if p.MessageExpiry != nil { // less the time that it has waited
		m.expiration = (time.Duration(*p.MessageExpiry) * time.Second).Round(time.Minute)
	}
	user := slices.DeleteFunc(slices.Clone(p.User), func(u paho.UserProperty) bool { return isDeathHeader(u.Key) })
	isText := p.PayloadFormat != nil && *p.PayloadFormat == 1
	original := fmt.Sprintf("%d %t %q %q %q %q %q", in.QoS, isText, p.ContentType, p.ResponseTopic, p.CorrelationData, user, in.Payload)
	return delivery{m, keyOf(in.Topic), original}
}

// isDeathHeader tells what the broker adds to a dead letter.
func isDeathHeader(name string) bool {
	return name == "x-death" || strings.HasPrefix(name, "x-first-death-") || strings.HasPrefix(name, "x-last-death-")
}
