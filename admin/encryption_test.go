package admin

import (
	"strings"
	"testing"

	"github.com/warrenmq/warren/session/connstats"
)

func TestCipherSuitesAreSpeltAsRabbitMQs(t *testing.T) {
	for want, given := range map[string]connstats.TLS{
		"tlsv1.3 any aes_128_gcm sha256":       {Version: "TLS 1.3", Cipher: "TLS_AES_128_GCM_SHA256"},
		"tlsv1.2 ecdhe_rsa aes_256_gcm sha384": {Version: "TLS 1.2", Cipher: "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"},
	} {
		e := newEncryption(&given)
		if got := strings.Join([]string{*e.Protocol, *e.KeyExchange, *e.Cipher, *e.Hash}, " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
