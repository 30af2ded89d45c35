package broker

import (
	"cmp"
	"errors"
	"net"

	"github.com/warrenmq/warren/internal/websocket"
	"github.com/warrenmq/warren/mqtt"
)

func (c Config) mqtt() mqtt.Config {
	m := c.MQTT
	return mqtt.Config{
		Vhost: m.Vhost, Exchange: m.Exchange, RefuseAnonymous: m.RefuseAnonymous, CertificateLogin: m.CertificateLogin, Prefetch: m.Prefetch,
		MaxSessionExpiry: m.MaxSessionExpiry, TopicAliasMax: m.TopicAliasMax, MaxPacketBytes: m.MaxPacketBytes, DurableQueueType: m.DurableQueueType,
	}
}

func (c Config) webMQTT() websocket.Config {
	web := mqtt.WebSocket()
	web.Path, web.Origins = c.MQTT.WebSocketPath, c.WebSocketOrigins
	return web
}

func (c Config) checkMQTT() error {
	if m := c.MQTT; m.MaxSessions < 0 || m.MaxRetained < 0 || m.MaxRetainedBytes < 0 || m.MaxRetainedMessageBytes < 0 {
		return errors.New("the limits on MQTT's sessions and retained messages cannot be negative")
	}
	return cmp.Or(c.mqtt().Check(), c.webMQTT().Check())
}

func (b *Broker) serveMQTT() {
	server := mqtt.NewServer(b.sessions, b.mqtt, b.config.mqtt())
	b.servePorts("MQTT", server.Serve, b.listeners.mqtt, b.tls.mqtt)
	b.servePorts("Web MQTT", func(l net.Listener) error {
		return server.ServeWebSocket(websocket.Listen(l, b.config.webMQTT()))
	}, b.listeners.webMQTT, b.tls.webMQTT)
}
