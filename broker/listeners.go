package broker

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"github.com/warrenmq/warren/admin"
)

// listeners are the node's sockets for clients. Any of the lists may be empty.
type listeners struct {
	amqp, amqpTLS, http, https, metrics, metricsTLS []net.Listener
	// described is what the API reports of them.
	described []admin.Listener
}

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
		{"AMQP", "amqp", c.AMQPAddr, &l.amqp, false, true},
		{"AMQP over TLS", "amqp/ssl", c.AMQPTLSAddr, &l.amqpTLS, true, b.tls.amqp != nil},
		{"HTTP", "http", c.HTTPAddr, &l.http, false, true},
		{"HTTPS", "https", c.HTTPSAddr, &l.https, true, b.tls.https != nil},
		{"metrics", "http/prometheus", c.MetricsAddr, &l.metrics, false, true},
		{"metrics over TLS", "https/prometheus", c.MetricsTLSAddr, &l.metricsTLS, true, b.tls.metrics != nil},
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

// AMQPAddr is the host:port on which the node listens for clients. Like the methods
// below, it returns the first if there are several, and "" if the listener is off.
func (b *Broker) AMQPAddr() string { return firstAddress(b.listeners.amqp) }

// AMQPTLSAddr is the host:port on which the node listens for clients over TLS.
func (b *Broker) AMQPTLSAddr() string { return firstAddress(b.listeners.amqpTLS) }

// HTTPAddr is the host:port of the HTTP API, the probes and the metrics.
func (b *Broker) HTTPAddr() string { return firstAddress(b.listeners.http) }

// HTTPSAddr is HTTPAddr's twin with TLS.
func (b *Broker) HTTPSAddr() string { return firstAddress(b.listeners.https) }

// MetricsAddr is the host:port that serves the metrics without the API.
func (b *Broker) MetricsAddr() string { return firstAddress(b.listeners.metrics) }

// MetricsTLSAddr is MetricsAddr's twin with TLS.
func (b *Broker) MetricsTLSAddr() string { return firstAddress(b.listeners.metricsTLS) }

func firstAddress(sockets []net.Listener) string {
	if len(sockets) == 0 {
		return ""
	}
	return sockets[0].Addr().String()
}
