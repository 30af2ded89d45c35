package quorum

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/router"
)

// TestOperator runs the cases that leave their cluster whole, and so can share one.
func TestOperator(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	for name, run := range map[string]func(*testing.T, trio){
		"BrowseShowsEveryStateAndChangesNothing": browseEveryState,
		"BrowsePagesQueuesOfEveryKind":           browseEveryKind,
		"ExportAndImportMakeTheSameQueue":        exportAndImport,
		"ExportIsOfOnePointUnderLoad":            exportUnderLoad,
		"ExportCarriesLargeMessages":             exportLargeMessages,
		"BadRequestsAreRefused":                  refuseBadRequests,
		"MoveKeepsOrderAndDueTimes":              moveChosenAndAll,
		"ReplayGoesToWhereEachDied":              replayDeadLetters,
		"DelayedAreCancelledOrReleased":          cancelAndRelease,
		"MoveWaitsForRoomAndOutlivesItsTarget":   moveToFullTarget,
	} {
		t.Run(name, func(t *testing.T) { run(t, nodes) })
	}
}

// mixed makes a queue that has a message in every state. Its dead letter waits for a target that is full.
func mixed(c *trioClient, name string) *router.Queue {
	full := c.queue("full", "x-max-length", 0, "x-overflow", "reject-publish")
	return c.queue(name, "x-max-priority", 9, "x-dead-letter-exchange", "", "x-dead-letter-routing-key", full.Name,
		"x-delayed-retry-type", "failed", "x-delayed-retry-min", 3_600_000, "x-message-deduplication", true)
}

func fillMixed(c *trioClient, q *router.Queue, due time.Time) (held Delivery) {
	for _, body := range []string{"dead", "retrying", "returned", "held", "plain"} {
		c.send(q, body, "x-deduplication-header", body)
	}
	c.send(q, "expiring", "expiration", 7_200_000)
	c.send(q, "later", "x-deliver-at", due.Add(time.Hour))
	c.send(q, "sooner", "x-deliver-at", due)
	c.finish(Reject, c.next(q))
	c.finish(Fail, c.next(q))
	returned := c.next(q)
	held = c.next(q)
	c.finish(Return, returned)
	c.send(q, "urgent", "priority", 9)
	c.confirmed()
	return held
}

func browseEveryState(t *testing.T, nodes trio) {
	start, c := time.Now().Add(-time.Second), nodes[0].connect(t)
	q, due := mixed(c, "q"), time.Now().Add(time.Hour).Truncate(time.Millisecond)
	held := fillMixed(c, q, due)
	before := nodes.awaitReport(t, q, "the queue reports", func(Report) bool { return true })
	for _, n := range nodes {
		c := n.connect(t)
		ready, unacked, delayed := c.page(q, StateReady), c.page(q, StateUnacked), c.page(q, StateDelayed)
		retrying, dead := c.page(q, StateRetrying), c.page(q, StateForwarding)
		wantBodies(t, slices.Concat(ready, unacked, delayed, retrying, dead),
			"urgent", "returned", "plain", "expiring", "held", "sooner", "later", "retrying", "dead")
		for claim, holds := range map[string]bool{
			"the publish time":  ready[0].Published.After(start) && time.Until(ready[0].Published) < time.Second,
			"the routing key":   string(ready[0].Message.RoutingKey) == q.Name,
			"the deliveries":    ready[1].Deliveries == 1 && ready[2].Deliveries == 0 && unacked[0].Deliveries == 1,
			"the expiry":        ready[3].Expires.Sub(ready[3].Published).Round(time.Minute) == 2*time.Hour && ready[2].Expires.IsZero(),
			"the holder":        unacked[0].Holder == held.Ticket.consumer.ID(),
			"the due time":      delayed[0].Due.Equal(due) && ready[0].Due.IsZero(),
			"the time of retry": time.Until(retrying[0].Due) > 50*time.Minute,
			"the death":         dead[0].Died == "rejected" && ready[0].Died == "",
		} {
			if !holds {
				t.Errorf("%s is wrong", claim)
			}
		}
		page, err := n.Browser.Browse(c.ctx, q, Query{Offset: 1, Limit: 2, BodyBytes: 5})
		succeed(t, err)
		wantBodies(t, page.Messages, "retur", "plain")
		size := page.Messages[0].BodyBytes
		page.Messages = nil
		if size != 8 || !reflect.DeepEqual(page, Page{Ready: 4, Unacked: 1, Delayed: 2, Retrying: 1, Forwarding: 1}) {
			t.Errorf("got a body of %d bytes, and %+v", size, page)
		}
	}
	after := nodes.awaitReport(t, q, "the queue reports", func(Report) bool { return true })
	before.Followers, after.Followers = nil, nil
	if !reflect.DeepEqual(before, after) {
		t.Errorf("browsing changed\n%+v to\n%+v", before, after)
	}
	if d := c.next(q); string(d.Message.Body) != "urgent" || d.Redelivered {
		t.Errorf("the next delivery is %+v", d)
	}
}

