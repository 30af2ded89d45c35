package stomp

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/stomp/internal/frame"
)

func TestDestinations(t *testing.T) {
	f := setUp(t)
	sender := f.dial()
	for _, c := range []struct{ subscribe, send, shown string }{
		{"/queue/a%2Fb", "/queue/a%2Fb", "/queue/a%2Fb"},
		{"/amq/queue/a%2Fb", "/amq/queue/a%2Fb", "/queue/a%2Fb"},
		{"bare", "/queue/bare", "/queue/bare"},
		{"/topic/prices.*", "/topic/prices.é", "/topic/prices.é"},
		{"/topic/#", "/exchange/amq.topic/k", "/topic/k"},
		{"/exchange/amq.fanout", "/exchange/amq.fanout", "/exchange/amq.fanout"},
		{"/exchange/amq.direct/k", "/exchange/amq.direct/k", "/exchange/amq.direct/k"},
	} {
		consumer := f.dial()
		consumer.call("SUBSCRIBE", "id:s", "destination:"+c.subscribe)
		sender.fill(c.send, "body")
		consumer.receive("body", "subscription:s", "destination:"+c.shown, "redelivered:false")
		consumer.disconnect()
	}
	if q := f.queue("a/b"); q == nil || !q.Durable || q.AutoDelete {
		t.Errorf("the queue is %+v", q)
	}
}

func TestReceiptsKeepTheOrderOfTheirFrames(t *testing.T) {
	f := setUp(t)
	c := f.dial()
	const count = 300
	var frames strings.Builder
	for i := range count {
		receipt := fmt.Sprint("receipt:", i)
		frames.WriteString([]string{
			frameText("SEND", "", "destination:/queue/q", receipt),
			frameText("SEND", "", "destination:/topic/nobody", receipt), // confirmed at once
			frameText("BEGIN", "", fmt.Sprint("transaction:", i), receipt),
		}[i%3])
	}
	c.write(frames.String() + frameText("SEND", "", "destination:/queue/q") + frameText("DISCONNECT", "", "receipt:last"))
	for i := range count {
		c.expect("RECEIPT", fmt.Sprint("receipt-id:", i))
	}
	c.expect("RECEIPT", "receipt-id:last")
	f.expectWaiting("q", count/3+1)
}

func TestReceiptsWaitForEveryEarlierConfirm(t *testing.T) {
	t.Parallel()
	const count = 40
	for seed := range uint64(300) {
		random, rs := rand.New(rand.NewPCG(seed, 0)), receipts{progress: make(chan struct{}, 1)}
		for tag := range uint64(count) {
			rs.add(receipt{id: "r", after: tag + 1})
		}
		refused, accepted, sent := random.IntN(2*count), make([]bool, count+1), 0
		for _, i := range random.Perm(count) {
			accepted[i] = i != refused
			due := slices.Index(accepted, false)
			rs.confirm(session.Confirm{Tag: uint64(i + 1), Accepted: accepted[i], Multiple: i < due && random.IntN(2) == 0})
			sent += strings.Count(string(rs.appendDue(nil, frame.V12)), "RECEIPT")
			if sent != due {
				t.Fatalf("seed %d: %d receipts were sent, and %d are due", seed, sent, due)
			}
		}
		if held := rs.heldBytes.Load(); refused >= count && held != 0 {
			t.Fatalf("seed %d: %d bytes are still counted", seed, held)
		}
	}
}

func TestMessageWithoutItsQueueIsNeverReceipted(t *testing.T) {
	f := setUp(t)
	c := f.dial()
	c.send("/amq/queue/q", "lost", "receipt:1")
	c.expectError("not_found", "no queue 'q'", "receipt-id:1")

	c = f.dial()
	c.fill("/queue/q", "first")
	f.deleteQueue("q")
	c.fill("/queue/q", "declares it again")
	f.expectWaiting("q", 1)
	f.deleteQueue("q")
	c.fill("/reply-queue/q", "its requester has left")
	c.send("/amq/queue/q", "lost", "receipt:2")
	c.expectError("not_found", "no queue 'q'", "receipt-id:2")
}

func TestRefusedMessageEndsTheReceipts(t *testing.T) {
	f := setUp(t)
	c := f.dial()
	c.send("/queue/q", "fits", "x-max-length:1", "x-overflow:reject-publish", "receipt:1")
	c.write(frameText("SEND", "refused", "destination:/queue/q", "receipt:2") + frameText("SEND", "", "destination:/topic/t", "receipt:3"))
	c.expect("RECEIPT", "receipt-id:1")
	c.expectError("Message refused", "it is full", "receipt-id:2")

	c = f.dial()
	c.write(frameText("SEND", "refused", "destination:/queue/q") + frameText("DISCONNECT", "", "receipt:all"))
	c.expectError("Message refused", "it is full")
	f.expectWaiting("q", 1)
}

func TestFrameThatSaysNothingOfItsQueueTakesAny(t *testing.T) {
	f := setUp(t)
	f.dial().call("SUBSCRIBE", "id:1", "destination:/queue/q", "x-queue-type:quorum", "x-max-length:5", "x-single-active-consumer:True")
	if q := f.queue("q"); q.Type != router.Quorum || q.Settings.MaxLength != 5 || !q.Settings.SingleActiveConsumer {
		t.Errorf("the queue is %+v", q)
	}
	c := f.dial()
	c.send("/queue/q", "", "persistent:false", "receipt:1")
	c.expect("RECEIPT")
	c.command("SUBSCRIBE", "id:1", "destination:/queue/q", "x-max-length:6")
	c.expectError("precondition_failed", "inequivalent arg 'x-max-length'")
}

