package router_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/router"
)

// caches tells for each queue reached the cache on its way, and with a + that the way delays.
func (n *node) caches(exchange string) string {
	m, p := publication(exchange, "key", nil)
	targets, err := n.View().Route("/", m, p, nil)
	n.must(err)
	var texts []string
	for _, target := range targets {
		text := target.Queue.Name
		if c := target.Cache; c != nil {
			text += fmt.Sprintf("(%s %d %v)", c.Exchange, c.Size, max(c.TTL, 0))
		}
		if target.Delayed {
			text += "+"
		}
		texts = append(texts, text)
	}
	slices.Sort(texts)
	return strings.Join(texts, " ")
}

func TestADeduplicatingExchangeNamesItsCacheToTheQueuesBehindIt(t *testing.T) {
	n := newNode(t)
	n.exchange("once", "x-message-deduplication", "x-cache-size", 10, "x-cache-ttl", "2000", "x-cache-persistence", "disk")
	n.exchange("once", "x-message-deduplication", "x-cache-size", "11") // the plugin compares no argument
	n.exchange("later", "x-delayed-message", "x-delayed-type", "x-message-deduplication", "x-cache-size", "3")
	n.exchange("front", "fanout")
	n.exchange("behind", "direct")
	n.bind("once", "a", "any key")
	n.bind("once", "both", "")
	n.bind("front", "both", "")
	n.bind("behind", "b", "key")
	n.bind("later", "c", "")
	n.link("front", "later", "")
	n.link("front", "once", "")
	n.link("once", "behind", "")
	equal(t, "ways", n.caches("front"), "a(once 10 2s) b(once 10 2s) both c(later 3 0s)+")
	equal(t, "ways from behind it", n.caches("behind"), "b")

	n.policy("p", "^once|^behind", "x-cache-size", 5, "x-cache-ttl", 1000)
	n.must(n.section.Restore(bytes.NewReader(n.snapshot())))
	equal(t, "ways under a policy", n.caches("once"), "a(once 5 1s) b(once 5 1s) both(once 5 1s)")
	equal(t, "ways of another type under it", n.caches("behind"), "b")
	n.must(n.DeletePolicy(t.Context(), "/", "p", false))
	equal(t, "ways after it", n.caches("once"), "a(once 10 2s) b(once 10 2s) both(once 10 2s)")

	for blamed, arguments := range map[string][]any{
		"'x-cache-size' for exchange 'x' in vhost '/': it is required": nil,
		"got the value 'foo'":   {"x-cache-size", "foo"},
		"'x-cache-ttl'":         {"x-cache-size", 1, "x-cache-ttl", 0},
		"'x-cache-persistence'": {"x-cache-size", 1, "x-cache-persistence", "tape"},
	} {
		n.fails(n.tryExchange("x", "x-message-deduplication", arguments...), fault.PreconditionFailed, blamed)
	}
}

// spread lists where 200 messages went. By chance alone, one of three queues is missed once in 10^34 runs.
func (n *node) spread(exchange string, key func(int) string) string {
	reached := map[string]bool{}
	for i := range 200 {
		reached[n.route(publication(exchange, key(i), nil))] = true
	}
	return strings.Join(slices.Sorted(maps.Keys(reached)), ",")
}

func sameKey(int) string { return "k" }

func TestLocalRandomPrefersThisNodesQueues(t *testing.T) {
	n := newNode(t)
	n.SetNode(1)
	n.exchange("x", "x-local-random")
	n.routes("x", "k", "")
	bindOn := func(home cluster.NodeID, name string) {
		_, _, err := n.DeclareQueue(t.Context(), router.QueueDeclaration{Vhost: "/", Name: name}, client, func(router.Settings, bool) router.Placement {
			return router.Placement{Home: home, Incarnation: 1}
		})
		n.must(err)
		n.must(n.Bind(t.Context(), binding("x", name, ""), client))
	}
	bindOn(2, "far1")
	bindOn(3, "far2")
	equal(t, "with no local queue", n.spread("x", sameKey), "far1,far2")
	bindOn(1, "near1")
	bindOn(1, "near2")
	n.must(n.section.Restore(bytes.NewReader(n.snapshot())))
	equal(t, "with local queues", n.spread("x", sameKey), "near1,near2")

	m, p := publication("x", "k", nil)
	explained, err := n.View().Explain(t.Context(), "/", m, p)
	n.must(err)
	equal(t, "steps explained", len(explained.Queues[0].Path), 1)

	n.fails(n.Bind(t.Context(), binding("x", "near1", "key"), client), fault.PreconditionFailed, "Non empty binding 'key'")
	n.fails(n.Bind(t.Context(), router.Binding{Vhost: "/", Source: "x", Destination: "amq.topic", ToExchange: true}, client),
		fault.PreconditionFailed, "only a queue")
}

func TestRandomAndModulusHashPickOneDestination(t *testing.T) {
	n := newNode(t)
	n.bind("amq.fanout", "c", "")
	for _, kind := range []string{"x-random", "x-modulus-hash"} {
		n.exchange(kind, kind)
		n.routes(kind, "k", "")
		n.bind(kind, "a", "")
		n.bind(kind, "b", "any key")
		n.link(kind, "amq.fanout", "")
	}
	equal(t, "by chance", n.spread("x-random", sameKey), "a,b,c")
	equal(t, "many keys", n.spread("x-modulus-hash", func(i int) string { return fmt.Sprint("key", i) }), "a,b,c")
	equal(t, "queues of one key", len(n.spread("x-modulus-hash", sameKey)), 1)
}

func TestValuesThatRabbitMQAndItsPluginsTake(t *testing.T) {
	n := newNode(t)
	for i, c := range []struct {
		given any
		want  time.Duration
	}{{0, time.Minute}, {-1, time.Minute}, {"5000", router.Unlimited}} {
		equal(t, fmt.Sprint("timeout ", c.given), n.queue(fmt.Sprint("q", i), "x-consumer-timeout", c.given).Settings.ConsumerTimeout, c.want)
	}
	n.policy("p", "^q2", "consumer-timeout", 0, "x-message-deduplication", true)
	equal(t, "timeout by policy", n.find("q2").Settings.ConsumerTimeout, time.Minute)
	equal(t, "the plugin's policy key", n.find("q2").Settings.DeduplicateWhileQueued, true)
	n.fails(n.tryPolicy(router.Policy{Name: "p"}, "consumer-timeout", "soon"), fault.PreconditionFailed, "must be an integer")
	equal(t, "a boolean as text", n.queue("text", "x-message-deduplication", "true").Settings.DeduplicateWhileQueued, true)
	equal(t, "segment size", n.queue("s", "x-queue-type", "stream", "x-stream-max-segment-size-bytes", 0).Settings.SegmentBytes, 0)
}