func browseEveryKind(t *testing.T, nodes trio) {
	const count = 6000 // enough for the stream to seal pages of its index
	c := nodes[0].connect(t)
	for _, q := range []*router.Queue{
		c.queue("durable"),
		c.queue("stream", "x-queue-type", "stream", "x-stream-max-segment-size-bytes", 1),
		c.declared(router.QueueDeclaration{Name: t.Name() + "memory"}),
	} {
		bodies := c.fill(q, count)
		for i, offset := range []int{0, 2500, count - 2} {
			page, err := nodes[i].Browser.Browse(c.ctx, q, Query{Offset: uint64(offset), Limit: 3, BodyBytes: 10})
			succeed(t, err)
			wantBodies(t, page.Messages, bodies[offset:min(offset+3, count)]...)
			if page.Ready != count || q.Type == router.Stream && page.Messages[0].Offset != uint64(offset) {
				t.Errorf("%s at %d: got %+v", q, offset, page)
			}
		}
		wantBodies(t, nodes[1].connect(t).exported(q), bodies...)
	}
}

func exportAndImport(t *testing.T, nodes trio) {
	c := nodes[0].connect(t)
	q, restored := mixed(c, "q"), mixed(c, "restored")
	fillMixed(c, q, time.Now().Add(time.Hour))
	original := nodes[1].connect(t).exported(q)
	wantBodies(t, original, "urgent", "returned", "held", "plain", "expiring", "retrying", "later", "sooner", "dead")

	into := nodes[2].Client.Import(restored)
	for _, m := range original {
		succeed(t, into.Add(c.ctx, m))
	}
	succeed(t, into.Confirm(c.ctx))
	c.send(restored, "a duplicate", "x-deduplication-header", "plain")
	c.confirmed()
	copied := c.exported(restored)
	wantBodies(t, copied, bodiesOf(original)...)
	for i, m := range copied {
		want := original[i]
		if string(m.Message.Append(nil)) != string(want.Message.Append(nil)) || m.Deliveries != want.Deliveries ||
			!m.Due.Equal(want.Due) || !m.Expires.Equal(want.Expires) || m.Died != want.Died {
			t.Errorf("%+v came back as %+v", want, m)
		}
	}
	for _, redelivered := range []bool{false, true, true, false} {
		if d := c.next(restored); d.Redelivered != redelivered {
			t.Errorf("%q: redelivered is %v", d.Message.Body, d.Redelivered)
		}
	}
}

