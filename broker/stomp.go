package broker

import (
	"fmt"
	"net"

	"github.com/warrenmq/warren/internal/websocket"
	"github.com/warrenmq/warren/stomp"
)

func (c Config) stomp() stomp.Config {
	s := c.STOMP
	return stomp.Config{
		Vhost: s.Vhost, TopicExchange: s.TopicExchange, CertificateLogin: s.CertificateLogin,
		AnonymousUser: s.AnonymousUser, AnonymousPassword: s.AnonymousPassword, RefuseAnonymous: s.AnonymousUser == None,
		MaxFrameBytes: s.MaxFrameBytes, NackDiscards: s.NackDiscards,
	}
}

func (c Config) webSTOMP() websocket.Config {
	web := stomp.WebSocket()
	web.Path, web.Text, web.Origins = c.STOMP.WebSocketPath, !c.STOMP.WebSocketBinary, c.WebSocketOrigins
	return web
}

func (c Config) checkSTOMP() error {
	if c.STOMP.MaxFrameBytes < 0 {
		return fmt.Errorf("the largest STOMP frame cannot be %d bytes", c.STOMP.MaxFrameBytes)
	}
	return c.webSTOMP().Check()
}

func (b *Broker) serveSTOMP() {
	server := stomp.NewServer(b.sessions, b.config.stomp())
	b.servePorts("STOMP", server.Serve, b.listeners.stomp, b.tls.stomp)
	b.servePorts("Web STOMP", func(l net.Listener) error {
		return server.ServeWebSocket(websocket.Listen(l, b.config.webSTOMP()))
	}, b.listeners.webSTOMP, b.tls.webSTOMP)
}
