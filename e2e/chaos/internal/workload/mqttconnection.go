package workload

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/e2e/chaos/internal/history"
	"github.com/warrenmq/warren/e2e/chaos/internal/mqttclient"
)

const (
	pingInterval = time.Second
	// shortSilence is how long every other connection waits for a packet while the faults go on. It is shorter than many
	// freezes, so that a node thaws with packets to read from a client that has since moved on. The rest wait longSilence.
	shortSilence, longSilence = 2500 * time.Millisecond, time.Minute
)

// errAbandon is a client's choice to connect again while its socket stays open, as after a change of network.
var errAbandon = errors.New("the client left its connection open on purpose")

// An mqttIdentity is a client ID with its persistent session. It never asks for a clean start while the faults go on:
// a frozen node could act on that long afterwards.
type mqttIdentity struct {
	clientID string
	version  mqttclient.Version
	state    mqttclient.Session
	begun    bool // a broker has accepted a connection, and so must have the session
	attempts int  // to connect
}

// An mqttConnection is one connection of an identity.
type mqttConnection struct {
	*transport
	version mqttclient.Version
	out     *bufio.Writer
	// in has what the broker sends. It is closed after readErr is set.
	in      chan mqttclient.Packet
	readErr error
	pings   *time.Ticker
}

// connectMQTT runs work on a new connection of an identity, and records how that ended.
func (w *Workload) connectMQTT(id *mqttIdentity, node Node, cleanStart bool, work func(*mqttConnection) error) error {
	record := history.Session{Client: id.clientID + " in " + id.version.String(), Node: node.Name, Protocol: history.MQTT}
	return w.dial(record, node.MQTTAddr, func(t *transport) error {
		c := &mqttConnection{transport: t, version: id.version, out: bufio.NewWriter(t.socket), in: make(chan mqttclient.Packet), pings: time.NewTicker(pingInterval)}
		defer c.pings.Stop()
		open, done := context.WithCancel(context.Background())
		defer done()
		id.attempts++
		impatient := id.begun && id.attempts%2 == 0
		go c.read(open, func() time.Duration {
			if impatient && w.working.Err() == nil {
				return shortSilence
			}
			return longSilence
		})

		connack, err := c.call(mqttclient.Packet{Type: mqttclient.Connect, ClientID: id.clientID, CleanStart: cleanStart}, mqttclient.Connack)
		switch {
		case err != nil:
			return err
		case connack.Reason != 0:
			return refusalMQTT(connack)
		case id.begun && !cleanStart && !connack.SessionPresent:
			return breach{errors.New("the broker has lost the session")}
		}
		id.begun = true
		if err := work(c); err != nil {
			return err
		}
		_ = c.send(mqttclient.Packet{Type: mqttclient.Disconnect}) // the work is done either way
		return nil
	})
}

func (c *mqttConnection) read(open context.Context, silence func() time.Duration) {
	defer close(c.in)
	in := bufio.NewReader(c.socket)
	for c.readErr == nil {
		_ = c.socket.SetReadDeadline(time.Now().Add(silence()))
		var p mqttclient.Packet
		switch p, c.readErr = c.version.Read(in); {
		case c.readErr != nil, p.Type == mqttclient.Pingresp:
		case p.Type == mqttclient.Disconnect:
			c.readErr = refusalMQTT(p)
		default:
			select {
			case c.in <- p:
			case <-open.Done():
				return
			}
		}
	}
}

// refusalMQTT is the error for a CONNACK or DISCONNECT that turns the client away.
func refusalMQTT(p mqttclient.Packet) error {
	// A takeover is excused because a slow node may act late on one of the client's own earlier connections.
	const unavailable311, unavailable, busy, shuttingDown, keepAliveTimeout, takenOver, administrative = 3, 0x88, 0x89, 0x8b, 0x8d, 0x8e, 0x98
	err := fmt.Errorf("%v with the reason code %#x %s", p.Type, p.Reason, p.Text)
	if !slices.Contains([]byte{unavailable311, unavailable, busy, shuttingDown, keepAliveTimeout, takenOver, administrative}, p.Reason) {
		return breach{err}
	}
	return err
}

func (c *mqttConnection) send(packets ...mqttclient.Packet) error {
	for _, p := range packets {
		if err := c.version.Write(c.out, p); err != nil {
			return err
		}
	}
	return c.out.Flush()
}

func (c *mqttConnection) ping() error { return c.send(mqttclient.Packet{Type: mqttclient.Pingreq}) }

// call sends a packet whose reply must be the next to come.
func (c *mqttConnection) call(request mqttclient.Packet, reply mqttclient.Type) (mqttclient.Packet, error) {
	if err := c.send(request); err != nil {
		return mqttclient.Packet{}, err
	}
	p, open := <-c.in
	switch {
	case !open:
		return p, c.readErr
	case p.Type != reply:
		return p, breach{fmt.Errorf("a %v came in place of a %v", p.Type, reply)}
	}
	return p, nil
}

// leaveMQTT picks a way to end a connection: with a DISCONNECT, by closing its socket, or not at all.
func (c client) leaveMQTT() error { return []error{nil, errCrash, errAbandon}[c.IntN(3)] }
