package amqp

import (
	"testing"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/session"
)

// fewestHandshakes is what a node with twice as many connections allows.
const fewestHandshakes = 16

// Clients take a close before connection.tune, or a closed socket, for a wrong password.
func TestASlowClientIsToldToTryAgain(t *testing.T) {
	n := singleAdjusted(t, func(c *session.Config) { c.MaxConnections = 2 * fewestHandshakes })
	slow := n.greeted(t)
	for range fewestHandshakes {
		n.greeted(t)
	}
	receive[*wire.ConnectionTune](slow)
	slow.expectConnectionClose(reply.ConnectionForced, "try again")
}

func TestClientsThatWaitForTheNodeKeepTheirTurn(t *testing.T) {
	booted := make(chan struct{})
	n := singleAdjusted(t, func(c *session.Config) {
		c.MaxConnections, c.Booted, c.ServiceTimeout = 2*fewestHandshakes, booted, testTimeout
	})
	var waiting []*client
	for range fewestHandshakes - 1 {
		c := n.greeted(t)
		c.send(0, plain("guest", "guest"))
		waiting = append(waiting, c)
	}
	silent := n.socket(t)
	n.greeted(t) // it can have only the slot of the youngest
	silent.expectHangUp()
	close(booted)
	for _, c := range waiting {
		receive[*wire.ConnectionTune](c)
		c.send(0, &widest)
		call[*wire.ConnectionOpenOk](c, 0, &wire.ConnectionOpen{Vhost: "/"})
	}
}
