package amqp

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/compat"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/linkwire"
	"github.com/warrenmq/warren/internal/reply"
)

// handshakeFrameMax bounds the memory that a client can cost before it has logged in.
const handshakeFrameMax = 8192

// version10 ends each protocol header of AMQP 1.0.
const version10 = "\x01\x00\x00"

var errVersion10 = errors.New("the client speaks AMQP 1.0")

var capabilities = []string{
	"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify", "connection.blocked",
	"consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to",
}

// A handshake takes a connection from its first byte to open-ok, and fixes its terms. It writes to the
// socket itself, as the writer has not started yet.
type handshake struct {
	server   *Server
	conn     *connection
	in       *wire.Reader
	greeted  bool  // the client speaks AMQP 0-9-1
	tuned    bool  // it has been sent connection.tune
	deferred error // why the client will be refused at connection.open
}

func (h *handshake) perform() error {
	for _, step := range []func() error{h.conn.Secure, h.greet, h.logIn, h.tune, h.open} {
		if err := step(); err != nil {
			return err
		}
	}
	return h.conn.Conn().SetWriteDeadline(time.Time{})
}

func (h *handshake) greet() error {
	size := len(wire.ProtocolHeader)
	for len(h.in.Unread()) < size {
		if err := h.in.Fill(h.conn); err != nil {
			return err
		}
	}
	switch header := string(h.in.Unread()[:size]); {
	case header == wire.ProtocolHeader:
	case strings.HasPrefix(header, "AMQP") && strings.HasSuffix(header, version10):
		return errVersion10
	default:
		err := h.conn.WrongProtocol(h.in.Unread())
		_, _ = h.conn.Conn().Write([]byte(wire.ProtocolHeader))
		return err
	}
	h.in.Skip(size)
	h.greeted = true
	mechanisms := h.server.offer.mechanisms(h.conn.CertifiedUser() != "")
	return h.send(&wire.ConnectionStart{Minor: 9, Properties: h.server.properties(), Mechanisms: mechanisms, Locales: "en_US"})
}

func (s *Server) properties() field.Table {
	var offered field.Table
	for _, name := range capabilities {
		offered = append(offered, field.Entry{Name: name, Value: field.Bool(true)})
	}
	if s.sessions.TakesLinkTickets() {
		offered = append(offered, field.Entry{Name: linkwire.Capability, Value: field.Bool(true)})
	}
	return field.Table{
		{Name: "capabilities", Value: field.Nested(offered)},
		{Name: "cluster_name", Value: field.String(s.sessions.ClusterName())},
		{Name: "platform", Value: field.String("Go " + strings.TrimPrefix(runtime.Version(), "go"))},
		{Name: "product", Value: field.String("Warren")},
		{Name: "version", Value: field.String(compat.RabbitMQVersion)},
		{Name: "warren_version", Value: field.String(s.version)},
	}
}

func capable(clientProperties field.Table, capability string) bool {
	value, _ := clientProperties.Get("capabilities")
	table, _ := value.Table()
	value, _ = table.Get(capability)
	yes, _ := value.Bool()
	return yes
}

func (h *handshake) tune() error {
	h.tuned = true
	offer := h.server.offer.tune()
	if err := h.send(&offer); err != nil {
		return err
	}
	m, err := expect[*wire.ConnectionTuneOk](h, "connection.tune-ok")
	if err != nil {
		return err
	}
	// A client that sets no limit of its own gets ours.
	channelMax, frameMax := cmp.Or(m.ChannelMax, offer.ChannelMax), cmp.Or(m.FrameMax, offer.FrameMax)
	switch {
	case frameMax < wire.MinFrameMax:
		return badLimit("frame_max", frameMax, "lower than the minimum", wire.MinFrameMax)
	case frameMax > offer.FrameMax:
		return badLimit("frame_max", frameMax, "higher than the maximum", int(offer.FrameMax))
	case channelMax > offer.ChannelMax:
		return badLimit("channel_max", uint32(channelMax), "higher than the maximum", int(offer.ChannelMax))
	}
	terms := &h.conn.terms
	terms.ChannelMax, terms.FrameMax, terms.Heartbeat = int(channelMax), int(frameMax), time.Duration(m.Heartbeat)*time.Second
	return nil
}

func badLimit(name string, value uint32, relation string, limit int) error {
	return newException(reply.Errorf(reply.NotAllowed, "negotiated %s = %d is %s allowed value (%d)", name, value, relation, limit),
		wire.ConnectionTuneOkID)
}

func (h *handshake) open() error {
	m, err := expect[*wire.ConnectionOpen](h, "connection.open")
	if err != nil {
		return err
	}
	if h.deferred != nil {
		return h.deferred
	}
	if err := h.conn.Enter(m.Vhost, h.conn.terms); err != nil {
		return newException(err, wire.ConnectionOpenID)
	}
	return h.send(&wire.ConnectionOpenOk{})
}

func (h *handshake) send(m wire.Method) error {
	_, err := h.conn.Write(wire.Append(nil, 0, m))
	return err
}

// expect reads the next method of the handshake.
func expect[M wire.Method](h *handshake, name string) (none M, err error) {
	f, err := h.nextFrame()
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
		return none, newException(err, id)
	}
	m, ok := decoded.(M)
	if !ok {
		return none, newException(reply.Errorf(reply.CommandInvalid, "expected '%s'", name), id)
	}
	return m, nil
}

func (h *handshake) nextFrame() (wire.Frame, error) {
	for {
		f, ok, err := h.in.Next(min(h.conn.terms.FrameMax, handshakeFrameMax+h.conn.TokenBytes()))
		if err != nil || ok && f.Type != wire.FrameHeartbeat {
			return f, err
		}
		if !ok {
			if err := h.in.Fill(h.conn); err != nil {
				return f, fmt.Errorf("during the handshake: %w", err)
			}
		}
	}
}
