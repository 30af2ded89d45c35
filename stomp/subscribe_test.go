package stomp

import (
	"context"
	"testing"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/stomp/internal/frame"
)

func TestAckModesInEveryVersion(t *testing.T) {
	f := setUp(t)
	for v, header := range map[frame.Version]string{frame.V10: "message-id:", frame.V11: "message-id:", frame.V12: "id:"} {
		for mode, left := range map[string]int{"auto": 0, "client": 1, "client-individual": 2} {
			c, queue := f.logIn(f.open(), v), mode+v.String()
			c.fill(queue, "a", "b", "c")
			c.call("SUBSCRIBE", "id:with@@separator", "destination:"+queue, "ack:"+mode)
			c.receive("a")
			b := c.receive("b")
			c.receive("c")
			if hasAck := b.Index("ack") >= 0; hasAck != (v == frame.V12 && mode != "auto") {
				t.Errorf("%s has the headers %q", queue, b)
			}
			if mode != "auto" {
				c.call("ACK", header+b.Get("message-id"))
			}
			c.disconnect()
			f.expectWaiting(queue, left)
		}
	}
}

func TestCumulativeAckSparesOtherSubscriptions(t *testing.T) {
	f := setUp(t)
	c := f.dial()
	var last frame.Headers
	for _, queue := range []string{"first", "second"} {
		c.fill(queue, "a", "b")
		c.call("SUBSCRIBE", "id:"+queue, "destination:"+queue, "ack:client")
		c.receive("a")
		last = c.receive("b")
	}
	c.call("UNSUBSCRIBE", "id:second")
	c.call("ACK", "id:"+last.Get("ack"))
	c.command("ACK", "id:"+last.Get("ack"))
	c.expectError("precondition_failed", "unknown delivery tag 4")
	f.expectWaiting("first", 2)
	f.expectWaiting("second", 0)
}

func TestAckFromAnEarlierConnectionSettlesNothing(t *testing.T) {
	f := setUp(t)
	c := f.dial()
	c.fill("q", "a")
	c.call("SUBSCRIBE", "id:1", "destination:q", "ack:client")
	stale := "id:" + c.receive("a").Get("ack")
	c.disconnect()

	c = f.dial()
	c.call("SUBSCRIBE", "id:1", "destination:q", "ack:client")
	c.receive("a", "redelivered:true")
	c.command("ACK", stale)
	c.command("ACK", stale, "receipt:1")
	c.expectError("Invalid header", "on another connection", "receipt-id:1")
	f.expectWaiting("q", 1)
}

func TestPrefetchAndNack(t *testing.T) {
	f := setUp(t)
	for _, discards := range []bool{false, true} {
		f.listen(Config{NackDiscards: discards}, nil, false)
		c := f.dial()
		c.fill("q", "a", "b")
		c.call("SUBSCRIBE", "id:1", "destination:q", "ack:client-individual", "prefetch-count:1")
		a := c.receive("a")
		f.expectWaiting("q", 1)
		c.command("NACK", "id:"+a.Get("ack"))
		if discards {
			c.receive("b")
		} else {
			c.receive("a", "redelivered:true")
		}
		c.disconnect()
		f.deleteQueue("q")
	}
}

func TestDurableSubscription(t *testing.T) {
	f := setUp(t)
	const queue = "stomp-subscription-AGXszS1P-2iheGM13WBqyw"               // as RabbitMQ names it
	must(t, f.operate(func(ctx context.Context, s *session.Session) error { // as an import would
		_, err := s.Declare(ctx, router.QueueDeclaration{Name: queue, Durable: true, Arguments: field.Table{{Name: "x-queue-type", Value: field.String("quorum")}}})
		return err
	}))
	subscribe := []string{"id:reader", "destination:/topic/news.*", "durable:true", "auto-delete:false"}
	c := f.dial()
	c.call("SUBSCRIBE", subscribe...)
	c.disconnect()

	c = f.dial()
	c.fill("/topic/news.today", "missed")
	f.expectWaiting(queue, 1)
	c.call("SUBSCRIBE", subscribe...)
	c.receive("missed")
	c.call("UNSUBSCRIBE", "id:reader")
	c.fill("/topic/news.today", "kept")
	c.call("SUBSCRIBE", subscribe...)
	c.receive("kept")
	c.call("UNSUBSCRIBE", "id:reader", "durable:true")
	if f.queue(queue) != nil {
		t.Error("the queue is still there")
	}
}

