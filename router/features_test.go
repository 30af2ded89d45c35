package router_test

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/router"
)

func TestEverythingNewHasALevel(t *testing.T) {
	text, err := os.ReadFile("testdata/level-1.txt")
	if err != nil {
		t.Fatal(err)
	}
	released, known := strings.Split(strings.TrimSpace(string(text)), "\n"), router.FirstLevelFeatures()
	for _, name := range known {
		if !slices.Contains(released, name) {
			t.Errorf("%s needs an entry in introducedAt. Until level 1 is released, add it to testdata/level-1.txt instead", name)
		}
	}
	for _, name := range released {
		if !slices.Contains(known, name) {
			t.Errorf("%s may be in stored data, and must stay known at level 1", name)
		}
	}
}

func TestAFeatureIsRefusedUntilTheClusterHasItsLevel(t *testing.T) {
	ctx := t.Context()
	importing := func(defs router.Definitions) func(*node) error {
		return func(n *node) error { return errOf(n.Import(ctx, &defs, place)) }
	}
	for _, c := range []struct {
		kind, name string
		use        func(*node) error
	}{
		{"exchange type", "x-next", func(n *node) error { return n.tryExchange("x", "x-next") }},
		{"exchange type", "x-next", importing(router.Definitions{Exchanges: []router.ExchangeDeclaration{{Vhost: "/", Name: "x", Type: "x-next"}}})},
		{"exchange argument", "hash-header", func(n *node) error { return n.tryExchange("x", "x-consistent-hash", "hash-header", "h") }},
		{"queue type", "stream", func(n *node) error { return n.tryQueue("q", "x-queue-type", "stream") }},
		{"queue type", "stream", func(n *node) error {
			return errOf(n.PutVhost(ctx, router.VhostChange{Name: "v", DefaultQueueType: new(router.Stream)}))
		}},
		{"queue argument", "x-next", func(n *node) error { return n.tryQueue("q", "x-next", 1) }},
		{"queue argument", "x-next", importing(router.Definitions{Queues: []router.QueueDeclaration{{Vhost: "/", Name: "q", Arguments: table("x-next", 1)}}})},
		{"setting", "x-overflow=drop-head", func(n *node) error { return n.tryQueue("q", "x-overflow", "drop-head") }},
		{"setting", "x-overflow=drop-head", func(n *node) error { return n.tryPolicy(router.Policy{Name: "p"}, "overflow", "drop-head") }},
		{"policy key", "next", func(n *node) error { return n.tryPolicy(router.Policy{Name: "p"}, "next", 1) }},
		{"policy key", "next", importing(router.Definitions{Policies: []router.Policy{{Vhost: "/", Name: "p", Definition: table("next", 1)}}})},
		{"command", "PutUser", func(n *node) error { return errOf(n.Auth().PutUser(ctx, auth.UserChange{Name: "u"})) }},
	} {
		t.Run(c.kind, func(t *testing.T) {
			undo := router.PlayNextRelease(t)
			router.MoveToLevel2(c.kind, c.name)
			n := newNode(t)
			n.fails(c.use(n), fault.PreconditionFailed, fmt.Sprintf("%s '%s' needs feature level 2", c.kind, c.name))
			equal(t, "commits", n.log.index, 0)
			n.log.level = 2
			n.must(c.use(n))
			equal(t, "commits", n.log.index, 1)

			undo()
			newNode(t).cannotApply(n.log.commands[0], "needs feature level 2, and this release knows level 1")
		})
	}
}

func TestAnIgnoredArgumentStaysIgnoredWhenItGetsAMeaning(t *testing.T) {
	old := newNode(t)
	old.queue("valid", "x-next", 5)
	old.queue("invalid", "x-next", "any text")
	old.log.overtake = func() { old.queue("raced", "x-next", 1) }
	old.queue("raced", "x-next", 2)
	old.policy("p", "", "expires", 1000)
	want := old.snapshot()

	router.PlayNextRelease(t)
	replayed, restored := newNode(t), newNode(t)
	for i, command := range old.log.commands {
		result, err := replayed.log.Propose(t.Context(), "", command)
		replayed.must(err)
		equal(t, "the result is the same", bytes.Equal(result, old.log.results[i]), true)
	}
	restored.must(restored.section.Restore(bytes.NewReader(want)))
	restored.log.index = old.log.index
	for _, n := range []*node{replayed, restored} {
		equal(t, "the state is the same", bytes.Equal(n.snapshot(), want), true)
		for q := range old.View().Queues() {
			equal(t, "settings of "+q.Name, n.find(q.Name).Settings, q.Settings)
		}
		n.queue("invalid", "x-next", "any text") // its application goes on declaring it

		n.log.level = 2
		equal(t, "limit of a new queue", n.queue("new", "x-next", 5).Settings.MaxLength, 5)
		n.policy("p", "", "next", 7)
		equal(t, "limit of an old queue under the policy", n.find("valid").Settings.MaxLength, 7)
		n.must(n.section.Restore(bytes.NewReader(n.snapshot())))
		equal(t, "limit of a new queue after a snapshot", n.find("new").Settings.MaxLength, 5)
	}
}

func TestWhatWasValidatedForAnotherTopologyIsValidatedAgain(t *testing.T) {
	n, ctx := newNode(t), t.Context()
	n.exchange("x", "direct")
	n.queue("q")
	n.log.overtake = func() {
		n.must(n.DeleteExchange(ctx, "/", "x", false))
		n.exchange("x", "x-consistent-hash")
	}
	n.fails(n.Bind(ctx, binding("x", "q", "no weight"), client), fault.PreconditionFailed, "must be an integer")

	// These declarations are equivalent to what exists, but nothing can be made from them.
	n.exchange("later", "x-delayed-message", "x-delayed-type", "topic")
	n.log.overtake = func() { n.must(n.DeleteExchange(ctx, "/", "later", false)) }
	n.fails(errOf(n.Import(ctx, &router.Definitions{
		Vhosts: []router.VhostChange{{Name: "v"}}, Exchanges: []router.ExchangeDeclaration{{Vhost: "/", Name: "later", Type: "x-delayed-message"}},
	}, place)), fault.PreconditionFailed, "x-delayed-type")
	n.log.overtake = func() { n.must(n.RemoveQueues(ctx, n.find("q").ID)) }
	n.fails(errOf(n.Import(ctx, &router.Definitions{
		Vhosts: []router.VhostChange{{Name: "v"}},
		Queues: []router.QueueDeclaration{{Vhost: "/", Name: "q", Durable: true, Arguments: table("x-queue-master-locator", 1)}},
	}, place)), fault.PreconditionFailed, "x-queue-master-locator")

	n.log.overtake = func() {
		n.must(errOf(n.PutVhost(ctx, router.VhostChange{Name: "/", DefaultQueueType: new(router.Stream)})))
	}
	n.fails(n.tryQueue("q", "x-message-ttl", 1), fault.PreconditionFailed, "of queue type rabbit_stream_queue")
}
