//go:build unix

package management

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAPIQueueSplitsItsDeliveriesOverAllNodes(t *testing.T) {
	a := start(t)
	a.queue("q")
	a.queue("other")
	open := func(node int) *amqp.Channel {
		ch, err := a.connect(node).Channel()
		must(t, err)
		return ch
	}
	first, second := open(0), open(1)
	get := func(ch *amqp.Channel, queue string, noAck, wantOne bool) {
		t.Helper()
		d, got, err := ch.Get(queue, noAck)
		must(t, err)
		if got != wantOne {
			t.Fatalf("a get from %s found a message: %t", queue, got)
		}
		if got && !noAck {
			must(t, d.Ack(false))
		}
	}
	consume := func(ch *amqp.Channel, noAck bool, count int) {
		t.Helper()
		a.channel().send("", "q", count)
		deliveries, err := ch.Consume("q", "c", noAck, false, false, false, nil)
		must(t, err)
		for range count {
			if d := receive(t, deliveries); !noAck {
				must(t, d.Ack(false))
			}
		}
	}
	get(first, "q", false, false)
	get(first, "other", false, false)
	a.channel().send("", "q", 5)
	for _, noAck := range []bool{false, false, true, true, true} {
		get(second, "q", noAck, true)
	}
	consume(first, false, 4)
	must(t, first.Close()) // its counts must outlast it
	consume(second, true, 6)
	must(t, second.Cancel("c", false))
	consume(second, false, 1)

	counts := obj{"message_stats": obj{
		"get_empty": 1, "get": 2, "get_no_ack": 3, "deliver": 5, "deliver_no_ack": 6, "deliver_get": 16, "deliver_details": someRate,
	}}
	a.await("/queues/{v}/q", counts)
	a.await("/queues/{v}", list{obj{"name": "other"}, counts})
	a.await("/vhosts/{v}", obj{"message_stats": obj{"get_empty": 2, "deliver": 5, "deliver_no_ack": 6}})
}

func TestAPIQueueMemory(t *testing.T) {
	a := start(t)
	a.queue("q")
	a.channel().send("", "q", 5)
	a.await("/queues/{v}/q", obj{"messages": 5, "memory": positive})
	a.await("/queues/{v}?columns=memory", list{obj{"memory": positive}})
}

func TestAPIEachReplicaHasItsIndexes(t *testing.T) {
	a := start(t)
	a.queue("q", "x-queue-type", "quorum")
	a.channel().send("", "q", 1)
	var members list
	for range a.nodes() {
		members = append(members, obj{"Last Log Index": positive, "Last Applied": positive, "Commit Index": positive, "Snapshot Index": -1, "Term": positive})
	}
	a.await("/queues/quorum/{v}/q/status", members)
}

func TestAPIExchangeNamesWhoMadeIt(t *testing.T) {
	a := start(t)
	a.put("/exchanges/{v}/by-http", obj{"type": "topic"}, 201)
	must(t, a.channel().ExchangeDeclare("by-amqp", "topic", true, false, false, false, nil))
	for name, user := range (obj{"by-http": a.name, "by-amqp": a.name, "amq.topic": someText, "amq.default": someText}) {
		a.await("/exchanges/{v}/"+name, obj{"user_who_performed_action": user})
	}
}

func TestAPINodesNameTheirLinks(t *testing.T) {
	a := admin(t)
	links := list{}
	for range a.nodes()[1:] {
		links = append(links, obj{"name": someText, "peer_addr": someText, "peer_port": positive})
	}
	a.await("/nodes/"+esc(a.get("/overview", 200).text("node")), obj{"cluster_links": links})
}
