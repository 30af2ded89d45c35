package router_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/router"
)

func (n *node) tryPolicy(p router.Policy, definition ...any) error {
	p.Vhost, p.Definition = "/", table(definition...)
	_, err := n.PutPolicy(n.t.Context(), p)
	return err
}

func (n *node) policy(name, pattern string, definition ...any) {
	n.t.Helper()
	n.must(n.tryPolicy(router.Policy{Name: name, Pattern: pattern}, definition...))
}

func (n *node) find(name string) *router.Queue {
	n.t.Helper()
	q, err := n.View().Queue("/", name, operator)
	n.must(err)
	return q
}

func TestWhichValueWins(t *testing.T) {
	type list = []any
	for _, c := range []struct {
		kind                        string
		arguments, policy, operator list
		want                        list // arguments that give the same settings
	}{
		{"classic", list{"x-max-length", 5, "x-expires", 9}, list{"max-length", 3, "expires", 10}, nil, list{"x-max-length", 3, "x-expires", 9}},
		{"quorum", nil, list{"message-ttl", 5, "max-length-bytes", 1}, list{"message-ttl", 4, "max-length-bytes", 2}, list{"x-message-ttl", 4, "x-max-length-bytes", 1}},
		{"quorum", nil, list{"delivery-limit", 50}, nil, list{"x-delivery-limit", 50}},
		{"quorum", nil, list{"delivery-limit", 20, "dead-letter-strategy", "at-most-once"}, nil, list{"x-delivery-limit", 20, "x-dead-letter-strategy", "at-most-once"}},
		{"quorum", list{"x-dead-letter-strategy", "at-least-once"}, list{"dead-letter-strategy", "at-most-once"}, nil, nil},
		{"quorum", nil, list{"delivery-limit", -1}, nil, list{"x-delivery-limit", -1}},
		{"quorum", list{"x-delivery-limit", -1}, list{"delivery-limit", 70}, list{"delivery-limit", -1}, list{"x-delivery-limit", 70}},
		{"quorum", list{"x-overflow", "drop-head"}, list{"overflow", "reject-publish"}, nil, list{"x-overflow", "reject-publish"}},
		{"classic", list{"x-overflow", "drop-head"}, list{"overflow", "reject-publish"}, nil, nil},
		{"classic", nil, list{"overflow", "drop-head"}, list{"overflow", "reject-publish"}, list{"x-overflow", "reject-publish"}},
		{"classic", list{"x-dead-letter-exchange", "a"}, list{"dead-letter-exchange", "p", "dead-letter-routing-key", "k"}, nil,
			list{"x-dead-letter-exchange", "a", "x-dead-letter-routing-key", "k"}},
		{"classic", nil, list{"dead-letter-routing-key", "k"}, nil, nil},
		{"quorum", nil, list{"consumer-timeout", 86400000}, nil, list{"x-consumer-timeout", 86400000}},
		{"quorum", list{"x-consumer-timeout", 5}, list{"consumer-timeout", 9}, nil, list{"x-consumer-timeout", 5}},
		{"quorum", nil, list{"target-group-size", 7}, list{"target-group-size", 5}, list{"x-quorum-initial-group-size", 7}},
		{"stream", list{"x-max-age", "1D"}, list{"max-age", "2D"}, nil, list{"x-max-age", "2D"}},
		{"classic", list{"x-delayed-retry-min", 900}, list{"delayed-retry-type", "all", "delayed-retry-min", 1, "delayed-retry-max", 2, "deduplication-window", 7}, nil,
			list{"x-delayed-retry-type", "all", "x-delayed-retry-min", 900, "x-delayed-retry-max", 900, "x-deduplication-window", 7}},
		// A key that RabbitMQ has for another type keeps a policy from no classic or quorum queue.
		{"quorum", nil, list{"queue-mode", "lazy", "max-length", 1}, nil, list{"x-max-length", 1}},
		{"classic", nil, list{"delivery-limit", 1, "dead-letter-exchange", "x"}, nil, list{"x-delivery-limit", 1, "x-dead-letter-exchange", "x"}},
		{"classic", nil, list{"expires", 5}, list{"delivery-limit", 1, "max-length", 1}, list{"x-expires", 5, "x-delivery-limit", 1, "x-max-length", 1}},
		{"classic", nil, list{"max-age", "1D", "max-length", 1}, nil, list{"x-max-length", 1}},
		{"stream", nil, list{"max-age", "1D", "max-length", 1}, nil, list{"x-max-age", "1D"}},
		// A stream is spared a policy that was written for other queues.
		{"stream", nil, list{"max-length-bytes", 1, "message-ttl", 1}, nil, nil},
	} {
		n, typed := newNode(t), list{"x-queue-type", c.kind}
		want := n.queue("plain", append(typed, c.want...)...).Settings
		n.queue("q-before", append(typed, c.arguments...)...)
		n.policy("p", "^q", c.policy...)
		if c.operator != nil {
			n.must(n.tryPolicy(router.Policy{Name: "p", Pattern: "^q", Operator: true}, c.operator...))
		}
		equal(t, fmt.Sprint("a live queue under ", c), n.find("q-before").Settings, want)
		equal(t, fmt.Sprint("a new queue under ", c), n.queue("q-after", append(typed, c.arguments...)...).Settings, want)
	}
}

