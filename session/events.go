package session

import (
	"cmp"
	"context"
	"fmt"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session/connstats"
)

// acting returns a context whose changes are put down to the session's client.
func (s *Session) acting(ctx context.Context) context.Context { return event.WithActor(ctx, s.actor) }

// record reports something that the session's client has done to a queue.
func (s *Session) record(kind event.Kind, class event.Class, q *router.Queue, details ...field.Entry) {
	s.config.Audit.Record(s.acting(context.Background()), event.Event{Kind: kind, Vhost: q.Vhost, Name: q.Name, Details: details, Class: class})
}

// mayUseEvents asks more than RabbitMQ does of a client that binds to the event exchange, or has messages
// passed on to it. Here the exchange is always on, and its events tell of all vhosts and users.
func (s *Session) mayUseEvents(exchange string) error {
	if exchange == router.EventExchange && !s.guard.Is(auth.Administrator) {
		return fault.Errorf(fault.AccessRefused, "access to exchange '%s' in vhost '%s' refused for user '%s': it needs the tag %s",
			exchange, s.vhost, s.client.User, auth.Administrator)
	}
	return nil
}

func (c *Connection) actor() event.Actor {
	id := &c.identity
	return event.Actor{Via: event.AMQP, User: id.user, Address: c.Peer().String(), Client: id.client.Name}
}

// announce publishes an event of the connection, or of its channels or consumers. Those come and go too
// often for the log and the audit trail. details runs only if anything is bound to the event exchange.
func (c *Connection) announce(kind event.Kind, details func() (name string, details field.Table)) {
	if recorder := c.service.config.Audit; recorder.Publishing() {
		e := event.Event{Kind: kind, Vhost: c.identity.vhost}
		e.Name, e.Details = details()
		recorder.Record(event.WithActor(context.Background(), c.actor()), e)
	}
}

func (c *Connection) socketDetails() field.Table {
	var socket connstats.Connection
	c.Describe(&socket)
	return field.Table{
		event.Text("host", socket.Local.Addr().String()), event.Number("port", int64(socket.Local.Port())),
		event.Text("peer_host", socket.Peer.Addr().String()), event.Number("peer_port", int64(socket.Peer.Port())),
		event.Flag("ssl", socket.TLS != nil), event.Text("protocol", cmp.Or(c.terms.Protocol, c.protocol)),
	}
}

func (c *Connection) announceLogin(kind event.Kind, mechanism string) {
	c.announce(kind, func() (string, field.Table) {
		return c.identity.user, append(c.socketDetails(), event.Text("connection_name", c.identity.client.Connection),
			event.Text("connection_type", "network"), event.Text("auth_mechanism", mechanism))
	})
}

func (c *Connection) announceSelf(kind event.Kind) {
	c.announce(kind, func() (string, field.Table) {
		id, terms := &c.identity, &c.terms
		details := append(c.socketDetails(),
			event.Text("type", "network"), event.Text("user", id.user), event.Text("node", c.service.config.Node.Name()),
			event.Text("auth_mechanism", terms.Mechanism), event.Number("connected_at", c.AcceptedAt().UnixMilli()),
			event.Number("timeout", int64(terms.Heartbeat.Seconds())),
			event.Number("frame_max", int64(terms.FrameMax)), event.Number("channel_max", int64(terms.ChannelMax)))
		if id.client.Name != "" {
			details = append(details, event.Text("user_provided_name", id.client.Name))
		}
		return id.client.Connection, append(details, event.Table("client_properties", terms.ClientProperties))
	})
}

// name is the one by which the HTTP API knows the channel.
func (ch *Channel) name() string {
	return fmt.Sprintf("%s (%d)", ch.conn.identity.client.Connection, ch.number)
}

func (ch *Channel) announce(kind event.Kind) {
	ch.conn.announce(kind, func() (string, field.Table) {
		id := &ch.conn.identity
		return ch.name(), field.Table{
			event.Text("connection", id.client.Connection), event.Number("number", int64(ch.number)), event.Text("user", id.user),
		}
	})
}

func (k *consumer) announce(kind event.Kind) {
	k.ch.conn.announce(kind, func() (string, field.Table) {
		return k.tag, field.Table{
			event.Text("queue", k.source.Queue().Name), event.Text("channel", k.ch.name()),
			event.Flag("exclusive", k.exclusive), event.Flag("ack_required", !k.noAck),
			event.Number("prefetch_count", int64(k.prefetch)), event.Table("arguments", k.arguments),
		}
	})
}
