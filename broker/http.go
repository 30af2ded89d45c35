package broker

import (
	"net"

	"github.com/warrenmq/warren/admin"
)

// web is the node's HTTP side.
type web struct {
	listener net.Listener
}

func (b *Broker) bindHTTP() (err error) {
	b.web.listener, err = b.listen("HTTP", b.config.HTTPAddr)
	return err
}

// serveHTTP answers the probes, which need nothing of the node's data.
func (b *Broker) serveHTTP() {
	server := admin.NewServer(admin.Config{Ready: b.Ready, Logger: b.config.Logger})
	b.serve("HTTP", server.Serve, b.web.listener)
	b.onClose(server.Close)
}

// attachAPI runs when the node's parts exist, and before it starts.
func (b *Broker) attachAPI() error { return nil }

// HTTPAddr is the host:port of the HTTP API.
func (b *Broker) HTTPAddr() string { return b.web.listener.Addr().String() }
