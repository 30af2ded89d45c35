//go:build unix

package management

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// with matches an object that has the named fields, even if they are null.
func with(names string) check {
	return func(got any) error {
		fields, _ := got.(obj)
		for name := range strings.FieldsSeq(names) {
			if _, has := fields[name]; !has {
				return fmt.Errorf("no field %s in %.800s", name, fmt.Sprint(got))
			}
		}
		return nil
	}
}

// all matches what every one of the patterns does.
func all(wants ...any) check {
	return func(got any) error {
		for _, want := range wants {
			if err := match("", got, want); err != nil {
				return err
			}
		}
		return nil
	}
}

var someRate = obj{"rate": someNumber}

func TestAPIQueueFieldsInEveryState(t *testing.T) {
	for _, kind := range []string{"classic", "quorum", "stream"} {
		t.Run(kind, func(t *testing.T) {
			a := start(t)
			// expect checks the queue alone, and as the list has it.
			expect := func(want ...any) {
				t.Helper()
				a.await("/queues/{v}/q", all(want...))
				a.await("/queues/{v}", list{all(want...)})
			}
			a.queue("q", "x-queue-type", kind)
			a.get("/queues/{v}/q", 200).has(obj{"name": "q", "type": kind, "durable": true, "internal": false, "internal_owner": false, "node": someText})
			a.await("/queues/{v}?disable_stats=true", list{obj{"state": "running", "node": someText, "messages": nil}})
			expect(obj{"state": "running", "messages": 0, "consumers": 0, "effective_policy_definition": exactly(obj{})})
			a.get("/queues/{v}/q", 200).has(obj{"consumer_details": list{}, "incoming": list{}, "deliveries": list{}})

			ch := a.channel()
			ch.send("", "q", 5) // of one byte each
			expect(obj{"messages": 5, "messages_ready": 5, "messages_unacknowledged": 0})
			if kind == "stream" {
				must(t, ch.Qos(2, 0, false))
				deliveries, err := ch.Consume("q", "reader", false, false, false, false, amqp.Table{"x-stream-offset": "first"})
				must(t, err)
				receive(t, deliveries)
				expect(obj{"consumers": 1, "messages": 5, "messages_ready": 5, "messages_unacknowledged": 0, "consumer_utilisation": nil})
				return
			}
			expect(obj{"message_bytes": 5, "message_bytes_ready": 5, "message_bytes_unacknowledged": 0, "consumer_capacity": 0, "consumer_utilisation": 0})

			ch.consume("q", "worker", 2)
			expect(obj{
				"consumers": 1, "messages": 5, "messages_ready": 3, "messages_unacknowledged": 2,
				"message_bytes": 5, "message_bytes_ready": 3, "message_bytes_unacknowledged": 2, "consumer_capacity": someNumber,
			}, with("messages_persistent message_bytes_persistent messages_ram message_bytes_ram"))
			if kind == "quorum" {
				expect(obj{"messages_persistent": 5, "message_bytes_persistent": 5, "message_bytes_ram": 0, "delivery_limit": 20})
			}
		})
	}
}

func TestAPIQueueWithoutDeliveryLimit(t *testing.T) {
	a := start(t)
	a.queue("q", "x-delivery-limit", -1)
	a.await("/queues/{v}/q", obj{"delivery_limit": "unlimited"})
	a.get("/queues/quorum/{v}/q/status", 200).has(includes(obj{"Node Name": someText, "Raft State": "leader", "Term": positive}))
}

func TestAPIQueueNamesWhoHoldsIt(t *testing.T) {
	a := start(t)
	a.queue("single", "x-queue-type", "classic", "x-single-active-consumer", true)
	conn := a.connect(1)
	ch, err := conn.Channel()
	must(t, err)
	_, err = ch.QueueDeclare("own", false, false, true, false, nil)
	must(t, err)
	owner := obj{"owner_pid_details": obj{"name": mentions(conn.LocalAddr().String()), "peer_host": someText, "peer_port": positive}}
	a.await("/queues/{v}/own", all(owner, obj{"exclusive": true, "exclusive_consumer_tag": nil}, with("exclusive_consumer_tag head_message_timestamp")))

	_, err = ch.Consume("own", "alone", false, true, false, false, nil)
	must(t, err)
	for _, tag := range []string{"first", "second"} {
		a.channel().consume("single", tag, 1)
	}
	own := all(owner, obj{"exclusive_consumer_tag": "alone", "consumer_capacity": positive})
	single := obj{"consumers": 2, "single_active_consumer_tag": "first", "owner_pid_details": nil}
	a.await("/queues/{v}/own", own)
	a.await("/queues/{v}/single", single)
	a.await("/queues/{v}", list{obj{"exclusive_consumer_tag": "alone"}, single})
}

