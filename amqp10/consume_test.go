package amqp10

import (
	"bytes"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	goamqp "github.com/Azure/go-amqp"

	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/field"
)

func TestConsuming(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.run("each outcome reaches the queue", func(t *testing.T, n *testNode) {
		dead := n.declare("dead")
		queue := n.declare("outcomes", field.Entry{Name: "x-queue-type", Value: field.String("quorum")},
			field.Entry{Name: "x-dead-letter-exchange", Value: field.String("")}, field.Entry{Name: "x-dead-letter-routing-key", Value: field.String("dead")})
		n.fill(queue, "a", "b", "c")
		s := n.dial()
		r := n.receiver(s, queue, &goamqp.ReceiverOptions{SettlementMode: goamqp.ReceiverSettleModeSecond.Ptr()})
		must(t, r.ReleaseMessage(n.ctx, n.expectBody(r, "a")))
		must(t, r.ModifyMessage(n.ctx, n.expectBody(r, "a"), &goamqp.ModifyMessageOptions{DeliveryFailed: true, Annotations: goamqp.Annotations{"x-why": "busy"}}))
		m := n.expectBody(r, "a")
		if m.Annotations["x-why"] != "busy" || m.Header.FirstAcquirer || m.Header.DeliveryCount == 0 {
			t.Errorf("it came back with %+v and %v", m.Header, m.Annotations)
		}
		must(t, r.AcceptMessage(n.ctx, m))
		must(t, r.RejectMessage(n.ctx, n.expectBody(r, "b"), nil))
		must(t, r.ModifyMessage(n.ctx, n.expectBody(r, "c"), &goamqp.ModifyMessageOptions{UndeliverableHere: true}))
		must(t, r.Close(n.ctx))
		n.awaitReady("outcomes", 0)
		letters := n.receiver(s, dead, &goamqp.ReceiverOptions{Credit: 5})
		n.expectBody(letters, "b")
		n.expectBody(letters, "c")
	})
	n.run("a large message crosses many frames", func(_ *testing.T, n *testNode) {
		queue, body := n.declare("large"), strings.Repeat("0123456789", messageLimit/11)
		n.fill(queue, body)
		n.expectBody(n.receiver(n.dial(), queue, nil), body)
	})
	n.run("credit, echo and drain", func(t *testing.T, n *testNode) {
		c, queue := n.raw(), n.declare("credit")
		n.fill(queue, "a", "b", "c")
		c.attach(receiverAttach(0, queue))
		c.send(credit(0, 0, 1))
		c.expectDelivery("a")
		echo := credit(0, 0, 1) // as if it had not seen that delivery
		echo.Echo = true
		c.send(&wire.Disposition{Role: wire.Receiver, Settled: true, State: accepted}, echo)
		if f := expect[wire.Flow](c, wire.FlowCode); f.DeliveryCount.Value != 1 || f.LinkCredit.Value != 0 || f.Available.Value != 2 || f.NextOutgoingID != 1 {
			t.Errorf("the echo is %+v", f)
		}
		drain := credit(0, 1, 10)
		drain.Drain = true
		c.send(drain)
		c.expectDelivery("b")
		c.expectDelivery("c")
		if f := expect[wire.Flow](c, wire.FlowCode); !f.Drain || f.DeliveryCount.Value != 11 || f.LinkCredit.Value != 0 || f.Available.Value != 0 {
			t.Errorf("the drain ends with %+v", f)
		}
	})
	n.run("a flow without link-credit leaves the credit as it is", func(t *testing.T, n *testNode) {
		c := n.raw()
		c.attach(receiverAttach(0, n.declare("asking")))
		c.send(credit(0, 0, 5), &wire.Flow{IncomingWindow: 100, Handle: wire.Some[uint32](0), Echo: true})
		if f := expect[wire.Flow](c, wire.FlowCode); f.LinkCredit.Value != 5 {
			t.Errorf("the echo is %+v", f)
		}
	})
	n.run("a JMS selector is refused, as its consumer would take every message", func(t *testing.T, n *testNode) {
		n.fill(n.declare("selected"), "a")
		options := &goamqp.ReceiverOptions{Filters: []goamqp.LinkFilter{goamqp.NewSelectorFilter("colour = 'red'")}}
		_, err := n.dial().NewReceiver(t.Context(), "/queues/selected", options)
		if e, ok := errors.AsType[*goamqp.Error](err); !ok || e.Condition != goamqp.ErrCondNotImplemented {
			t.Errorf("got %v", err)
		}
		n.awaitReady("selected", 1)
	})
	n.run("a browser is refused a queue, which it would empty", func(_ *testing.T, n *testNode) {
		c := n.raw()
		browser := func(handle uint32, source string) *wire.Attach {
			request := receiverAttach(handle, source)
			request.SenderSettleMode, request.Source.DistributionMode = wire.Settled, "copy"
			return request
		}
		n.fill(n.declare("browsed"), "a")
		c.send(browser(0, "/queues/browsed"), credit(0, 0, 10))
		expect[wire.Attach](c, wire.AttachCode)
		c.expectDetach(wire.NotImplemented)
		n.awaitReady("browsed", 1)

		c.attach(browser(1, n.declare("browsed-stream", field.Entry{Name: "x-queue-type", Value: field.String("stream")})))
		c.attach(browser(2, "/topic/browsed"))
		c.ping(10)
	})
	n.run("a range settles what it covers, and a detach requeues the rest", func(t *testing.T, n *testNode) {
		c, queue := n.raw(), n.declare("ranges")
		n.fill(queue, "a", "b", "c", "d", "e")
		c.attach(receiverAttach(0, queue))
		c.send(credit(0, 0, math.MaxUint32))
		for _, body := range []string{"a", "b", "c", "d", "e"} {
			c.expectDelivery(body)
		}
		c.send(&wire.Disposition{Role: wire.Receiver, First: math.MaxUint32 - 1000, Last: 2, State: accepted})
		if d := expect[wire.Disposition](c, wire.DispositionCode); d.Role != wire.Sender || d.First != 0 || d.Last != 2 || !d.Settled {
			t.Errorf("the settlement is %+v", d)
		}
		c.send(&wire.Detach{Closed: true}, &wire.Disposition{Role: wire.Receiver, First: 3, Last: 4, Settled: true, State: accepted})
		expect[wire.Detach](c, wire.DetachCode)
		c.ping(10)
		n.awaitReady("ranges", 2)
	})
	n.run("the client's window stops a message between frames", func(t *testing.T, n *testNode) {
		c, queue, body := n.begun(512, 0), n.declare("window"), strings.Repeat("w", 3000)
		n.fill(queue, body)
		c.attach(receiverAttach(0, queue))
		first := credit(0, 0, 1)
		first.IncomingWindow = 1
		c.send(first)
		var payload []byte
		for frames := uint32(1); ; frames++ {
			p := c.expectTransfer()
			payload = append(payload, p.payload...)
			if f := c.ping(frames); f.NextOutgoingID != frames {
				t.Fatalf("%d frames were sent into a window of %d", f.NextOutgoingID, frames)
			}
			if !p.More {
				break
			}
			c.send(&wire.Flow{NextIncomingID: wire.Some(frames), IncomingWindow: 1})
		}
		if !bytes.HasSuffix(payload, dataSection(body)) {
			t.Error("the message has changed")
		}
	})
	n.run("settled messages that were never sent are not lost", func(_ *testing.T, n *testNode) {
		c, request := n.begun(512, 0), receiverAttach(0, n.declare("settled"))
		n.fill("/queues/settled", "a", "b", "c")
		request.SenderSettleMode = wire.Settled
		c.attach(request)
		flow := credit(0, 0, 3)
		flow.IncomingWindow = 1
		c.send(flow)
		c.expectDelivery("a")
		c.send(&wire.Detach{Closed: true})
		expect[wire.Detach](c, wire.DetachCode)
		n.awaitReady("settled", 2)
	})
	n.run("a message too large for the link stays", func(t *testing.T, n *testNode) {
		queue := n.declare("oversized")
		n.fill(queue, strings.Repeat("o", 2000))
		_, err := n.receiver(n.dial(), queue, &goamqp.ReceiverOptions{MaxMessageSize: 1000}).Receive(n.ctx, nil)
		expectError(t, err, string(wire.MessageSizeExceeded))
		n.awaitReady("oversized", 1)
	})
	n.run("an overdue outcome ends the session", func(_ *testing.T, n *testNode) {
		c, queue := n.raw(), n.declare("overdue", field.Entry{Name: "x-consumer-timeout", Value: field.Int(50)})
		n.fill(queue, "m")
		c.attach(receiverAttach(0, queue))
		c.send(credit(0, 0, 1))
		c.expectDelivery("m")
		c.checkCondition(expect[wire.End](c, wire.EndCode).Error, wire.PreconditionFailed)
		n.awaitReady("overdue", 1)
	})
	n.run("dynamic sources take replies until they are detached", func(t *testing.T, n *testNode) {
		requester, responder := n.dial(), n.dial()
		relay := n.sender(responder, "", nil)
		var receivers []*goamqp.Receiver
		for _, capability := range []string{"temporary-queue", volatileQueue, volatileQueue} {
			receivers = append(receivers, n.receiver(requester, "", &goamqp.ReceiverOptions{DynamicAddress: true, SourceCapabilities: []string{capability}, Credit: 2}))
		}
		for _, r := range receivers {
			must(t, n.sender(responder, r.Address(), nil).Send(n.ctx, goamqp.NewMessage([]byte("by link")), nil))
			expectState[*goamqp.StateAccepted](t, n.outcome(relay, addressed(r.Address(), "by relay")))
			n.expectBody(r, "by link")
			n.expectBody(r, "by relay")
			must(t, r.Close(n.ctx))
			expectState[*goamqp.StateReleased](t, n.outcome(relay, addressed(r.Address(), "too late")))
		}
	})
	n.run("a delivery time delays, and a group keeps its order", func(t *testing.T, n *testNode) {
		s := n.dial()
		queue := n.declare("groups", field.Entry{Name: "x-queue-type", Value: field.String("quorum")}, field.Entry{Name: "x-ordered-by", Value: field.String("group-id")})
		sender := n.sender(s, queue, nil)
		for _, body := range []string{"later 1", "a 1", "a 2", "b 1"} {
			m := &goamqp.Message{Properties: &goamqp.MessageProperties{GroupID: &strings.Fields(body)[0]}, Data: [][]byte{[]byte(body)}}
			if body == "later 1" {
				m.Annotations = goamqp.Annotations{"x-opt-delivery-time": time.Now().Add(time.Hour)}
			}
			must(t, sender.Send(n.ctx, m, nil))
		}
		r := n.receiver(s, queue, &goamqp.ReceiverOptions{Credit: 10})
		first := n.expectBody(r, "a 1")
		n.expectBody(r, "b 1")
		must(t, r.AcceptMessage(n.ctx, first))
		n.expectBody(r, "a 2")
	})
	n.run("a stream is read from an offset, through a filter", func(t *testing.T, n *testNode) {
		s, stream := n.dial(), n.declare("stream", field.Entry{Name: "x-queue-type", Value: field.String("stream")})
		sender := n.sender(s, stream, nil)
		for _, body := range []string{"red 0", "blue 1", "red 2", "blue 3", "red 4"} {
			m := goamqp.NewMessage([]byte(body))
			m.Annotations = goamqp.Annotations{"x-stream-filter-value": strings.Fields(body)[0]}
			must(t, sender.Send(n.ctx, m, nil))
		}
		r := n.receiver(s, stream, &goamqp.ReceiverOptions{Filters: []goamqp.LinkFilter{
			goamqp.NewLinkFilter("rabbitmq:stream-offset-spec", 0, int64(1)), goamqp.NewLinkFilter("rabbitmq:stream-filter", 0, "red"),
		}})
		must(t, r.AcceptMessage(n.ctx, n.expectBody(r, "red 2")))
		if offset := n.expectBody(r, "red 4").Annotations["x-stream-offset"]; offset != int64(4) {
			t.Errorf("the offset is %v", offset)
		}
	})
	n.run("the management node's links and unsent replies are bounded", func(_ *testing.T, n *testNode) {
		c := n.begun(1<<16, 0)
		paired := func(request *wire.Attach) *wire.Attach {
			request.Name, request.SenderSettleMode, request.Properties = "pair", wire.Settled, wire.Map{wire.Named("paired", wire.Bool(true))}
			return request
		}
		for handle := range uint32(maxPairs + 1) {
			c.attach(paired(receiverAttach(handle, managementAddress)))
		}
		c.expectDetach(wire.ResourceLimitExceeded)
		c.send(&wire.End{}, &wire.Begin{})
		expect[wire.End](c, wire.EndCode)
		expect[wire.Begin](c, wire.BeginCode)
		c.attach(paired(receiverAttach(0, managementAddress)))
		c.attach(paired(senderAttach(1, managementAddress)))
		request, err := (&goamqp.Message{
			Properties: &goamqp.MessageProperties{MessageID: strings.Repeat("i", 60_000), Subject: new("GET"), To: new("/queues/none"), ReplyTo: new("$me")},
			Value:      goamqp.Null{},
		}).MarshalBinary()
		must(n.t, err)
		for range 6 {
			transfer := c.transfer(1, request, false)
			transfer.Settled = true
			c.send(transfer)
		}
		c.expectDetach(wire.ResourceLimitExceeded)
	})
	n.run("a reply of the management node waits for credit", func(t *testing.T, n *testNode) {
		s, paired := n.dial(), map[string]any{"paired": true}
		requests := n.sender(s, managementAddress, &goamqp.SenderOptions{Name: "pair", Properties: paired})
		replies := n.receiver(s, managementAddress, &goamqp.ReceiverOptions{Name: "pair", Properties: paired, Credit: -1})
		must(t, requests.Send(n.ctx, &goamqp.Message{
			Properties: &goamqp.MessageProperties{MessageID: "1", Subject: new("PUT"), To: new("/queues/managed"), ReplyTo: new("$me")},
			Value:      map[string]any{"durable": true},
		}, nil))
		n.awaitReady("managed", 0)
		if replies.Prefetched() != nil {
			t.Error("the reply came without credit")
		}
		must(t, replies.IssueCredit(1))
		if p := n.expectBody(replies, "").Properties; *p.Subject != "201" || p.CorrelationID != "1" {
			t.Errorf("the reply has the status %s, for the request %v", *p.Subject, p.CorrelationID)
		}
	})
}
