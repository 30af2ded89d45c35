package broker

import (
	"github.com/warrenmq/warren/amqp10"
	"github.com/warrenmq/warren/bridge"
	"github.com/warrenmq/warren/session"
)

// mountLinks runs before the node starts.
func (b *Broker) mountLinks() {
	b.local = session.NewLocalListener(b.node.Name())
	b.links = bridge.New(bridge.Config{
		Node: b.node, Router: b.router, Queues: b.queues, Sessions: b.sessions, Local: b.local, AMQP10: amqp10.Converter{},
		MQTT: b.mqtt, Alarms: b.alarms, Audit: b.audit, Logger: b.config.Logger, Booted: b.boot,
	})
}
