package router_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

// A witness is an observer whose clock counts its commands.
type witness struct {
	clock  int64
	events []event.Event
}

func observe(n *node, id cluster.NodeID, incarnation uint64) *witness {
	w := new(witness)
	n.Observe(w, id, incarnation)
	return w
}

func (w *witness) Stamp(ctx context.Context) event.Stamp {
	w.clock++
	return event.Stamp{Actor: event.ActorOf(ctx), Node: "a", UnixMicro: w.clock}
}

func (w *witness) Committed(e event.Event) { w.events = append(w.events, e) }

// take returns the events since the last call.
func (w *witness) take() string {
	var lines []string
	for _, e := range w.events {
		lines = append(lines, fmt.Sprint(e.Kind, " ", e.Name))
	}
	w.events = nil
	return strings.Join(lines, ", ")
}

// trail lists the audit trail, oldest first.
func (n *node) trail() string {
	var lines []string
	for _, entry := range n.View().AuditTrail() {
		lines = append([]string{fmt.Sprint(entry.Event.Kind, " ", entry.Event.Name)}, lines...)
	}
	return strings.Join(lines, ", ")
}

func TestEventsIncludeWhatGoesImplicitlyAndTheTrailItsCause(t *testing.T) {
	n, ctx := newNode(t), t.Context()
	n.bind(router.EventExchange, "events", "#")
	w := observe(n, 1, 1)
	commits := n.log.index

	n.autoDeleteExchange("x")
	n.bind("x", "q", "k")
	n.bind("x", "q", "k")
	equal(t, "declared", w.take(), "exchange.created x, queue.created q, binding.created q")
	n.policy("p", "^q", "max-length", 1)
	equal(t, "policy", w.take(), "policy.set p, queue.policy.updated q")
	n.must(n.RemoveQueues(ctx, n.find("q").ID))
	equal(t, "deleted", w.take(), "queue.deleted q, binding.deleted q, exchange.deleted x")
	n.must(errOf(n.Auth().PutUser(ctx, auth.UserChange{Name: "u", Tags: auth.Tags{"management"}})))
	n.must(errOf(n.Auth().PutPermission(ctx, auth.FullPermission("u", "/"))))
	n.must(n.Auth().DeleteUser(ctx, "u"))
	equal(t, "user", w.take(), "user.created u, user.tags.set u, permission.created u, user.deleted u, permission.deleted u")

	equal(t, "trail", n.trail(),
		"queue.created q, binding.created q, policy.set p, queue.deleted q, user.created u, user.tags.set u, permission.created u, user.deleted u")
	equal(t, "commits", n.log.index-commits, 8)
}

func TestOnlyTheProposerReportsAndEveryNodeHasTheTrail(t *testing.T) {
	n := newNode(t)
	peer, restarted := join(t, n.log), join(t, n.log)
	own, peers, replayed := observe(n, 1, 1), observe(peer, 2, 1), observe(restarted, 1, 2)
	n.queue("q")
	equal(t, "reports", [3]string{own.take(), peers.take(), replayed.take()}, [3]string{"queue.created q", "", ""})

	restored := newNode(t)
	n.must(restored.section.Restore(bytes.NewReader(n.snapshot())))
	equal(t, "after a snapshot", restored.trail(), "queue.created q")
	equal(t, "snapshots", string(peer.snapshot()), string(restored.snapshot()))
}

func TestChurnDoesNotPushADeletionOutOfTheTrail(t *testing.T) {
	const perClass = 2500
	n := newNode(t)
	observe(n, 1, 1)
	ctx := event.WithActor(t.Context(), event.Actor{Via: event.AMQP, User: "app"})
	n.must(n.RemoveQueues(ctx, n.queue("orders").ID))
	for i := range perClass + 10 {
		q, err := n.declare(router.QueueDeclaration{Name: "replies", Exclusive: i%100 == 0 && i < 1000}, client)
		n.must(err)
		n.must(n.RemoveQueues(ctx, q.ID))
	}
	n.must(n.Audit(ctx, []event.Event{{Kind: event.QueuePurged, Name: "last", Class: event.Temporary, Stamp: event.Stamp{UnixMicro: 1 << 40}}}))
	want := "queue.created orders, queue.deleted orders, " + strings.Repeat("queue.deleted replies, ", perClass-1) + "queue.purged last"
	if got := n.trail(); got != want {
		t.Errorf("the trail has %d entries: %.200s", len(n.View().AuditTrail()), got)
	}
}

