package amqp10

import (
	"strings"
	"testing"

	goamqp "github.com/Azure/go-amqp"

	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/field"
)

func addressed(to, body string) *goamqp.Message {
	return &goamqp.Message{Properties: &goamqp.MessageProperties{To: &to}, Data: [][]byte{[]byte(body)}}
}

func expectState[S goamqp.DeliveryState](t *testing.T, state goamqp.DeliveryState) S {
	t.Helper()
	typed, ok := state.(S)
	if !ok {
		t.Fatalf("got the outcome %T%+v, want %T", state, state, typed)
	}
	return typed
}

func TestPublishing(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.run("each outcome has its cause", func(t *testing.T, n *testNode) {
		small := n.declare("small", field.Entry{Name: "x-max-length", Value: field.Int(1)}, field.Entry{Name: "x-overflow", Value: field.String("reject-publish")})
		relay := n.sender(n.dial(), "", nil)
		expectState[*goamqp.StateAccepted](t, n.outcome(relay, addressed(small, "fits")))
		expectState[*goamqp.StateReleased](t, n.outcome(relay, addressed("/queues/missing", "")))
		expectState[*goamqp.StateReleased](t, n.outcome(relay, addressed("/exchanges/amq.direct/unbound", "")))
		for to, want := range map[string]wire.Condition{
			small: wire.ResourceLimitExceeded, "/exchanges/missing": wire.NotFound, "bare": wire.InvalidField, "": wire.PreconditionFailed,
		} {
			expectError(t, expectState[*goamqp.StateRejected](t, n.outcome(relay, addressed(to, ""))).Error, string(want))
		}
		forged := addressed(small, "")
		forged.Properties.UserID = []byte("somebody else")
		expectError(t, expectState[*goamqp.StateRejected](t, n.outcome(relay, forged)).Error, "user_id")
		n.awaitReady("small", 1)
	})
	n.run("a prepared message without a queue is released", func(t *testing.T, n *testNode) {
		relay, m := n.sender(n.dial(), "", nil), addressed("/exchanges/amq.direct/unbound", "")
		m.Annotations = goamqp.Annotations{"x-prepare": "order-1"}
		expectState[*goamqp.StateReleased](t, n.outcome(relay, m))
		expectState[*goamqp.StateAccepted](t, n.outcome(relay, addressed("/exchanges/amq.warren.rollback/order-1", "")))
	})
	n.run("a link to nothing is refused", func(t *testing.T, n *testNode) {
		s := n.dial()
		for target, want := range map[string]wire.Condition{
			"/queues/missing": wire.NotFound, "/exchanges/missing/key": wire.NotFound, "/amq/queue/missing": wire.NotFound,
			"/nonsense": wire.InvalidField, "amq.reserved": wire.UnauthorizedAccess, managementAddress: wire.PreconditionFailed,
		} {
			_, err := s.NewSender(n.ctx, target, nil)
			expectError(t, err, string(want))
			_, err = s.NewReceiver(n.ctx, target, nil)
			expectError(t, err, "amqp:")
		}
		n.awaitIncident("no exchange 'missing'")
	})
	n.run("a link ends with its queue", func(t *testing.T, n *testNode) {
		s, queue := n.dial(), n.declare("doomed")
		sender, receiver := n.sender(s, queue, nil), n.receiver(s, queue, nil)
		n.deleteQueue("doomed")
		expectError(t, sender.Send(n.ctx, goamqp.NewMessage(nil), nil), string(wire.ResourceDeleted))
		_, err := receiver.Receive(n.ctx, nil)
		expectError(t, err, string(wire.ResourceDeleted))
	})
	n.run("the older addresses declare and bind", func(t *testing.T, n *testNode) {
		s := n.dial()
		topic := n.receiver(s, "/topic/v1.*", &goamqp.ReceiverOptions{Credit: 10})
		n.fill("/topic/v1.a", "by address")
		n.expectBody(topic, "by address")
		m := &goamqp.Message{Properties: &goamqp.MessageProperties{Subject: new("v1.b")}, Data: [][]byte{[]byte("by subject")}}
		must(t, n.sender(s, "/exchange/amq.topic", nil).Send(n.ctx, m, nil))
		n.expectBody(topic, "by subject")
		n.fill("bare name", "declared")
		n.expectBody(n.receiver(s, "/queues/bare%20name", nil), "declared")
	})
	n.run("credit and the window are renewed, and outcomes come in ranges", func(t *testing.T, n *testNode) {
		const total = 3 * publisherCredit
		c := n.raw()
		c.attach(senderAttach(0, n.declare("many")))
		var confirmed, frames uint32
		for limit, window := uint32(publisherCredit), uint32(incomingWindow); confirmed < total; {
			var transfers []wire.Performative
			for c.nextID < min(limit, window, total) {
				transfers = append(transfers, c.transfer(0, dataSection("m"), false))
			}
			c.send(transfers...)
			var flow wire.Flow
			var d wire.Disposition
			if f := c.frame(); f.code == wire.FlowCode {
				must(t, flow.Decode(f.fields))
				limit, window = max(limit, flow.DeliveryCount.Value+flow.LinkCredit.Value), flow.NextIncomingID.Value+flow.IncomingWindow
			} else if err := d.Decode(f.fields); err != nil || d.First != confirmed || d.State.Kind != wire.Accepted || !d.Settled {
				t.Fatalf("got %+v and %v after %d", d, err, confirmed)
			} else {
				confirmed, frames = d.Last+1, frames+1
			}
		}
		if frames > total/4 {
			t.Errorf("%d messages took %d dispositions", total, frames)
		}
		n.awaitReady("many", total)
	})
	n.run("in mode second the client settles", func(t *testing.T, n *testNode) {
		c, request := n.raw(), senderAttach(0, n.declare("second"))
		request.ReceiverSettleMode = wire.Second
		c.attach(request)
		c.send(c.transfer(0, dataSection("m"), false))
		if c.expectOutcome(0, wire.Accepted).Settled {
			t.Error("the outcome came settled")
		}
		c.send(&wire.Disposition{Role: wire.Sender, Settled: true, State: accepted})
		c.ping(10)
	})
	n.run("transfers interleave and abort", func(_ *testing.T, n *testNode) {
		c, queue, payload := n.raw(), n.declare("parts"), dataSection("whole")
		c.attach(senderAttach(0, queue))
		c.attach(senderAttach(1, queue))
		c.send(c.transfer(0, payload[:3], true), c.transfer(1, dataSection("aborted"), true), &wire.Transfer{Handle: 1, Aborted: true},
			&carrying{wire.Transfer{}, payload[3:]})
		c.expectOutcome(0, wire.Accepted)
		c.send(c.transfer(1, []byte("junk"), false))
		c.expectOutcome(2, wire.Rejected)
		n.awaitReady("parts", 1)
		n.expectBody(n.receiver(n.dial(), queue, nil), "whole")
	})
	n.run("outcomes precede the detach", func(_ *testing.T, n *testNode) {
		c := n.raw()
		c.attach(senderAttach(0, n.declare("last")))
		c.send(c.transfer(0, dataSection("m"), false), &wire.Detach{Closed: true}, &wire.End{}, &wire.Close{})
		c.expectOutcome(0, wire.Accepted)
		expect[wire.Detach](c, wire.DetachCode)
		expect[wire.End](c, wire.EndCode)
		expect[wire.Close](c, wire.CloseCode)
	})
	n.run("unfinished messages are bounded", func(_ *testing.T, n *testNode) {
		c, queue, part := n.raw(), n.declare("large"), []byte(strings.Repeat("p", messageLimit/16))
		begin := func(handle uint32, parts int) {
			c.attach(senderAttach(handle, queue))
			c.send(c.transfer(handle, part, true))
			for range parts - 1 {
				c.send(&carrying{wire.Transfer{Handle: handle, More: true}, part})
			}
		}
		begin(0, 17)
		c.expectDetach(wire.MessageSizeExceeded)
		for handle := range uint32(partialMessages + 1) {
			begin(1+handle, 15)
		}
		c.expectDetach(wire.ResourceLimitExceeded)
		c.send(&wire.Transfer{Handle: 1, Aborted: true})
		begin(100, 15)
		c.ping(10)
	})
}
