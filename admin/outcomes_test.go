package admin_test

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestDeadLettersThatHaveNowhereToGo(t *testing.T) {
	n, clerk, _ := shop(t)
	n.guest.do("PUT /api/exchanges/%2F/relay", `{"type":"fanout"}`).is(201)
	n.guest.do("POST /api/bindings/%2F/e/relay/e/amq.direct", `{}`).is(201)
	n.guest.do("POST /api/bindings/%2F/e/amq.headers/q/dead", `{"arguments":{"kind":"late"}}`).is(201)
	for i, c := range []struct{ exchange, key, says string }{
		{"gone", "", "'gone' does not exist, so dead letters have nowhere to go"},
		{"amq.fanout", "", "'amq.fanout' leads to no queue, so"},
		{"relay", "k", "'relay' leads to no queue, so"},
		{"shop", "refund", "'shop' leads to no queue with the key 'refund'"},
		{"", "gone", "dead-letter queue 'gone' does not exist"},
		{"shop", "order.late", "The queue is empty."},
		{"shop", "", "The queue is empty."},
		{"amq.headers", "k", "The queue is empty."},
	} {
		queue, arguments := fmt.Sprint("/api/queues/%2F/q", i), fmt.Sprintf(`"x-dead-letter-exchange":%q`, c.exchange)
		if c.key != "" {
			arguments += fmt.Sprintf(`,"x-dead-letter-routing-key":%q`, c.key)
		}
		n.guest.do("PUT "+queue, `{"arguments":{`+arguments+`}}`).is(201)
		clerk.do("GET "+queue+"/diagnosis", "").mentions(c.says)
	}
	n.guest.do("POST /api/policies/%2F/p/dry-run", `{"pattern":"^dead$","definition":{"message-ttl":1000,"dead-letter-exchange":"gone"}}`).
		mentions("'gone' does not exist, so dead letters have nowhere to go")
	clerk.do("GET /api/map/%2F?queue=q1", "").has("[nodes.#(unbound==true)#.id,edges.#(dead_end==true)#.from]", `[["e:amq.fanout"],["q:q1"]]`)
}

func TestAnswersSayWhatHappened(t *testing.T) {
	n, clerk, _ := shop(t)
	n.guest.do("PUT /api/queues/%2F/once", `{"durable":true,"arguments":{"x-message-deduplication":true}}`).is(201)
	n.guest.do("POST /api/bindings/%2F/e/shop/q/once", `{"routing_key":"order.*"}`).is(201)
	const order = `{"routing_key":"order.new","payload":"","properties":{"headers":{"x-deduplication-header":"7"}}}`
	for _, want := range []string{`[]`, `["once"]`} {
		n.guest.do("POST /api/exchanges/%2F/shop/publish?duplicates=true", order).has("[queue_count,duplicate_in,maybe_duplicate_in]", "[2,"+want+",[]]")
	}
	n.guest.do("POST /api/exchanges/%2F/shop/publish", order).has("@this", `{"routed":true}`)

	clerk.do("GET /api/queues?diagnose=true&stuck=true&page=1&page_size=1", "").has("[filtered_count,items.#.name]", `[2,["once"]]`)
	clerk.do("GET /api/queues?stuck=true", "").is(400)

	channel := n.channel(t, "checkout")
	for _, mandatory := range []bool{true, false, false} {
		must(t, channel.Publish("shop", "refund", mandatory, false, amqp.Publishing{}))
	}
	n.guest.await("GET /api/unroutable", `"returned":false,"count":2`)
	n.guest.do("GET /api/unroutable", "").has("0.samples.#.[returned,count]", "[[false,2],[true,1]]")
}
