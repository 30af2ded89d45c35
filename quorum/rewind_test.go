package quorum

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/headers"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/router"
)

// TestPast runs the cases that leave their cluster whole, and then takes its nodes away.
func TestPast(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	for _, c := range []struct {
		name string
		run  func(*testing.T, trio)
	}{
		{"ExpiresInAnIdleQueue", expireWhileIdle},
		{"IsCutToItsSize", cutToSize},
		{"GivesWayOldestFirst", giveWayOldestFirst},
		{"ImportGivesTheSameAnswers", importThePast},
		{"TraceIsBoundedAndKeepsTheLatest", traceTooMany},
		{"RewindMeetsFullTargetsAndHalts", rewindToFullTargets},
		{"DecisionsAreExportedFromPagesAndMemory", exportDecisions},
		{"RewindsOutliveTheirLeader", rewindThroughFailover},
		{"TraceDoesNotWaitForQueuesWithoutAMajority", traceWithoutMajority},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(t, nodes) })
	}
}

// sendNumbered publishes the numbers below count, each with itself as its message ID and with one correlation ID.
func (c *trioClient) sendNumbered(q *router.Queue, count, padding int) (bodies []string) {
	c.t.Helper()
	for i := range count {
		bodies = append(bodies, fmt.Sprint(i)+strings.Repeat(".", padding))
		p := publication(q, bodies[i])
		p.Properties.Set(message.MessageID, fmt.Append(nil, i))
		p.Properties.Set(message.CorrelationID, []byte("shared"))
		p.Message.Properties = p.Properties.Append(nil)
		succeed(c.t, c.route(c.ctx, p))
		succeed(c.t, c.Publish(c.ctx, p, c, 1))
	}
	c.confirmed()
	return bodies
}

// retainNumbered is sendNumbered, and then has the messages leave the queue.
func (c *trioClient) retainNumbered(q *router.Queue, count, padding int) (bodies []string) {
	c.t.Helper()
	bodies = c.sendNumbered(q, count, padding)
	_, err := c.Purge(c.ctx, q)
	succeed(c.t, err)
	return bodies
}

func (c *trioClient) traceOf(q *router.Queue, search Search) Trace {
	c.t.Helper()
	trace, err := c.client.browser.Trace(c.ctx, []*router.Queue{q}, search)
	succeed(c.t, err)
	return trace
}

func (c *trioClient) startRewind(q *router.Queue, r Rewind) uint64 {
	c.t.Helper()
	number, _, err := c.Rewind(c.ctx, q, r)
	succeed(c.t, err)
	return number
}

func expireWhileIdle(t *testing.T, nodes trio) {
	c := nodes[0].connect(t)
	q := c.queue("q", "x-retain", "1s")
	c.sendNumbered(q, 2, 0)
	began := time.Now()
	c.finish(Ack, c.next(q))
	nodes.awaitReport(t, q, "the message expires", func(r Report) bool { return r.Acked == 1 && r.Retained+r.RetainedBytes == 0 })
	if kept := time.Since(began); kept < 900*time.Millisecond {
		t.Errorf("it was kept for %v", kept)
	}
	wantBodies(t, c.exported(q), "1")
	if got := c.traceOf(q, Search{CorrelationID: "shared"}).Messages; len(got) != 1 || !got[0].Present || got[0].Story[0].Name != "published" {
		t.Errorf("got %+v", got)
	}
}

func cutToSize(t *testing.T, nodes trio) {
	const limit = 64 << 10
	c := nodes[0].connect(t)
	q := c.queue("q", "x-retain", "1h", "x-retain-bytes", limit)
	bodies := c.sendNumbered(q, 40, 4<<10)
	for range bodies {
		c.finish(Ack, c.next(q))
	}
	r := nodes.awaitReport(t, q, "all are acked", func(r Report) bool { return r.Acked == 40 })
	if r.RetainedBytes > limit || r.RetainedBytes < limit*3/4 || r.GaveWay != 0 {
		t.Errorf("got %+v", r)
	}
	wantBodies(t, c.exported(q), bodies[40-r.Retained:]...)
}

func giveWayOldestFirst(t *testing.T, nodes trio) {
	const count = 48
	c := nodes[0].connect(t)
	q := c.queue("q", "x-retain", "1h")
	bodies := c.retainNumbered(q, count, mebibyte)
	c.send(q, "waits")
	c.confirmed()
	follower := nodes[1]
	waitUntil(t, "a follower has it all", func() bool {
		local := follower.replicas.Get(q.ID)
		return local != nil && len(local.ChunkWeights()) > count/8
	})
	follower.NoteDiskSpace(reliefMargin-1, 0)
	r := nodes.awaitReport(t, q, "the past gives way", func(r Report) bool { return r.GaveWay > 0 })
	if r.GaveWay+r.Retained != count || r.Retained == 0 {
		t.Fatalf("got %+v", r)
	}
	wantBodies(t, c.exported(q), append(bodies[r.GaveWay:], "waits")...)
}

