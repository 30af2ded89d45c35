package router_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/router"
)

func TestWhatChangesNothingCommitsNothing(t *testing.T) {
	n, ctx := newNode(t), t.Context()
	n.exchange("x", "topic")
	n.bind("x", "q", "k", "n", 1)
	index, barriers := n.log.index, n.log.barriers

	n.exchange("x", "topic", "unknown", 1)
	_, created, err := n.DeclareQueue(ctx, router.QueueDeclaration{Vhost: "/", Name: "q", Durable: true}, client, nil)
	n.must(err)
	equal(t, "created", created, false)
	n.must(n.Bind(ctx, binding("x", "q", "k", "n", wire("b\x01")), client))
	n.must(n.Unbind(ctx, binding("x", "q", "k"), client))
	n.must(n.Unbind(ctx, binding("absent", "absent", "k"), client))
	n.must(n.DeleteExchange(ctx, "/", "absent", false))
	n.must(n.RemoveQueues(ctx, 99))
	n.fails(n.tryExchange("x", "direct"), fault.PreconditionFailed, "inequivalent arg 'type'")

	equal(t, "commits", n.log.index-index, 0)
	equal(t, "barriers", n.log.barriers-barriers, 8)
}

func TestNothingIsAnsweredWithoutALease(t *testing.T) {
	n := newNode(t)
	n.log.unleased = true
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	equal(t, "gave up", errors.Is(n.DeleteExchange(ctx, "/", "absent", false), context.Canceled), true)
}

func TestRefusals(t *testing.T) {
	n, ctx := newNode(t), t.Context()
	n.exchange("x", "direct")
	n.bind("x", "q", "k")
	const onDefault = "operation not permitted on the default exchange"
	n.fails(n.tryExchange("", "direct"), fault.AccessRefused, onDefault)
	n.fails(n.DeleteExchange(ctx, "/", "", false), fault.AccessRefused, onDefault)
	n.fails(n.Bind(ctx, binding("", "q", "q"), client), fault.AccessRefused, onDefault)
	n.fails(n.Unbind(ctx, router.Binding{Vhost: "/", Source: "x", ToExchange: true}, client), fault.AccessRefused, onDefault)
	n.fails(n.tryExchange("amq.x", "direct"), fault.AccessRefused, "exchange name 'amq.x' contains reserved prefix 'amq.*'")
	n.fails(n.tryQueue("amq.q"), fault.AccessRefused, "queue name 'amq.q' contains reserved prefix 'amq.*'")
	n.fails(n.DeleteExchange(ctx, "/", "amq.direct", false), fault.AccessRefused, "deletion of system exchange 'amq.direct'")
	n.fails(n.DeleteExchange(ctx, "/", "x", true), fault.PreconditionFailed, "exchange 'x' in vhost '/' in use")
	n.fails(n.Bind(ctx, binding("no", "none", ""), client), fault.NotFound, "no exchange 'no' in vhost '/'")
	n.fails(n.Bind(ctx, binding("x", "none", ""), client), fault.NotFound, "no queue 'none' in vhost '/'")
	n.fails(n.Bind(ctx, binding("amq.match", "q", "", "x-match", "some"), client), fault.PreconditionFailed, "x-match")
	n.fails(n.Bind(ctx, binding("x", "q", strings.Repeat("k", 256)), client), fault.PreconditionFailed, "limit is 255")
	n.fails(n.tryQueue(strings.Repeat("q", 256)), fault.PreconditionFailed, "limit is 255")
	n.fails(errOf(n.DeclareExchange(ctx, router.ExchangeDeclaration{Vhost: "v", Name: "x", Type: "direct"})), fault.NotFound, "vhost 'v'")
	_, internal := n.View().Publishable("/", []byte("amq.rabbitmq.trace"))
	n.fails(internal, fault.AccessRefused, "cannot publish to internal exchange")
	_, missing := n.View().Publishable("v", nil)
	n.fails(missing, fault.NotFound, "no exchange '' in vhost 'v'")
	n.must(errOf(n.DeclareExchange(ctx, router.ExchangeDeclaration{Vhost: "/", Name: "amq.direct", Type: "direct", Durable: true})))
}

