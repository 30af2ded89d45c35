// Package admin is a node's HTTP edge. It serves the probes: /healthz says
// that the process lives, and /readyz that it can serve clients, or why not.
//
// Probes need no login and never wait for another node.
package admin

import (
	"fmt"
	"log/slog"
	"net/http"
	"time"
)

// Limits on one HTTP client.
const (
	maxHeaderBytes = 64 << 10
	readTimeout    = 10 * time.Second
	writeTimeout   = 30 * time.Second
	idleTimeout    = 2 * time.Minute
)

// Config is what the HTTP edge needs of its node.
type Config struct {
	// Ready returns nil, or the reason why the node is not ready. It must not block.
	Ready  func() error
	Logger *slog.Logger
}

// NewServer returns the node's HTTP server, for the caller to serve and close.
func NewServer(config Config) *http.Server {
	routes := http.NewServeMux()
	routes.Handle("GET /healthz", probe(func() error { return nil }))
	routes.Handle("GET /readyz", probe(config.Ready))
	return &http.Server{
		Handler:        routes,
		MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
		ErrorLog:       slog.NewLogLogger(config.Logger.Handler(), slog.LevelWarn),
	}
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}