func TestAPIClientFields(t *testing.T) {
	a := start(t)
	a.queue("q")
	a.channel().send("", "q", 1)
	conn := a.connect(1)
	ch, err := conn.Channel()
	must(t, err)
	must(t, ch.Tx())
	d, _, err := ch.Get("q", false)
	must(t, err)
	must(t, d.Ack(false))
	for range 2 {
		must(t, ch.Publish("", "q", false, false, amqp.Publishing{}))
	}
	name := a.await("/vhosts/{v}/channels?sort=transactional", list{obj{"transactional": false}, obj{
		"transactional": true, "messages_uncommitted": 2, "acks_uncommitted": 1, "user_who_performed_action": a.name,
	}}).text(1, "name")
	a.get("/channels/"+esc(name), 200).has(obj{"publishes": list{}, "deliveries": list{}})
	connection := a.await("/vhosts/{v}/connections", includes(all(
		obj{"ssl": false, "ssl_protocol": nil, "recv_cnt": positive, "send_cnt": positive, "user_who_performed_action": a.name},
		with("ssl_protocol ssl_key_exchange ssl_cipher ssl_hash peer_cert_subject peer_cert_issuer peer_cert_validity"),
	))).text(0, "name")
	a.get("/connections/"+esc(connection)+"/sessions", 400)
	a.await("/vhosts/{v}", obj{"recv_oct": positive, "recv_oct_details": someRate, "send_oct": positive, "send_oct_details": someRate})
	a.get("/exchanges/{v}/amq.direct", 200).has(obj{"incoming": list{}, "outgoing": list{}})
}

func TestAPIWhatNServiceBusChecksAtItsStart(t *testing.T) {
	a := admin(t)
	a.get("/overview", 200).has(obj{"disable_stats": false, "enable_queue_totals": false, "rabbitmq_version": someText})
	a.get("/overview?disable_stats=true", 200).has(obj{"disable_stats": true})
	a.get("/feature-flags", 200).has(includes(
		obj{"name": "stream_queue", "state": "enabled", "stability": "required", "desc": someText, "provided_by": "rabbit"},
		obj{"name": "quorum_queue", "state": "enabled"},
	))
	a.put("/feature-flags/stream_queue/enable", obj{}, 204)
	a.put("/feature-flags/no_such_flag/enable", obj{}, 400)
}

func TestAPIOverviewFields(t *testing.T) {
	a := admin(t)
	a.await("/overview", obj{
		"default_queue_type": someText, "is_op_policy_updating_enabled": true, "cluster_tags": obj{}, "node_tags": obj{},
		"sample_retention_policies": obj{"global": includes(600, 3600)},
		"contexts":                  includes(obj{"description": "RabbitMQ Management", "node": someText, "path": "/", "port": someText}),
	})
	a.await("/overview?lengths_age=60&lengths_incr=5", obj{"queue_totals": obj{"messages_details": obj{"avg": someNumber, "avg_rate": someNumber}}})
}

