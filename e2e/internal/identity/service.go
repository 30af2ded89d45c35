//go:build unix

package identity

import (
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// A Service answers the questions of RabbitMQ's HTTP back end, over TLS.
type Service struct {
	*httptest.Server
	Certificate
}

// StartService starts one. answer gets "user", "vhost", "resource" or "topic" with the request's fields,
// and returns a text such as "allow management" or "deny".
func StartService(t testcluster.TB, answer func(question string, fields url.Values) string) *Service {
	t.Helper()
	s := &Service{Certificate: NewCertificate(t)}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := r.ParseForm(); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_, _ = io.WriteString(w, answer(path.Base(r.URL.Path), r.Form)) // the node may have given up
	}))
	pair, err := tls.LoadX509KeyPair(s.CertFile, s.KeyFile)
	must(t, err)
	s.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	s.StartTLS()
	t.Cleanup(s.Close)
	return s
}

// Flags have a node ask the service.
func (s *Service) Flags() []string {
	flags := []string{"--auth-http-ca-file", s.CAFile}
	for _, question := range []string{"user", "vhost", "resource", "topic"} {
		flags = append(flags, "--auth-http-"+question+"-url", s.URL+"/"+question)
	}
	return flags
}
