package broker

import (
	"crypto/tls"
	"net"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/amqp10"
)

// serveClients gives each listener to the edge of its protocol. The session service closes them all as it shuts down.
func (b *Broker) serveClients() {
	amqp10Server := amqp10.NewServer(b.sessions, Version(), amqp10.Config{
		Mechanisms: b.config.AuthMechanisms, Heartbeat: b.config.Heartbeat, FrameMax: b.config.FrameMax, Vhost: b.config.DefaultVhost,
	})
	amqpServer := amqp.NewServer(b.sessions, Version(), b.config.offer(), amqp10Server.ServeConnection)
	b.servePorts("AMQP", amqpServer.Serve, b.listeners.amqp, b.tls.amqp)
	b.serve("links", amqpServer.Serve, b.local)
	b.serveMQTT()
	b.serveSTOMP()
}

func (b *Broker) servePorts(protocol string, serve func(net.Listener) error, ports ports, secure *tls.Config) {
	b.serve(protocol, serve, ports.plain...)
	b.serve(protocol+" over TLS", func(l net.Listener) error { return serve(tls.NewListener(l, secure)) }, ports.tls...)
}
