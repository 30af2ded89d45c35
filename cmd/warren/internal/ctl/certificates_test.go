package ctl

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker"
)

func TestAnExpiredCertificateIsNamed(t *testing.T) {
	public, private, keyErr := ed25519.GenerateKey(rand.Reader)
	end := time.Date(2020, 2, 3, 4, 5, 6, 0, time.UTC)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "mq1"}, NotBefore: end.AddDate(-1, 0, 0), NotAfter: end}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, marshalErr := x509.MarshalPKCS8PrivateKey(private)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	file := filepath.Join(t.TempDir(), "tls.pem")
	if err := errors.Join(keyErr, certificateErr, marshalErr, os.WriteFile(file, both, 0o600)); err != nil {
		t.Fatal(err)
	}
	node, err := broker.Start(broker.Config{Name: "mq1", DataDir: t.TempDir(), TLSCertFile: file, TLSKeyFile: file, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer node.Close()
	if err := node.AwaitReady(t.Context()); err != nil {
		t.Fatal(err)
	}

	described := "CN=mq1 (server, in " + file + ") expired 2020-02-03T04:05:06Z"
	for command, want := range map[string]string{
		"status":                       described,
		"cluster_status":               "Renew a certificate of mq1: " + described,
		"check_certificate_expiration": "CN=mq1 (server) on 2020-02-03T04:05:06Z",
	} {
		if got := run(t, "ctl --url http://guest:guest@"+node.HTTPAddr()+" "+command); !strings.Contains(got, want) {
			t.Errorf("%s: want %q in\n%s", command, want, got)
		}
	}
}
