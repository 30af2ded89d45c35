//go:build links && unix

package links

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// A placedLink is what a node says of where and how a link runs.
type placedLink struct {
	ID, Name, Node, State, Reason string
	Carried, Failures             int
	LastError                     string `json:"last_error"`
	LastErrorAt                   int64  `json:"last_error_at"`
}

func (s *site) linksSeenBy(n *testcluster.Node) (links []placedLink) {
	s.Helper()
	if status, text := s.request(n.APIURL(), http.MethodGet, s.path("links"), nil); status == http.StatusOK {
		s.Must(json.Unmarshal(text, &links))
	}
	return links
}

func TestALinkRunsOnOneNodeMovesAndStaysDeleted(t *testing.T) {
	t.Parallel()
	s := warrenSite(t, 3)
	nodes := s.cluster.Nodes
	ch := s.Chan(0)
	from, to := ch.NamedQueue("from", nil), ch.NamedQueue("to", nil)
	s.putParameter("shovel", "mover", Table{"src-uri": "amqp://", "src-queue": from, "dest-uri": "amqp://", "dest-queue": to, "reconnect-delay": 1})

	other := func(than *testcluster.Node) *testcluster.Node { return nodes[(slices.Index(nodes, than)+1)%len(nodes)] }
	// runner waits until a node sees the link running, on another than the one that it has left.
	runner := func(seenBy, left *testcluster.Node) (on *testcluster.Node) {
		began := time.Now()
		s.await("the link runs", func() bool {
			links := s.linksSeenBy(seenBy)
			i := slices.IndexFunc(nodes, func(n *testcluster.Node) bool { return len(links) == 1 && links[0].Node == n.Name })
			if i < 0 || links[0].State != "running" {
				return false
			}
			on = nodes[i]
			return on != left
		})
		t.Logf("it runs on %s after %v", on.Name, time.Since(began).Round(100*time.Millisecond))
		return on
	}
	// carriesAlone checks from outside that the queue has one consumer, and that no other node has a link's connection.
	carriesAlone := func(on *testcluster.Node) {
		s.await("one node has the link's connections", func() bool {
			var connections []struct {
				Node       string
				Properties struct {
					Name string `json:"connection_name"`
				} `json:"client_properties"`
			}
			s.get("connections", &connections)
			holders := map[string]bool{}
			for _, c := range connections {
				if strings.Contains(c.Properties.Name, "mover") {
					holders[c.Node] = true
				}
			}
			return len(holders) == 1 && holders[on.Name]
		})
		ch := s.Chan(slices.Index(nodes, on))
		ch.WaitCounts(from, 0, 1)
		ch.Pub("", from, "by "+on.Name)
		ch.Holds(to, "by "+on.Name)
	}

	first := runner(nodes[0], nil)
	carriesAlone(first)

	first.Kill()
	second := runner(other(first), first)
	carriesAlone(second)
	first.Start()

	second.Freeze()
	s.await("the link's state is no longer a frozen node's word", func() bool {
		links := s.linksSeenBy(other(second))
		return len(links) == 1 && (links[0].State == "unknown" || links[0].Node != second.Name)
	})
	third := runner(other(second), second)
	second.Thaw()
	second.AwaitReady()
	carriesAlone(third)

	third.Stop(syscall.SIGTERM)
	fourth := runner(other(third), third)

	// The node that is down knows the link, and must not bring it back.
	s.ctl("delete_shovel", "mover")
	fourth.Kill()
	third.Launch()
	fourth.Launch()
	s.cluster.AwaitReady()
	ch = s.Chan(0)
	ch.WaitCounts(from, 0, 0)
	ch.Pub("", from, "stays")
	for _, n := range nodes {
		s.Equal("the links that "+n.Name+" sees", len(s.linksSeenBy(n)), 0)
	}
	ch.StaysEmpty(to)
	ch.Holds(from, "stays")
}