func exportUnderLoad(t *testing.T, nodes trio) {
	c := nodes[0].connect(t)
	q := c.queue("q")
	bodies := c.fill(q, 2000)
	for i, n := range nodes[:2] {
		// The first fifty go round, while new ones come in behind.
		var got []Stored
		succeed(t, exportWhole(c.ctx, n.Client, q, func(m Stored) error {
			got = append(got, m)
			if len(got) <= 50 {
				c.send(q, fmt.Sprint("new", len(got)))
				c.finish(Return, c.next(q))
			}
			return nil
		}))
		wantBodies(t, got, bodies...)
		if got[0].Deliveries != uint32(50*i) {
			t.Errorf("the first has had %d deliveries", got[0].Deliveries)
		}
		for j := range 50 {
			bodies = append(bodies, fmt.Sprint("new", j+1))
		}
	}
	enough := errors.New("enough")
	if err := exportWhole(c.ctx, nodes[1].Client, q, func(Stored) error { return enough }); !errors.Is(err, enough) {
		t.Errorf("got %v", err)
	}

	// A queue in memory lets go of a body at once.
	q = c.declared(router.QueueDeclaration{Name: t.Name() + "memory"})
	c.fill(q, 1)
	c.fill(q, 1)
	c.send(q, "gone")
	c.confirmed()
	var got []Stored
	succeed(t, exportWhole(c.ctx, nodes[0].Client, q, func(m Stored) error {
		got = append(got, m)
		_, err := c.Purge(c.ctx, q)
		return err
	}))
	wantBodies(t, got, "0")
}

func exportLargeMessages(t *testing.T, nodes trio) {
	c := nodes[0].connect(t)
	q, large := c.queue("q"), strings.Repeat("x", 5<<20)
	c.send(q, large)
	c.send(q, "")
	c.confirmed()
	wantBodies(t, nodes[1].connect(t).exported(q), large, "")
}

func refuseBadRequests(t *testing.T, nodes trio) {
	c, s := nodes[0].connect(t), nodes[1]
	q, stream, gone := c.queue("q"), c.queue("stream", "x-queue-type", "stream"), c.queue("gone")
	_, err := c.Delete(c.ctx, gone, false, false)
	succeed(t, err)
	browse := func(q *router.Queue, query Query) error { _, err := s.Browser.Browse(c.ctx, q, query); return err }
	act := func(q *router.Queue, a Action) error { _, err := s.Client.operator().Act(c.ctx, q, a); return err }
	plain := message.Message{Properties: []byte{0, 0}}
	for i, err := range []error{
		browse(q, Query{State: 9}),
		browse(q, Query{Limit: MaxPageMessages + 1}),
		browse(q, Query{BodyBytes: -1}),
		s.Client.Import(q).Add(c.ctx, Stored{}),
		s.Client.Import(q).Add(c.ctx, Stored{Message: plain, Died: "boredom"}),
		s.Client.Import(q).Add(c.ctx, Stored{Message: message.Message{Properties: plain.Properties, RoutingKey: make([]byte, 256)}}),
		act(stream, Action{Verb: VerbDiscard, All: true}),
		act(q, Action{All: true}),
		act(q, Action{Verb: VerbDiscard}),
		act(q, Action{Verb: VerbDiscard, All: true, Chosen: []MessageID{1}}),
		act(q, Action{Verb: VerbDiscard, Chosen: make([]MessageID, MaxChosen+1)}),
		act(q, Action{Verb: VerbDiscard, All: true, States: []State{StateUnacked}}),
		act(q, Action{Verb: VerbMove, All: true}),
		act(q, Action{Verb: VerbMove, All: true, Target: q}),
	} {
		if !fault.Is(err, fault.PreconditionFailed) {
			t.Errorf("request %d: got %v", i, err)
		}
	}
	for i, err := range []error{
		browse(gone, Query{}),
		exportWhole(c.ctx, s.Client, gone, func(Stored) error { return nil }),
		s.Client.Import(gone).Confirm(c.ctx),
		act(gone, Action{Verb: VerbDiscard, All: true}),
	} {
		if !fault.Is(err, fault.NotFound) {
			t.Errorf("request %d to a deleted queue: got %v", i, err)
		}
	}
}

func TestExportThatLosesItsSourceFailsAndCanBeDoneAgain(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	q, c := nodes[0].connect(t).queue("q"), nodes[1].connect(t)
	bodies := slices.Repeat([]string{strings.Repeat("x", 1<<20)}, 16) // more than the link holds
	for _, body := range bodies {
		c.send(q, body)
	}
	c.confirmed()
	err := exportWhole(c.ctx, nodes[1].Client, q, func(Stored) error { nodes[0].stop(); return nil })
	if err == nil || !strings.Contains(err.Error(), "broke off") {
		t.Errorf("got %v", err)
	}
	wantBodies(t, c.exported(q), bodies...)
}
