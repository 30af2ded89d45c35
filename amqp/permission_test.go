package amqp

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

var widest = wire.ConnectionTuneOk{FrameMax: wire.MaxFrameMax}

// addTenant makes a user and a vhost of one name, which is also the password.
func (n *testNode) addTenant(t *testing.T, name string, tags ...string) {
	t.Helper()
	hash := auth.HashPassword(auth.SHA256, name)
	_, err := n.Config.Router.Auth().PutUser(t.Context(), auth.UserChange{Name: name, Hash: &hash, Tags: auth.ParseTags(tags...)})
	must(t, err)
	_, err = n.Config.Router.PutVhost(t.Context(), router.VhostChange{Name: name})
	must(t, err)
	n.permit(t, name, ".*", ".*")
}

func (n *testNode) permit(t *testing.T, tenant, write, read string) {
	t.Helper()
	_, err := n.Config.Router.Auth().PutPermission(t.Context(), auth.Permission{User: tenant, Vhost: tenant, Configure: ".*", Write: write, Read: read})
	must(t, err)
}

func (n *testNode) tryOpen(t *testing.T, tenant string) *client {
	t.Helper()
	return n.tunedAs(t, tenant, tenant, widest)
}

// dialAs opens a connection, with channels 1 and 2.
func (n *testNode) dialAs(t *testing.T, tenant string) *client {
	t.Helper()
	c := n.tryOpen(t, tenant)
	receive[*wire.ConnectionOpenOk](c)
	call[*wire.ChannelOpenOk](c, 1, &wire.ChannelOpen{})
	call[*wire.ChannelOpenOk](c, 2, &wire.ChannelOpen{})
	return c
}

// Each change is made on one node, and must hold on another as soon as it is answered.
func TestChangesOfAccess(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	admin, n := nodes[0], nodes[1]
	routes := admin.Config.Router
	tenant := func(name string, test func(t *testing.T, tenant string)) {
		t.Run(name, func(t *testing.T) {
			admin.addTenant(t, name)
			test(t, name)
		})
	}

	tenant("a consumer loses a revoked read", func(t *testing.T, tenant string) {
		c := n.dialAs(t, tenant)
		c.fill("kept", nil)
		c.fill("lost", nil, "held")
		call[*wire.BasicConsumeOk](c, 1, &wire.BasicConsume{Queue: "kept"})
		call[*wire.BasicConsumeOk](c, 2, &wire.BasicConsume{Queue: "lost"})
		c.expectDelivery("held")
		admin.permit(t, tenant, ".*", "^kept$")
		c.publish("lost", "unseen")
		c.expectChannelClose(reply.AccessRefused, "read access to queue 'lost'")
		c.awaitCounts("lost", 2, 0)
		c.publish("kept", "m")
		c.expectDelivery("m")
	})
	tenant("a publisher loses a revoked write", func(t *testing.T, tenant string) {
		c := n.dialAs(t, tenant)
		admin.permit(t, tenant, `^amq\.default$`, ".*")
		c.fill("q", nil, "m")
		admin.permit(t, tenant, "", ".*")
		c.write(c.publishing(2, "q", false, noProperties, "refused"))
		c.expectChannelClose(reply.AccessRefused, "write access to exchange 'amq.default'")
		c.awaitCounts("q", 1, 0)
		c.publish(session.ReplyQueue+".anyone", "a direct reply is no way round")
		c.expectChannelClose(reply.AccessRefused, "write access to exchange 'amq.default'")
	})
	tenant("a topic permission reaches an open channel", func(t *testing.T, tenant string) {
		c := n.dialAs(t, tenant)
		publish := func(key string) {
			c.write(wire.AppendHeader(wire.Append(nil, 1, &wire.BasicPublish{Exchange: []byte("amq.topic"), RoutingKey: []byte(key)}), 1, 0, noProperties))
		}
		publish("b.1")
		c.ping(1)
		_, err := routes.Auth().PutTopicPermission(t.Context(), auth.TopicPermission{User: tenant, Vhost: tenant, Exchange: "amq.topic", Write: `^a\.`})
		must(t, err)
		publish("a.1")
		c.ping(1)
		publish("b.1")
		c.expectChannelClose(reply.AccessRefused, "topic 'b.1'")
	})
	tenant("only an impersonator sends another user_id", func(t *testing.T, tenant string) {
		var properties message.Properties
		properties.Set(message.UserID, []byte("somebody"))
		c := n.dialAs(t, tenant)
		c.fill("q", nil)
		c.write(c.publishing(2, "q", false, properties.Append(nil), "m"))
		c.expectChannelClose(reply.PreconditionFailed, "user_id property set to 'somebody'")
		admin.addTenant(t, tenant, auth.Impersonator)
		c.write(c.publishing(1, "q", false, properties.Append(nil), "m"))
		c.awaitCounts("q", 1, 0)
	})
	tenant("a deleted user is closed", func(t *testing.T, tenant string) {
		c, bystander := n.dialAs(t, tenant), n.dial(t)
		slow := n.greeted(t)
		call[*wire.ConnectionTune](slow, 0, plain(tenant, tenant))
		must(t, routes.Auth().DeleteUser(t.Context(), tenant))
		admin.addTenant(t, tenant) // somebody else, of the same name
		c.expectConnectionClose(reply.ConnectionForced, "is deleted")
		slow.send(0, &widest, &wire.ConnectionOpen{Vhost: tenant})
		slow.expectConnectionClose(reply.ConnectionForced, "is deleted")
		bystander.ping(1)
	})
	tenant("a deleted vhost is closed", func(t *testing.T, tenant string) {
		c := n.dialAs(t, tenant)
		c.fill("q", nil)
		call[*wire.BasicConsumeOk](c, 1, &wire.BasicConsume{Queue: "q"})
		must(t, routes.DeleteVhost(t.Context(), tenant))
		c.expectConnectionClose(reply.ConnectionForced, "vhost '"+tenant+"' is deleted")
		if _, listed := n.Totals().Vhosts[tenant]; listed {
			t.Error("the vhost's counts outlive it")
		}
	})
	tenant("a rush on three nodes fills a vhost exactly", func(t *testing.T, tenant string) {
		const limit = 7
		must(t, routes.SetVhostLimits(t.Context(), tenant, auth.Limits{auth.MaxConnections: limit}))
		var crowd, inside []*client
		for i := range 30 {
			c := nodes[i%3].greeted(t)
			call[*wire.ConnectionTune](c, 0, plain(tenant, tenant))
			crowd = append(crowd, c)
		}
		for _, c := range crowd {
			c.send(0, &widest, &wire.ConnectionOpen{Vhost: tenant})
		}
		for _, c := range crowd {
			if wire.MethodID(c.frame().Payload) == wire.ConnectionOpenOkID {
				inside = append(inside, c)
			}
		}
		if len(inside) != limit {
			t.Fatalf("%d got in", len(inside))
		}
		n.tryOpen(t, tenant).expectConnectionClose(reply.NotAllowed, "connection limit (7) is reached")
		call[*wire.ConnectionCloseOk](inside[0], 0, &wire.ConnectionClose{})
		n.dialAs(t, tenant)
	})
	tenant("a user is limited across nodes", func(t *testing.T, tenant string) {
		first := admin.dialAs(t, tenant) // from before the limits, and counted all the same
		must(t, routes.Auth().SetUserLimits(t.Context(), tenant, auth.Limits{auth.MaxConnections: 2, auth.MaxChannels: 4}))
		second := n.dialAs(t, tenant)
		nodes[2].tryOpen(t, tenant).expectConnectionClose(reply.NotAllowed, "user connection limit (2) is reached")
		call[*wire.ChannelCloseOk](first, 2, &wire.ChannelClose{})
		call[*wire.ChannelOpenOk](second, 3, &wire.ChannelOpen{})
		second.send(4, &wire.ChannelOpen{})
		second.expectConnectionClose(reply.NotAllowed, "user limit of (4)")
		nodes[2].dialAs(t, tenant)
		nodes[2].stop()
		n.dialAs(t, tenant)
	})
}

