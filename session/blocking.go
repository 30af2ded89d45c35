package session

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/cluster/alarm"
)

// ProbeInterval is how often a blocked client is checked for life.
const ProbeInterval = time.Second

// A BlockedClient is an edge's side of a connection that waits for the alarms to clear.
type BlockedClient interface {
	Blocked(reason string)
	// Probe fails if the client has died, which would otherwise keep its unacked messages and exclusive queues.
	Probe() error
	Unblocked()
}

// Alarmed reports whether the cluster has an alarm. It takes no lock. While it has, an edge calls
// AwaitAlarms before it reads a publish. Only publishers are stopped, so that consumers can relieve the cluster.
func (c *Connection) Alarmed() bool { return c.service.config.Alarms.Blocking() }

// AlarmsChanged is closed when an alarm is next raised or cleared.
func (c *Connection) AlarmsChanged() <-chan struct{} { return c.service.config.Alarms.Changed() }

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
	client.Blocked(blockReason(raised))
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
	client.Unblocked()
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
