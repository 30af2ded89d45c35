package admin

import (
	"errors"
	"log/slog"
	"net/http/httptest"
	"testing"
)

func TestProbes(t *testing.T) {
	catchingUp := errors.New("catching up")
	for _, c := range []struct {
		method, path string
		ready        error
		status       int
		body         string
	}{
		{"GET", "/healthz", nil, 200, "ok\n"},
		{"GET", "/healthz", catchingUp, 200, "ok\n"},
		{"GET", "/readyz", nil, 200, "ok\n"},
		{"GET", "/readyz", catchingUp, 503, "catching up\n"},
		{"POST", "/readyz", nil, 405, "Method Not Allowed\n"},
	} {
		server := NewServer(Config{Ready: func() error { return c.ready }, Logger: slog.Default()})
		got := httptest.NewRecorder()
		server.public.Handler.ServeHTTP(got, httptest.NewRequest(c.method, c.path, nil))
		if got.Code != c.status || got.Body.String() != c.body {
			t.Errorf("%+v: got %d %q", c, got.Code, got.Body)
		}
	}
}
