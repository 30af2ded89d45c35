package router_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
)

func TestTopic(t *testing.T) {
	n := newNode(t)
	for _, pattern := range []string{"", "*", "#", "*.*", "a.#", "#.z", "a.*.z", "#.*.#", "a*"} {
		n.bind("amq.topic", "<"+pattern+">", pattern)
	}
	n.routes("amq.topic", "", "<#> <>")
	n.routes("amq.topic", ".", "<#.*.#> <#> <*.*>")
	n.routes("amq.topic", "a", "<#.*.#> <#> <*> <a.#>")
	n.routes("amq.topic", "a*", "<#.*.#> <#> <*> <a*>")
	n.routes("amq.topic", "a..z", "<#.*.#> <#.z> <#> <a.#> <a.*.z>")
}

// A matcher that backtracks would never finish these.
func TestTopicWithManyHashes(t *testing.T) {
	n := newNode(t)
	n.bind("amq.topic", "hashes", strings.Repeat("#.", 120)+"z")
	n.bind("amq.topic", "mixed", strings.Repeat("#.a.#.*.", 30)+"z")
	n.routes("amq.topic", strings.Repeat("a.", 127)+"a", "")
	n.routes("amq.topic", strings.Repeat("a.", 127)+"z", "hashes mixed")
}

func TestHeaders(t *testing.T) {
	n := newNode(t)
	n.bind("amq.headers", "all", "", "a", 1, "b", nil, "x-k", 1)
	n.bind("amq.headers", "any", "", "x-match", "any", "a", 1, "c", 1, "x-k", 1)
	n.bind("amq.headers", "with-x", "", "x-match", "any-with-x", "x-k", 1)
	n.bind("amq.headers", "never", "", "x-match", "any")
	n.routes("amq.headers", "", "")
	n.routes("amq.headers", "", "any", "a", wire("b\x01"))
	n.routes("amq.headers", "", "all any", "b", "present", "a", 1)
	n.routes("amq.headers", "", "with-x", "a", "1", "x-k", 1)
}

func TestAlternateExchanges(t *testing.T) {
	n := newNode(t)
	n.exchange("first", "direct", "alternate-exchange", "second")
	n.routes("first", "k", "")
	n.exchange("second", "direct", "alternate-exchange", "first")
	n.bind("first", "one", "1")
	n.bind("second", "two", "1")
	n.bind("second", "two", "2")
	n.routes("first", "1", "one")
	n.routes("first", "2", "two")
	n.routes("first", "3", "")
	n.link("first", "amq.fanout", "2")
	n.routes("first", "2", "")
	n.exchange("by name", "direct", "alternate-exchange", "")
	n.routes("by name", "two", "two")
}

func TestOnlyQueuesWithNoOtherWayAreDelayed(t *testing.T) {
	n := newNode(t)
	n.exchange("later", "x-delayed-message", "x-delayed-type", "topic")
	n.exchange("now", "fanout")
	n.link("amq.fanout", "later", "")
	n.link("amq.fanout", "now", "")
	n.link("later", "now", "#")
	n.bind("now", "both", "")
	n.bind("later", "delayed", "a.*")
	n.routes("amq.fanout", "a.b", "both delayed+")
	n.routes("later", "a.b", "both+ delayed+")
}

func TestCarbonCopies(t *testing.T) {
	n := newNode(t)
	for _, name := range []string{"a", "b", "c"} {
		n.bind("amq.direct", name, name)
	}
	for _, exchange := range []string{"", "amq.direct"} {
		n.routes(exchange, "a", "a b c",
			"CC", field.Array(field.String("a"), field.Int(1), field.String("b")), "BCC", field.Array(field.String("c"), field.String("b")))
		m, p := publication(exchange, "a", table("BCC", "b"))
		_, err := n.View().Route("/", m, p, nil)
		n.fails(err, fault.PreconditionFailed, `{unacceptable_type_in_header,"BCC",longstr}`)
	}
}

func TestManyQueuesAreEachReachedOnce(t *testing.T) {
	n := newNode(t)
	var names []string
	for i := range 100 {
		names = append(names, fmt.Sprintf("q%02d", i))
		n.bind("amq.topic", names[i], "#")
		n.bind("amq.topic", names[i], strings.Repeat("#.", i%30)+"k")
	}
	for range 2 {
		n.routes("amq.topic", "k", strings.Join(names, " "))
	}
}

func spread(n *node, exchange string) (owners []string) {
	for i := range 6000 {
		owners = append(owners, n.route(publication(exchange, fmt.Sprint("user-", i), nil)))
	}
	return owners
}

func TestConsistentHashFollowsWeightsAndMovesFewKeys(t *testing.T) {
	n := newNode(t)
	n.exchange("x", "x-consistent-hash")
	weights := map[string]int64{"a": 1, "b": 1, "c": 3, "d": 5}
	for name, weight := range weights {
		n.bind("x", name, fmt.Sprint(weight*1e18))
	}
	before, counts := spread(n, "x"), map[string]float64{}
	for _, owner := range before {
		counts[owner]++
	}
	for name, weight := range weights {
		if want := 600 * float64(weight); math.Abs(counts[name]-want) > 4*math.Sqrt(want) {
			t.Errorf("%s got %v keys, want about %v", name, counts[name], want)
		}
	}
	n.bind("x", "new", "2000000000000000000")
	for i, owner := range spread(n, "x") {
		if owner != before[i] && owner != "new" {
			t.Fatalf("key %d moved from %s to %s", i, before[i], owner)
		}
	}
	n.must(n.RemoveQueues(t.Context(), n.queue("new").ID))
	equal(t, "as before", strings.Join(spread(n, "x"), ""), strings.Join(before, ""))
	n.fails(n.Bind(t.Context(), binding("x", "a", "heavy"), client), fault.PreconditionFailed, "must be an integer")
	n.fails(n.Bind(t.Context(), binding("x", "a", "0"), client), fault.PreconditionFailed, "must be greater than 0")
}

// If this changes, an upgrade moves users' keys to other queues.
func TestConsistentHashIsPinned(t *testing.T) {
	n := newNode(t)
	n.exchange("key", "x-consistent-hash")
	n.exchange("header", "x-consistent-hash", "hash-header", "h")
	n.exchange("property", "x-consistent-hash", "hash-property", "message_id")
	got := ""
	for _, exchange := range []string{"key", "header", "property"} {
		n.bind(exchange, "a", "1")
		n.bind(exchange, "b", "1")
		n.bind(exchange, "c", "2")
		for i := range 16 {
			m, p := publication(exchange, fmt.Sprint("key", i), table("h", i))
			p.Set(message.MessageID, fmt.Append(nil, "id", i))
			got += n.route(m, p)
		}
		got += "."
	}
	equal(t, "owners", got, "caacbbaabbcbccbb.bbaacacccccabbca.bccccbbbabcbcccb.")
	n.routes("header", "other", got[17+5:17+6], "h", wire("b\x05"))
}
