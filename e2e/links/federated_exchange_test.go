//go:build links && unix

package links

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func exchangeCopies(up, down *site) {
	ch, queue := down.subscribed("topic", "red.*", nil)
	down.federate(up, nil)
	source := up.Chan(0)
	local := source.BoundQueue("x", "red.*", nil) // the link has declared the exchange

	source.Pub("x", "blue.1", "unwanted")
	source.Send("x", "red.1", "first", Msg{UserId: "guest", MessageId: "m1", Headers: Table{"own": int32(7)}})
	d := ch.Holds(queue, "first")[0]
	source.Holds(local, "first")
	down.Equal("the properties", []any{d.Exchange, d.RoutingKey, d.MessageId, d.UserId, d.Headers["own"]}, []any{"x", "red.1", "m1", "", int32(7)})
	uri := strings.Replace(up.uris()[0], "guest:guest@", "", 1)
	down.Equal("x-received-from", receivedFrom(d), []Table{
		{"uri": uri, "exchange": "x", "redelivered": false, "vhost": up.Vhost, "cluster-name": source.Conn.Properties["cluster_name"]},
	})

	second := ch.BoundQueue("x", "red.*", nil)
	ch.Bind(queue, "x", "blue.*", nil)
	up.awaitRepeated("red.*", "blue.*")
	down.Must(ch.QueueUnbind(queue, "red.*", "x", nil))
	ch.Bind(queue, "x", "green", nil)
	up.awaitRepeated("red.*", "blue.*", "green") // the second queue still wants the first key
	source.Pub("x", "blue.2", "blue")
	source.Pub("x", "red.2", "red")
	ch.Holds(second, "red")
	ch.Holds(queue, "blue")
	many := numbered(12) // an unbind that works only by chance does not work for all
	for _, key := range many {
		ch.Bind(second, "x", key, nil)
	}
	up.awaitRepeated(append(many, "red.*", "blue.*", "green")...)
	down.Must(Err(ch.QueueDelete(second, false, false, false)))
	up.awaitRepeated("blue.*", "green")
}

// pauseUpstream returns when the link has left its buffer, whose name it returns.
func pauseUpstream(up, down *site) (buffer string) {
	down.put(down.path("parameters/federation-upstream", "up", "paused"), nil)
	buffer = up.helpers("queues")[0]
	up.Chan(0).WaitCounts(buffer, 0, 0)
	return buffer
}

func bufferLastsAsLongAsTheLink(up, down *site) {
	ch, queue := down.subscribed("direct", "old", nil)
	ch.Bind(queue, "x", "kept", nil)
	settings := Table{"queue-type": "quorum", "message-ttl": 600_000, "expires": 900_000}
	down.federate(up, settings)
	source, buffer := up.Chan(0), pauseUpstream(up, down)
	source.NamedQueue(buffer, Table{"x-message-ttl": 600_000, "x-expires": 900_000, "x-delivery-limit": -1}) // or it is refused as inequivalent

	source.Pub("x", "kept", "during the pause")
	down.Must(ch.QueueUnbind(queue, "old", "x", nil))
	down.delete(down.path("parameters/federation-upstream", "up", "paused"))
	ch.Holds(queue, "during the pause")
	up.awaitRepeated("kept")

	source.WaitCounts(buffer, 0, 1)
	pauseUpstream(up, down)
	source.Pub("x", "kept", "before the deletion")
	down.delete(down.path("parameters/federation-upstream", "up"))
	up.await("the inlet is gone", func() bool { return len(up.helpers("exchanges")) == 0 })
	down.federate(up, Table{"max-hops": 2}) // other settings do not cost the buffer
	ch.Holds(queue, "before the deletion")

	down.delete(down.path("policies", "federate"))
	source.Conn.WaitQueueGone(buffer)
	up.Equal("the inlets", len(up.helpers("exchanges")), 0)

	down.federate(up, Table{"resource-cleanup-mode": "never"})
	down.delete(down.path("policies", "federate"))
	down.awaitFederation(0)
	source.WaitCounts(buffer, 0, 0)
	source.Pub("x", "kept", "after the deletion")
	source.WaitCounts(buffer, 1, 0)
}