func TestExclusiveQueue(t *testing.T) {
	n := newNode(t)
	generated, err := n.declare(router.QueueDeclaration{Exclusive: true}, client)
	n.must(err)
	equal(t, "generated name", strings.HasPrefix(generated.Name, "amq.gen-") && len(generated.Name) == 30, true)

	d := router.QueueDeclaration{Name: "q", Durable: true, Exclusive: true}
	q, err := n.declare(d, client)
	n.must(err)
	equal(t, "replicas", len(q.Replicas), 0)
	equal(t, "owner", q.Owner, client)
	_, err = n.declare(router.QueueDeclaration{Name: "q", Exclusive: true}, client)
	n.must(err)
	_, err = n.View().Queue("/", "q", operator)
	n.must(err)

	const locked = "cannot obtain exclusive access to locked queue 'q' in vhost '/'"
	_, err = n.declare(d, otherClient)
	n.fails(err, fault.Locked, locked)
	_, err = n.View().Queue("/", "q", otherClient)
	n.fails(err, fault.Locked, locked)
	n.fails(n.tryQueue("q"), fault.Locked, locked)
	n.fails(n.Bind(t.Context(), binding("amq.direct", "q", ""), otherClient), fault.Locked, locked)
	n.fails(n.Unbind(t.Context(), binding("amq.direct", "q", ""), otherClient), fault.Locked, locked)
	_, err = n.declare(router.QueueDeclaration{Name: "other", Exclusive: true}, operator)
	n.fails(err, fault.PreconditionFailed, "exclusive-owner")
}

func TestALateRemovalSparesTheNextQueueOfThatName(t *testing.T) {
	n := newNode(t)
	old := n.queue("q")
	n.log.overtake = func() {
		n.must(n.RemoveQueues(t.Context(), old.ID))
		n.bind("amq.fanout", "q", "")
	}
	n.must(n.RemoveQueues(t.Context(), old.ID))
	n.routes("amq.fanout", "", "q")
	view := n.View()
	equal(t, "removed", [3]bool{view.Removed(old.ID), view.Removed(old.ID + 1), view.Removed(old.ID + 2)}, [3]bool{true, false, false})
	equal(t, "replica number reused", n.queue("q").Founders[0] == old.Founders[0], false)
}

func TestChecksAreDecidedAtCommit(t *testing.T) {
	n, ctx := newNode(t), t.Context()
	n.log.overtake = func() { n.queue("q", "x-max-length", 1) }
	n.fails(n.tryQueue("q"), fault.PreconditionFailed, "inequivalent arg 'x-max-length'")

	n.log.overtake = func() { n.queue("twin") }
	q, created, err := n.DeclareQueue(ctx, router.QueueDeclaration{Vhost: "/", Name: "twin", Durable: true}, client, place)
	n.must(err)
	equal(t, "created", created, false)
	equal(t, "the same record", reflect.DeepEqual(q, n.View().QueueByID(q.ID)), true)

	n.exchange("x", "fanout")
	n.log.overtake = func() { n.bind("x", "twin", "") }
	n.fails(n.DeleteExchange(ctx, "/", "x", true), fault.PreconditionFailed, "in use")

	n.log.overtake = func() { n.must(n.RemoveQueues(ctx, q.ID)) }
	n.fails(n.Bind(ctx, binding("x", "twin", "k"), client), fault.NotFound, "no queue 'twin'")
}

