package broker

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"github.com/warrenmq/warren/admin"
	"github.com/warrenmq/warren/internal/compat"
)

// listeners are the node's sockets for clients. Any of the lists may be empty.
type listeners struct {
	amqp, mqtt, webMQTT, stomp, webSTOMP, http, metrics ports
	// described is what the API reports of them.
	described []admin.Listener
}

// ports are the sockets of one protocol, without and with TLS.
type ports struct{ plain, tls []net.Listener }

// isOn reports whether a setting names an address.
func isOn(addresses string) bool { return addresses != "" && addresses != None }

// bindListeners takes the ports for clients. One for TLS is taken only if it has a certificate.
func (b *Broker) bindListeners() error {
	c, l := b.config, &b.listeners
	for _, port := range []struct {
		name, protocol, addresses string // protocol is RabbitMQ's word
		sockets                   *[]net.Listener
		tls, possible             bool
	}{
		{"AMQP", "amqp", c.AMQPAddr, &l.amqp.plain, false, true},
		{"AMQP over TLS", "amqp/ssl", c.AMQPTLSAddr, &l.amqp.tls, true, b.tls.amqp != nil},
		{"MQTT", compat.MQTT, c.MQTTAddr, &l.mqtt.plain, false, true},
		{"MQTT over TLS", compat.MQTTTLS, c.MQTTTLSAddr, &l.mqtt.tls, true, b.tls.mqtt != nil},
		{"Web MQTT", compat.WebMQTT, c.WebMQTTAddr, &l.webMQTT.plain, false, true},
		{"Web MQTT over TLS", compat.WebMQTTTLS, c.WebMQTTTLSAddr, &l.webMQTT.tls, true, b.tls.webMQTT != nil},
		{"STOMP", compat.STOMP, c.STOMPAddr, &l.stomp.plain, false, true},
		{"STOMP over TLS", compat.STOMPTLS, c.STOMPTLSAddr, &l.stomp.tls, true, b.tls.stomp != nil},
		{"Web STOMP", compat.WebSTOMP, c.WebSTOMPAddr, &l.webSTOMP.plain, false, true},
		{"Web STOMP over TLS", compat.WebSTOMPTLS, c.WebSTOMPTLSAddr, &l.webSTOMP.tls, true, b.tls.webSTOMP != nil},
		{"HTTP", "http", c.HTTPAddr, &l.http.plain, false, true},
		{"HTTPS", "https", c.HTTPSAddr, &l.http.tls, true, b.tls.https != nil},
		{"metrics", "http/prometheus", c.MetricsAddr, &l.metrics.plain, false, true},
		{"metrics over TLS", "https/prometheus", c.MetricsTLSAddr, &l.metrics.tls, true, b.tls.metrics != nil},
	} {
		if !port.possible || !isOn(port.addresses) {
			continue
		}
		for address := range strings.SplitSeq(port.addresses, ",") {
			socket, err := b.listen(strings.TrimSpace(address))
			if err != nil {
				return fmt.Errorf("cannot serve %s: %w", port.name, err)
			}
			*port.sockets = append(*port.sockets, socket)
			l.describe(port.protocol, socket.Addr().String(), port.tls)
		}
	}
	return nil
}

func (l *listeners) describe(protocol, address string, tls bool) {
	if parsed, err := netip.ParseAddrPort(address); err == nil {
		l.described = append(l.described, admin.Listener{Protocol: protocol, Address: parsed, TLS: tls})
	}
}

func (b *Broker) listen(address string) (net.Listener, error) {
	if address == "" { // it would stand for a free port on every interface
		return nil, errors.New("its list has an empty address")
	}
	network := "tcp"
	if rest, only := strings.CutPrefix(address, "tcp4://"); only {
		network, address = "tcp4", rest
	}
	listener, err := net.Listen(network, address)
	if err != nil {
		return nil, err
	}
	b.onClose(func() error {
		_ = listener.Close() // its server, if it got one, has closed it already
		return nil
	})
	return listener, nil
}

func (b *Broker) serve(protocol string, serve func(net.Listener) error, sockets ...net.Listener) {
	for _, socket := range sockets {
		b.goroutines.Go(func() {
			if err := serve(socket); err != nil && !errors.Is(err, http.ErrServerClosed) {
				b.fail(fmt.Errorf("cannot serve %s: %w", protocol, err))
			}
		})
	}
}

// AMQPAddr is the host:port on which the node listens for AMQP clients. Like the methods
// below, it returns the first if there are several, and "" if the listener is off.
func (b *Broker) AMQPAddr() string { return firstAddress(b.listeners.amqp.plain) }

// AMQPTLSAddr is the host:port on which the node listens for AMQP clients over TLS.
func (b *Broker) AMQPTLSAddr() string { return firstAddress(b.listeners.amqp.tls) }

// HTTPAddr is the host:port of the HTTP API, the probes and the metrics.
func (b *Broker) HTTPAddr() string { return firstAddress(b.listeners.http.plain) }

// HTTPSAddr is HTTPAddr's twin with TLS.
func (b *Broker) HTTPSAddr() string { return firstAddress(b.listeners.http.tls) }

// MetricsAddr is the host:port that serves the metrics without the API.
func (b *Broker) MetricsAddr() string { return firstAddress(b.listeners.metrics.plain) }

// MetricsTLSAddr is MetricsAddr's twin with TLS.
func (b *Broker) MetricsTLSAddr() string { return firstAddress(b.listeners.metrics.tls) }

func firstAddress(sockets []net.Listener) string {
	if len(sockets) == 0 {
		return ""
	}
	return sockets[0].Addr().String()
}