func TestFailedSubscriptionLeavesNoQueue(t *testing.T) {
	f := setUp(t)
	subscribe := func(destination, title, detail string) {
		c := f.dial()
		c.command("SUBSCRIBE", "id:1", "destination:"+destination, "x-queue-name:q", "durable:true", "auto-delete:false", "exclusive:false")
		c.expectError(title, detail)
		if f.queue("q") != nil {
			t.Errorf("%s has left its queue", destination)
		}
	}
	subscribe("/exchange/absent", "not_found", "no exchange 'absent'")
	f.permit(".*", ".*", "amq.topic")
	subscribe("/topic/t", "access_refused", "queue 'q'")
}

func TestOtherTopicExchange(t *testing.T) {
	f := setUp(t)
	f.listen(Config{TopicExchange: "amq.direct"}, nil, false)
	c := f.dial()
	c.call("SUBSCRIBE", "destination:/topic/k")
	c.send("/exchange/amq.direct/k", "a")
	c.receive("a", "destination:/topic/k")
}

func TestSubscriptionEndsWithItsQueue(t *testing.T) {
	f := setUp(t)
	c := f.dial()
	c.call("SUBSCRIBE", "id:1", "destination:/queue/q")
	f.deleteQueue("q")
	c.expect("ERROR", "message:Server cancelled subscription", "subscription:1")
	c.command("UNSUBSCRIBE", "id:1", "receipt:r")
	c.expect("ERROR", "message:No subscription found", "receipt-id:r")
	c.call("SUBSCRIBE", "id:1", "destination:/queue/q")
}

func TestOverdueAckEndsTheConnection(t *testing.T) {
	f := setUp(t)
	c := f.dial()
	c.fill("q", "a")
	c.call("SUBSCRIBE", "id:1", "destination:/amq/queue/q", "ack:client", "x-consumer-timeout:1")
	c.receive("a")
	c.expectError("precondition_failed", "timed out")
	f.expectWaiting("q", 1)
}

func TestStreamOffsetsAndFilters(t *testing.T) {
	f := setUp(t)
	c := f.dial()
	for _, queue := range []string{"stream", "quorum"} {
		c.send(queue, "red", "x-queue-type:"+queue, "x-stream-filter-value:red")
		c.send(queue, "blue", "x-stream-filter-value:blue")
		c.fill(queue, "plain")
	}
	for _, test := range []struct {
		queue, headers string
		want           []string
	}{
		{"stream", "x-stream-offset:first", []string{"red", "blue", "plain"}},
		{"stream", "x-stream-offset:offset=1", []string{"blue", "plain"}},
		{"stream", "x-stream-offset:timestamp=1\nx-stream-filter:green,blue", []string{"blue"}},
		{"stream", "x-stream-offset:first\nx-stream-filter:red\nx-stream-match-unfiltered:true", []string{"red", "plain"}},
		{"quorum", "x-stream-filter:red", []string{"red", "blue", "plain"}},
	} {
		c.call("SUBSCRIBE", "id:1", "destination:/amq/queue/"+test.queue, "ack:client", "prefetch-count:10", test.headers)
		for _, body := range test.want {
			if offset := c.receive(body).Get("x-stream-offset"); test.queue == "stream" && body == "blue" && offset != "1" {
				t.Errorf("blue has the offset %q", offset)
			}
		}
		c.call("UNSUBSCRIBE", "id:1")
	}
}

func TestConsumerTimeoutSaysNothingOfTheQueue(t *testing.T) {
	f := setUp(t)
	c := f.dial()
	c.call("SUBSCRIBE", "id:1", "destination:/queue/bounded", "x-max-length:5")
	c.call("SUBSCRIBE", "id:2", "destination:/queue/bounded", "x-consumer-timeout:60000")
	c.call("SUBSCRIBE", "id:3", "destination:/queue/new", "x-consumer-timeout:60000")
	if _, has := f.queue("new").Arguments.Get("x-consumer-timeout"); has {
		t.Error("one consumer's timeout has become that of its queue")
	}
}

func TestUnsubscribeIsNoErrorThoughItEndsItsQueue(t *testing.T) {
	f := setUp(t)
	c := f.dial()
	for range 20 { // the queue's end races with the answer to the cancel
		c.call("SUBSCRIBE", "id:1", "destination:/topic/t", "ack:client", "x-queue-name:q")
		c.send("/topic/t", "held")
		ack := c.receive("held").Get("ack")
		c.call("UNSUBSCRIBE", "id:1")
		eventually(t, "the queue is gone", func() bool { return f.queue("q") == nil })
		c.call("ACK", "id:"+ack)
	}
}
