// Package outbound is how a node reaches an outside source of logins. It always verifies the server,
// follows no redirect, and bounds what it reads. Its errors hold no query and no password from a URL.
package outbound

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"
)

const (
	// exchangeTimeout ends a request whose caller has set no earlier deadline.
	exchangeTimeout = time.Minute
	idleTimeout     = 30 * time.Second
	maxHeaderBytes  = 64 << 10
)

// TLS says whom a node trusts, and what it shows.
type TLS struct {
	// CAFile holds the authorities of the server's certificate. Default: the system's.
	CAFile string
	// CertFile and KeyFile are for a server that asks for a client's certificate. They are read at each handshake.
	CertFile, KeyFile string
	// ServerName must be in the server's certificate. Default: the host that is dialled.
	ServerName string
}

// Config reads the files.
func (t TLS) Config() (*tls.Config, error) {
	config := &tls.Config{ServerName: t.ServerName, MinVersion: tls.VersionTLS12}
	if t.CAFile != "" {
		text, err := os.ReadFile(t.CAFile)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s holds no certificate in PEM", t.CAFile)
		}
	}
	if t.CertFile == "" && t.KeyFile == "" {
		return config, nil
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(t.CertFile, cmp.Or(t.KeyFile, t.CertFile))
		if err != nil {
			return nil, fmt.Errorf("the client certificate: %w", err)
		}
		return &pair, nil
	}
	_, err := config.GetClientCertificate(nil)
	return config, err
}

// NewClient returns a client with a bound on its connections to each host. proxy may be nil.
func NewClient(t TLS, maxConnections int, proxy func(*http.Request) (*url.URL, error)) (*http.Client, error) {
	config, err := t.Config()
	if err != nil {
		return nil, err
	}
	// A dial outlives the request that began it, so it needs bounds of its own.
	const dialTimeout = 10 * time.Second
	return &http.Client{
		Timeout:       exchangeTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy: proxy, DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, TLSClientConfig: config, TLSHandshakeTimeout: dialTimeout,
			MaxConnsPerHost: maxConnections, MaxIdleConnsPerHost: maxConnections, IdleConnTimeout: idleTimeout, MaxResponseHeaderBytes: maxHeaderBytes,
		},
	}, nil
}

// Fetch returns the body of an answer that says 200 or 201.
func Fetch(client *http.Client, request *http.Request, maxBytes int) ([]byte, error) {
	place := request.URL.Scheme + "://" + request.URL.Host + request.URL.EscapedPath()
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // without the URL
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", place, err)
	}
	defer response.Body.Close()
	switch code := response.StatusCode; {
	case code/100 == 3:
		return nil, fmt.Errorf("%s answered %d, and Warren follows no redirect", place, code)
	case code != http.StatusOK && code != http.StatusCreated:
		return nil, fmt.Errorf("%s answered %d %s", place, code, http.StatusText(code))
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(maxBytes)+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", place, err)
	}
	if len(body) > maxBytes {
		return nil, fmt.Errorf("%s answered with more than %d bytes", place, maxBytes)
	}
	return body, nil
}