func TestAPolicyComesAndGoes(t *testing.T) {
	n := newNode(t)
	var changed []router.QueueID
	n.Watch(func(ids []router.QueueID) { changed = ids })
	before := n.queue("q")
	n.queue("other")
	n.must(n.tryPolicy(router.Policy{Name: "p", Pattern: `^(?!other)`, ApplyTo: "classic_queues"}, "delivery-limit", 2, "message-ttl", 1000))
	q := n.find("q")
	equal(t, "queues announced", fmt.Sprint(changed), fmt.Sprint([]router.QueueID{q.ID}))
	equal(t, "the record", fmt.Sprint(q.Policy, q.Settings.MessageTTL, q.Revision, q.Arguments), fmt.Sprint("p", time.Second, n.log.index, before.Arguments))
	equal(t, "a redeclaration", n.queue("q"), q)
	n.must(n.DeletePolicy(t.Context(), "/", "p", false))
	equal(t, "settings", n.find("q").Settings, before.Settings)
	n.fails(n.DeletePolicy(t.Context(), "/", "p", false), fault.NotFound, "no policy 'p'")
}

func TestAPolicySetsTheAlternateExchange(t *testing.T) {
	n := newNode(t)
	n.bind("amq.fanout", "lost", "")
	n.exchange("own", "direct", "alternate-exchange", "absent")
	n.policy("p", "", "alternate-exchange", "amq.fanout")
	n.exchange("later", "direct")
	for exchange, want := range map[string]string{"amq.direct": "lost", "later": "lost", "own": "", "": ""} {
		n.routes(exchange, "k", want)
	}
	n.must(n.DeletePolicy(t.Context(), "/", "p", false))
	n.routes("later", "k", "")
}

func TestInvalidPolicies(t *testing.T) {
	n := newNode(t)
	const code = fault.PreconditionFailed
	for want, definition := range map[string][]any{
		"is empty":                          nil,
		"'max-lenght' is not a recognised":  {"max-lenght", 1},
		"every durable queue is replicated": {"ha-mode", "all"},
		"'message-ttl' must be an integer":  {"message-ttl", "soon"},
		"needs 'delayed-retry-min'":         {"delayed-retry-type", "all"},
	} {
		n.fails(n.tryPolicy(router.Policy{Name: "p"}, definition...), code, want)
	}
	n.fails(n.tryPolicy(router.Policy{Name: "p", Operator: true}, "dead-letter-exchange", "x"), code, "operator policy cannot set")
	n.fails(n.tryPolicy(router.Policy{Name: "p", ApplyTo: "teapots"}, "expires", 1), code, "apply-to is 'teapots'")
	n.fails(n.tryPolicy(router.Policy{Name: "p", Pattern: "("}, "expires", 1), code, "not a valid regular expression")
	n.queue(strings.Repeat("a", 60) + "!")
	n.fails(n.tryPolicy(router.Policy{Name: "p", Pattern: `^(a|aa)+\1$`}, "expires", 1), code, "backtracks too much")
	equal(t, "commits", n.log.index, 1)
}

func TestDeclarationsCannotStarveAPolicy(t *testing.T) {
	n := newNode(t)
	declared := 0
	var churn func()
	churn = func() {
		declared++
		if declared > 10 {
			t.Fatal("the policy is never committed")
		}
		n.queue(fmt.Sprint("q", declared))
		n.log.overtake = churn
	}
	n.log.overtake = churn
	n.policy("p", "^q", "max-length", 1)
	for q := range n.View().Queues() {
		equal(t, "policy of "+q.Name, q.Policy, "p")
	}
}
