package mqtt

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/warrenmq/warren/mqtt/internal/packet"
)

// A client of version 5 writes and reads each packet itself.
type client struct {
	*tenant
	socket  net.Conn
	in      *bufio.Reader
	connack *v5.Connack
	lastID  uint16
	skipped []v5.Packet // that came while it waited for another type
}

func (v *tenant) dial(addr string) *client {
	v.Helper()
	socket, err := net.Dial("tcp", addr)
	must(v, err)
	v.Cleanup(func() { _ = socket.Close() })
	must(v, socket.SetDeadline(time.Now().Add(testTimeout)))
	return &client{tenant: v, socket: socket, in: bufio.NewReader(socket)}
}

type connectOption func(*v5.Connect)

// lasting resumes a session, and keeps it for an hour.
func lasting(p *v5.Connect) {
	p.CleanStart, p.Properties.SessionExpiryInterval = false, new(uint32(3600))
}

func window(n uint16) connectOption { return func(p *v5.Connect) { p.Properties.ReceiveMaximum = &n } }

func withWill(topic string, properties v5.Properties) connectOption {
	return func(p *v5.Connect) {
		p.WillFlag, p.WillTopic, p.WillMessage, p.WillQOS, p.WillProperties = true, topic, []byte("gone"), 1, &properties
	}
}

// try sends a CONNECT, and reads the answer.
func (v *tenant) try(addr, id string, options ...connectOption) *client {
	v.Helper()
	p := &v5.Connect{
		ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: id, CleanStart: true, Properties: new(v5.Properties),
		UsernameFlag: true, Username: v.name + ":" + v.name, PasswordFlag: true, Password: []byte(v.name),
	}
	for _, option := range options {
		option(p)
	}
	c := v.dial(addr)
	c.send(p)
	c.connack = receive[*v5.Connack](c)
	return c
}

func (v *tenant) connect(node int, id string, options ...connectOption) *client {
	v.Helper()
	c := v.try(v.nodes[node].addr, id, options...)
	if c.connack.ReasonCode != 0 {
		v.Fatalf("refused with %#x: %s", c.connack.ReasonCode, c.connack.Properties.ReasonString)
	}
	return c
}

func (c *client) send(packets ...v5.Packet) {
	c.Helper()
	out := bufio.NewWriterSize(c.socket, 64<<10)
	for _, p := range packets {
		_, err := p.WriteTo(out)
		must(c, err)
	}
	must(c, out.Flush())
}

func (c *client) write(data string) {
	c.Helper()
	_, err := io.WriteString(c.socket, data)
	must(c, err)
}

// receive returns the next packet of a type, and keeps the others for later.
func receive[P v5.Packet](c *client) P {
	c.Helper()
	for i := 0; ; i++ {
		if i == len(c.skipped) {
			next, err := v5.ReadPacket(c.in)
			if err != nil {
				c.Fatalf("waiting for a %T, after %v: %v", *new(P), c.skipped, err)
			}
			c.skipped = append(c.skipped, next.Content)
		}
		if p, ok := c.skipped[i].(P); ok {
			c.skipped = slices.Delete(c.skipped, i, i+1)
			return p
		}
	}
}

// ping returns when the node has read all that was sent, and fails if a packet has come that nobody expected.
func (c *client) ping() {
	c.Helper()
	c.send(new(v5.Pingreq))
	receive[*v5.Pingresp](c)
	if len(c.skipped) > 0 {
		c.Fatalf("unexpected: %v", c.skipped)
	}
}

func (c *client) expectEnd(reason packet.Reason) {
	c.Helper()
	p := receive[*v5.Disconnect](c)
	if p.ReasonCode != byte(reason) {
		c.Fatalf("disconnected with %#x, want %#x: %s", p.ReasonCode, reason, p.Properties.ReasonString)
	}
	c.expectBytes("")
}

// expectBytes reads to the end.
func (c *client) expectBytes(want string) {
	c.Helper()
	rest, err := io.ReadAll(c.in)
	must(c, err)
	equal(c, "the last bytes", fmt.Sprintf("%q", rest), fmt.Sprintf("%q", want))
	c.drop()
}

func (c *client) drop() { _ = c.socket.Close() }

