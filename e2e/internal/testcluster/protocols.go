//go:build unix

package testcluster

import "github.com/warrenmq/warren/e2e/internal/harness"

// An Option changes a cluster that is laid out, before it starts.
type Option func(*Cluster)

// AllProtocols has every node serve MQTT and STOMP too, on TCP and over WebSocket.
func AllProtocols(c *Cluster) {
	for _, n := range c.Nodes {
		ports := reservePorts(n.t, 4)
		n.Listeners = harness.Listeners{MQTTAddr: ports[0], STOMPAddr: ports[1], WebMQTTAddr: ports[2], WebSTOMPAddr: ports[3]}
	}
}

// WithFlags adds flags to every node's command.
func WithFlags(flags ...string) Option {
	return func(c *Cluster) {
		for _, n := range c.Nodes {
			n.Flags = append(n.Flags, flags...)
		}
	}
}

// Listeners lists each node's addresses for MQTT and STOMP.
func (c *Cluster) Listeners() (all []harness.Listeners) {
	for _, n := range c.Nodes {
		all = append(all, n.Listeners)
	}
	return all
}

// protocolFlags turns on the listeners that have an address.
func (n *Node) protocolFlags() (flags []string) {
	for _, listener := range []struct{ flag, address string }{
		{"--mqtt-addr", n.MQTTAddr}, {"--stomp-addr", n.STOMPAddr}, {"--web-mqtt-addr", n.WebMQTTAddr}, {"--web-stomp-addr", n.WebSTOMPAddr},
	} {
		if listener.address != "" {
			flags = append(flags, listener.flag, listener.address)
		}
	}
	return flags
}
