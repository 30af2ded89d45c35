package broker

import "github.com/warrenmq/warren/bridge"

// mountLinks runs before the node starts.
func (b *Broker) mountLinks() {
	b.links = bridge.New(bridge.Config{
		Node: b.node, Router: b.router, Queues: b.queues, Sessions: b.sessions, Audit: b.audit, Logger: b.config.Logger, Booted: b.boot,
	})
}
