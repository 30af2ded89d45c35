package broker

import (
	"errors"
	"net"

	"github.com/warrenmq/warren/admin"
	"github.com/warrenmq/warren/admin/control"
)

// serveHTTP answers the probes, which need nothing of the node's data. The node must hold its folder's lock.
func (b *Broker) serveHTTP() {
	server := admin.NewServer(admin.Config{Ready: b.readyForAnybody, Connections: b.files.http, Paths: b.config.paths(), Logger: b.config.Logger})
	b.web = server
	b.serve("HTTP", server.Serve, b.listeners.http.plain...)
	b.serve("HTTPS", func(l net.Listener) error { return server.ServeTLS(l, b.tls.https) }, b.listeners.http.tls...)
	b.serve("metrics", server.ServeMetrics, b.listeners.metrics.plain...)
	b.serve("metrics over TLS", func(l net.Listener) error { return server.ServeMetricsTLS(l, b.tls.metrics) }, b.listeners.metrics.tls...)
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
		Node: b.node, Router: b.router, Queues: b.queues, Clients: b.sessions, MQTT: b.mqtt, Alarms: b.alarms, Audit: b.audit, Metrics: b.metrics,
		Started: b.started.Load, Booted: b.boot, MaxMessageBytes: b.config.MaxMessageBytes, Version: Version(),
		Certificates: b.tls.validities, Links: b.links, SignOn: b.logins.signOn,
	}
	b.listeners.describe("clustering", b.RPCAddr(), true)
	parts.Listeners = b.listeners.described
	b.web.Attach(parts)
	b.onClose(b.web.Close) // again, so that no request outlives the parts that it uses
	return nil
}
