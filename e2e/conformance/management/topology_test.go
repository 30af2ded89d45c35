//go:build unix

package management

import (
	"net/url"
	"path"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAPIVhostLifecycle(t *testing.T) {
	a := admin(t)
	a.vhost = unique("mgmt")
	t.Cleanup(func() { a.do("DELETE", "/vhosts/{v}", nil) })
	a.get("/vhosts/{v}", 404)
	a.put("/vhosts/{v}", obj{"description": "shop", "tags": "eu,prod", "default_queue_type": "quorum"}, 201)
	a.get("/vhosts/{v}", 200).has(obj{"name": a.vhost, "description": "shop", "tags": list{"eu", "prod"}, "default_queue_type": "quorum", "tracing": false})
	a.get("/permissions/{v}/"+esc(a.name), 200).has(everything) // its creator may use it at once
	a.put("/vhosts/{v}", obj{"description": "store", "tags": list{"us"}}, 204)
	a.get("/vhosts", 200).has(includes(obj{"name": a.vhost, "description": "store", "tags": list{"us"}}))
	a.del("/vhosts/{v}", 204)
	a.del("/vhosts/{v}", 404)
}

func TestAPIVhostDeletionProtection(t *testing.T) {
	a := start(t)
	t.Cleanup(func() { a.do("DELETE", "/vhosts/{v}/deletion/protection", nil) })
	a.post("/vhosts/{v}/deletion/protection", nil, 204)
	a.del("/vhosts/{v}", 412).has(obj{"reason": mentions(a.vhost)})
	a.del("/vhosts/{v}/deletion/protection", 204)
	a.del("/vhosts/{v}", 204)
}

func TestAPIQueueLifecycle(t *testing.T) {
	a := start(t)
	// Terraform compares the arguments it reads with those it wrote, and replaces the queue if they differ.
	args := obj{"x-queue-type": "quorum", "x-max-length": 10, "x-dead-letter-exchange": "dlx", "x-single-active-consumer": true}
	spec := obj{"durable": true, "auto_delete": false, "arguments": args}
	a.put("/queues/{v}/q", spec, 201)
	a.put("/queues/{v}/q", spec, 204)
	want := obj{"name": "q", "vhost": a.vhost, "type": "quorum", "durable": true, "auto_delete": false, "exclusive": false, "arguments": exactly(args)}
	a.get("/queues/{v}/q", 200).has(want)
	a.get("/queues/{v}", 200).has(list{want})
	a.await("/queues", includes(want))
	a.del("/queues/{v}/q", 204)
	a.get("/queues/{v}/q", 404)
	a.del("/queues/{v}/q", 404)
}

func TestAPIQueueIsTheSameOverAMQP(t *testing.T) {
	a := start(t)
	a.queue("by-http", "x-message-ttl", 60000)
	ch := a.channel()
	args := amqp.Table{"x-queue-type": "quorum", "x-message-ttl": int32(60000)}
	for _, name := range []string{"by-http", "by-amqp"} {
		_, err := ch.QueueDeclare(name, true, false, false, false, args)
		must(t, err)
		a.put("/queues/{v}/"+name, obj{"durable": true, "arguments": args}, 204)
	}
	private, err := ch.QueueDeclare("", false, true, true, false, nil)
	must(t, err)
	a.get("/queues/{v}/"+esc(private.Name), 200).has(obj{"exclusive": true, "auto_delete": true})
}

func TestAPIQueueConflictNamesTheArgument(t *testing.T) {
	a := start(t)
	a.queue("q", "x-max-length", 10)
	a.put("/queues/{v}/q", obj{"durable": true, "arguments": obj{"x-queue-type": "quorum", "x-max-length": 11}}, 400).
		has(obj{"error": "bad_request", "reason": mentions("x-max-length")})
	a.get("/queues/{v}/q", 200).has(obj{"arguments": obj{"x-max-length": 10}})
}

func TestAPIQueueBadRequests(t *testing.T) {
	a := start(t)
	a.put("/queues/{v}/q", `{"durable":`, 400).has(badRequest)
	for _, arg := range []string{"x-queue-type", "x-message-ttl"} {
		a.put("/queues/{v}/q", obj{"durable": true, "arguments": obj{arg: "soon"}}, 400).has(obj{"reason": mentions(arg)})
	}
	a.put("/queues/{v}/amq.mine", obj{"durable": true}, 401)
	a.put("/queues/"+unique("absent")+"/q", obj{"durable": true}, 404)
	a.get("/queues/{v}", 200).has(list{})
}

func TestAPIConditionalDeletes(t *testing.T) {
	a := start(t)
	a.queue("q", "x-queue-type", "classic") // RabbitMQ refuses both conditions on a quorum queue
	a.exchange("x", "fanout")
	a.bind("x", "q", "")
	ch := a.channel()
	ch.send("x", "", 1)
	a.del("/exchanges/{v}/x?if-unused=true", 400).has(badRequest)
	a.del("/queues/{v}/q?if-empty=true", 400).has(badRequest)
	must(t, receive(t, ch.consume("q", "c", 1)).Ack(false))
	a.del("/queues/{v}/q?if-unused=true", 400).has(badRequest)
	must(t, ch.Cancel("c", false))
	a.del("/queues/{v}/q?if-empty=true&if-unused=true", 204)
	a.del("/exchanges/{v}/x?if-unused=true", 204)
}

func TestAPIExchangeLifecycle(t *testing.T) {
	a := start(t)
	spec := obj{"type": "topic", "durable": true, "auto_delete": false, "internal": true, "arguments": obj{"alternate-exchange": "ae"}}
	a.put("/exchanges/{v}/x", spec, 201)
	a.put("/exchanges/{v}/x", spec, 204)
	a.get("/exchanges/{v}/x", 200).has(spec).has(obj{"name": "x", "vhost": a.vhost})
	spec["type"] = "direct"
	a.put("/exchanges/{v}/x", spec, 400).has(obj{"reason": mentions("type")})
	a.put("/exchanges/{v}/y", obj{"type": "sideways"}, 400).has(obj{"reason": mentions("sideways")})
	a.del("/exchanges/{v}/x", 204)
	a.get("/exchanges/{v}/x", 404)
	a.del("/exchanges/{v}/x", 404)
}

func TestAPIBuiltInExchanges(t *testing.T) {
	a := start(t)
	a.get("/exchanges/{v}", 200).has(includes(named("", "amq.direct", "amq.fanout", "amq.headers", "amq.match", "amq.topic")...))
	a.get("/exchanges/{v}/amq.default", 200).has(obj{"name": "", "type": "direct", "durable": true})
	a.del("/exchanges/{v}/amq.direct", 401)
	a.put("/exchanges/{v}/amq.mine", obj{"type": "topic"}, 401)
}

func TestAPIBindingLifecycle(t *testing.T) {
	a := start(t)
	a.exchange("x", "topic")
	a.queue("q")
	a.bind("x", "q", "order.paid")
	a.bind("x", "q", "order.paid")
	want := obj{"vhost": a.vhost, "source": "x", "destination": "q", "destination_type": "queue",
		"routing_key": "order.paid", "arguments": exactly(obj{}), "properties_key": "order.paid"}
	implicit := obj{"source": "", "destination": "q", "routing_key": "q"}
	a.get("/bindings/{v}/e/x/q/q", 200).has(list{want})
	a.get("/bindings/{v}/e/x/q/q/order.paid", 200).has(want)
	a.get("/exchanges/{v}/x/bindings/source", 200).has(list{want})
	a.get("/queues/{v}/q/bindings", 200).has(includes(want, implicit))
	a.get("/bindings/{v}", 200).has(includes(want, implicit))
	a.del("/bindings/{v}/e/x/q/q/order.paid", 204)
	a.del("/bindings/{v}/e/x/q/q/order.paid", 404)
	a.routes("x", "order.paid", false)
	a.post("/bindings/{v}/e/x/q/absent", obj{}, 404)
}

// Terraform unescapes the last segment of Location and keeps it in its state as the binding's identity.
func TestAPIBindingLocationAndPropertiesKey(t *testing.T) {
	a := start(t)
	a.exchange("x", "topic")
	a.queue("q")
	for key, want := range map[string]string{"": "~", "a.b-c_d": "a.b-c_d", "order.#": "order.%23", "*.eu": "%2A.eu", "a/b c~": "a%2Fb+c%7E"} {
		location := a.bind("x", "q", key).header.Get("Location")
		if got, err := url.PathUnescape(path.Base(location)); err != nil || got != want {
			t.Errorf("key %q: Location %q, want it to end in the escaped form of %q", key, location, want)
		}
		a.get("/bindings/{v}/e/x/q/q", 200).has(list{obj{"routing_key": key, "properties_key": want}})
		a.del("/bindings/{v}/e/x/q/q/"+esc(want), 204)
	}
	// The topology operator deletes by the plain routing key.
	a.bind("x", "q", "*.eu.#")
	a.del("/bindings/{v}/e/x/q/q/"+esc("*.eu.#"), 204)
	a.get("/bindings/{v}/e/x/q/q", 200).has(list{})
}

func TestAPIBindingsThatDifferOnlyInArguments(t *testing.T) {
	a := start(t)
	a.exchange("x", "headers")
	a.queue("q")
	for _, region := range []string{"eu", "us"} {
		a.post("/bindings/{v}/e/x/q/q", obj{"routing_key": "k", "arguments": obj{"x-match": "all", "region": region}}, 201)
	}
	r := a.get("/bindings/{v}/e/x/q/q", 200).has(list{obj{"properties_key": mentions("k~")}, obj{"properties_key": mentions("k~")}})
	a.del("/bindings/{v}/e/x/q/q/"+esc(r.text(0, "properties_key")), 204)
	a.get("/bindings/{v}/e/x/q/q", 200).has(list{r.at(1)})
}

func TestAPIExchangeToExchangeBinding(t *testing.T) {
	a := start(t)
	a.exchange("front", "direct")
	a.exchange("back", "fanout")
	a.queue("q")
	a.bind("back", "q", "")
	a.post("/bindings/{v}/e/front/e/back", obj{"routing_key": "k"}, 201)
	want := list{obj{"source": "front", "destination": "back", "destination_type": "exchange", "routing_key": "k"}}
	a.get("/bindings/{v}/e/front/e/back", 200).has(want)
	a.get("/exchanges/{v}/back/bindings/destination", 200).has(want)
	a.routes("front", "k", true)
	a.del("/bindings/{v}/e/front/e/back/k", 204)
	a.routes("front", "k", false)
}

func TestAPIAwkwardNames(t *testing.T) {
	a := admin(t).newVhost("/" + unique("mgmt") + "/größe")
	ch := a.channel()
	for _, name := range []string{"a/b//c", "заказы-注文-🐇", "50% off?#&", "a+b c", "%2F"} {
		a.queue(name)
		a.get("/queues/{v}/"+esc(name), 200).has(obj{"name": name, "vhost": a.vhost})
		ch.send("", name, 1)
		a.take(name, 1, "ack_requeue_false").has(list{obj{"routing_key": name}})
		a.del("/queues/{v}/"+esc(name), 204)
	}
}

// rabbit-hole decodes both fields as strings.
func TestAPIErrorShape(t *testing.T) {
	a := start(t)
	for _, p := range []string{"/queues/{v}/absent", "/exchanges/{v}/absent", "/policies/{v}/absent", "/users/" + unique("absent"), "/queues/" + unique("absent"), "/connections/absent"} {
		r := a.get(p, 404).has(obj{"error": "Object Not Found", "reason": "Not Found"})
		if kind := r.header.Get("Content-Type"); !strings.HasPrefix(kind, "application/json") {
			t.Errorf("%s: Content-Type %q", r.request, kind)
		}
	}
	a.do("PATCH", "/queues/{v}/q", obj{}).is(405)
}

func TestAPIPagination(t *testing.T) {
	a := start(t)
	for _, name := range []string{"c", "a", "e", "b", "d"} {
		a.queue(name)
	}
	a.get("/queues/{v}", 200).has(named("a", "b", "c", "d", "e"))
	a.get("/queues/{v}?page=1&page_size=2", 200).has(obj{"items": named("a", "b"),
		"page": 1, "page_size": 2, "page_count": 3, "item_count": 2, "filtered_count": 5, "total_count": 5})
	a.get("/queues/{v}?page=3&page_size=2", 200).has(obj{"items": named("e"), "page": 3, "item_count": 1})
	a.get("/queues/{v}?page=1", 200).has(obj{"page_size": 100, "page_count": 1})
	a.get("/queues/{v}?page=1&page_size=2&sort=name&sort_reverse=true", 200).has(obj{"items": named("e", "d")})
	a.get("/queues/{v}?page=4&page_size=2", 400).has(obj{"error": "page_out_of_range"})
	a.get("/queues/{v}?page=0", 400)
}

func TestAPINameFilter(t *testing.T) {
	a := start(t)
	for _, name := range []string{"order.paid", "order-paid", "preorder"} {
		a.exchange(name, "fanout")
	}
	const first = "/exchanges/{v}?page=1&name="
	a.get(first+"order", 200).has(obj{"filtered_count": 3})
	a.get(first+"ORDER", 200).has(obj{"filtered_count": 3})
	a.get(first+"order.paid", 200).has(obj{"items": named("order.paid")})
	a.get(first+url.QueryEscape("^order.")+"&use_regex=true", 200).has(obj{"items": named("order-paid", "order.paid")})
	a.get(first+"absent", 200).has(obj{"items": list{}, "filtered_count": 0, "page_count": 0})
	a.get(first+url.QueryEscape("(")+"&use_regex=true", 400)
}

func TestAPIColumns(t *testing.T) {
	a := start(t)
	a.queue("q")
	a.get("/queues/{v}?columns=name,durable", 200).has(exactly(list{obj{"name": "q", "durable": true}}))
	a.await("/queues/{v}/q?columns=messages,messages_details.rate", exactly(obj{"messages": 0, "messages_details": obj{"rate": 0}}))
	a.get("/queues/{v}?page=1&columns=name,absent", 200).has(obj{"items": exactly(named("q"))})
}