func deletedBufferGetsNewSettings(up, down *site) {
	ch, queue := down.subscribed("direct", "k", nil)
	down.federate(up, Table{"message-ttl": 600_000})
	source := up.Chan(0)
	source.Pub("x", "k", "first")
	ch.Holds(queue, "first")
	buffer := up.helpers("queues")[0]
	up.await("the buffer is empty", func() bool { return source.Inspect(buffer).Messages == 0 })
	ttl := func() int {
		var q struct {
			Arguments struct {
				TTL int `json:"x-message-ttl"`
			}
		}
		up.try(http.MethodGet, up.path("queues", buffer), nil, &q)
		return q.Arguments.TTL
	}

	down.federate(up, Table{"message-ttl": 700_000, "queue-type": "quorum"})
	source.Pub("x", "k", "second")
	ch.Holds(queue, "second")
	up.Equal("the buffer's TTL", ttl(), 600_000)

	up.Must(Err(source.QueueDelete(buffer, false, false, false)))
	up.await("the buffer has the new TTL", func() bool { return ttl() == 700_000 })
	source.WaitCounts(buffer, 0, 1)
	source.Pub("x", "k", "third")
	ch.Holds(queue, "third")
}

// fallsBackToFanout misspells the exchange type on its way, so that the upstream answers as it would without its plugin.
func fallsBackToFanout(up, down *site) {
	wire := newProxy(up.T, up.amqpAddresses...)
	wire.replacer.Store(strings.NewReplacer("x-federation-upstream", "x-federation-unknown1"))
	ch, queue := down.subscribed("direct", "k", nil)
	down.federate(up, Table{"uri": up.uriAt(wire.addresses[0])})
	var inlet struct{ Type string }
	up.get(up.path("exchanges", up.helpers("exchanges")[0]), &inlet)
	up.Equal("the inlet's type", inlet.Type, "fanout")

	source := up.Chan(0)
	source.Send("x", "k", "has made its hop", Msg{Headers: Table{"x-received-from": []any{Table{"cluster-name": "far"}}}})
	source.Pub("x", "k", "new")
	ch.Holds(queue, "new")
}

func keepsTrustedUserID(up, down *site) {
	ch, queue := down.subscribed("direct", "k", nil)
	name := down.Unique("linker")
	tag := func(tags string) { down.put("users/"+name, Table{"password": "pw", "tags": tags}) }
	tag("administrator")
	down.put(down.path("permissions", name), Table{"configure": ".*", "write": ".*", "read": ".*"})
	down.putPolicy("federate", "exchanges", "^x$", Table{"federation-upstream": "up"})
	status, text := down.request("http://"+name+":pw@"+down.httpAddresses[0], http.MethodPut, down.path("parameters/federation-upstream", "up"),
		Table{"value": Table{"uri": up.uris(), "trust-user-id": true, "reconnect-delay": 1}})
	down.True(status == http.StatusCreated, "%d %s", status, text)
	down.awaitFederation(1)

	up.Chan(0).Send("x", "k", "signed", Msg{UserId: "guest"})
	down.awaitWaitingFor("impersonator")
	tag("administrator,impersonator")
	down.Equal("user_id", ch.Holds(queue, "signed")[0].UserId, "guest")
}

// awaitWaitingFor waits until the vhost's link is held up, with a word in its reason.
func (s *site) awaitWaitingFor(word string) {
	s.Helper()
	s.await("the link names "+word, func() bool {
		var links []struct{ State, Reason string }
		s.get(s.path("links"), &links)
		return links[0].State == "waiting" && strings.Contains(links[0].Reason, word)
	})
}

func headersBindingsAreRepeated(up, down *site) {
	ch, queue := down.subscribed("headers", "", Table{"x-match": "all-with-x", "size": int32(3), "x-colour": "red"})
	down.federate(up, nil)
	source := up.Chan(0)
	source.Send("x", "", "small", Msg{Headers: Table{"size": int32(1), "x-colour": "red"}})
	source.Send("x", "", "blue", Msg{Headers: Table{"size": int32(3), "x-colour": "blue"}})
	source.Send("x", "", "wanted", Msg{Headers: Table{"size": int32(3), "x-colour": "red"}})
	ch.Holds(queue, "wanted")
}

func refusedBindingCostsOnlyItself(up, down *site) {
	up.put(up.path("topic-permissions", "guest"), Table{"exchange": "x", "write": ".*", "read": "^open"})
	ch, queue := down.subscribed("topic", "open", nil)
	down.federate(up, nil)
	ch.Bind(queue, "x", "secret", nil)
	down.awaitWaitingFor("'secret'")
	up.Chan(0).Pub("x", "open", "passes")
	ch.Holds(queue, "passes")
	down.Must(ch.QueueUnbind(queue, "secret", "x", nil))
	down.awaitFederation(1)
}