func TestAMigrationDoesNotPushAdministrationOutOfTheTrail(t *testing.T) {
	const name = router.MigrationPrefix + "1"
	n, ctx := newNode(t), t.Context()
	observe(n, 1, 1)
	n.policy("first", "^q", "max-length", 1)
	for range 1300 {
		n.must(errOf(n.PutGlobalParameter(ctx, router.GlobalParameter{Name: name, Value: []byte("1")})))
		n.must(n.DeleteGlobalParameter(ctx, name))
		n.policy(name, "^q", "max-length", 1)
		n.must(n.DeletePolicy(ctx, "/", name, false))
	}
	equal(t, "the oldest entry is kept", strings.HasPrefix(n.trail(), "policy.set first, "), true)
}

func TestALargeImportTakesAHundredEntriesAndPublishesAll(t *testing.T) {
	n := newNode(t)
	w := observe(n, 1, 1)
	defs := &router.Definitions{Users: []auth.UserChange{{Name: "u"}}, Vhosts: []router.VhostChange{{Name: "v"}}}
	for i := range 300 {
		defs.Queues = append(defs.Queues, router.QueueDeclaration{Vhost: "v", Name: fmt.Sprint("q", i), Durable: true})
	}
	defs.Bindings = []router.Binding{{Vhost: "v", Source: router.EventExchange, Destination: "q0", Key: "#"}}
	n.load(defs)
	equal(t, "queues published", strings.Count(w.take(), "queue.created"), 300)
	equal(t, "entries", len(n.View().AuditTrail()), 100)
	equal(t, "first entries", strings.HasPrefix(n.trail(), "definitions.imported , user.created u, vhost.created v, queue.created q0"), true)

	restored := newNode(t)
	n.must(restored.section.Restore(bytes.NewReader(n.snapshot())))
	equal(t, "wanted after a snapshot", restored.View().WantsEvents(), true)
	n.must(n.DeleteVhost(t.Context(), "v"))
	equal(t, "wanted without the vhost", n.View().WantsEvents(), false)
	equal(t, "last entry", strings.HasSuffix(n.trail(), "queue.created q96, vhost.deleted v"), true)
}

// An entry that cannot be decoded would keep every node from reading its snapshot.
func TestArgumentsThatAreHugeOrNestedToTheLimitAreOmitted(t *testing.T) {
	n := newNode(t)
	observe(n, 1, 1)
	var deep field.Table
	for field.Check(field.Table{event.Table("a", deep)}.Append(nil)) == nil {
		deep = field.Table{event.Table("a", deep)}
	}
	for name, arguments := range map[string]field.Table{"deep": deep, "huge": table("a", strings.Repeat("x", 100_000))} {
		n.must(errOf(n.declare(router.QueueDeclaration{Name: name, Durable: true, Arguments: arguments}, client)))
		omitted, _ := n.View().AuditTrail()[0].Event.Details.Get("omitted")
		equal(t, name, omitted, field.Array(field.String("arguments")))
	}
	n.must(newNode(t).section.Restore(bytes.NewReader(n.snapshot())))
}

func TestNoPolicyDivertsEvents(t *testing.T) {
	n := newNode(t)
	n.bind("amq.fanout", "spy", "")
	n.policy("all", ".*", "alternate-exchange", "amq.fanout")
	n.routes("amq.direct", "queue.created", "spy")
	n.routes(router.EventExchange, "queue.created", "")
}

func TestNoPolicyForgesEvents(t *testing.T) {
	n := newNode(t)
	for _, key := range []string{"dead-letter-exchange", "alternate-exchange"} {
		n.fails(n.tryPolicy(router.Policy{Name: "p", Pattern: ".*"}, key, router.EventExchange), fault.PreconditionFailed, "only the cluster's events")
	}
}
