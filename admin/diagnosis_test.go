package admin_test

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/broker"
)

// shop starts a node with two queues that dead-letter to a third. The user "clerk" may touch
// only orders and dead, and "outsider" has another vhost.
func shop(t *testing.T) (n *node, clerk, outsider caller) {
	n = start(t, broker.Config{})
	const dies = `"durable":true,"arguments":{"x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead"}`
	n.operator.do("POST /api/definitions", `{"vhosts":[{"name":"other"}],
		"users":[{"name":"clerk","password":"secret","tags":"management"},{"name":"outsider","password":"secret","tags":"management"}],
		"permissions":[{"user":"clerk","vhost":"/","configure":"","write":"^orders$","read":"^(orders|dead)$"},
			{"user":"outsider","vhost":"other","configure":"","write":"","read":""}],
		"exchanges":[{"vhost":"/","name":"shop","type":"topic"}],
		"queues":[{"vhost":"/","name":"orders",`+dies+`},{"vhost":"/","name":"payments",`+dies+`},{"vhost":"/","name":"dead","durable":true}],
		"bindings":[{"vhost":"/","source":"shop","destination":"orders","destination_type":"queue","routing_key":"order.*"},
			{"vhost":"/","source":"shop","destination":"payments","destination_type":"queue","routing_key":"payment.#"}]}`).is(204)
	return n, n.guest.as("clerk", "secret"), n.guest.as("outsider", "secret")
}

func (n *node) publish(key, payload, properties string) {
	n.guest.t.Helper()
	n.guest.do("POST /api/exchanges/%2F/shop/publish", fmt.Sprintf(`{"routing_key":%q,"payload":%q,"properties":{%s}}`, key, payload, properties)).is(200)
}

func TestFindingOutWhyAKeyWasNotRouted(t *testing.T) {
	n, clerk, outsider := shop(t)
	channel := n.channel(t, "checkout")
	for range 2 {
		must(t, channel.Publish("shop", "order.eu.new", false, false, amqp.Publishing{Headers: amqp.Table{"token": "secret", "CC": []any{"x"}}}))
	}
	n.guest.await("GET /api/unroutable", `"count":2,"last_at"`)
	n.guest.do("GET /api/exchanges/%2F/shop/unroutable", "").
		has("[count,dropped,samples.#.[routing_key,headers,publisher.client_name,publisher.protocol]]", `[2,2,[["order.eu.new",{"CC":["x"]},"checkout","amqp"]]]`)
	clerk.do("GET /api/unroutable", "").has("0.samples.0.[headers,headers_omitted]", `[{},true]`)
	outsider.do("GET /api/unroutable", "").has("@this", "[]")
	n.publish("nowhere", "", "")
	n.guest.do("GET /api/unroutable/%2F", "").has("0.samples.0.[routing_key,publisher.protocol]", `["nowhere","http"]`)

	clerk.do("POST /api/exchanges/%2F/shop/explain", `{"routing_key":"order.eu.new"}`).
		has("[routed,exchanges.0.misses.#.destination]", `[false,["orders","payments"]]`).mentions("takes one word after `order`; the key has two")
	clerk.do("POST /api/exchanges/%2F/shop/explain", `{"routing_key":"x","headers":{"CC":["payment"]}}`).
		has("queues.#.[name,path.0.routing_key]", `[["payments","payment.#"]]`)
	clerk.do("POST /api/exchanges/%2F/shop/explain", `{"headers":{"CC":"payment"}}`).is(400)
	n.guest.do("GET /api/exchanges/%2F/shop", "").has("message_stats.publish_in", "3")

	clerk.do("GET /api/map/%2F?queue=orders", "").has("[nodes.#.id,edges.#.kind]", `[["q:orders","e:","e:shop","q:dead"],["binding","dead_letter","binding"]]`)
	clerk.do("GET /api/bindings?implicit=false&page=1&name=payment.%23", "").has("items.#.destination", `["payments"]`)
	clerk.do("GET /api/arguments", "").has(`[queue.#(name=="x-message-ttl").unit,policy.#(name=="max-length").operator]`, `["milliseconds",true]`)
}

func TestBrowsingAStuckQueue(t *testing.T) {
	n, clerk, _ := shop(t)
	const queue = "/api/queues/%2F/orders"
	for _, body := range []string{"first", "zwölf", "third"} {
		n.publish("order.new", body, "")
	}
	clerk.do("GET "+queue+"/diagnosis", "").has("[stuck,findings.#.cause]", `[true,["no_consumer"]]`).mentions("oldest_message_age_ms")
	clerk.do("GET /api/queues?diagnose=true", "").has("#.diagnosis.stuck", "[false,true,false]")
	clerk.do("GET /api/queues/%2F/payments/messages", "").is(401)
	clerk.do("GET "+queue+"/messages?limit=1001", "").is(400)
	clerk.do("GET "+queue+"/messages?offset=1&limit=1&truncate=3", "").
		has("[counts.ready,messages.#.[payload,payload_encoding,payload_bytes,truncated]]", `[3,[["zw","string",6,true]]]`)

	channel := n.channel(t, "worker")
	must(t, channel.Qos(1, 0, false))
	deliveries, err := channel.Consume("orders", "slow", false, false, false, false, nil)
	must(t, err)
	if d := <-deliveries; string(d.Body) != "first" || d.Redelivered {
		t.Errorf("after browsing, %q came first, redelivered: %t", d.Body, d.Redelivered)
	}
	clerk.do("GET "+queue+"/messages?state=unacked", "").has("messages.#.[payload,redelivered,holder.client_name,holder.consumer_tag]", `[["first",false,"worker","slow"]]`)
	clerk.do("GET "+queue+"/diagnosis", "").has("findings.#.cause", `["prefetch"]`).mentions("consumer 'slow'")

	// The past shows up with the sampler's next round.
	for _, path := range []string{queue, "/api/overview", "/api/vhosts/%2F"} {
		n.guest.await("GET "+path+"?lengths_age=60&columns=messages_ready_details,queue_totals.messages_ready_details", `"sample":2}`)
	}
	n.guest.do("GET /api/exchanges/%2F/shop?msg_rates_age=3600&msg_rates_incr=5", "").has("message_stats.publish_in_details.samples.#", "61")
	n.guest.do("GET "+queue+"?msg_rates_age=60", "").has("[message_stats.publish_details.samples.0.sample,messages_details.samples]", "[3]")
	n.guest.do("GET "+queue+"?lengths_age=86400", "").is(400)
}

