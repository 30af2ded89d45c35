package amqp

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"time"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/compat"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/reply"
)

const (
	// handshakeTimeout and handshakeFrameMax bound what a stranger can cost.
	handshakeTimeout  = 10 * time.Second
	handshakeFrameMax = 8192

	offeredChannelMax       = 2047
	offeredFrameMax         = wire.MaxFrameMax
	offeredHeartbeatSeconds = 60
)

var (
	errProtocol = errors.New("the client does not speak AMQP 0-9-1")
	errTLS      = errors.New("the TLS handshake failed")
)

var capabilities = []string{
	"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify", "connection.blocked",
	"consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to",
}

// handshake takes the connection from its first byte to open-ok. The writer has not started yet.
func (c *connection) handshake() error {
	for _, step := range []func() error{c.secure, c.greet, c.logIn, c.tune, c.open} {
		if err := step(); err != nil {
			return err
		}
	}
	return c.socket.SetWriteDeadline(time.Time{})
}

func (c *connection) secure() error {
	socket, ok := c.socket.(*tls.Conn)
	if !ok {
		return nil
	}
	switch err := socket.Handshake(); {
	case errors.Is(err, io.EOF): // a probe of the port
		return err
	case err != nil:
		return fmt.Errorf("%w: %w", errTLS, err)
	}
	c.encryption = describeTLS(socket.ConnectionState())
	return nil
}

func (c *connection) greet() error {
	size := len(wire.ProtocolHeader)
	for len(c.in.Unread()) < size {
		if err := c.in.Fill(c); err != nil {
			return err
		}
	}
	if string(c.in.Unread()[:size]) != wire.ProtocolHeader {
		_, _ = c.socket.Write([]byte(wire.ProtocolHeader))
		return errProtocol
	}
	c.in.Skip(size)
	c.greeted = true
	return c.say(&wire.ConnectionStart{Minor: 9, Properties: c.server.properties(), Mechanisms: c.mechanisms(), Locales: "en_US"})
}

func (s *Server) properties() field.Table {
	var offered field.Table
	for _, name := range capabilities {
		offered = append(offered, field.Entry{Name: name, Value: field.Bool(true)})
	}
	return field.Table{
		{Name: "capabilities", Value: field.Nested(offered)},
		{Name: "cluster_name", Value: field.String(s.config.Node.ClusterName())},
		{Name: "platform", Value: field.String("Go " + strings.TrimPrefix(runtime.Version(), "go"))},
		{Name: "product", Value: field.String("Warren")},
		{Name: "version", Value: field.String(compat.RabbitMQVersion)},
		{Name: "warren_version", Value: field.String(s.config.Version)},
	}
}

func capable(clientProperties field.Table, capability string) bool {
	value, _ := clientProperties.Get("capabilities")
	table, _ := value.Table()
	value, _ = table.Get(capability)
	yes, _ := value.Bool()
	return yes
}

func (c *connection) tune() error {
	offer := wire.ConnectionTune{ChannelMax: offeredChannelMax, FrameMax: offeredFrameMax, Heartbeat: offeredHeartbeatSeconds}
	if err := c.say(&offer); err != nil {
		return err
	}
	m, err := expect[*wire.ConnectionTuneOk](c, "connection.tune-ok")
	if err != nil {
		return err
	}
	// A client that sets no limit of its own gets ours.
	channelMax, frameMax := cmp.Or(m.ChannelMax, offer.ChannelMax), cmp.Or(m.FrameMax, offer.FrameMax)
	switch {
	case frameMax < wire.MinFrameMax:
		return badLimit("frame_max", frameMax, "lower than the minimum", wire.MinFrameMax)
	case frameMax > offeredFrameMax:
		return badLimit("frame_max", frameMax, "higher than the maximum", offeredFrameMax)
	case channelMax > offeredChannelMax:
		return badLimit("channel_max", uint32(channelMax), "higher than the maximum", offeredChannelMax)
	}
	c.channelMax, c.frameMax, c.heartbeat = int(channelMax), int(frameMax), time.Duration(m.Heartbeat)*time.Second
	return nil
}

func badLimit(name string, value uint32, relation string, limit int) error {
	return blame(reply.Errorf(reply.NotAllowed, "negotiated %s = %d is %s allowed value (%d)", name, value, relation, limit),
		wire.ConnectionTuneOkID)
}

func (c *connection) open() error {
	m, err := expect[*wire.ConnectionOpen](c, "connection.open")
	if err != nil {
		return err
	}
	if c.unserved != nil {
		return c.unserved
	}
	if err := c.enter(m.Vhost); err != nil {
		return blame(err, wire.ConnectionOpenID)
	}
	return c.say(&wire.ConnectionOpenOk{})
}

func (c *connection) say(m wire.Method) error {
	n, err := c.socket.Write(wire.Append(nil, 0, m))
	c.bytesOut.Add(uint64(n))
	return err
}

// expect reads the next method of the handshake.
func expect[M wire.Method](c *connection, name string) (none M, err error) {
	f, err := c.handshakeFrame()
	if err != nil {
		return none, err
	}
	if f.Type != wire.FrameMethod || f.Channel != 0 {
		return none, reply.Errorf(reply.UnexpectedFrame, "expected '%s', got a frame of type %d on channel %d", name, f.Type, f.Channel)
	}
	id := wire.MethodID(f.Payload)
	if id == wire.ConnectionCloseID {
		return none, errClientClose
	}
	decoded, err := wire.Decode(f.Payload)
	if err != nil {
		return none, blame(err, id)
	}
	m, ok := decoded.(M)
	if !ok {
		return none, blame(reply.Errorf(reply.CommandInvalid, "expected '%s'", name), id)
	}
	return m, nil
}

func (c *connection) handshakeFrame() (wire.Frame, error) {
	for {
		f, ok, err := c.in.Next(min(c.frameMax, handshakeFrameMax))
		if err != nil || ok && f.Type != wire.FrameHeartbeat {
			return f, err
		}
		if !ok {
			if err := c.in.Fill(c); err != nil {
				return f, fmt.Errorf("during the handshake: %w", err)
			}
		}
	}
}
