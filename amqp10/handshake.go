package amqp10

import (
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/compat"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/session"
)

const (
	// handshakeFrameMax bounds the memory that a client can cost before it has entered a vhost.
	handshakeFrameMax = 8192
	// maxChannels bounds a connection's sessions, and maxLinks the links of each.
	maxChannels, maxLinks = 256, 256
	// vhostPrefix marks a host name that names a vhost.
	vhostPrefix = "vhost:"
)

// A handshake takes a connection from its protocol header to our open, and fixes its terms. It writes to the
// socket itself, as the writer has not started yet.
type handshake struct {
	server *Server
	conn   *connection
	in     *input

	refused  bool  // the client has been sent a refusal in the SASL layer
	greeted  bool  // the headers that follow SASL have been exchanged
	opened   bool  // the client has been sent our open
	deferred error // why it will be refused at its open
}

func (h *handshake) perform() error {
	config := h.server.config
	h.conn.terms = session.Terms{Protocol: protocol, FrameMax: config.FrameMax, Heartbeat: config.Heartbeat}
	for _, step := range []func() error{h.greetSASL, h.logIn, h.greetAMQP, h.open} {
		if err := step(); err != nil {
			return err
		}
	}
	return h.conn.Conn().SetWriteDeadline(time.Time{})
}

func (h *handshake) greetSASL() error {
	return h.exchangeHeaders(wire.SASLHeader, "an AMQP 1.0 client must log in with SASL")
}

func (h *handshake) greetAMQP() error {
	err := h.exchangeHeaders(wire.AMQPHeader, "the header of AMQP 1.0 must follow SASL")
	h.greeted = err == nil
	return err
}

// exchangeHeaders reads the client's protocol header, and answers with the one that it should have been.
func (h *handshake) exchangeHeaders(wanted, rule string) error {
	for len(h.in.Unread()) < len(wanted) {
		if err := h.in.Fill(h.conn); err != nil {
			return err
		}
	}
	given := string(h.in.Unread()[:len(wanted)])
	h.in.Skip(len(wanted))
	if _, err := h.conn.Write([]byte(wanted)); err != nil || given == wanted {
		return err
	}
	h.refused = true
	return fault.Errorf(fault.NotAllowed, "%s, but the client has sent %+q", rule, given)
}

func (h *handshake) open() error {
	var open wire.Open
	if err := h.expect(wire.AMQPFrame, wire.OpenCode, open.Decode); err != nil {
		return err
	}
	if open.MaxFrameSize < wire.MinMaxFrameBytes {
		return wire.Errorf(wire.InvalidField, "max-frame-size is %d, and must be at least %d", open.MaxFrameSize, wire.MinMaxFrameBytes)
	}
	c := h.conn
	c.peerFrameMax = int(min(open.MaxFrameSize, uint32(c.terms.FrameMax)))
	c.peerIdleTimeout = time.Duration(open.IdleTimeout) * time.Millisecond
	c.terms.ChannelMax = min(int(open.ChannelMax), maxChannels-1)
	c.terms.ClientProperties = clientProperties(&open)
	if h.deferred != nil {
		return h.deferred
	}
	vhost, named := strings.CutPrefix(open.Hostname, vhostPrefix)
	if !named {
		vhost = h.server.config.Vhost
	}
	if err := c.Enter(vhost, c.terms); err != nil {
		return err
	}
	h.opened = true
	_, err := c.Write(wire.AppendFrame(nil, 0, h.acceptingOpen()))
	return err
}

func (h *handshake) acceptingOpen() *wire.Open {
	sessions, terms := h.server.sessions, &h.conn.terms
	return &wire.Open{
		ContainerID: sessions.NodeName(), MaxFrameSize: uint32(terms.FrameMax), ChannelMax: uint16(terms.ChannelMax),
		IdleTimeout:         uint32((terms.Heartbeat / 2).Milliseconds()), // half, as the specification advises
		OfferedCapabilities: []string{"LINK_PAIR_V1_0", "ANONYMOUS-RELAY"},
		Properties: wire.Map{
			wire.Named("cluster_name", wire.String(sessions.ClusterName())),
			wire.Named("node", wire.String(sessions.NodeName())),
			wire.Named("platform", wire.String("Go "+strings.TrimPrefix(runtime.Version(), "go"))),
			wire.Named("product", wire.String("Warren")),
			wire.Named("version", wire.String(compat.RabbitMQVersion)),
			wire.Named("warren_version", wire.String(h.server.version)),
		},
	}
}

// refusingOpen tells the clients that know its property to wait for the close that follows.
func (h *handshake) refusingOpen() *wire.Open {
	return &wire.Open{
		ContainerID: h.server.sessions.NodeName(), MaxFrameSize: uint32(h.conn.terms.FrameMax), ChannelMax: maxChannels - 1,
		Properties: wire.Map{wire.Named("amqp:connection-establishment-failed", wire.Bool(true))},
	}
}

// clientProperties are what operators are shown of an open: its container and its plain properties.
func clientProperties(open *wire.Open) field.Table {
	table := field.Table{{Name: "container_id", Value: field.String(open.ContainerID)}}
	for _, e := range open.Properties {
		name, _ := e.Key.Text()
		if len(name) == 0 || len(name) > maxNameBytes {
			continue
		}
		if text, ok := e.Value.Text(); ok {
			table = table.With(string(name), field.String(string(text)))
		} else if number, ok := e.Value.Int(); ok {
			table = table.With(string(name), field.Int(number))
		} else if flag, ok := e.Value.Bool(); ok {
			table = table.With(string(name), field.Bool(flag))
		}
	}
	return table
}

// expect reads the next frame of the handshake.
func (h *handshake) expect(layer wire.FrameType, code wire.Descriptor, decode func(wire.Fields) error) error {
	var f frame
	for {
		switch ok, err := h.in.next(&f, handshakeFrameMax+h.conn.TokenBytes()); {
		case err != nil:
			return err
		case ok && (f.Type != layer || f.code != code):
			return wire.Errorf(wire.IllegalState, "expected %s, got %s in a frame of type %d", code, f.code, f.Type)
		case ok:
			return decode(f.fields)
		}
		if err := h.in.Fill(h.conn); err != nil {
			return fmt.Errorf("during the handshake: %w", err)
		}
	}
}