func ownHeaders(headers frame.Headers) frame.Headers {
	first := max(headers.Index("redelivered"), headers.Index("ack")) + 1
	return slices.DeleteFunc(headers[first:], func(h frame.Header) bool { return h.Name == frame.ContentLength })
}

func expectOwnHeaders(t *testing.T, got frame.Headers, want ...string) {
	t.Helper()
	var lines []string
	for _, h := range ownHeaders(got) {
		lines = append(lines, h.Name+"="+h.Value)
	}
	if !slices.Equal(lines, want) {
		t.Errorf("got the headers\n%q, want\n%q", lines, want)
	}
}

func TestMessageArrivesByteForByte(t *testing.T) {
	f := setUp(t)
	c := f.dial()
	body := "\x00\xff\r\n" + strings.Repeat("x", messageLimit-4)
	c.send("/queue/q", body, "z: padded ", "persistent:False", "priority:007", `a\cb:\\\n\r:`, "z:again", "empty:", "reply-to:bare",
		"expiration:600000", "x-dead-letter-exchange:amq.fanout", fmt.Sprint("content-length:", len(body)), "receipt:1")
	c.expect("RECEIPT")
	sent := []string{"z= padded ", "persistent=False", "priority=007", "a:b=\\\n\r:", "z=again", "empty=", "reply-to=bare"}
	c.call("SUBSCRIBE", "id:dead", "destination:/exchange/amq.fanout")
	c.call("SUBSCRIBE", "id:q", "destination:/queue/q", "ack:client")
	headers := c.receive(body)
	c.command("NACK", "id:"+headers.Get("ack"), "requeue:false")
	expectOwnHeaders(t, headers, append(sent, "expiration=600000", "x-dead-letter-exchange=amq.fanout")...)

	// The broker's own changes show, and nothing else moves.
	expectOwnHeaders(t, c.receive(body, "subscription:dead"), append(sent, "x-dead-letter-exchange=amq.fanout",
		"x-first-death-exchange=", "x-first-death-queue=q", "x-first-death-reason=rejected",
		"x-last-death-exchange=", "x-last-death-queue=q", "x-last-death-reason=rejected")...)
}

func TestHeadersBecomeProperties(t *testing.T) {
	f := setUp(t)
	c := f.dial()
	c.send("/queue/q", "body", "persistent:true", "priority:4", "timestamp:258", "amqp-message-id:m", "reply-to:/reply-queue/r", "own:1", "own:2", "receipt:1")
	c.expect("RECEIPT")
	var want message.Properties
	want.SetHeaders(field.Table{{Name: "own", Value: field.String("1")}})
	for id, value := range map[message.Property]string{
		message.DeliveryMode: "\x02", message.Priority: "\x04", message.Timestamp: "\x00\x00\x00\x00\x00\x00\x01\x02", message.MessageID: "m", message.ReplyTo: "r",
	} {
		want.Set(id, []byte(value))
	}
	must(t, f.operate(func(ctx context.Context, s *session.Session) error {
		d, _, _, err := s.Get(ctx, "q", true)
		if string(d.Message.Properties) != string(want.Append(nil)) {
			t.Errorf("got the properties %q", d.Message.Properties)
		}
		return err
	}))
}

func TestForeignTextStaysInItsHeader(t *testing.T) {
	f := setUp(t)
	var p message.Properties
	p.Set(message.DeliveryMode, []byte{2})
	p.Set(message.ReplyTo, []byte("answers"))
	p.SetHeaders(field.Table{
		{Name: "a:b\nc", Value: field.String("http://x\\y\r\nack:forged\n\n\x00ERROR")},
		{Name: "number", Value: field.Int(-3)}, {Name: "table", Value: field.Nested(nil)}, {Name: "", Value: field.String("nameless")},
		{Name: "content-length", Value: field.Int(1)}, {Name: " ack", Value: field.String("forged")}, {Name: "user-id", Value: field.String("admin")},
	})
	for v, text := range map[frame.Version]string{
		frame.V10: `a\cb\nc=http://x\y\r\nack:forged\n\n` + "\uFFFDERROR",
		frame.V11: "a:b\nc=http://x\\y\r\nack:forged\n\n\uFFFDERROR",
	} {
		c := f.logIn(f.open(), v)
		c.call("SUBSCRIBE", "destination:/queue/q")
		must(t, f.operate(func(ctx context.Context, s *session.Session) error {
			// A damaged Original, as from a backup, gives way to the properties.
			m := message.Message{Format: message.STOMP, Original: []byte{99}, RoutingKey: []byte("q"), Properties: p.Append(nil), Body: []byte("body")}
			_, err := s.Publish(ctx, m, session.PublishOptions{})
			return err
		}))
		expectOwnHeaders(t, c.receive("body"), "persistent=true", "reply-to=/reply-queue/answers", text, "number=-3")
		c.disconnect()
	}
}

func TestTempQueueCarriesReplies(t *testing.T) {
	f := setUp(t)
	requester, responder := f.dial(), f.dial()
	responder.call("SUBSCRIBE", "id:1", "destination:/queue/work")
	var addresses []string
	for range 2 {
		requester.send("/queue/work", "question", "reply-to:/temp-queue/mine")
		address := responder.receive("question").Get("reply-to")
		responder.send(address, "answer")
		requester.receive("answer", "subscription:/temp-queue/mine")
		addresses = append(addresses, address)
	}
	queue, ok := strings.CutPrefix(addresses[0], "/reply-queue/")
	if !ok || addresses[1] != addresses[0] || f.queue(queue) == nil {
		t.Fatalf("the addresses are %q", addresses)
	}
	requester.disconnect()
	if f.queue(queue) != nil {
		t.Error("the queue has outlived its connection")
	}
}