func (c *client) disconnect() {
	c.Helper()
	c.send(&v5.Disconnect{Properties: new(v5.Properties)})
	_, _ = io.Copy(io.Discard, c.in)
}

func (c *client) nextID() uint16 {
	c.lastID++
	return c.lastID
}

func (c *client) subscribeWith(properties v5.Properties, options v5.SubOptions) packet.Reason {
	c.Helper()
	c.send(&v5.Subscribe{PacketID: c.nextID(), Properties: &properties, Subscriptions: []v5.SubOptions{options}})
	return packet.Reason(receive[*v5.Suback](c).Reasons[0])
}

func (c *client) subscribe(filter string, qos byte) *client {
	c.Helper()
	equal(c, "the answer to "+filter, c.subscribeWith(v5.Properties{}, v5.SubOptions{Topic: filter, QoS: qos}), packet.Reason(qos))
	return c
}

func (c *client) unsubscribe(filter string) packet.Reason {
	c.Helper()
	c.send(&v5.Unsubscribe{PacketID: c.nextID(), Properties: new(v5.Properties), Topics: []string{filter}})
	return packet.Reason(receive[*v5.Unsuback](c).Reasons[0])
}

func (c *client) message(topic, payload string, qos byte) *v5.Publish {
	p := &v5.Publish{Topic: topic, Payload: []byte(payload), QoS: qos, Properties: new(v5.Properties)}
	if qos > 0 {
		p.PacketID = c.nextID()
	}
	return p
}

// deliver takes a message through its whole exchange, and returns the first answer's reason.
func (c *client) deliver(p *v5.Publish) (reason packet.Reason) {
	c.Helper()
	c.send(p)
	switch p.QoS {
	case 1:
		reason = packet.Reason(receive[*v5.Puback](c).ReasonCode)
	case 2:
		if reason = packet.Reason(receive[*v5.Pubrec](c).ReasonCode); !reason.Failed() {
			equal(c, "PUBCOMP", c.release(p.PacketID), packet.Success)
		}
	}
	return reason
}

func (c *client) release(id uint16) packet.Reason {
	c.Helper()
	c.send(&v5.Pubrel{PacketID: id, Properties: new(v5.Properties)})
	return packet.Reason(receive[*v5.Pubcomp](c).ReasonCode)
}

func (c *client) publish(topic, payload string, qos byte) {
	c.Helper()
	if reason := c.deliver(c.message(topic, payload, qos)); reason.Failed() {
		c.Fatalf("%s is refused with %#x", topic, reason)
	}
}

func (c *client) retain(topic, payload string, qos byte) packet.Reason {
	c.Helper()
	p := c.message(topic, payload, qos)
	p.Retain = true
	return c.deliver(p)
}

// peek returns the next delivery, and does not acknowledge it.
func (c *client) peek(topic, payload string, qos byte) *v5.Publish {
	c.Helper()
	p := receive[*v5.Publish](c)
	equal(c, "the delivery", fmt.Sprintf("%s %.80q at %d", p.Topic, p.Payload, p.QoS), fmt.Sprintf("%s %.80q at %d", topic, payload, qos))
	return p
}

func (c *client) expect(topic, payload string, qos byte) *v5.Publish {
	c.Helper()
	p := c.peek(topic, payload, qos)
	c.ack(p)
	return p
}

func (c *client) ack(p *v5.Publish) {
	c.Helper()
	switch p.QoS {
	case 1:
		c.send(&v5.Puback{PacketID: p.PacketID, Properties: new(v5.Properties)})
	case 2:
		c.pubrec(p.PacketID)
		c.pubcomp(p.PacketID)
	}
}

func (c *client) pubrec(id uint16) {
	c.Helper()
	c.send(&v5.Pubrec{PacketID: id, Properties: new(v5.Properties)})
	equal(c, "PUBREL", receive[*v5.Pubrel](c).PacketID, id)
}

func (c *client) pubcomp(id uint16) {
	c.Helper()
	c.send(&v5.Pubcomp{PacketID: id, Properties: new(v5.Properties)})
}

func valueOf[T any](p *T) T { return *cmp.Or(p, new(T)) }
