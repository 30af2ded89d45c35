package admin_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker"
)

func TestOnlyWorkQueuesAreStuckOrBehind(t *testing.T) {
	n := start(t, broker.Config{})
	const work, delay, dead = "no_consumer", "waiting", "dead_letters"
	const hour, toJobs = `"x-message-ttl":3600000,`, `"x-dead-letter-exchange":"","x-dead-letter-routing-key":"jobs"`
	queues := []struct {
		name, arguments string
		bindings        []string // exchange and key
		properties      string
		consumed        bool // a consumer has acked one of its messages
		cause           string
	}{
		// As Celery sets them up: each level of delay dead-letters to the next, and the last to the workers' queue.
		{name: "celery_delayed_1", arguments: hour + `"x-dead-letter-exchange":"level0"`, bindings: []string{"level1 1.#"}, cause: delay},
		{name: "celery_delayed_0", arguments: hour + `"x-dead-letter-exchange":"delivery"`, bindings: []string{"level0 *.1.#"}, cause: delay},
		{name: "celery", bindings: []string{"delivery #.celery", "tasks celery"}, cause: work},

		{name: "retry", arguments: toJobs, properties: `"expiration":"3600000"`, cause: delay},
		{name: "no TTL", arguments: toJobs, cause: work},
		{name: "jobs", consumed: true, cause: work},
		{name: "TTL and consumers", arguments: hour + `"x-dead-letter-exchange":"dlx"`, consumed: true, cause: work},
		{name: "TTL that drops", arguments: strings.TrimSuffix(hour, ","), cause: work},

		{name: "failed", bindings: []string{"dlx #"}, cause: dead},
		{name: "failed, further on", bindings: []string{"archive #"}, cause: dead},
		{name: "orders", arguments: `"x-dead-letter-exchange":"shop","x-dead-letter-routing-key":"dead"`, bindings: []string{"shop order"}, cause: work},
		{name: "orders that failed", bindings: []string{"shop dead"}, cause: dead},
		{name: "only named.dlq", cause: work},
	}
	for _, name := range []string{"level1", "level0", "delivery", "tasks", "dlx", "archive", "shop"} {
		n.guest.do("PUT /api/exchanges/%2F/"+name, `{"type":"topic"}`).is(201)
	}
	n.guest.do("POST /api/bindings/%2F/e/dlx/e/archive", `{"routing_key":"#"}`).is(201)
	n.guest.do("POST /api/bindings/%2F/e/archive/e/dlx", `{"routing_key":"#"}`).is(201)
	escape := strings.NewReplacer(" ", "%20").Replace
	for _, q := range queues {
		path := "/api/queues/%2F/" + escape(q.name)
		n.guest.do("PUT "+path, `{"durable":true,"arguments":{`+q.arguments+`}}`).is(201)
		for _, binding := range q.bindings {
			exchange, key, _ := strings.Cut(binding, " ")
			n.guest.do("POST /api/bindings/%2F/e/"+exchange+"/q/"+escape(q.name), fmt.Sprintf(`{"routing_key":%q}`, key)).is(201)
		}
		for range 2 {
			n.guest.do("POST /api/exchanges/%2F/amq.default/publish", fmt.Sprintf(`{"routing_key":%q,"payload":"m","properties":{%s}}`, q.name, q.properties)).is(200)
		}
		if q.consumed {
			n.guest.do("POST "+path+"/get", `{"count":1,"ackmode":"ack_requeue_false"}`).is(200)
			n.guest.await("GET /metrics/per-object", fmt.Sprintf(`warren_queue_messages_acked_total{queue=%q,vhost="/"} 1`, q.name))
		}
	}

	for _, q := range queues {
		if !q.consumed { // such a queue is not stuck for as long as its rate of deliveries is above 0
			n.guest.do("GET /api/queues/%2F/"+escape(q.name)+"/diagnosis", "").has("[stuck,findings.#.cause]", fmt.Sprintf(`[%t,[%q]]`, q.cause == work, q.cause))
		}
	}
	for _, path := range []string{"/metrics", "/metrics/per-object"} {
		metrics := n.guest.do("GET "+path, "")
		for _, q := range queues {
			metrics.mentions(fmt.Sprintf("warren_queue_oldest_message_age_seconds{queue=%q", q.name))
			if behind := strings.Contains(metrics.body, fmt.Sprintf("warren_queue_backlog_age_seconds{queue=%q", q.name)); behind != (q.cause == work) {
				t.Errorf("whether %s gives %q a backlog: %t", path, q.name, behind)
			}
		}
	}

	// One message that a person has taken does not make a work queue, once as many have left otherwise.
	const failed, backlog = "/api/queues/%2F/failed", `warren_queue_backlog_age_seconds{queue="failed",`
	n.guest.do("POST "+failed+"/get", `{"count":1,"ackmode":"ack_requeue_false"}`).is(200)
	n.guest.await("GET /metrics", backlog)
	n.guest.do("DELETE "+failed+"/contents", "").is(204)
	n.guest.do("POST /api/exchanges/%2F/dlx/publish", `{"routing_key":"k","payload":"m"}`).is(200)
	n.guest.do("GET /metrics", "").omits(backlog)
}