func importThePast(t *testing.T, nodes trio) {
	c := nodes[0].connect(t)
	q, restored := c.queue("q", "x-retain", "1h"), c.queue("restored", "x-retain", "1h")
	c.sendNumbered(q, 3, 0)
	c.finish(Return, c.next(q))
	c.finish(Ack, c.next(q))
	c.finish(Reject, c.next(q))
	nodes.awaitEnd(t, q, c.startRewind(q, Rewind{MessageID: "0"}), [3]uint64{1, 1, 0})
	c.finish(Ack, c.next(q))
	c.finish(Ack, c.next(q))
	time.Sleep(2 * time.Millisecond) // a rewind goes by whole milliseconds
	since := time.Now()
	c.retainNumbered(q, 2, 0)
	c.sendNumbered(q, 1, 0)

	into := nodes[2].Client.Import(restored)
	for _, m := range nodes[1].connect(t).exported(q) {
		succeed(t, into.Add(c.ctx, m))
	}
	succeed(t, into.Confirm(c.ctx))
	answers := func(q *router.Queue) (stories []string, counts []uint64) {
		for _, m := range c.traceOf(q, Search{CorrelationID: "shared"}).Messages {
			stories = append(stories, fmt.Sprint(m.Summary, m.Present, m.Story))
		}
		for _, r := range []Rewind{{}, {Since: since}, {MessageID: "0"}} {
			count, err := c.CountRewind(c.ctx, q, r)
			succeed(t, err)
			counts = append(counts, count.Messages)
		}
		return stories, counts
	}
	want, wantCounts := answers(q)
	got, counts := answers(restored)
	if len(want) != 7 || !slices.Equal(got, want) || !slices.Equal(counts, wantCounts) || counts[0] != 5 || counts[2] != 2 {
		t.Errorf("got %v and\n%s\nwant %v and\n%s", counts, strings.Join(got, "\n"), wantCounts, strings.Join(want, "\n"))
	}
}

func traceTooMany(t *testing.T, nodes trio) {
	const count = 9000 // more than two blocks of a stream
	c := nodes[0].connect(t)
	retaining, plain, stream := c.queue("retaining", "x-retain", "1h"), c.queue("plain"), c.queue("stream", "x-queue-type", "stream")
	c.retainNumbered(retaining, count, 0)
	c.sendNumbered(plain, count, 0)
	c.sendNumbered(stream, count, 0)
	remote := nodes[1].connect(t)
	for _, q := range []*router.Queue{retaining, plain, stream} {
		all := remote.traceOf(q, Search{CorrelationID: "shared"})
		if len(all.Messages) != MaxTraced || len(all.Incomplete) != 1 || all.Messages[0].Summary.MessageID != fmt.Sprint(count-MaxTraced) {
			t.Errorf("%s: got %d messages from %+v on, and %v as incomplete", q, len(all.Messages), all.Messages[0], all.Incomplete)
		}
		if first := remote.traceOf(q, Search{MessageID: "0"}); len(first.Messages) != 1 || len(first.Incomplete) != 0 {
			t.Errorf("%s: got %+v", q, first)
		}
	}
}

func rewindToFullTargets(t *testing.T, nodes trio) {
	const count, room = machine.MaxMoving + 500, 100
	c := nodes[0].connect(t)
	q := c.queue("q", "x-retain", "1h")
	bodies := c.retainNumbered(q, count, 0)

	refusing := c.queue("refusing", "x-max-length", room, "x-overflow", "reject-publish")
	number := c.startRewind(q, Rewind{Target: refusing})
	nodes.awaitReport(t, q, "the target is full", func(r Report) bool { return r.Action.Done == room })
	succeed(t, nodes[2].Client.Halt(c.ctx, q, number))
	r := nodes.awaitReport(t, q, "the rewind halts", func(r Report) bool { return !r.Action.Running })
	if !r.Action.Halted || r.Action.Done != room || r.Retained != count || r.Ready+r.Forwarding != 0 {
		t.Errorf("after a halt: got %+v", r)
	}
	wantBodies(t, c.exported(refusing), bodies[:room]...)

	dropping := c.queue("dropping", "x-max-length", room)
	number = c.startRewind(q, Rewind{Target: dropping})
	r = nodes.awaitReport(t, q, "the rewind ends", func(r Report) bool { return r.Action.Number == number && !r.Action.Running })
	if !r.Action.TargetFull || r.Action.Done != room {
		t.Errorf("with a target that drops its head: got %+v", r)
	}
	wantBodies(t, c.exported(dropping), bodies[:room]...)

	number = c.startRewind(q, Rewind{Target: refusing})
	_, err := c.Delete(c.ctx, refusing, false, false)
	succeed(t, err)
	r = nodes.awaitReport(t, q, "the rewind ends", func(r Report) bool { return r.Action.Number == number && !r.Action.Running })
	if !r.Action.TargetGone || r.Retained != count {
		t.Errorf("after the target's deletion: got %+v", r)
	}
}