func TestALinksTroubleIsShownEverywhereWithoutItsPassword(t *testing.T) {
	t.Parallel()
	const password = "wr0ng-passw0rd"
	s := warrenSite(t, 1)
	node, ch := s.cluster.Nodes[0], s.Chan(0)
	events := ch.Sub(ch.BoundQueue("amq.rabbitmq.event", "shovel.worker.*", nil), nil)
	wrong := "amqp://guest:" + password + "@" + node.AMQPAddr + "/%2F"
	shovel := Table{"src-uri": "amqp://", "src-queue": "from", "dest-uri": wrong, "dest-queue": "to", "reconnect-delay": 0}
	s.putParameter("shovel", "mover", shovel)
	s.putParameter("federation-upstream", "west", Table{"uri": wrong})
	ch.NamedQueue("federated", nil)
	s.putPolicy("federate", "queues", "^federated$", Table{"federation-upstream": "west"})

	var links []placedLink
	s.await("both links are down", func() bool {
		links = s.linksSeenBy(node)
		return len(links) == 2 && links[0].State == "down" && links[1].State == "down"
	})
	mover, west := links[0], links[1]
	s.True(mover.Reason != "" && mover.LastError == mover.Reason && mover.LastErrorAt > 0 && mover.Failures == 1, "the shovel is %+v", mover)

	answer := func(path string) string {
		_, text := s.request(node.APIURL(), http.MethodGet, path, nil)
		return string(text)
	}
	s.Equal("the first event", events.Next().Headers["status"], "starting")
	event := events.Next().Headers
	for _, shown := range []struct{ text, want string }{
		{answer("links?troubled=true"), `"state":"down"`},
		{answer("shovels"), `"state":"terminated"`},
		{answer("shovels/vhost/%2F/mover"), `"dest_uri":"amqp://guest@` + node.AMQPAddr},
		{answer("federation-links/state/down"), `"status":"error"`},
		{answer("federation-links/%2F"), `"upstream_queue":"federated"`},
		{answer("map/%2F"), `"kind":"link"`},
		{s.ctl("list_links", "--troubled"), "queue 'to' in vhost '/' at " + node.AMQPAddr},
		{s.ctl("shovel_status"), "terminated"},
		{s.ctl("federation_status", "--only-down"), west.ID},
		{fmt.Sprint(event), "status:terminated"},
		{node.Stderr(), "a link is down"},
	} {
		s.True(strings.Contains(shown.text, shown.want) && !strings.Contains(shown.text, password), "want %s and no password in %s", shown.want, shown.text)
	}
	scrapes := func(sample string) bool {
		response, err := http.Get(node.APIURL() + "/metrics")
		s.Must(err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		s.Must(err)
		return strings.Contains(string(text), "\n"+sample+"\n")
	}
	labels := `{id="` + mover.ID + `",kind="shovel",link="mover",target="to",vhost="/"}`
	for _, sample := range []string{
		`rabbitmq_shovel_dynamic{status="terminated"} 1`, `rabbitmq_federation_links{status="error"} 1`,
		`warren_links{kind="shovel",state="down"} 1`, "warren_link_up" + labels + " 0", "warren_link_failures_total" + labels + " 1",
	} {
		s.True(scrapes(sample), "the metrics lack %s", sample)
	}
	_, shown := node.FindMetric("warren_link_up" + labels)
	s.True(!shown, "the metrics name a link to a caller with no login")

	// With no reconnect delay, only a restart tries again.
	for i, restart := range []func(){
		func() { s.ctl("restart_shovel", "mover") },
		func() { s.ctl("restart_link", "mover") },
	} {
		restart()
		s.await("the shovel has tried again", func() bool { return s.linksSeenBy(node)[0].Failures == i+2 })
	}
	s.ctl("restart_federation_link", west.ID)
	s.delete(s.path("federation-links/vhost", west.ID, node.Name, "restart"))

	shovel["dest-uri"] = s.uris()[0]
	s.putParameter("shovel", "mover", shovel)
	s.await("the shovel runs", func() bool { return s.linksSeenBy(node)[0].State == "running" })
	ch.Pub("", "from", "a", "b")
	s.await("the shovel has counted", func() bool { return s.linksSeenBy(node)[0].Carried == 2 })
	s.Equal("the last error", s.linksSeenBy(node)[0].LastError, mover.LastError)
	s.True(scrapes("warren_link_up"+labels+" 1"), "the metrics do not say that the shovel is up")
	s.await("the metrics have its lag", func() bool { return scrapes("warren_link_lag_messages" + labels + " 0") })
}
