package router_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

func (n *node) explain(exchange, key string, headers field.Table) *router.Explanation {
	n.t.Helper()
	m, p := publication(exchange, key, headers)
	e, err := n.View().Explain(n.t.Context(), "/", m, p)
	n.must(err)
	return e
}

// checkExplanation compares one with the model. want is in the form of route.
func (s *simulation) checkExplanation(exchange string, keys []string, headers field.Table, want string) {
	t, e := s.leader.t, s.leader.explain(exchange, keys[0], headers)
	what := fmt.Sprintf("exchange %s, keys %q, headers %v: ", exchange, keys, headers)
	taken := func(b router.Binding) bool { return matches(s.exchanges[b.Source], b, keys, headers) }
	exists := func(b *router.Binding) bool {
		return slices.ContainsFunc(s.bindings, func(other router.Binding) bool { return sameBinding(*b, other) })
	}
	var names []string
	for _, arrival := range e.Queues {
		at, delayed := exchange, false
		for i, step := range arrival.Path {
			if step.Alternate {
				alternate, _ := s.exchanges[at].Arguments.Get("alternate-exchange")
				equal(t, what+"an alternate is due", alternate.String() == step.Destination && !slices.ContainsFunc(s.from(at), taken), true)
			} else {
				equal(t, what+"a step matches", exists(step.Binding) && taken(*step.Binding), true)
			}
			equal(t, what+"a step goes on from the last", step.Source == at && step.ToExchange == (i < len(arrival.Path)-1), true)
			at, delayed = step.Destination, delayed || s.exchanges[at].Type == "x-delayed-message"
		}
		equal(t, what+"the end of a path", at, arrival.Queue.Name)
		equal(t, what+"the path's delay", delayed, arrival.Delayed)
		names = append(names, at+map[bool]string{true: "+"}[delayed])
	}
	slices.Sort(names)
	equal(t, what+"queues", strings.Join(names, " "), want)
	for _, visit := range e.Visits {
		all := s.from(visit.Exchange.Name)
		matching := slices.DeleteFunc(slices.Clone(all), func(b router.Binding) bool { return !taken(b) })
		equal(t, what+"matches", len(visit.Matched), min(100, len(matching)))
		for _, b := range visit.Matched {
			equal(t, what+"a match", exists(b) && taken(*b), true)
		}
		if len(matching) > 0 {
			all = nil
		}
		equal(t, what+"misses", len(visit.Misses), min(5, len(all)))
		for _, miss := range visit.Misses {
			equal(t, what+"a miss has a reason", exists(miss.Binding) && miss.Why != "", true)
		}
	}
}

func TestWhyAKeyMissed(t *testing.T) {
	for _, c := range []struct{ exchange, bound, key, why string }{
		{"amq.topic", "order.*", "order.eu.new", "`order.*` takes one word after `order`; the key has two"},
		{"amq.topic", "order.*", "order", "`order.*` takes one word after `order`; the key has none"},
		{"amq.topic", "order.*.#", "order", "`order.*.#` takes at least one word after `order`; the key has none"},
		{"amq.topic", "*.eu.new", "eu.new", "`*.eu.new` takes three words; the key has two"},
		{"amq.topic", "order.new", "order.new.", "`order.new` takes two words; the key has three, counting the empty one beside a dot"},
		{"amq.topic", "", "order", "an empty pattern takes only the empty key"},
		{"amq.topic", "order.#", "Order.new", "`order.#` needs `order` where the key has `Order`, which differs in case"},
		{"amq.topic", "*.new", "order.new\n", "`*.new` needs `new` where the key has `new\\n`, which differs in white space"},
		{"amq.topic", "order.#", "\ufefforder", "`order.#` needs `order` where the key has `\\ufefforder`, which differs in white space"},
		{"amq.topic", "order.#", "odrer.new", "`order.#` needs `order` where the key has `odrer`, which looks like a typo"},
		{"amq.topic", "order.eu", "order.us", "`order.eu` needs `eu` where the key has `us`"},
		{"amq.topic", "order*", "orders", "`order*` needs `order*` where the key has `orders`, and `*` and `#` are wildcards only as whole words"},
		{"amq.topic", "order.*", "order/new", "`order.*` would match `order.new`: only dots divide the key into words"},
		{"amq.topic", "#.new", "order.new.eu", "`#.new` has no place for `eu`, word 3 of the key"},
		{"amq.topic", "#.new", "order.eu", "`#.new` needs `new` as its word 2, which the key lacks there"},
		{"amq.topic", "order.new.#", "order.eu.new", "`order.new.#` has no place for `eu`, word 2 of the key"},
		{"amq.direct", "order.*", "order.new", "`order.*` is taken literally: only a topic exchange has wildcards"},
		{"amq.direct", "orders", "order", "it takes exactly `orders`; the key is `order`, which looks like a typo"},
		{"amq.direct", "orders", "", "it takes exactly `orders`; the key is empty"},
	} {
		n := newNode(t)
		n.bind(c.exchange, "q", c.bound)
		if why := n.explain(c.exchange, c.key, nil).Visits[0].Misses[0].Why; why != c.why {
			t.Errorf("%q against %q:\n got %s\nwant %s", c.key, c.bound, why, c.why)
		}
	}
}