func TestAPINodeFieldsAndMemoryForTelegraf(t *testing.T) {
	a := admin(t)
	node := obj{
		"rabbitmq_version": someText, "erlang_version": someText, "db_dir": someText, "mem_calculation_strategy": someText,
		"applications":    includes(obj{"name": "rabbit", "version": someText}),
		"exchange_types":  includes(obj{"name": "topic", "enabled": true}),
		"auth_mechanisms": includes(obj{"name": "PLAIN", "enabled": true}),
		"contexts":        includes(obj{"description": "RabbitMQ Management"}),
	}
	for count := range strings.FieldsSeq(`mem_used disk_free proc_used gc_num gc_bytes_reclaimed io_read_bytes io_write_bytes
		connection_created connection_closed channel_created channel_closed queue_declared queue_created queue_deleted`) {
		node[count], node[count+"_details"] = someNumber, someRate
	}
	memory := obj{"memory": obj{
		"other_proc": positive, "other_system": positive, "allocated_unused": someNumber, "strategy": someText,
		"total": obj{"erlang": positive, "allocated": positive},
	}}
	for i := range a.nodes() {
		path := "/nodes/" + esc(a.get("/nodes", 200).text(i, "name"))
		a.await(path, node)
		a.await(path+"?memory=true", memory)
		a.await(path+"/memory", memory)
		a.await(path+"/memory/relative", obj{"memory": obj{"total": 100, "other_proc": positive}})
		a.get("/healthchecks/node"+strings.TrimPrefix(path, "/nodes"), 200).has(obj{"status": "ok"})
	}
	a.get("/nodes/absent/memory", 404)
}

func TestAPINotFoundInFixedWords(t *testing.T) {
	a := start(t)
	notFound := obj{"error": "Object Not Found", "reason": "Not Found"}
	for _, path := range []string{"/queues/{v}/absent", "/exchanges/{v}/absent", "/policies/{v}/absent", "/users/absent", "/vhosts/absent"} {
		a.get(path, 404).has(notFound)
		a.del(path, 404).has(notFound)
	}
	a.put("/queues/absent/q", obj{}, 404).has(obj{"error": "not_found", "reason": "vhost_not_found"})
	a.post("/exchanges/{v}/absent/publish", message("k", "m"), 404).has(obj{"error": "not_found", "reason": "exchange_not_found"})
	a.post("/queues/{v}/absent/get", obj{"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"}, 404).
		has(obj{"error": "not_found", "reason": "queue_not_found"})
}

func TestAPILimitsAndPoliciesAsParameters(t *testing.T) {
	a := start(t)
	const limits = "/parameters/vhost-limits/{v}/limits"
	a.get(limits, 404)
	a.put(limits, obj{"value": obj{"max-queues": 5, "max-connections": 6}}, 201)
	a.put(limits, obj{"value": obj{"max-queues": 7}}, 204)
	a.put(limits, obj{"value": obj{"max-queus": 1}}, 400)
	a.get("/vhost-limits/{v}", 200).has(list{obj{"value": exactly(obj{"max-queues": 7})}})

	bounded := policy("^q", "queues", 1, obj{"max-length": 3})
	a.put("/parameters/operator_policy/{v}/bounded", obj{"value": bounded}, 201)
	a.get("/operator-policies/{v}/bounded", 200).has(bounded)
	a.put("/policies/{v}/own", bounded, 201)
	a.get("/parameters/policy/{v}", 200).has(list{obj{"name": "own", "component": "policy", "value": bounded}})
	a.get("/parameters", 200).has(all(
		includes(obj{"vhost": a.vhost, "component": "vhost-limits", "name": "limits"}, obj{"vhost": a.vhost, "name": "bounded", "value": bounded}),
		excludes(obj{"component": "policy"}),
	))

	a.del(limits, 204)
	a.del("/parameters/operator_policy/{v}/bounded", 204)
	a.get("/vhost-limits/{v}", 200).has(list{})
	a.get("/operator-policies/{v}", 200).has(list{})
	a.get("/parameters/shovel/{v}", 200).has(list{})
	a.get("/parameters/shovel/{v}/absent", 404)
}

func TestAPISmallRoutes(t *testing.T) {
	a := start(t)
	a.get("/all-configuration", 200).has(obj{"vhosts": includes(obj{"name": a.vhost})})
	a.get("/auth", 200).has(obj{"oauth_enabled": false})
	a.get("/extensions", 200)
	a.get("/whoami", 200).has(obj{"is_internal_user": true})
	a.get("/healthchecks/node", 200).has(obj{"status": "ok"})
	a.get("/health/checks/reached-target-cluster-size", 200).has(obj{"status": "ok"})
	a.post("/vhosts/{v}/start/"+esc(a.get("/overview", 200).text("node")), obj{}, 204)

	u := a.identity()
	a.put("/users/"+u.name, obj{"password_hash": a.get("/auth/hash_password/"+u.password, 200).text("ok"), "tags": "management"}, 201)
	u.get("/whoami", 200)
}
