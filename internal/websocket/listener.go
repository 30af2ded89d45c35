// Package websocket gives the MQTT and STOMP edges their clients' WebSockets as byte streams.
//
// It works as crypto/tls does. A listener accepts at once, and whoever serves the connection calls Upgrade.
// So the HTTP handshake is under the same deadline and the same limits as any other, and has no goroutine
// or socket that the node does not count.
package websocket

import "net"

// Listen wraps a listener, which may be one of TLS. Its connections are *Conn. The config must have passed its Check.
func Listen(inner net.Listener, config Config) net.Listener { return &listener{inner, config} }

type listener struct {
	net.Listener
	config Config
}

func (l *listener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return newConn(socket, &l.config), nil
}