func TestWhyHeadersMissed(t *testing.T) {
	for _, c := range []struct {
		bound, headers field.Table
		why            string
	}{
		{table("size", 5), table("size", "5"), "the header `size` must be `5` as an integer, not as a string"},
		{table("region", "eu"), table("Region", "eu"), "the message has no header `region`, but `Region`, which differs in case"},
		{table("a", 1, "region", "eu", "tier", "gold"), table("a", 1, "tier", "Gold"),
			"the header `tier` must be `gold`, not `Gold`, which differs in case; the message has no header `region`"},
		{table("x-match", "any", "a", 1, "b", 2), table("b", 3), "any one header would do, but the header `b` must be `2`, not `3`; the message has no header `a`"},
		{table("x-match", "any", "x-a", 1), table("x-a", 1), "it needs any one of its headers and names none; those that start with `x-` count only under `any-with-x`"},
	} {
		n := newNode(t)
		n.must(n.Bind(t.Context(), router.Binding{Vhost: "/", Source: "amq.headers", Destination: n.queue("q").Name, Arguments: c.bound}, client))
		if why := n.explain("amq.headers", "", c.headers).Visits[0].Misses[0].Why; why != c.why {
			t.Errorf("%v against %v:\n got %s\nwant %s", c.headers, c.bound, why, c.why)
		}
	}
}

func TestExplainsOtherWays(t *testing.T) {
	n := newNode(t)
	n.exchange("shop", "direct", "alternate-exchange", "")
	n.exchange("lonely", "fanout", "alternate-exchange", "gone")
	n.exchange("shards", "x-consistent-hash")
	n.bind("shop", "orders", "order")
	n.bind("shards", "even", "1")
	n.bind("shards", "odd", "1")

	path := n.explain("shop", "orders", nil).Queues[0].Path
	equal(t, "through the default exchange", len(path) == 2 && path[0].Alternate && path[1].Source == "" && path[1].Key == "orders", true)
	equal(t, "notes", strings.Join(n.explain("lonely", "", nil).Visits[0].Notes, " "), "Its alternate exchange 'gone' does not exist. It has no bindings.")
	equal(t, "a queue's name", n.explain("", "Orders", nil).Visits[0].Misses[0].Destination, "orders")
	visit := n.explain("shop", "x", table("BCC", field.Array(field.String("Order")), "cc", field.Array())).Visits[0]
	equal(t, "a copy", visit.Misses[0].Why, "it takes exactly `order`; a CC or BCC key is `Order`, which differs in case")
	equal(t, "a misspelt CC", visit.Notes[0], "The header `cc` adds no keys: only `CC`, in capitals, does.")
	for _, key := range strings.Fields("a b c d e f g h") {
		e := n.explain("shards", key, nil)
		equal(t, "the shard", e.Queues[0].Path[0].Destination, n.route(publication("shards", key, nil)))
		equal(t, "its bindings", len(e.Visits[0].Matched), 1)
	}
}

func manyBindings(t testing.TB, count int) *node {
	n, defs := newNode(t), new(router.Definitions)
	n.queue("q")
	for i := range count {
		defs.Bindings = append(defs.Bindings, binding("amq.topic", "q", fmt.Sprintf("tenant%d.order.*", i)), binding("amq.fanout", "q", fmt.Sprint(i)))
	}
	n.must(errOf(n.Import(t.Context(), defs, place)))
	return n
}

func TestAnExplanationIsBounded(t *testing.T) {
	n := manyBindings(t, 1000)
	misses := n.explain("amq.topic", "tenant777.Order.new", nil).Visits[0].Misses
	equal(t, "misses", len(misses), 5)
	equal(t, "the nearest", misses[0].Key, "tenant777.order.*")
	e := n.explain("amq.fanout", "", nil)
	equal(t, "cut short", e.Truncated && len(e.Visits[0].Matched) == 100, true)
}

func BenchmarkExplain(b *testing.B) {
	n := manyBindings(b, 100_000)
	for name, key := range map[string]string{"routed": "tenant99999.order.new", "unroutable": "tenant99999.order.eu.new"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				n.explain("amq.topic", key, nil)
			}
		})
	}
}
