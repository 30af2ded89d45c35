//go:build links && unix

package links

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

// TestFederation gives each case vhosts of its own in three clusters of one node, which all have the same name.
func TestFederation(t *testing.T) {
	t.Parallel()
	var warrens [3]func(*testing.T) *site
	for i := range warrens {
		s := warrenSite(t, 1)
		s.put("cluster-name", Table{"name": "twin"})
		warrens[i] = func(t *testing.T) *site { return s.inVhost(t, strings.TrimPrefix(t.Name(), "TestFederation/")) }
	}
	run := func(name string, f func(*testing.T)) {
		t.Run(name, func(t *testing.T) { t.Parallel(); f(t) })
	}
	between := func(name string, up, down func(*testing.T) *site, f func(up, down *site)) {
		run(name, func(t *testing.T) { f(up(t), down(t)) })
	}
	for name, f := range map[string]func(up, down *site){"an exchange copies": exchangeCopies, "a queue moves": queueMoves} {
		between(name+" between Warrens", warrens[0], warrens[1], f)
		between(name+" from RabbitMQ", rabbitSite, warrens[1], f)
		between(name+" to RabbitMQ", warrens[0], rabbitSite, f)
	}
	for name, f := range map[string]func(up, down *site){
		"the buffer lasts as long as the link": bufferLastsAsLongAsTheLink,
		"headers bindings":                     headersBindingsAreRepeated,
		"a refused binding costs only itself":  refusedBindingCostsOnlyItself,
		"a length limit drops nothing":         lengthLimitDropsNothing,
		"a deleted buffer gets new settings":   deletedBufferGetsNewSettings,
		"no exchange type for federation":      fallsBackToFanout,
		"as published":                         storesAsPublished,
	} {
		between(name+" between Warrens", warrens[0], warrens[1], f)
		between(name+" from RabbitMQ", rabbitSite, warrens[1], f)
	}
	between("what has no route is parked", warrens[0], warrens[1], parksWhatHasNoRoute)
	between("parking drops the oldest", warrens[0], warrens[1], parkingDropsTheOldest)
	between("trust-user-id", warrens[0], warrens[1], keepsTrustedUserID)
	between("an upstream that lists queues", warrens[0], warrens[1], listedQueuesAloneAreFederated)
	between("sets and patterns", warrens[0], warrens[1], setsAndPatternsChooseUpstreams)
	between("two sides share work", warrens[0], warrens[1], twoSidesShareWork)
	between("two sides breed nothing", warrens[0], rabbitSite, twoSidesBreedNothing)
	run("a ring of Warrens", func(t *testing.T) { ringDeliversOnce(warrens[0](t), warrens[1](t), warrens[2](t)) })
	run("a ring with RabbitMQ", func(t *testing.T) { ringDeliversOnce(warrens[0](t), rabbitSite(t), warrens[2](t)) })
	run("max-hops", func(t *testing.T) { stopsAtMaxHops(warrens[0](t), warrens[1](t), warrens[2](t)) })
}

// upstreamName is "up" on a Warren. RabbitMQ restarts a link, and deletes its buffer, whenever any vhost changes an upstream of its name.
func (s *site) upstreamName() string {
	if s.cluster == nil {
		return s.Vhost
	}
	return "up"
}

func (s *site) putUpstream(up *site, settings Table) {
	s.Helper()
	value := Table{"uri": up.uris(), "reconnect-delay": 1}
	maps.Copy(value, settings)
	s.putParameter("federation-upstream", s.upstreamName(), value)
}

// federate has the exchange x or the queue q federated with one upstream, and waits until that runs.
func (s *site) federate(up *site, settings Table) {
	s.Helper()
	s.putUpstream(up, settings)
	s.putPolicy("federate", "all", "^(x|q)$", Table{"federation-upstream": s.upstreamName()})
	s.awaitFederation(1)
}

type federationStatus struct{ Status, Node, Upstream, Exchange, Queue string }

// awaitFederation waits until the vhost has so many links, and all are running.
func (s *site) awaitFederation(count int) (links []federationStatus) {
	s.Helper()
	s.await(strconv.Itoa(count)+" federation links are running", func() bool {
		links = nil
		return s.try(http.MethodGet, s.path("federation-links"), nil, &links) == http.StatusOK && len(links) == count &&
			!slices.ContainsFunc(links, func(l federationStatus) bool { return l.Status != "running" })
	})
	return links
}

// subscribed declares the exchange x, and a queue that is bound to it.
func (s *site) subscribed(kind, key string, arguments Table) (ch *Chan, queue string) {
	s.Helper()
	ch = s.Chan(0)
	s.Must(ch.ExchangeDeclare("x", kind, true, false, false, false, nil))
	return ch, ch.BoundQueue("x", key, arguments)
}

// helpers lists the queues or exchanges that downstream brokers have declared here.
func (s *site) helpers(kind string) (names []string) {
	var all []struct{ Name string }
	s.get(s.path(kind), &all)
	for _, each := range all {
		if strings.HasPrefix(each.Name, "federation: ") {
			names = append(names, each.Name)
		}
	}
	return names
}

// awaitRepeated waits until downstream brokers have bound these keys to the exchange x, and no others.
func (s *site) awaitRepeated(keys ...string) {
	s.Helper()
	slices.Sort(keys)
	s.await("the repeated keys are "+strings.Join(keys, " "), func() bool {
		var bindings []struct {
			Destination string
			Key         string `json:"routing_key"`
		}
		s.try(http.MethodGet, s.path("exchanges", "x", "bindings", "source"), nil, &bindings)
		var found []string
		for _, b := range bindings {
			if strings.HasPrefix(b.Destination, "federation: ") {
				found = append(found, b.Key)
			}
		}
		slices.Sort(found)
		return slices.Equal(found, keys)
	})
}

func receivedFrom(d amqp.Delivery) (hops []Table) {
	items, _ := d.Headers["x-received-from"].([]any)
	for _, item := range items {
		hops = append(hops, item.(Table))
	}
	return hops
}

func numbered(count int) (bodies []string) {
	for i := range count {
		bodies = append(bodies, strconv.Itoa(i))
	}
	return bodies
}