func TestLateCleanUpSparesAnAutoDeleteExchangeInUseAgain(t *testing.T) {
	n := newNode(t)
	n.autoDeleteExchange("x")
	n.bind("x", "old", "")
	old := n.queue("old")
	n.log.overtake = func() {
		n.autoDeleteExchange("x")
		n.bind("x", "new", "")
	}
	n.must(n.RemoveQueues(t.Context(), old.ID))
	n.routes("x", "", "new")
}

func TestAutoDeleteCascades(t *testing.T) {
	n := newNode(t)
	for _, name := range []string{"a", "b", "never bound"} {
		n.autoDeleteExchange(name)
	}
	n.link("a", "b", "")
	n.bind("b", "q", "")
	n.must(n.RemoveQueues(t.Context(), n.queue("q").ID))
	equal(t, "left", [3]bool{n.hasExchange("a"), n.hasExchange("b"), n.hasExchange("never bound")}, [3]bool{false, false, true})
}

func TestRestore(t *testing.T) {
	n, lagging := newNode(t), newNode(t)
	n.exchange("\xff is not UTF-8", "topic")
	n.bind("\xff is not UTF-8", "kept", "#")
	gone := n.queue("gone")
	n.must(lagging.section.Restore(bytes.NewReader(n.snapshot())))
	n.must(n.RemoveQueues(t.Context(), gone.ID))
	n.queue("new", "x-queue-type", "quorum", "x-message-ttl", wire("L\x00\x00\x00\x00\x00\x00\x00\x07"), "unknown", true)
	want, write := n.snapshot(), n.section.Snapshot()
	n.queue("after the capture")
	var snapshot bytes.Buffer
	n.must(write(&snapshot))
	equal(t, "captured at the call", bytes.Equal(snapshot.Bytes(), want), true)

	var changed []router.QueueID
	lagging.Watch(func(ids []router.QueueID) { changed = append(changed, ids...) })
	counters := func() *router.ExchangeCounters {
		x, err := lagging.View().Exchange("/", "amq.direct")
		n.must(err)
		return x.Counters
	}
	counters().Returned.Add(1)
	for cut := range want {
		if lagging.section.Restore(bytes.NewReader(want[:cut])) == nil {
			t.Fatalf("restored a snapshot cut at byte %d", cut)
		}
	}
	err := lagging.section.Restore(strings.NewReader("\x02"))
	equal(t, "names the version", strings.Contains(fmt.Sprint(err), "version 2"), true)

	n.must(lagging.section.Restore(&snapshot))
	equal(t, "changed", fmt.Sprint(changed), "[2 3]")
	equal(t, "the same record", reflect.DeepEqual(lagging.View().QueueByID(3), n.View().QueueByID(3)), true)
	lagging.routes("\xff is not UTF-8", "k", "kept")
	equal(t, "returned", counters().Returned.Load(), 1)
}

func TestWatchersSeeThePublishedView(t *testing.T) {
	n := newNode(t)
	var seen []bool
	n.Watch(func(ids []router.QueueID) { seen = append(seen, n.View().Removed(ids[0])) })
	n.bind("amq.direct", "q", "")
	n.must(n.RemoveQueues(t.Context(), 1))
	equal(t, "removed at each call", fmt.Sprint(seen), "[false true]")
}

func TestAViewIsUntouchedByConcurrentChanges(t *testing.T) {
	n := newNode(t)
	for i := range 40 {
		n.bind("amq.topic", fmt.Sprint("q", i), "a.*")
	}
	view := n.View()
	var workers sync.WaitGroup
	for worker := range 4 {
		workers.Go(func() {
			m, p := publication("amq.topic", "a.b", nil)
			for i := worker; i < 40; i += 4 {
				targets, err := view.Route("/", m, p, nil)
				err = errors.Join(err, n.RemoveQueues(t.Context(), router.QueueID(i+1)))
				if err != nil || len(targets) != 40 {
					t.Errorf("reached %d queues: %v", len(targets), err)
				}
			}
		})
	}
	workers.Wait()
	n.routes("amq.topic", "a.b", "")
}
