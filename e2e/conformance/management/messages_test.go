//go:build unix

package management

import (
	"fmt"
	"net/url"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAPIPublishReachesAMQP(t *testing.T) {
	a := start(t)
	a.queue("q")
	a.post("/exchanges/{v}/amq.default/publish", obj{"routing_key": "q", "payload": "AP8=", "payload_encoding": "base64", "properties": obj{
		"delivery_mode": 2, "content_type": "image/png", "correlation_id": "c1", "headers": obj{"tenant": "acme", "try": 3},
	}}, 200).has(obj{"routed": true})
	d := receive(t, a.channel().consume("q", "", 1))
	got := fmt.Sprintf("%x %d %s %s %v %v", d.Body, d.DeliveryMode, d.ContentType, d.CorrelationId, d.Headers["tenant"], d.Headers["try"])
	if want := "00ff 2 image/png c1 acme 3"; got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestAPIPublishFailures(t *testing.T) {
	a := start(t)
	a.routes("amq.topic", "nobody.listens", false)
	a.post("/exchanges/{v}/absent/publish", message("k", "m"), 404)
	a.post("/exchanges/{v}/amq.topic/publish", obj{"routing_key": "k"}, 400).has(obj{"reason": mentions("payload")})
}

func TestAPIGetMessages(t *testing.T) {
	a := start(t)
	a.queue("q")
	a.bind("amq.direct", "q", "k")
	ch := a.channel()
	ch.offer("amq.direct", "k", amqp.Publishing{Body: []byte("größe"), MessageId: "m1", Headers: amqp.Table{"n": int32(1)}})
	ch.offer("", "q", amqp.Publishing{Body: []byte{0, 0xff}})
	a.take("q", 5, "ack_requeue_false").has(list{
		obj{"exchange": "amq.direct", "routing_key": "k", "redelivered": false, "message_count": 1, "payload": "größe",
			"payload_encoding": "string", "payload_bytes": 7, "properties": obj{"message_id": "m1", "headers": obj{"n": 1}}},
		obj{"exchange": "", "message_count": 0, "payload": "AP8=", "payload_encoding": "base64", "payload_bytes": 2},
	})
	a.take("q", 1, "ack_requeue_false").has(list{})
	ch.offer("", "q", amqp.Publishing{Body: []byte("abcdef")})
	a.post("/queues/{v}/q/get", obj{"count": 1, "ackmode": "ack_requeue_false", "encoding": "base64", "truncate": 3}, 200).
		has(list{obj{"payload": "YWJj", "payload_bytes": 6}})
}

func TestAPIGetAckModes(t *testing.T) {
	a := start(t)
	a.queue("dead")
	a.queue("q", "x-dead-letter-exchange", "", "x-dead-letter-routing-key", "dead")
	ch := a.channel()
	ch.send("", "q", 1)
	for _, mode := range []string{"ack_requeue_true", "reject_requeue_true"} {
		a.take("q", 5, mode).has(list{obj{"payload": "0"}})
		ch.holds("q", 1)
	}
	a.take("q", 1, "reject_requeue_false").has(list{obj{"payload": "0"}})
	ch.holds("dead", 1)
	ch.holds("q", 0)
	a.take("dead", 1, "ack_requeue_false").has(list{obj{"properties": obj{"headers": obj{"x-death": list{obj{"queue": "q", "reason": "rejected", "count": 1}}}}}})
}

func TestAPIPurgeSparesUnacknowledged(t *testing.T) {
	a := start(t)
	a.queue("q")
	ch := a.channel()
	ch.send("", "q", 5)
	held, _, err := ch.Get("q", false)
	must(t, err)
	a.del("/queues/{v}/q/contents", 204)
	ch.holds("q", 0)
	must(t, held.Nack(false, true))
	ch.holds("q", 1)
	a.del("/queues/{v}/absent/contents", 404)
}

// KEDA reads one queue or a filtered page; Flower reads the vhost's plain list.
func TestAPIQueueDepthForKEDAAndFlower(t *testing.T) {
	a := start(t)
	for _, name := range []string{"jobs.1", "jobs.2", "other"} {
		a.queue(name)
	}
	ch := a.channel()
	ch.send("", "jobs.1", 7)
	ch.send("", "jobs.2", 1)
	ch.consume("jobs.1", "", 2)
	busy := obj{"name": "jobs.1", "messages": 7, "messages_ready": 5, "messages_unacknowledged": 2, "consumers": 1}
	a.await("/queues/{v}/jobs.1", busy)
	a.await("/queues/{v}?page=1&use_regex=true&pagination=false&name="+url.QueryEscape(`^jobs\.\d+$`)+"&page_size=100",
		obj{"page_count": 1, "items": list{busy, obj{"name": "jobs.2", "messages": 1}}})
	a.await("/queues/{v}", includes(busy, obj{"name": "other", "messages": 0, "consumers": 0}))
	a.await("/vhosts/{v}", obj{"messages": 8, "messages_ready": 6, "messages_unacknowledged": 2})
}

func TestAPIQueueRatesForKEDA(t *testing.T) {
	a := start(t)
	a.queue("q")
	ch := a.channel()
	deliveries := ch.consume("q", "", 1)
	moving := obj{"message_stats": obj{"publish_details": obj{"rate": positive}, "deliver_get_details": obj{"rate": positive}}}
	sent := 0
	eventually(t, func() error {
		ch.send("", "q", 1)
		sent++
		must(t, receive(t, deliveries).Ack(false))
		if err := match("queue", a.get("/queues/{v}/q", 200).body, moving); err != nil {
			return err
		}
		return match("page", a.get("/queues/{v}?page=1&use_regex=true&pagination=false&name=q", 200).at("items", 0), moving)
	})
	a.await("/queues/{v}/q", obj{"message_stats": obj{"publish": sent, "deliver_get": sent, "ack": sent}})
}

// A rate that sticks above zero would keep KEDA from scaling down.
func TestAPIQueueRateFallsToZero(t *testing.T) {
	a := start(t)
	a.queue("q")
	a.channel().send("", "q", 3)
	a.await("/queues/{v}/q", obj{"message_stats": obj{"publish": 3, "publish_details": obj{"rate": 0}}})
}
