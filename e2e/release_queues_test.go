//go:build unix

package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

// In milliseconds. Arguments take at most ten years, and messages far more.
const (
	tenYears      = 315_360_000_000
	thousandYears = 100 * tenYears
)

var everyProperty = Msg{
	Headers: Table{
		"text": "订单", "bytes": []byte{0, 255}, "flag": true, "small": int8(-1), "large": int64(1 << 40), "float": 2.5, "void": nil,
		"decimal": amqp.Decimal{Scale: 2, Value: 995}, "list": []any{int32(1), Table{"nested": "yes"}},
	},
	ContentType: "text/plain", ContentEncoding: "utf-8", DeliveryMode: amqp.Persistent, Priority: 3, CorrelationId: "c", ReplyTo: "r",
	Expiration: strconv.Itoa(thousandYears), MessageId: "m", Timestamp: time.Unix(1e9, 0), Type: "t", UserId: "guest", AppId: "a", Body: []byte("all"),
}

var storedRoutes = []struct {
	kind, bindingKey, key string
	arguments, headers    Table
}{
	{kind: "direct", bindingKey: "k", key: "k"},
	{kind: "fanout"},
	{kind: "topic", bindingKey: "a.*.#", key: "a.b.c.d"},
	{kind: "headers", headers: Table{"region": "eu"}},
	{kind: "x-consistent-hash", bindingKey: "10", arguments: Table{"hash-header": "tenant"}},
	{kind: "x-delayed-message", bindingKey: "k", key: "k", arguments: Table{"x-delayed-type": "direct"}},
}

// streamBodies fill several pages of a stream's index.
func streamBodies() (bodies []string) {
	for _, number := range Numbers(0, 19) {
		bodies = append(bodies, number+strings.Repeat(".", 10*kib))
	}
	return bodies
}

func deadLettersTo(queue string, arguments Table) Table {
	arguments["x-dead-letter-exchange"], arguments["x-dead-letter-routing-key"] = "", queue
	return arguments
}

// release checks that a queue holds one message, which is not due, and has it made ready.
func (s stock) release(queue, state string) {
	s.Helper()
	s.hasFields("queues/$/"+queue, `{"messages_ready": 0, "messages_delayed": 1}`)
	s.call("POST queues/$/"+queue+"/action", `{"verb": "release", "all": true, "states": ["`+state+`"]}`)
}

