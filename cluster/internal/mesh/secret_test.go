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

func TestNodesTalkOnlyIfEachAcceptsWhatTheOtherShows(t *testing.T) {
	t.Parallel()
	derive := func(secret string) Keys {
		keys, err := DeriveKeys(secret)
		if err != nil {
			t.Fatal(err)
		}
		return keys
	}
	old, next := derive("a secret for tests"), derive("the next secret")
	var steps []*testMesh
	for i, keys := range []Keys{old, old.Accepting(next), next.Accepting(old), next} {
		m := newMesh(t, NodeID(i+1), func(c *Config) { c.Keys = keys })
		join(t, m)
		steps = append(steps, m)
	}
	for i, from := range steps {
		for j, to := range steps {
			if i == j {
				continue
			}
			asker := from.NewAsker()
			_, callErr := asker.Ask(t.Context(), to.config.Address)
			asker.Close()
			_, _, linkErr := from.open(t.Context(), to.config.Address, from.hello(to.Self()))
			if adjacent := i-j == 1 || j-i == 1; (callErr == nil) != adjacent || (linkErr == nil) != adjacent {
				t.Errorf("from step %d to step %d, a call gives %v and a link %v", i, j, callErr, linkErr)
			}
		}
	}
}
