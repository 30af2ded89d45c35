package session

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/internal/netbuf"
)

const (
	// ProbeInterval is how often a blocked client is checked for life.
	ProbeInterval = time.Second
	// probeWait is how long that takes.
	probeWait = 50 * time.Millisecond
)

var errGoneWhileBlocked = errors.New("the client went away while it was blocked")

// A BlockedClient is an edge's side of a connection that waits for the alarms to clear.
type BlockedClient struct {
	// Probe fails if the client has died, which would otherwise keep its unacked messages and exclusive queues.
	Probe func() error
	// Blocked and Unblocked are nil in a protocol that cannot tell the client.
	Blocked   func(reason string)
	Unblocked func()
}

// A ReadBuffer holds a client's input, up to a bound.
type ReadBuffer interface {
	Fill(io.Reader) error
	Full() bool
}

// Alarmed reports whether the cluster has an alarm. It takes no lock. While it has, an edge calls
// AwaitAlarms before it reads a publish. Only publishers are stopped, so that consumers can relieve the cluster.
func (c *Connection) Alarmed() bool { return c.service.config.Alarms.Blocking() }

// AwaitAlarms returns when all alarms have cleared, or the connection must end. Deliveries and confirms go on.
func (c *Connection) AwaitAlarms(client BlockedClient) error {
	alarms := c.service.config.Alarms
	changed, raised := alarms.Changed(), alarms.Raised()
	if len(raised) == 0 {
		return nil
	}
	c.session.queues.Flush()
	c.blocked.Store(true)
	defer c.blocked.Store(false)
	if client.Blocked != nil {
		client.Blocked(blockReason(raised))
	}
	probes := time.NewTicker(ProbeInterval)
	defer probes.Stop()
	for alarms.Blocking() {
		select {
		case <-changed:
			changed = alarms.Changed()
		case <-c.Context().Done():
			return c.Context().Err()
		case <-probes.C:
			if err := client.Probe(); err != nil {
				return err
			}
		}
	}
	if client.Unblocked != nil {
		client.Unblocked()
	}
	return nil
}

// NewProbe returns a Probe that reads on while the buffer is not full, so that the client's end or its silence
// shows. After that it sends heartbeats. A maxSilence of 0 is no limit.
func (c *Connection) NewProbe(in ReadBuffer, maxSilence time.Duration, heartbeat Encoder) func() error {
	var silence time.Duration
	return func() error {
		heard, err := c.ReadAhead(in)
		silence += ProbeInterval
		switch {
		case err != nil:
			return err
		case in.Full():
			return c.ProbeByWriting(heartbeat)
		case heard:
			silence = 0
		case maxSilence > 0 && silence > maxSilence:
			return netbuf.ErrSilent
		}
		return nil
	}
}

// ReadAhead takes what a blocked client has sent, as far as it fits, and reports whether there was any.
func (c *Connection) ReadAhead(in ReadBuffer) (heard bool, err error) {
	_ = c.Conn().SetReadDeadline(time.Now().Add(probeWait))
	for ; !in.Full(); heard = true {
		if err := in.Fill(c); errors.Is(err, os.ErrDeadlineExceeded) {
			break
		} else if err != nil {
			return heard, errGoneWhileBlocked
		}
	}
	return heard, nil
}

// ProbeByWriting is for a client that cannot be read. It sends a heartbeat, and fails once a write has found the socket gone.
func (c *Connection) ProbeByWriting(heartbeat Encoder) error {
	if !c.Outbox.SendIfEmpty(heartbeat) {
		return errGoneWhileBlocked
	}
	return nil
}

// awaitDiskSpace returns when no node has a disk alarm. A message for very many queues waits here between its
// copies, which could fill any disk. It does not wait for memory: its copies in flight are bounded, and the
// message itself is freed only when they are done.
func (s *Session) awaitDiskSpace(ctx context.Context) error {
	alarms := s.config.Alarms
	for alarms.Blocking() {
		changed := alarms.Changed()
		if !slices.ContainsFunc(alarms.Raised(), func(a alarm.Alarm) bool { return a.Resource == alarm.Disk }) {
			break
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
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