var storedThings = []storedThing{
	{"properties", func(s stock, ch *Chan) {
		ch.Bind(ch.NamedQueue("properties", nil), "amq.direct", "key", nil)
		ch.Send("amq.direct", "key", "all", everyProperty)
	}, func(s stock, ch *Chan) {
		d := ch.Holds("properties", "all")[0]
		s.Equal("route", fmt.Sprint(d.Exchange, " ", d.RoutingKey, " ", d.Redelivered), "amq.direct key false")
		s.Equal("message", Msg{
			Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode, Priority: d.Priority,
			CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId, Timestamp: d.Timestamp,
			Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
		}, everyProperty)
	}},

	{"exchanges and bindings", func(s stock, ch *Chan) {
		for _, r := range storedRoutes {
			s.Must(ch.ExchangeDeclare(r.kind, r.kind, true, false, false, false, r.arguments))
			ch.Bind(ch.NamedQueue(r.kind, nil), r.kind, r.bindingKey, r.headers)
		}
		s.Must(ch.ExchangeDeclare("outer", "direct", true, false, false, false, Table{"alternate-exchange": "fanout"}))
		s.Must(ch.ExchangeBind("direct", "k", "outer", false, nil))
		ch.Bind("topic", "direct", "unbound", nil)
		s.Must(ch.QueueUnbind("topic", "unbound", "direct", nil))
	}, func(s stock, ch *Chan) {
		for _, r := range storedRoutes {
			s.Must(ch.ExchangeDeclare(r.kind, r.kind, true, false, false, false, r.arguments))
			ch.Send(r.kind, r.key, "routed", Msg{Headers: r.headers})
			ch.Holds(r.kind, "routed")
		}
		ch.Pub("outer", "k", "bound")
		ch.Pub("outer", "other", "alternate")
		ch.Holds("direct", "bound")
		ch.Holds("fanout", "alternate")
		s.True(!ch.Routes("direct", "unbound", nil) && !ch.Routes("headers", "", nil), "a message is routed with no binding")
	}},

	{"policies in force", func(s stock, ch *Chan) {
		ch.Pub("", ch.NamedQueue("bounded", nil), "1", "2", "3")
	}, func(s stock, ch *Chan) {
		s.hasFields("queues/$/bounded", `{"policy": "bounded", "operator_policy": "stricter", "messages_dropped": {"maxlen": 1}}`)
		ch.Pub("", "bounded", "4")
		ch.Holds("bounded", "3", "4")
	}},

	{"acked, unacked and ready", func(s stock, ch *Chan) {
		ch.NamedQueue("held", Table{"x-queue-type": "quorum"})
		ch.Pub("", "held", "purged")
		s.Must(Err(ch.QueuePurge("held", false)))
		tx := s.Chan(0) // so that all are in one entry, of which only a part lives on
		s.Must(tx.Tx())
		for _, body := range Numbers(1, 5) {
			s.Must(tx.Publish("", "held", false, false, Text(body)))
		}
		s.Must(tx.TxCommit())
		ch.Take("held")
		s.Must(ch.Take("held").Ack(false))
		ch.Prefetch(1).Sub("held", nil).Gets("3")
	}, func(s stock, ch *Chan) {
		ch.WaitCounts("held", 4, 0)
		for i, d := range ch.Holds("held", "1", "3", "4", "5") {
			s.Equal("flag of "+string(d.Body), d.Redelivered, i < 2)
		}
	}},

	{"priorities", func(s stock, ch *Chan) {
		ch.NamedQueue("priorities", Table{"x-max-priority": 9})
		for _, priority := range []uint8{1, 9, 5} {
			ch.Send("", "priorities", fmt.Sprint(priority), Msg{Priority: priority})
		}
	}, func(s stock, ch *Chan) {
		ch.Holds("priorities", "9", "5", "1")
	}},

	{"delayed", func(s stock, ch *Chan) {
		ch.Send("", ch.NamedQueue("delayed", nil), "later", deliverAt(time.UnixMilli(thousandYears)))
	}, func(s stock, ch *Chan) {
		s.release("delayed", "delayed")
		ch.Holds("delayed", "later")
	}},

	{"retrying", func(s stock, ch *Chan) {
		ch.Pub("", ch.NamedQueue("retrying", Table{"x-delayed-retry-type": "all", "x-delayed-retry-min": int64(tenYears)}), "again")
		s.Must(ch.Take("retrying").Nack(false, true))
		ch.Holds("retrying")
	}, func(s stock, ch *Chan) {
		if !s.lapsed {
			s.release("retrying", "retrying")
		}
		s.Equal("deliveries", ch.Holds("retrying", "again")[0].Headers["x-delivery-count"], int64(1))
	}},

	{"dead letters", func(s stock, ch *Chan) {
		ch.NamedQueue("dead", Table{"x-max-length": 1, "x-overflow": "reject-publish"})
		ch.Pub("", ch.NamedQueue("expiring", deadLettersTo("dead", Table{"x-message-ttl": 1})), "expired")
		ch.WaitCounts("dead", 1, 0)
		ch.Pub("", ch.NamedQueue("rejecting", deadLettersTo("dead", Table{})), "rejected")
		s.Must(ch.Take("rejecting").Reject(false)) // it waits for room
		ch.Holds("rejecting")
	}, func(s stock, ch *Chan) {
		s.hasFields("queues/$/rejecting", `{"messages_dlx": 1, "messages_dead_lettered": {"rejected": 1}}`)
		for _, d := range ch.Holds("dead", "expired", "rejected") {
			s.Equal("reason", d.Headers["x-first-death-reason"], string(d.Body))
			s.Equal("deaths", len(d.Headers["x-death"].([]any)), 1)
		}
	}},

	{"a move under way", func(s stock, ch *Chan) {
		ch.NamedQueue("narrow", Table{"x-max-length": 1, "x-overflow": "reject-publish"})
		ch.Pub("", ch.NamedQueue("moving", nil), "1", "2", "3")
		s.call("POST queues/$/moving/action", `{"verb": "move", "target": "narrow", "all": true}`)
		ch.WaitCounts("narrow", 1, 0)
	}, func(s stock, ch *Chan) {
		s.hasFields("queues/$/moving/action", `{"verb": "move", "total": 3, "running": true}`)
		ch.Holds("narrow", "1", "2", "3")
		ch.Holds("moving")
	}},

	{"de-duplication keys", func(s stock, ch *Chan) {
		ch.Send("", ch.NamedQueue("unique", Table{"x-message-deduplication": true}), "first", keyed("a"))
		ch.Send("", ch.NamedQueue("window", Table{"x-deduplication-window": int64(tenYears)}), "first", Msg{MessageId: "a"})
		ch.Holds("window", "first")
	}, func(s stock, ch *Chan) {
		ch.Send("", "unique", "repeat", keyed("a"))
		ch.Holds("unique", "first")
		ch.Send("", "window", "repeat", Msg{MessageId: "a"})
		s.Equal("the repeat is stored", ch.Inspect("window").Messages == 1, s.lapsed)
	}},

	{"stream", func(s stock, ch *Chan) {
		ch.NamedQueue("stream", Table{"x-queue-type": "stream", "x-stream-max-segment-size-bytes": 64 * kib})
		for _, body := range streamBodies() {
			ch.Pub("", "stream", body)
		}
		ch.Prefetch(1).Sub("stream", Table{"x-stream-offset": "first"}).Next()
	}, func(s stock, ch *Chan) {
		ch.Pub("", "stream", "new")
		bodies := append(streamBodies(), "new")
		for offset, d := range ch.Prefetch(len(bodies)).Sub("stream", Table{"x-stream-offset": "first"}).Gets(bodies...) {
			s.Equal("offset", d.Headers["x-stream-offset"], int64(offset))
		}
	}},

	{"queues in memory", func(s stock, ch *Chan) {
		s.Must(Err(ch.QueueDeclare("transient", false, false, false, false, nil)))
		s.Must(Err(ch.QueueDeclare("exclusive", true, false, true, false, nil)))
		ch.Pub("", "transient", "lost")
	}, func(s stock, ch *Chan) {
		ch.Conn.WaitQueueGone("transient")
		ch.Conn.WaitQueueGone("exclusive")
	}},
}