func TestNodeConnectionLimit(t *testing.T) {
	n := singleAdjusted(t, func(c *session.Config) { c.MaxConnections = 1 })
	first := n.dial(t)
	if !n.Full() {
		t.Error("the node is not full")
	}
	n.tuned(t, widest).expectConnectionClose(reply.NotAllowed, "node connection limit (1) is reached")
	call[*wire.ConnectionCloseOk](first, 0, &wire.ConnectionClose{})
	n.dial(t)
}

func TestRefuseUntilLifted(t *testing.T) {
	n := single(t)
	c, slow := n.dial(t), n.greeted(t)
	call[*wire.ConnectionTune](slow, 0, plain("guest", "guest"))
	n.Refuse(errors.New("drained"))
	c.expectConnectionClose(reply.ConnectionForced, "drained")
	slow.send(0, &widest, &wire.ConnectionOpen{Vhost: "/"})
	slow.expectConnectionClose(reply.ConnectionForced, "drained")
	n.tuned(t, widest).expectConnectionClose(reply.ConnectionForced, "drained")
	n.Refuse(nil)
	n.dial(t)
}

func TestNobodyGetsInBeforeTheBoot(t *testing.T) {
	booted := make(chan struct{})
	n := singleAdjusted(t, func(c *session.Config) { c.Booted, c.ServiceTimeout = booted, 200*time.Millisecond })
	n.tuned(t, widest).expectConnectionClose(reply.ConnectionForced, "still setting up")
	close(booted)
	n.dial(t)
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func TestRefusedLoginsAreLoggedWithoutSecrets(t *testing.T) {
	const secret = "s3cret"
	var log logBuffer
	n := singleAdjusted(t, func(c *session.Config) {
		c.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	})
	table := field.Table{{Name: "PASSWORD", Value: field.String(secret)}}
	for _, c := range []struct {
		login *wire.ConnectionStartOk
		code  reply.Code
	}{
		{plain("guest", secret), reply.AccessRefused},
		{plain("two\nlines", secret), reply.AccessRefused},
		{&wire.ConnectionStartOk{Mechanism: "PLAIN", Response: "guest " + secret}, reply.SyntaxError},
		{&wire.ConnectionStartOk{Mechanism: "AMQPLAIN", Response: string(table.Append(nil))}, reply.SyntaxError},
		{&wire.ConnectionStartOk{Mechanism: "EXTERNAL", Response: secret}, reply.AccessRefused},
		{&wire.ConnectionStartOk{Mechanism: "OTHER", Response: secret}, reply.CommandInvalid},
	} {
		client := n.greeted(t)
		client.send(0, c.login)
		client.expectConnectionClose(c.code, "")
	}
	call[*wire.ConnectionUpdateSecretOk](n.dial(t), 0, &wire.ConnectionUpdateSecret{Secret: secret})
	n.stop()
	text := log.text.String()
	if strings.Contains(text, secret) || strings.Contains(text, "\nlines") ||
		!strings.Contains(text, "wrong password") || !strings.Contains(text, "no such user") {
		t.Errorf("the log is:\n%s", text)
	}
}
