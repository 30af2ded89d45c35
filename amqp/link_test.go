package amqp

import (
	"bytes"
	"testing"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/linkwire"
	"github.com/warrenmq/warren/internal/reply"
)

// dialLink opens a link's connection, with channel 1 in confirm mode.
func (n *testNode) dialLink(t testing.TB, user string) *client {
	t.Helper()
	c, login := n.greeted(t), plain(user, user)
	login.Properties = login.Properties.With(linkwire.NameProperty, field.String("link"))
	call[*wire.ConnectionTune](c, 0, login)
	c.send(0, &wire.ConnectionTuneOk{FrameMax: wire.MaxFrameMax}, &wire.ConnectionOpen{Vhost: "/"})
	receive[*wire.ConnectionOpenOk](c)
	call[*wire.ChannelOpenOk](c, 1, &wire.ChannelOpen{})
	call[*wire.ConfirmSelectOk](c, 1, &wire.ConfirmSelect{})
	return c
}

func linkConsume(queue string, attempt int64) *wire.BasicConsume {
	return &wire.BasicConsume{Queue: queue, Arguments: field.Table{
		{Name: linkwire.NameArgument, Value: field.String("link")}, {Name: linkwire.AttemptArgument, Value: field.Int(attempt)},
	}}
}

func headed(headers field.Table) []byte { return withHeaders(string(headers.Append(nil))) }

func ticketed(number uint64) []byte {
	ticket := linkwire.Ticket{Series: 1, Number: number, Floor: 1}
	return headed(field.Table{{Name: linkwire.TicketHeader, Value: field.String(string(ticket.Append(nil)))}})
}

// offer publishes a mandatory message, and waits for an answer of the given type.
func offer[M wire.Method](c *client, queue string, properties []byte, body string) {
	c.t.Helper()
	c.write(c.publishing(1, queue, true, properties, body))
	receive[M](c)
}

// expectQueued takes a queue's messages, which must be just these, each with the same properties.
func (c *client) expectQueued(queue string, properties []byte, bodies ...string) {
	c.t.Helper()
	for _, want := range bodies {
		call[*wire.BasicGetOk](c, 1, &wire.BasicGet{Queue: queue, NoAck: true})
		if got, body := c.content(); body != want || !bytes.Equal(got, properties) {
			c.t.Fatalf("got %q with %q, want %q with %q", body, got, want, properties)
		}
	}
	call[*wire.BasicGetEmpty](c, 1, &wire.BasicGet{Queue: queue})
}

func TestLinkTickets(t *testing.T) {
	n := single(t)
	eventually(t, "the cluster has its feature level", n.TakesLinkTickets)

	t.Run("a message that two attempts carry is stored once, as it was published", func(t *testing.T) {
		application, own := n.dial(t), field.Table{{Name: "own", Value: field.Int(1)}}
		application.fill("source", nil)
		application.fill("once", nil)
		application.write(application.publishing(1, "source", false, headed(own.With(linkwire.TicketHeader, field.String("forged"))), "m"))
		for attempt := range int64(2) {
			link := n.dialLink(t, "guest")
			call[*wire.BasicConsumeOk](link, 1, linkConsume("source", attempt+1))
			receive[*wire.BasicDeliver](link)
			properties, body := link.content()
			offer[*wire.BasicAck](link, "once", properties, body)
		}
		application.expectQueued("once", headed(own), "m")

		late := n.dialLink(t, "guest")
		late.send(1, linkConsume("source", 1))
		late.expectChannelClose(reply.ResourceLocked, "or for a later one")
	})

	t.Run("nothing overtakes a message with no route", func(t *testing.T) {
		link := n.dialLink(t, "guest")
		link.fill("routed", nil)
		offer[*wire.BasicReturn](link, "missing", ticketed(1), "first")
		link.expectBody("first")
		receive[*wire.BasicAck](link)
		offer[*wire.BasicNack](link, "routed", ticketed(2), "second")
		offer[*wire.BasicAck](link, "routed", ticketed(1), "first")
		offer[*wire.BasicAck](link, "routed", ticketed(2), "second")
		link.expectQueued("routed", noProperties, "first", "second")
	})

	t.Run("nothing overtakes a refused message", func(t *testing.T) {
		link := n.dialLink(t, "guest")
		link.fill("full", field.Table{{Name: "x-max-length", Value: field.Int(1)}, {Name: "x-overflow", Value: field.String("reject-publish")}})
		offer[*wire.BasicAck](link, "full", ticketed(1), "first")
		offer[*wire.BasicNack](link, "full", ticketed(2), "second")
		link.expectQueued("full", noProperties, "first")
		offer[*wire.BasicNack](link, "full", ticketed(3), "third")
		offer[*wire.BasicAck](link, "full", ticketed(2), "second")
		link.expectQueued("full", noProperties, "second")
	})

	t.Run("another user's tickets suppress nothing, and an application's are only headers", func(t *testing.T) {
		application := n.dial(t)
		application.fill("shared", nil)
		n.addTenant(t, "other")
		_, err := n.Config.Router.Auth().PutPermission(t.Context(), auth.Permission{User: "other", Vhost: "/", Write: ".*"})
		must(t, err)
		offer[*wire.BasicAck](n.dialLink(t, "other"), "shared", ticketed(1), "other's")
		offer[*wire.BasicAck](n.dialLink(t, "guest"), "shared", ticketed(1), "guest's")
		application.expectQueued("shared", noProperties, "other's", "guest's")
		for range 2 {
			application.write(application.publishing(1, "shared", false, ticketed(1), "m"))
		}
		application.expectQueued("shared", ticketed(1), "m", "m")
	})

	t.Run("a message with x-prepare is not prepared, since nobody would decide it", func(t *testing.T) {
		link, properties := n.dialLink(t, "guest"), headed(field.Table{{Name: "x-prepare", Value: field.String("id")}})
		link.fill("checks", nil)
		offer[*wire.BasicAck](link, "checks", properties, "m")
		link.expectQueued("checks", properties, "m")
	})

	t.Run("bad input closes the channel", func(t *testing.T) {
		link := n.dialLink(t, "guest")
		link.write(link.publishing(1, "q", true, headed(field.Table{{Name: linkwire.TicketHeader, Value: field.String("short")}}), "m"))
		link.expectChannelClose(reply.PreconditionFailed, "invalid header 'x-warren-ticket'")
		link = n.dialLink(t, "guest")
		link.fill("q", nil)
		link.send(1, linkConsume("q", 0))
		link.expectChannelClose(reply.PreconditionFailed, "invalid arg 'x-warren-link'")
	})
}