func (s *site) parkedFromUpstream() int {
	var queue struct {
		Parked int `json:"messages_parked"`
	}
	s.try(http.MethodGet, s.path("queues", "amq.warren.unrouted.x"), nil, &queue)
	return queue.Parked
}

func parksWhatHasNoRoute(up, down *site) {
	ch, queue := down.subscribed("direct", "gone", nil)
	ch.Bind(queue, "x", "kept", nil)
	down.federate(up, nil)
	pauseUpstream(up, down)
	source := up.Chan(0)
	source.Pub("x", "gone", "1", "2")
	source.Pub("x", "kept", "3")
	down.Must(ch.QueueUnbind(queue, "gone", "x", nil))
	down.delete(down.path("parameters/federation-upstream", "up", "paused"))
	ch.Holds(queue, "3")
	down.await("two messages are parked", func() bool { return down.parkedFromUpstream() == 2 })

	d := ch.Holds(ch.BoundQueue("x", "gone", nil), "1", "2")[0]
	down.Equal("the way in", []any{d.Exchange, d.RoutingKey, d.Headers["x-death"]}, []any{"x", "gone", nil})
}

// parkingDropsTheOldest has an upstream exchange that copies more than the local one routes.
func parkingDropsTheOldest(up, down *site) {
	const limit, surplus = 100_000, 5
	source := up.Chan(0)
	up.Must(source.ExchangeDeclare("x", "fanout", true, false, false, false, nil))
	ch, queue := down.subscribed("direct", "routed", nil)
	down.federate(up, nil)
	source.Pub("x", "unrouted", numbered(limit+surplus)...)
	source.Pub("x", "routed", "last")
	down.await("the last has come", func() bool { return ch.Inspect(queue).Messages == 1 })
	down.await("the limit is parked", func() bool { return down.parkedFromUpstream() == limit })
	ch.Prefetch(1).Sub(ch.BoundQueue("x", "unrouted", nil), nil).Gets(strconv.Itoa(surplus))
	down.delete(down.path("vhosts")) // which spares the other cases the rest
}

func setsAndPatternsChooseUpstreams(up, down *site) {
	ch, queue := down.subscribed("fanout", "", nil)
	for _, name := range []string{"eu-1", "eu-2", "us-1"} {
		down.putParameter("federation-upstream", name, Table{"uri": up.uris(), "exchange": name})
	}
	down.putParameter("federation-upstream-set", "pair", []Table{{"upstream": "us-1", "exchange": "a"}, {"upstream": "us-1", "exchange": "b"}, {"upstream": "none"}})
	source := up.Chan(0)
	for _, c := range []struct {
		key, value string
		exchanges  []string
	}{
		{"federation-upstream-pattern", "^eu-", []string{"eu-1", "eu-2"}},
		{"federation-upstream-set", "all", []string{"eu-1", "eu-2", "us-1"}},
		{"federation-upstream-set", "pair", []string{"a", "b"}},
	} {
		down.putPolicy("federate", "exchanges", "^x$", Table{c.key: c.value})
		down.awaitFederation(len(c.exchanges))
		for _, exchange := range c.exchanges {
			source.Pub(exchange, "", c.value)
			down.Equal("the origin", receivedFrom(ch.Holds(queue, c.value)[0])[0]["exchange"], exchange)
		}
	}
	up.await("the unused buffers are gone", func() bool { return len(up.helpers("queues")) == 2 })
}

func twoSidesBreedNothing(a, b *site) {
	chA, queueA := a.subscribed("fanout", "", nil)
	chB, queueB := b.subscribed("fanout", "", nil)
	a.putUpstream(b, Table{"max-hops": 5})
	b.putUpstream(a, Table{"max-hops": 5})
	for _, s := range []*site{a, b} {
		s.putPolicy("federate", "all", "^(x|federation.*)$", Table{"federation-upstream-set": "all"})
	}
	a.awaitRepeated("")
	b.awaitRepeated("")
	chA.Pub("x", "", "from a")
	chB.Holds(queueB, "from a")
	chB.Pub("x", "", "from b")
	chA.Holds(queueA, "from a", "from b")
	chB.Holds(queueB, "from b")
	chA.StaysEmpty(queueA)
	for _, s := range []*site{a, b} {
		s.awaitFederation(1)
		s.Equal("buffers and inlets", len(s.helpers("queues"))+len(s.helpers("exchanges")), 2)
	}
}

