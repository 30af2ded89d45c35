//go:build links && unix

package links

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

type standbyStatus struct {
	CompleteAt      int64   `json:"complete_at"`
	LagSeconds      float64 `json:"lag_seconds"`
	MissingMessages int     `json:"missing_messages"`
	Summary         string
	Link            struct{ Node, State, Reason string }
}

func followURLs(addresses []string) string {
	return "http://guest:guest@" + strings.Join(addresses, ",http://guest:guest@")
}

func (s *site) standbyStatus() (status standbyStatus) {
	s.try(http.MethodGet, s.path("standbys"), nil, &status)
	return status
}

// catchUp waits until the standby has all that has been confirmed so far.
func (s *site) catchUp() {
	s.Helper()
	now := time.Now().UnixMilli()
	s.await("the standby has caught up", func() bool { return s.standbyStatus().CompleteAt > now })
}

func (s *site) promote() (was standbyStatus) {
	s.Helper()
	s.Must(json.Unmarshal([]byte(s.ctl("promote", "-p", s.Vhost, "--formatter", "json")), &was))
	return was
}

// standbyNode is the one that runs the standby's link.
func (s *site) standbyNode() (node *testcluster.Node) {
	s.Helper()
	s.await("the link is on a running node", func() bool {
		name := s.standbyStatus().Link.Node
		i := slices.IndexFunc(s.cluster.Nodes, func(n *testcluster.Node) bool { return n.Name == name && n.Running() })
		if i >= 0 {
			node = s.cluster.Nodes[i]
		}
		return i >= 0
	})
	return node
}

// takeAll consumes all that a queue has ready.
func (s *site) takeAll(queue string) []int {
	s.Helper()
	ready, c := s.Chan(s.running()).Inspect(queue).Messages, s.consume(queue)
	s.await("the queue is drained", func() bool { return len(c.received()) >= ready })
	c.stop()
	return c.received()
}

func TestAStandbyOutlivesItsSiteAndTheSiteComesBack(t *testing.T) {
	t.Parallel()
	east, west := warrenSite(t, 3), warrenSite(t, 3)
	for _, queue := range []string{"work", "backlog"} {
		east.put(east.path("queues", queue), Table{"durable": true, "arguments": Table{"x-queue-type": "quorum"}})
		east.call(http.MethodPost, east.path("bindings", "e", "amq.fanout", "q", queue), Table{}, nil)
	}
	p, worker := east.publish("amq.fanout", "", 0), east.consume("work")
	east.awaitConfirms(p, 500)
	line := newProxy(t, east.httpAddresses...)
	west.ctl("follow", followURLs(line.addresses))
	west.catchUp()

	runner := west.standbyNode()
	runner.Kill()
	east.awaitConfirms(p, 500)
	west.catchUp()
	runner.Start()

	line.cut()
	east.awaitConfirms(p, 1000) // the first site does not wait
	west.await("the lag shows", func() bool { return west.standbyStatus().LagSeconds > 1.5 })
	line.reset(t)
	line.heal()
	west.catchUp()

	// Under a new leader a queue does not know what has changed since the standby's last read.
	// A message has been acked once the worker has had a prefetch of later ones on the same connection.
	const prefetch = 500
	handled := worker.received()
	handled = slices.Clone(handled[:max(len(handled)-prefetch, 0)])
	east.cluster.Nodes[0].Kill()
	reconnected := len(worker.received()) + prefetch
	east.awaitDeliveries(worker, 3*prefetch)
	handled = append(handled, worker.received()[reconnected:reconnected+prefetch]...)
	west.catchUp()

	east.awaitConfirms(p, 500)
	line.cut() // so that something is sure to be missing
	east.awaitConfirms(p, 200)
	east.cluster.Nodes[1].Kill()
	east.cluster.Nodes[2].Kill()
	killed := time.Now()
	p.stop()
	worker.stop()
	west.standbyNode().Kill()
	west.await("the standby's other nodes have a leader", func() bool { return west.try(http.MethodPut, "vhosts/probe", Table{}, nil)/100 == 2 })
	was := west.promote()
	t.Logf("%s It was %v behind at the site's death.", was.Summary, killed.Sub(time.UnixMilli(was.CompleteAt)))

	backlog, work := west.takeAll("backlog"), west.takeAll("work")
	west.True(slices.IsSorted(backlog) && repeats(backlog) == 0, "the backlog is out of order, or has %d repeats", repeats(backlog))
	lost := missing(p.confirmed(), backlog)
	west.True(len(lost) > 0, "the cut has kept nothing from the standby")
	for _, c := range slices.Concat(lost, missing(p.confirmed(), slices.Concat(work, worker.received()))) {
		west.True(c.at.UnixMilli() >= was.CompleteAt, "message %d is missing, and was confirmed %v before the instant that promote named",
			c.number, time.UnixMilli(was.CompleteAt).Sub(c.at))
	}
	west.Equal("acked messages on the standby", repeats(slices.Concat(work, handled)), repeats(handled))

	// The first site comes back with messages that the standby never had.
	west.Chan(west.running()).Pub("", "backlog", "-1", "-2")
	east.cluster.Start()
	east.Equal("the backlog of the site that has come back", east.Chan(0).Inspect("backlog").Messages >= len(p.confirmed()), true)
	refused := testcluster.Command{Args: []string{"ctl", "--url", east.apiURL(0), "follow", followURLs(west.httpAddresses)}}.Start(t)
	east.True(refused.Wait() != 0 && strings.Contains(refused.Stderr(), "in 'backlog'"), "follow into a vhost with messages: %s", refused.Stderr())
	east.Equal("the backlog after a refusal", east.Chan(0).Inspect("backlog").Messages >= len(p.confirmed()), true)
	east.ctl("follow", followURLs(west.httpAddresses), "--discard")
	east.catchUp()
	east.promote()
	east.Equal("the backlog after coming back", east.takeAll("backlog"), []int{-1, -2})
}
