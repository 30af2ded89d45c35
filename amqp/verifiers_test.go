package amqp

import (
	"context"
	"crypto/rand"
	"net/netip"
	"testing"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/reply"
)

// knowsPassword reports whether a node decides the logins of a user with no time to hash. It offers wrong
// passwords, which teach the node nothing, and many, since a login may find a turn although its time is up.
func (n *testNode) knowsPassword(user string) bool {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	for range 20 {
		_, err := n.Config.Router.Auth().Login(ended, auth.Login{Name: user, Secret: rand.Text(), From: netip.Addr{}})
		if told, ok := reply.From(err); !ok || told.Code != reply.AccessRefused {
			return false
		}
	}
	return true
}

func TestAPasswordIsHashedOnOneNodeOnly(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 2)
	hash := auth.HashPassword(auth.Argon2id, "app")
	_, err := nodes[0].Config.Router.Auth().PutUser(t.Context(), auth.UserChange{Name: "app", Hash: &hash})
	must(t, err)
	if nodes[1].knowsPassword("app") {
		t.Fatal("no node has seen the password")
	}
	call[*wire.ConnectionTune](nodes[0].greeted(t), 0, plain("app", "app"))
	eventually(t, "the other node has been told", func() bool { return nodes[1].knowsPassword("app") })

	late := startNode(t, "late", 0, nodes[0].Config.Node.GossipAddr())
	eventually(t, "a node that starts later has been told", func() bool { return late.Config.Node.Metadata.Leased() && late.knowsPassword("app") })
	call[*wire.ConnectionTune](late.greeted(t), 0, plain("app", "app"))
}
