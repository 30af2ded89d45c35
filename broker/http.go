package broker

import (
	"errors"
	"net"
	"net/netip"

	"github.com/warrenmq/warren/admin"
	"github.com/warrenmq/warren/admin/control"
)

// web is the node's HTTP side. The listeners for TLS and for metrics alone may be nil.
type web struct {
	plain, secure, metrics net.Listener
	server                 *admin.Server
}

func (b *Broker) bindHTTP() (err error) {
	b.web.plain, err = b.listen("HTTP", b.config.HTTPAddr)
	if err != nil {
		return err
	}
	if b.httpsConfig() != nil {
		b.web.secure, err = b.listen("HTTPS", b.config.HTTPSAddr)
		if err != nil {
			return err
		}
	}
	if b.config.MetricsAddr != "" {
		b.web.metrics, err = b.listen("metrics", b.config.MetricsAddr)
	}
	return err
}

// serveHTTP answers the probes, which need nothing of the node's data. The node must hold its folder's lock.
func (b *Broker) serveHTTP() {
	server := admin.NewServer(admin.Config{Ready: b.readyForAnybody, Connections: b.files.http, Logger: b.config.Logger})
	b.web.server = server
	b.serve("HTTP", server.Serve, b.web.plain)
	if b.web.secure != nil {
		b.serve("HTTPS", func(l net.Listener) error { return server.ServeTLS(l, b.httpsConfig()) }, b.web.secure)
	}
	if b.web.metrics != nil {
		b.serve("metrics", server.ServeMetrics, b.web.metrics)
	}
	// Some file systems that hold data well, such as a folder shared with a virtual machine, hold no sockets.
	if socket, err := control.Listen(b.config.DataDir); err != nil {
		b.config.Logger.Warn("there is no control socket, so warren ctl needs a URL and a login", "error", err)
	} else {
		b.onClose(func() error {
			_ = socket.Close() // its server, if it got that far, has closed it already
			return nil
		})
		b.serve("the control socket", server.ServeControl, socket)
	}
	b.onClose(server.Close)
}

var errFailed = errors.New("failed: the node's log has the cause")

// readyForAnybody is Ready for callers with no login. The cause of a failure may name files, queues and vhosts.
func (b *Broker) readyForAnybody() error {
	reason := b.Ready()
	if reason != nil && b.failure.Load() != nil {
		return errFailed
	}
	return reason
}

// attachAPI runs when the node's parts exist, and before it starts.
func (b *Broker) attachAPI() error {
	parts := admin.Parts{
		Node: b.node, Router: b.router, Queues: b.queues, Clients: b.sessions, Alarms: b.alarms, Metrics: b.metrics,
		Started: b.started.Load, Booted: b.boot, MaxMessageBytes: b.config.MaxMessageBytes, Version: Version(),
	}
	if b.certificates != nil {
		parts.Certificate = b.certificates.Leaf
	}
	for _, l := range []struct {
		protocol, address string
		tls               bool
	}{
		{"amqp", b.AMQPAddr(), false}, {"amqp/ssl", b.AMQPTLSAddr(), true},
		{"http", b.HTTPAddr(), false}, {"https", b.HTTPSAddr(), true},
		{"http/prometheus", b.MetricsAddr(), false}, {"clustering", b.RPCAddr(), true},
	} {
		if address, err := netip.ParseAddrPort(l.address); err == nil {
			parts.Listeners = append(parts.Listeners, admin.Listener{Protocol: l.protocol, Address: address, TLS: l.tls})
		}
	}
	b.web.server.Attach(parts)
	b.onClose(b.web.server.Close) // again, so that no request outlives the parts that it uses
	return nil
}

// HTTPAddr is the host:port of the HTTP API, the probes and the metrics.
func (b *Broker) HTTPAddr() string { return addressOf(b.web.plain) }

// HTTPSAddr is HTTPAddr's twin with TLS, or "" if there is none.
func (b *Broker) HTTPSAddr() string { return addressOf(b.web.secure) }

// MetricsAddr is the host:port that serves the metrics without the API, or "" if there is none.
func (b *Broker) MetricsAddr() string { return addressOf(b.web.metrics) }

func addressOf(l net.Listener) string {
	if l == nil {
		return ""
	}
	return l.Addr().String()
}
