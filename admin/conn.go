package admin

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"

	"github.com/warrenmq/warren/internal/connlimit"
)

// Limits of a request's head, beside its size. Parsed, many short fields take twenty times their size.
const (
	maxHeaderFields = 200
	maxTargetBytes  = 16 << 10
)

// ConnectionLimits bound the connections of each port. See package connlimit for what happens at a limit.
type ConnectionLimits struct {
	// Public is for HTTP and HTTPS together.
	Public, Metrics, Control int
}

type connKey struct{}

// limited returns the connection as its listener accepted it.
func limited(conn net.Conn) *connlimit.Conn {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return conn.(*connlimit.Conn)
}

// withConn ends a connection's requests when it is closed to make room, whatever they wait for.
func withConn(ctx context.Context, conn net.Conn) context.Context {
	ctx, cancel := context.WithCancel(context.WithValue(ctx, connKey{}, limited(conn)))
	context.AfterFunc(limited(conn).Context(), cancel)
	return ctx
}

func connOf(r *http.Request) *connlimit.Conn { return r.Context().Value(connKey{}).(*connlimit.Conn) }

func noteConnState(conn net.Conn, state http.ConnState) {
	if state == http.StateIdle {
		limited(conn).MarkIdle()
	}
}

// checkHead refuses a request whose head would take much memory while it waits.
func checkHead(r *http.Request) error {
	fields := 0
	for _, values := range r.Header {
		fields += len(values)
	}
	switch {
	case fields > maxHeaderFields:
		return &failure{Kind: "bad_request", Reason: "the request has more than 200 header fields", status: http.StatusRequestHeaderFieldsTooLarge}
	case len(r.RequestURI) > maxTargetBytes:
		return &failure{Kind: "bad_request", Reason: "the path and the query have more than 16 KiB", status: http.StatusRequestURITooLong}
	}
	return nil
}
