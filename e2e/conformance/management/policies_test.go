//go:build unix

package management

import (
	"crypto/sha256"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAPIPolicyLifecycle(t *testing.T) {
	a := start(t)
	for _, kind := range []string{"/policies", "/operator-policies"} {
		path := kind + "/{v}/p"
		a.put(path, obj{"pattern": "^a", "definition": obj{"max-length": 1}}, 201)
		a.get(path, 200).has(obj{"name": "p", "vhost": a.vhost, "pattern": "^a", "apply-to": "all", "priority": 0})
		spec := policy("^b", "queues", 5, obj{"message-ttl": 1000})
		a.put(path, spec, 204)
		a.get(kind+"/{v}", 200).has(list{spec}).has(list{obj{"definition": exactly(spec["definition"])}})
		a.del(path, 204)
		a.del(path, 404)
	}
}

func TestAPIPolicyValidation(t *testing.T) {
	a := start(t)
	for _, spec := range []obj{
		policy("(", "queues", 0, obj{"max-length": 1}),
		policy(".*", "teapots", 0, obj{"max-length": 1}),
		policy(".*", "queues", 0, obj{}),
		policy(".*", "queues", 0, obj{"message-ttl": "soon"}),
		policy(".*", "queues", 0, obj{"max-length": -1}),
		policy(".*", "queues", 0, obj{"overflow": "explode"}),
	} {
		a.put("/policies/{v}/p", spec, 400).has(badRequest)
	}
	a.put("/policies/{v}/p", policy(".*", "queues", 0, obj{"max-lenght": 1}), 400).has(obj{"reason": mentions("max-lenght")})
	a.put("/operator-policies/{v}/p", policy(".*", "queues", 0, obj{"dead-letter-exchange": "x"}), 400).has(badRequest)
	a.get("/policies/{v}", 200).has(list{})
}

func TestAPIPolicyCapsLiveQueueUntilDeleted(t *testing.T) {
	a := start(t)
	a.queue("q")
	ch := a.channel()
	ch.send("", "q", 1)
	a.put("/policies/{v}/cap", policy("^q$", "queues", 0, obj{"max-length": 3}), 201)
	a.await("/queues/{v}/q", obj{"policy": "cap", "effective_policy_definition": exactly(obj{"max-length": 3}), "arguments": obj{"x-max-length": unset}})
	ch.send("", "q", 5)
	ch.holds("q", 3)
	a.del("/policies/{v}/cap", 204)
	a.await("/queues/{v}/q", obj{"policy": unset})
	ch.send("", "q", 2)
	ch.holds("q", 5)
	a.take("q", 1, "ack_requeue_false").has(list{obj{"payload": "2"}})
}

func TestAPIPolicyExpiresAndDeadLetters(t *testing.T) {
	a := start(t)
	a.queue("q")
	a.queue("dead")
	a.bind("amq.fanout", "dead", "")
	a.put("/policies/{v}/ttl", policy("^q$", "queues", 0, obj{"message-ttl": 100, "dead-letter-exchange": "amq.fanout"}), 201)
	a.await("/queues/{v}/q", obj{"policy": "ttl"})
	ch := a.channel()
	ch.send("", "q", 1)
	if d := receive(t, ch.consume("dead", "", 1)); d.Headers["x-first-death-reason"] != "expired" {
		t.Fatalf("headers %v", d.Headers)
	}
}

func TestAPIOnlyHighestPriorityPolicyApplies(t *testing.T) {
	a := start(t)
	a.put("/policies/{v}/low", policy(".*", "queues", 1, obj{"max-length": 1, "message-ttl": 60000}), 201)
	a.put("/policies/{v}/high", policy("order", "quorum_queues", 2, obj{"max-length": 3}), 201)
	a.put("/policies/{v}/exchanges", policy(".*", "exchanges", 9, obj{"alternate-exchange": "ae"}), 201)
	a.queue("eu.orders") // patterns are not anchored
	a.queue("mail")
	a.await("/queues/{v}/eu.orders", obj{"policy": "high", "effective_policy_definition": exactly(obj{"max-length": 3})})
	a.await("/queues/{v}/mail", obj{"policy": "low"})
	a.del("/policies/{v}/high", 204)
	a.await("/queues/{v}/eu.orders", obj{"policy": "low"})
}

func TestAPIPolicyAgainstArguments(t *testing.T) {
	a := start(t)
	a.put("/policies/{v}/p", policy("^q", "queues", 0, obj{"max-length": 3, "dead-letter-exchange": "", "dead-letter-routing-key": "by-policy"}), 201)
	a.queue("by-policy")
	a.queue("by-argument")
	a.queue("q-loose", "x-max-length", 5)
	a.queue("q-tight", "x-max-length", 2, "x-dead-letter-exchange", "", "x-dead-letter-routing-key", "by-argument")
	ch := a.channel()
	ch.send("", "q-loose", 6)
	ch.send("", "q-tight", 6)
	// The lower limit wins, whichever side sets it; the argument wins for dead-lettering.
	for queue, n := range map[string]int{"q-loose": 3, "by-policy": 3, "q-tight": 2, "by-argument": 4} {
		ch.holds(queue, n)
	}
}

func TestAPIOperatorPolicyMergesWithPolicy(t *testing.T) {
	a := start(t)
	a.queue("q")
	a.put("/policies/{v}/team", policy(".*", "queues", 0, obj{"max-length": 100, "message-ttl": 60000}), 201)
	a.put("/operator-policies/{v}/guard", policy(".*", "queues", 0, obj{"max-length": 2, "message-ttl": 90000}), 201)
	a.await("/queues/{v}/q", obj{"policy": "team", "operator_policy": "guard", "effective_policy_definition": exactly(obj{"max-length": 2, "message-ttl": 60000})})
	ch := a.channel()
	ch.send("", "q", 5)
	ch.holds("q", 2)
}

func TestAPIPolicySetsAlternateExchange(t *testing.T) {
	a := start(t)
	a.exchange("orders", "topic")
	a.queue("lost")
	a.bind("amq.fanout", "lost", "")
	a.routes("orders", "typo", false)
	a.put("/policies/{v}/ae", policy("^orders$", "exchanges", 0, obj{"alternate-exchange": "amq.fanout"}), 201)
	a.await("/exchanges/{v}/orders", obj{"policy": "ae"})
	a.routes("orders", "typo", true)
	a.take("lost", 5, "ack_requeue_false").has(list{obj{"routing_key": "typo"}})
}

func TestAPIDefinitionsRoundTrip(t *testing.T) {
	a := start(t)
	a.exchange("orders", "topic")
	a.queue("paid", "x-delivery-limit", 5)
	a.bind("orders", "paid", "order.*.paid")
	a.put("/policies/{v}/cap", policy("^paid$", "queues", 1, obj{"max-length": 10}), 201)
	_, err := a.channel().QueueDeclare("private", false, true, true, false, nil)
	must(t, err)
	// Exclusive queues, built-in exchanges and implicit bindings are left out.
	want := obj{
		"rabbit_version": version, "parameters": list{},
		"queues":    list{obj{"name": "paid", "vhost": unset, "durable": true, "auto_delete": false, "arguments": exactly(obj{"x-queue-type": "quorum", "x-delivery-limit": 5})}},
		"exchanges": list{obj{"name": "orders", "type": "topic", "durable": true, "auto_delete": false, "internal": false, "arguments": exactly(obj{})}},
		"bindings":  list{obj{"source": "orders", "destination": "paid", "destination_type": "queue", "routing_key": "order.*.paid", "arguments": exactly(obj{})}},
		"policies":  list{policy("^paid$", "queues", 1, obj{"max-length": 10})},
	}
	export := a.get("/definitions/{v}", 200).has(want)
	b := a.newVhost(unique("mgmt"))
	b.post("/definitions/{v}", export.body, 204)
	b.get("/definitions/{v}", 200).has(want)
	b.routes("orders", "order.eu.paid", true)
}

func TestAPIDefinitionsImportOnlyAdds(t *testing.T) {
	a := start(t)
	a.queue("kept")
	a.queue("unlisted")
	ch := a.channel()
	ch.send("", "kept", 2)
	queue := func(name string) obj {
		return obj{"name": name, "durable": true, "auto_delete": false, "arguments": obj{"x-queue-type": "quorum"}}
	}
	for range 2 {
		a.post("/definitions/{v}", obj{"queues": list{queue("kept"), queue("new")}}, 204)
	}
	a.get("/queues/{v}", 200).has(named("kept", "new", "unlisted"))
	ch.holds("kept", 2)
}

// A cluster-wide file as 3.8 wrote it: tags in one string, no vhost metadata, classic and lazy queues.
func TestAPIDefinitionsImportOldClusterFile(t *testing.T) {
	a := admin(t)
	a.vhost = unique("mgmt")
	t.Cleanup(func() { a.do("DELETE", "/vhosts/{v}", nil) })
	u := a.identity()
	a.post("/definitions", obj{
		"rabbit_version": "3.8.9",
		"vhosts":         list{obj{"name": a.vhost}},
		"users":          list{obj{"name": u.name, "password_hash": passwordHash(sha256.New(), u.password), "hashing_algorithm": "rabbit_password_hashing_sha256", "tags": "management,policymaker"}},
		"permissions":    list{obj{"user": u.name, "vhost": a.vhost, "configure": ".*", "write": ".*", "read": ".*"}},
		"parameters":     list{obj{"vhost": a.vhost, "component": "vhost-limits", "name": "limits", "value": obj{"max-queues": 50}}},
		"policies":       list{obj{"vhost": a.vhost, "name": "lazy", "pattern": ".*", "apply-to": "queues", "priority": 0, "definition": obj{"queue-mode": "lazy"}}},
		"exchanges":      list{obj{"vhost": a.vhost, "name": "x", "type": "direct", "durable": true, "auto_delete": false, "internal": false, "arguments": obj{}}},
		"queues":         list{obj{"vhost": a.vhost, "name": "q", "durable": true, "auto_delete": false, "arguments": obj{"x-queue-type": "classic"}}},
		"bindings":       list{obj{"vhost": a.vhost, "source": "x", "destination": "q", "destination_type": "queue", "routing_key": "k", "arguments": obj{}}},
	}, 204)
	ch := u.channel()
	_, err := ch.QueueDeclare("q", true, false, false, false, amqp.Table{"x-queue-type": "classic"})
	must(t, err)
	ch.send("x", "k", 1)
	ch.holds("q", 1)
	u.get("/whoami", 200).has(obj{"tags": list{"management", "policymaker"}})
	a.get("/vhost-limits/{v}", 200).has(list{obj{"value": obj{"max-queues": 50}}})
	a.get("/definitions", 200).has(obj{
		"vhosts": includes(obj{"name": a.vhost}), "permissions": includes(obj{"user": u.name, "vhost": a.vhost}),
		"users":  includes(obj{"name": u.name, "password_hash": someText, "tags": list{"management", "policymaker"}}),
		"queues": includes(obj{"vhost": a.vhost, "name": "q"}),
	})
}

func TestAPIDefinitionsRejected(t *testing.T) {
	a := start(t)
	a.post("/definitions/{v}", `{"queues":[`, 400).has(obj{"error": "bad_request"})
	a.post("/definitions/{v}", obj{"bindings": list{obj{"source": "amq.topic", "destination": "missing-queue", "destination_type": "queue", "routing_key": "", "arguments": obj{}}}}, 400).
		has(obj{"reason": mentions("missing-queue")})
	a.get("/bindings/{v}", 200).has(list{})
}
