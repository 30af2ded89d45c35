package mesh

import (
	"crypto/ecdsa"
	"fmt"
	"testing"
)

// If these change, a node of the next release cannot link to one of this.
func TestKeysArePinned(t *testing.T) {
	keys, err := DeriveKeys("a secret for tests")
	if err != nil {
		t.Fatal(err)
	}
	private, err := keys.tls.Certificates[0].PrivateKey.(*ecdsa.PrivateKey).Bytes()
	if err != nil {
		t.Fatal(err)
	}
	const want = "142e2ec7c7b6467feb8d3e91b849a3d37e768f002aa0cc7aa3c5d38fb0d20ca6 " +
		"00876a7c5883474313c518570a627384a9c644a3e40dc550f2a160b86797cf9e"
	if got := fmt.Sprintf("%x %x", private, keys.Gossip); got != want {
		t.Errorf("the keys for TLS and gossip are\n%s, want\n%s", got, want)
	}
}
