//go:build links && unix

package links

import (
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/identity"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// restartWith kills the site's only node, and starts it with other flags.
func (s *site) restartWith(flags ...string) {
	node := s.cluster.Nodes[0]
	node.Kill()
	node.Flags = flags
	node.Start()
}

// moveAllAndDelete returns when all of a queue's messages are in another, and the queue has been deleted.
func (s *site) moveAllAndDelete(from, to string, count int) {
	s.Helper()
	s.call(http.MethodPost, s.path("queues", from, "action"), Table{"verb": "move", "all": true, "target": to}, nil)
	s.awaitState(to, "ready", count)
	s.awaitState(from, "forwarding", 0)
	s.delete(s.path("queues", from))
}

func TestAStandbyUnderAnAlarmClaimsNoMoreThanItHas(t *testing.T) {
	t.Parallel()
	files, address := identity.NewCertificate(t), testcluster.ReserveAddress(t)
	east := warrenSite(t, 1, testcluster.WithFlags("--https-cert-file", files.CertFile, "--https-key-file", files.KeyFile, "--https-addr", address))
	west, ch := warrenSite(t, 1), east.Chan(0)
	for _, queue := range []string{"acked", "old", "new", "changed", "aside"} {
		east.putDurableQueue(queue, Table{})
	}
	ch.Pub("", "acked", "1", "2")
	ch.Pub("", "old", Numbers(1, 5)...)
	ch.Pub("", "changed", Numbers(1, 3)...)

	untrusting := testcluster.Command{Args: []string{"ctl", "--url", west.apiURL(0), "follow", "https://guest:guest@" + address}}.Start(t)
	west.True(untrusting.Wait() != 0 && strings.Contains(untrusting.Stderr(), "unknown authority"), "follow without the authority: %s", untrusting.Stderr())
	west.ctl("follow", "https://guest:guest@"+address, "--site-ca", files.CAFile)
	west.catchUp()

	west.restartWith("--disk-free-limit", "1000000000000000000")
	west.await("the link names the alarm", func() bool { return strings.Contains(west.standbyStatus().Link.Reason, "alarm") })
	ch.Pub("", "acked", "3")
	east.moveAllAndDelete("old", "new", 5)
	east.putDurableQueue("later", Table{})
	west.awaitState("later", "ready", 0)
	east.Must(ch.Take("acked").Ack(false))
	west.awaitState("acked", "ready", 1)
	west.awaitState("new", "ready", 0)
	west.Equal("the deleted queue, whose messages are in no other", west.try(http.MethodGet, west.path("queues", "old"), nil, nil), http.StatusOK)
	west.True(west.standbyStatus().CompleteAt > 0, "it no longer names an instant")

	east.moveAllAndDelete("changed", "aside", 3)
	east.putDurableQueue("changed", Table{"x-max-length": 10})
	west.await("it says that it has no complete copy", func() bool { return strings.Contains(west.standbyStatus().Summary, "no complete copy") })

	west.restartWith()
	west.catchUp()
	west.Equal("the deleted queue", west.try(http.MethodGet, west.path("queues", "old"), nil, nil), http.StatusNotFound)
	archive := filepath.Join(t.TempDir(), "west.zip")
	third := warrenSite(t, 1)
	for _, args := range [][]string{{"backup", archive, "--url", west.apiURL(0)}, {"restore", archive, "--url", third.apiURL(0)}} {
		p := testcluster.Command{Args: args}.Start(t)
		west.True(p.Wait() == 0, "warren %s: %s", args[0], p.Stderr())
	}
	third.Chan(0).Holds("new", Numbers(1, 5)...)
	ch.Pub("", "acked", "4")
	west.catchUp()
	west.promote()
	ch = west.Chan(0)
	ch.Holds("acked", "2", "3", "4")
	ch.Holds("new", Numbers(1, 5)...)
	ch.Holds("aside", Numbers(1, 3)...)
}

func TestAStandbyFollowsARevivalAndIsPromotedAfterItsOwnRestart(t *testing.T) {
	t.Parallel()
	east, west := warrenSite(t, 3), warrenSite(t, 3)
	east.putDurableQueue("q", Table{"x-queue-type": "quorum", "x-quorum-initial-group-size": 2})
	east.Chan(0).Pub("", "q", Numbers(1, 5)...)
	west.follow(east)

	holders := slices.DeleteFunc(slices.Clone(east.cluster.Nodes), func(n *testcluster.Node) bool { return n.QueueReplicas() == 0 })
	holders[1].Kill()
	west.await("the link names the queue", func() bool {
		return strings.Contains(west.standbyStatus().Link.Reason, "queue 'q' is not being copied")
	})
	east.await("the queue is revived", func() bool {
		revive := testcluster.Command{Args: []string{"ctl", "--url", east.apiURL(east.running()), "revive_queue", "q", "--confirm", "--even-if-down"}}
		return revive.Start(t).Wait() == 0
	})
	ch := east.Chan(east.running())
	east.Must(ch.Take("q").Ack(false))
	ch.Pub("", "q", "6")
	confirmed := time.Now().UnixMilli()
	west.catchUp()

	for _, n := range east.cluster.Nodes {
		if n.Running() {
			n.Kill()
		}
	}
	west.cluster.Kill()
	west.cluster.Start()
	_, err := west.DialAs(0, "guest", "guest", west.Vhost)
	west.True(err != nil, "it lets a client in after its restart")
	west.True(west.promote().CompleteAt > confirmed, "it has forgotten how far it had come")
	west.Chan(0).Holds("q", Numbers(2, 6)...)
}