// ringDeliversOnce has each site follow the one before it, with hops to spare.
func ringDeliversOnce(ring ...*site) {
	channels, queues := make([]*Chan, len(ring)), make([]string, len(ring))
	for i, s := range ring {
		channels[i], queues[i] = s.subscribed("topic", "all", nil)
		s.federate(ring[(i+len(ring)-1)%len(ring)], Table{"max-hops": 10})
	}
	for _, s := range ring {
		s.awaitRepeated("all", "all") // of each other site
	}
	for from := range ring {
		bodies := numbered(20)
		channels[from].Pub("x", "all", bodies...)
		for hops := range ring {
			at := (from + hops) % len(ring)
			ring[at].Equal("hops", len(receivedFrom(channels[at].Holds(queues[at], bodies...)[0])), hops)
		}
	}

	// A binding goes round the ring, draws messages through a site that has no use for them, and is withdrawn all the way.
	channels[2].Bind(queues[2], "x", "far", nil)
	ring[0].awaitRepeated("all", "all", "far")
	channels[0].Pub("x", "far", "far")
	channels[2].Holds(queues[2], "far")
	ring[2].Must(channels[2].QueueUnbind(queues[2], "far", "x", nil))
	for i, s := range ring {
		s.awaitRepeated("all", "all")
		channels[i].StaysEmpty(queues[i])
		s.Equal("parked messages", s.parkedFromUpstream(), 0)
	}
}

func stopsAtMaxHops(a, b, c *site) {
	chB, queueB := b.subscribed("direct", "k", nil)
	chC, queueC := c.subscribed("direct", "k", nil)
	b.federate(a, nil)
	c.federate(b, nil)
	source := a.Chan(0)
	source.Pub("x", "k", "one hop")
	chB.Holds(queueB, "one hop")
	chB.Pub("x", "k", "from the middle")
	chC.Holds(queueC, "from the middle")

	c.putUpstream(b, Table{"max-hops": 2})
	a.awaitRepeated("k", "k")
	source.Pub("x", "k", "two hops")
	chC.Holds(queueC, "two hops")
}

func TestFederationSurvivesKillsAndCuts(t *testing.T) {
	t.Parallel()
	up, down := warrenSite(t, 1), warrenSite(t, 3)
	wire := newProxy(t, up.amqpAddresses...)
	ch, copies := down.subscribed("direct", "k", nil)
	for i := range 30 { // so that a fault may come while the bindings are repeated
		ch.Bind(copies, "x", strconv.Itoa(i), nil)
	}
	ch.NamedQueue("q", nil)
	down.putParameter("federation-upstream", "up", Table{"uri": up.uriAt(wire.addresses[0]), "reconnect-delay": 1})
	down.putPolicy("federate", "all", "^(x|q)$", Table{"federation-upstream": "up"})
	down.awaitFederation(2)
	copied, moved := up.publish("x", "k", 0), up.publish("", "q", 0)
	worker := down.consume("q")
	flows := func() {
		before := down.Chan(down.running()).Inspect(copies).Messages
		probe := down.Chan(down.running())
		down.await("more is copied", func() bool { return probe.Inspect(copies).Messages > before+200 })
		down.awaitDeliveries(worker, 200)
	}

	flows()
	wire.reset(t)
	flows()
	for _, kind := range []func(federationStatus) bool{
		func(l federationStatus) bool { return l.Exchange != "" }, func(l federationStatus) bool { return l.Queue != "" },
	} {
		links := down.awaitFederation(2)
		name := links[slices.IndexFunc(links, kind)].Node
		node := down.cluster.Nodes[slices.IndexFunc(down.cluster.Nodes, func(n *testcluster.Node) bool { return strings.HasSuffix(name, n.Name) })]
		node.Kill()
		flows()
		node.Start()
	}
	copied.stop()
	moved.stop()
	down.arrivesOnceInOrder(copied, down.consume(copies))
	down.await("every message has moved", func() bool { return len(missing(moved.confirmed(), worker.received())) == 0 })
	up.Equal("inlets", len(up.helpers("exchanges")), 1)
}
