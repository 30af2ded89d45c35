package amqp

import (
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/cluster/alarm"
)

const (
	// probeInterval is how often a blocked client is checked for life, and probeWait how long that takes.
	probeInterval = time.Second
	probeWait     = 50 * time.Millisecond
)

var errGoneWhileBlocked = errors.New("the client went away while it was blocked")

// mustBlock reports whether an alarm is on and the next frame is a publish. Only publishers are
// stopped, so that consumers can relieve the cluster.
func (c *connection) mustBlock() bool {
	if !c.server.config.Alarms.Blocking() {
		return false
	}
	f, size, _ := wire.ParseFrame(c.in.Unread(), c.frameMax)
	return size > 0 && f.Type == wire.FrameMethod && wire.MethodID(f.Payload) == wire.BasicPublishID
}

// block handles no input until all alarms have cleared. Deliveries and confirms go on.
func (c *connection) block() error {
	alarms := c.server.config.Alarms
	changed, raised := alarms.Changed(), alarms.Raised()
	if len(raised) == 0 {
		return nil
	}
	c.session.Flush()
	c.blocked.Store(true)
	defer c.blocked.Store(false)
	notify := capable(c.properties, "connection.blocked")
	if notify {
		c.out.send(0, &wire.ConnectionBlocked{Reason: blockReason(raised)})
	}
	probes := time.NewTicker(probeInterval)
	defer probes.Stop()
	for silence := time.Duration(0); alarms.Blocking(); {
		select {
		case <-changed:
			changed = alarms.Changed()
		case <-c.ctx.Done():
			return c.ctx.Err()
		case <-probes.C:
			if err := c.probe(&silence); err != nil {
				return err
			}
		}
	}
	if notify {
		c.out.send(0, &wire.ConnectionUnblocked{})
	}
	return nil
}

// blockReason is RabbitMQ's text, such as "low on disk & memory".
func blockReason(raised []alarm.Alarm) string {
	var resources []string
	for _, a := range raised {
		resources = append(resources, a.Resource)
	}
	slices.Sort(resources)
	return "low on " + strings.Join(slices.Compact(resources), " & ")
}

// probe notices a blocked client that has died, which would otherwise keep its unacked messages and
// exclusive queues. While the read buffer has room, its end or its silence shows there. After that it is
// sent heartbeats, which fail once its socket is gone.
func (c *connection) probe(silence *time.Duration) error {
	*silence += probeInterval
	_ = c.socket.SetReadDeadline(time.Now().Add(probeWait))
	for !c.in.Full() {
		switch err := c.in.Fill(c); {
		case err == nil:
			*silence = 0
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return errGoneWhileBlocked
		case c.heartbeat > 0 && *silence > 2*c.heartbeat:
			return errSilent
		default:
			return nil
		}
	}
	if !c.out.beat() {
		return errGoneWhileBlocked
	}
	return nil
}
