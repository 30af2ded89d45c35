package broker_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/broker"
)

func TestExpiryOfEveryCertificateIsReportedAndFollowsARenewal(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	now, dir := time.Now(), t.TempDir()
	lasting := func(name string, age, left time.Duration) *tls.Certificate {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must(t, err)
		template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: now.Add(-age), NotAfter: now.Add(left)}
		der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
		must(t, err)
		leaf, err := x509.ParseCertificate(der)
		must(t, err)
		return &tls.Certificate{PrivateKey: key, Leaf: leaf}
	}
	path := func(name string) string { return filepath.Join(dir, name) }
	own, web := lasting("own", 80*day, 10*day), lasting("web", day, 6*day)
	intermediate, authority, retired := lasting("intermediate", day, 300*day), lasting("clients", day, 900*day), lasting("retired", 900*day, -day)
	save(t, path("own.crt"), slices.Concat(chainPEM(own), chainPEM(intermediate)))
	save(t, path("own.key"), keyPEM(t, own))
	save(t, path("web.crt"), slices.Concat(chainPEM(web), chainPEM(intermediate)))
	save(t, path("web.key"), keyPEM(t, web))
	save(t, path("ca.crt"), asOnWindows(t, slices.Concat(chainPEM(authority), chainPEM(retired), chainPEM(authority))))
	b := start(t, broker.Config{
		DataDir: t.TempDir(), TLSCertFile: path("own.crt"), TLSKeyFile: path("own.key"), TLSClientCAFile: path("ca.crt"),
		HTTPS: broker.TLS{CertFile: path("web.crt"), KeyFile: path("web.key")},
	})
	connect(t, b)

	get := func(path string) string {
		answer, err := http.Get("http://guest:guest@" + b.HTTPAddr() + path)
		must(t, err)
		defer answer.Body.Close()
		body, err := io.ReadAll(answer.Body)
		must(t, err)
		return string(body)
	}
	series := regexp.MustCompile(`warren_certificate_not_after_timestamp_seconds\{serial="\w+",subject="CN=(\w+)",use="(\w+)"\} (\S+)`)
	awaitEnds := func(want map[string]time.Duration) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
			got := map[string]time.Duration{}
			for _, found := range series.FindAllStringSubmatch(get("/metrics"), -1) {
				end, err := strconv.ParseFloat(found[3], 64)
				must(t, err)
				got[found[2]+" "+found[1]] = time.Duration(int64(end)-now.Unix()) * time.Second
			}
			if maps.Equal(got, want) {
				return
			} else if time.Now().After(deadline) {
				t.Fatalf("the certificates end in %v, want %v", got, want)
			}
		}
	}
	expect := func(path, query, want string) {
		t.Helper()
		if got := gjson.Get(get(path), query).Raw; got != want {
			t.Errorf("%s has %s, want %s", path, got, want)
		}
	}
	awaitEnds(map[string]time.Duration{
		"server own": 10 * day, "server web": 6 * day, "chain intermediate": 300 * day, "client_ca clients": 900 * day, "client_ca retired": -day,
	})
	expect("/api/nodes/warren", "certificates.#.[subject,expires_soon]",
		`[["CN=retired",true],["CN=web",false],["CN=own",true],["CN=intermediate",false],["CN=clients",false]]`)
	expect("/api/health/checks/certificate-expiration/1/days", "expired.#.[subject,use]", `[["CN=retired","client_ca"]]`)

	// No client connects, so it is the scrape that notices.
	renewed := lasting("own", 0, 90*day)
	save(t, path("own.crt"), chainPEM(renewed))
	save(t, path("own.key"), keyPEM(t, renewed))
	save(t, path("ca.crt"), chainPEM(authority))
	awaitEnds(map[string]time.Duration{"server own": 90 * day, "server web": 6 * day, "chain intermediate": 300 * day, "client_ca clients": 900 * day})
	expect("/api/health/checks/certificate-expiration/1/days", "status", `"ok"`)
}
