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

// A Service answers the questions of RabbitMQ's HTTP back end, over TLS, and only to a client with a certificate.
type Service struct {
	*httptest.Server
	Certificate
	NodeCertificate Certificate // the only one that the service takes
}

// StartService starts one. answer gets "user", "vhost", "resource" or "topic" with the request's fields,
// and returns a text such as "allow management" or "deny".
func StartService(t testcluster.TB, answer func(question string, fields url.Values) string) *Service {
	t.Helper()
	s := &Service{Certificate: NewCertificate(t), NodeCertificate: NewCertificate(t)}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := r.ParseForm(); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_, _ = io.WriteString(w, answer(path.Base(r.URL.Path), r.Form)) // the node may have given up
	}))
	pair, err := tls.LoadX509KeyPair(s.CertFile, s.KeyFile)
	must(t, err)
	s.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: s.NodeCertificate.clientTLS(t).RootCAs}
	s.StartTLS()
	t.Cleanup(s.Close)
	return s
}

// Flags have a node ask the service.
func (s *Service) Flags() []string {
	flags := []string{"--auth-http-ca-file", s.CAFile, "--auth-http-cert-file", s.NodeCertificate.CertFile, "--auth-http-key-file", s.NodeCertificate.KeyFile}
	for _, question := range []string{"user", "vhost", "resource", "topic"} {
		flags = append(flags, "--auth-http-"+question+"-url", s.URL+"/"+question)
	}
	return flags
}