func TestActionsNeedTheRightToWhereMessagesGo(t *testing.T) {
	n, clerk, _ := shop(t)
	const dead = "/api/queues/%2F/dead"
	n.publish("order.new", "order", `"expiration":"0"`)
	n.guest.await("GET "+dead+"/messages", `"ready":1`)
	n.publish("payment", "payment", `"expiration":"0"`)
	n.guest.await("GET "+dead+"/messages", `"ready":2`)
	ids := gjson.Get(clerk.do("GET "+dead+"/messages", "").has("messages.#.dead_letter.[queue,reason]", `[["orders","expired"],["payments","expired"]]`).body, "messages.#.id").Array()
	act := func(who caller, body string) answer { return who.do("POST "+dead+"/action", body) }
	finished := func(number int, want string) {
		t.Helper()
		n.guest.await("GET "+dead+"/action?columns=number,running", fmt.Sprintf(`{"number":%d,"running":false}`, number))
		n.guest.do("GET "+dead+"/action", "").has("[verb,total,done,target]", want)
	}

	act(clerk, `{"verb":"replay","all":true}`).is(401).mentions("write access to queue 'payments'")
	act(clerk, `{"verb":"replay","ids":[`+ids[1].Raw+`]}`).is(401)
	act(clerk, `{"verb":"move","target":"payments","all":true}`).is(401)
	for _, bad := range []string{`{"verb":"replay"}`, `{"verb":"burn","all":true}`, `{"verb":"move","all":true}`, `{"verb":"discard","ids":["x"]}`, `{"verb":"discard","all":true,"states":["unacked"]}`} {
		act(clerk, bad).is(400)
	}
	act(clerk, `{"verb":"replay","ids":[`+ids[0].Raw+`]}`).is(202)
	finished(1, `["replay",1,1]`)
	act(clerk, `{"verb":"move","target":"orders","all":true}`).is(202).has("number", "2")
	finished(2, `["move",1,1,"orders"]`)
	clerk.do("GET /api/queues/%2F/orders/messages", "").has("messages.#.[payload,routing_key]", `[["order","order.new"],["payment","dead"]]`)

	clerk.do("POST /api/queues/%2F/orders/action", `{"verb":"discard","all":true}`).is(202)
	clerk.await("GET /api/queues/%2F/orders/diagnosis", `"dropped":{"discarded":2}`)
}

func TestRecentErrorsAreShownToWhomTheyConcern(t *testing.T) {
	n, clerk, outsider := shop(t)
	for range 2 {
		_, err := n.channel(t, "billing").QueueDeclare("orders", false, false, false, false, amqp.Table{"x-message-ttl": int32(5000), "team": "billing"})
		if err == nil || !strings.Contains(err.Error(), "inequivalent arg 'durable' for queue 'orders' in vhost '/': received 'false' but current is 'true'") {
			t.Fatal(err)
		}
	}
	if _, err := amqp.Dial("amqp://nobody:x@" + n.AMQPAddr()); err == nil {
		t.Fatal("a stranger logged in")
	}
	if _, err := amqp.Dial("amqp://clerk:secret@" + n.AMQPAddr() + "/other"); err == nil {
		t.Fatal("the clerk entered another vhost")
	}
	n.guest.do("GET /api/errors", "").has("#.[kind,code,client.user]", `[["connection",530,"clerk"],["login",403,"nobody"],["channel",406,"guest"]]`)
	outsider.do("GET /api/errors", "").has("#.code", "[530]")
	clerk.do("GET /api/errors", "").has("#.[count,client.client_name]", `[[2,"billing"]]`).
		has("0.differences.#.name", `["durable","x-message-ttl","x-dead-letter-exchange","x-dead-letter-routing-key","team"]`).
		has("0.differences.1", `{"name":"x-message-ttl","received":{"value":"5000","type":"signedint"},"current":null,"ignored":false}`)
}

func TestABrowserCanNameAQueueOfDots(t *testing.T) {
	n := start(t, broker.Config{})
	n.guest.do("PUT /api/queues/%2F/=..", "").is(201)
	n.guest.do("PUT /api/queues/%2F/%3D..", "").is(201)
	n.guest.do("GET /api/queues", "").has("#.name", `["..","=.."]`)
}

func TestTopicPermissionsCoverCopies(t *testing.T) {
	n, _, _ := shop(t)
	n.operator.do("PUT /api/topic-permissions/%2F/guest", `{"exchange":"shop","write":"^order","read":""}`).is(201)
	publish := func(headers string) answer {
		return n.guest.do("POST /api/exchanges/%2F/shop/publish", `{"routing_key":"order.new","payload":"","properties":{"headers":`+headers+`}}`)
	}
	publish(`{"CC":["order.old"]}`).is(200)
	publish(`{"CC":["order.old"],"BCC":["payment.new"]}`).is(401).mentions("topic 'payment.new'")
}