func exportDecisions(t *testing.T, nodes trio) {
	const count = 30_000 // most go to pages
	ctx, client := bounded(t), nodes[0].Client
	coordinator, err := client.router.EnsureCoordinator(ctx, "/", client.planner.Place)
	succeed(t, err)
	var all []byte
	want, got := map[string]bool{}, map[string]bool{}
	for i := range count {
		decision := headers.PreparedID("guest", fmt.Sprint(i)).KeyOf(entry.Commit)
		all, want[string(decision[:])] = append(all, decision[:]...), true
	}
	into := client.Import(coordinator)
	succeed(t, into.AddDecisions(ctx, all))
	succeed(t, into.Confirm(ctx))
	waitUntil(t, "a page is written", func() bool {
		answer, err := client.browser.ask(ctx, coordinator, replica.Question{Keys: &replica.KeyCursor{}})
		return err == nil && answer.LastPage != 0
	})
	through, err := client.Position(ctx, coordinator)
	succeed(t, err)
	succeed(t, nodes[1].Client.ExportDecisions(ctx, coordinator, through, func(decisions []byte) error {
		for decision := range slices.Chunk(decisions, decisionBytes) {
			got[string(decision)] = true
		}
		return nil
	}))
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %d of %d decisions", len(got), count)
	}
}

func rewindThroughFailover(t *testing.T, nodes trio) {
	const count, room = 10 * machine.MaxMoving, machine.MaxMoving // more than one chunk has
	first, c := nodes[0].connect(t), nodes[1].connect(t)
	// A limit holds each rewind up midway, with messages in every stage of it.
	limited := []any{"x-max-length", room, "x-overflow", "reject-publish"}
	source, target := first.queue("source", "x-retain", "1h"), first.queue("target", limited...)
	own := first.queue("own", append(limited, "x-retain", "1h")...)
	want := map[*router.Queue][]string{target: c.retainNumbered(source, count, 0)}
	for range 3 {
		want[own] = append(want[own], c.retainNumbered(own, room, 0)...)
	}
	numbers := map[*router.Queue]uint64{source: c.startRewind(source, Rewind{Target: target}), own: c.startRewind(own, Rewind{})}
	for q := range numbers {
		nodes.awaitReport(t, q, "the rewind is under way", func(r Report) bool { return r.Action.Done > 0 })
	}
	nodes[0].stop()

	for q, bodies := range want {
		arrivals := &collector{conn: c.Conn, bodies: make(chan string, 2*count)}
		_, err := c.Consume(c.ctx, q, Subscription{NoAck: true, Prefetch: router.Unlimited}, arrivals)
		succeed(t, err)
		for _, body := range bodies {
			select {
			case got := <-arrivals.bodies:
				if got != body {
					t.Fatalf("%s: got %s, want %s", q, got, body)
				}
			case <-c.ctx.Done():
				t.Fatalf("%s: %s never came", q, body)
			}
		}
	}
	nodes[1:].awaitEnd(t, source, numbers[source], [3]uint64{count, count, 0})
	ownReport := nodes[1:].awaitEnd(t, own, numbers[own], [3]uint64{3 * room, 3 * room, 0})
	targetReport := nodes[1:].awaitReport(t, target, "the target reports", func(Report) bool { return true })
	again, err := c.CountRewind(c.ctx, own, Rewind{})
	succeed(t, err)
	if targetReport.Published != count || ownReport.Published != 6*room || again.Messages != 3*room {
		t.Errorf("the queues have had %d and %d messages, and another rewind would bring %d", targetReport.Published, ownReport.Published, again.Messages)
	}
}

func traceWithoutMajority(t *testing.T, nodes trio) {
	c := nodes[1].connect(t)
	durable, temporary := c.queue("durable"), c.declared(router.QueueDeclaration{Name: t.Name() + "temporary"})
	c.sendNumbered(temporary, 1, 0)
	nodes[2].stop()
	waitUntil(t, "the durable queue has no leader", func() bool {
		local := nodes[1].replicas.Get(durable.ID)
		return local != nil && local.Term() == 0
	})
	trace, err := nodes[1].Browser.Trace(c.ctx, append(slices.Repeat([]*router.Queue{durable}, 2*queuesAtOnce), temporary), Search{MessageID: "0"})
	if err != nil || len(trace.Messages) != 1 || len(trace.Incomplete) != 2*queuesAtOnce {
		t.Errorf("got %+v, %v", trace, err)
	}
}
