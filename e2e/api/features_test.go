//go:build unix

package api

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// A trio has one node that leads the queues, one that clients use, and one that is asked.
type trio struct {
	*testing.T
	asked, used, leader *testcluster.Node
}

func TestOrderPreparationAndThePastOnAnyNode(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	s := &trio{t, c.Nodes[0], c.Nodes[1], c.Nodes[2]}
	for _, user := range []string{"shop", "worker"} {
		expect(t, s.asked, "PUT /api/users/"+user, `{"password":"secret","tags":""}`, 201)
		expect(t, s.asked, "PUT /api/permissions/%2F/"+user, `{"configure":"","write":".*","read":".*"}`, 201)
	}
	s.traceAndRewind()
	s.diagnoseHeldKeys()
	s.diagnoseUndecidedIDs()
	s.runOutOfDisk()
}

func (s *trio) declare(queue, arguments string) {
	s.Helper()
	expect(s, s.leader, "PUT "+queuePath(queue), `{"durable":true,"arguments":{`+arguments+`}}`, 201)
}

func (s *trio) login(user, client string) *amqp.Channel {
	s.Helper()
	connection, err := amqp.DialConfig("amqp://"+user+":secret@"+s.used.AMQPAddr, amqp.Config{Properties: amqp.Table{"connection_name": client}})
	must(s, err)
	s.Cleanup(func() { _ = connection.Close() })
	channel, err := connection.Channel()
	must(s, err)
	must(s, channel.Confirm(false))
	return channel
}

func (s *trio) publish(channel *amqp.Channel, exchange, key string, p amqp.Publishing) {
	s.Helper()
	confirm, err := channel.PublishWithDeferredConfirm(exchange, key, false, false, p)
	must(s, err)
	if !confirm.Wait() {
		s.Fatalf("a message for %s was refused", key)
	}
}

func (s *trio) consume(channel *amqp.Channel, queue string) (next func() amqp.Delivery) {
	s.Helper()
	deliveries, err := channel.Consume(queue, queue+"-tag", false, false, false, false, nil)
	must(s, err)
	return func() (d amqp.Delivery) {
		s.Helper()
		select {
		case d = <-deliveries:
		case <-time.After(time.Minute):
			s.Fatalf("%s delivers nothing", queue)
		}
		return d
	}
}

// exposes waits until some node has each of the lines among its metrics.
func (s *trio) exposes(path string, lines ...string) {
	s.Helper()
	s.asked.Await(path+" has its series", func() error {
		var all string
		for _, n := range []*testcluster.Node{s.asked, s.used, s.leader} {
			all += expect(s, n, "GET "+path, "", 200).body
		}
		for _, line := range lines {
			if !strings.Contains(all, "\n"+line+"\n") {
				return fmt.Errorf("no node has %s", line)
			}
		}
		return nil
	})
}

func (s *trio) traceAndRewind() {
	s.declare("billing", `"x-retain":"1h","x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead"`)
	s.declare("dead", `"x-retain":"1h"`)
	s.declare("audit", "")
	for _, queue := range []string{"billing", "audit"} {
		expect(s, s.asked, "POST /api/bindings/%2F/e/amq.fanout/q/"+queue, "{}", 201)
	}
	s.publish(s.login("shop", "checkout"), "amq.fanout", "placed", amqp.Publishing{MessageId: "order-1", CorrelationId: "cart-1"})
	billing := s.consume(s.login("worker", "biller"), "billing")
	must(s, billing().Nack(false, true))
	must(s, billing().Reject(false))
	dead := s.consume(s.login("worker", "janitor"), "dead")()

	const trace = "/api/trace/%2F?message_id=order-1"
	await(s, s.asked, trace, `#(queue=="dead")#.[event,other_queue,state,holder.node,holder.consumer_tag]`, `[["published","billing"],["delivered","","unacked","node1","dead-tag"]]`)
	must(s, dead.Ack(false))
	await(s, s.asked, trace, `#(queue=="audit")#.[event,state,exchange,routing_key]`, `[["published","ready","amq.fanout","placed"]]`)
	a := await(s, s.asked, trace, `#(queue!="audit")#.[queue,event,reason,user,client_name]`, `[`+
		`["billing","published","","shop","checkout"],["billing","delivered","","worker","biller"],["billing","requeued","nack","worker","biller"],`+
		`["billing","delivered","","worker","biller"],["billing","dead_lettered","rejected","worker","biller"],`+
		`["dead","published","","",""],["dead","delivered","","worker","janitor"],["dead","acked","","worker","janitor"]]`)
	inOrder := slices.IsSortedFunc(gjson.Get(a.body, "#.time").Array(), func(a, b gjson.Result) int { return int(a.Int() - b.Int()) })
	if !inOrder || a.header.Get("Warren-Incomplete") != "" {
		s.Errorf("the trace is out of order or incomplete: %v %s", a.header, a.body)
	}
	await(s, s.used, "/api/trace/%2F?correlation_id=cart-1", "@this", a.body)

	expect(s, s.asked, "POST "+queuePath("billing")+"/rewind", `{"since":0}`, 202)
	if again := billing(); again.MessageId != "order-1" || !again.Redelivered {
		s.Errorf("the rewind brought %+v", again)
	}
	await(s, s.asked, trace, `#(event=="rewound")#.queue`, `["billing"]`)
	await(s, s.asked, queuePath("audit"), "messages", "1")
	s.exposes("/metrics", "warren_messages_retained 2")
	s.exposes("/metrics/per-object", `warren_queue_messages_rewound_total{queue="billing",vhost="/"} 1`)
}

func (s *trio) diagnoseHeldKeys() {
	s.declare("events", `"x-ordered-by":"header:order","x-delayed-retry-type":"all","x-delayed-retry-min":3600000`)
	shop := s.login("shop", "checkout")
	for i, order := range []string{"slow", "failing", "slow", "failing", "slow"} {
		s.publish(shop, "", "events", amqp.Publishing{MessageId: fmt.Sprint("e", i), Headers: amqp.Table{"order": order}})
	}
	next := s.consume(s.login("worker", "shipper"), "events")
	next()
	must(s, next().Nack(false, true))

	events := queuePath("events")
	await(s, s.asked, events+"/keys", "keys.#.[key,messages_behind,message_id,state,holder.client_name]", `[["slow",2,"e0","unacked","shipper"],["failing",1,"e1","retrying"]]`)
	await(s, s.asked, events, "[messages_ready,messages_behind_key,ordering_keys,consumer_capacity]", "[3,3,2,1]")
	a := await(s, s.asked, events+"/diagnosis", "[stuck,findings.#.cause]", `[false,["held_keys","held_key","held_key","waiting"]]`)
	if want := "is unacked with consumer 'events-tag' (client 'shipper', user 'worker', node 'node1')"; !strings.Contains(a.body, want) {
		s.Errorf("the diagnosis does not say who holds the key: %s", a.body)
	}
	s.exposes("/metrics", "warren_messages_behind_key 3", "warren_ordering_keys 2")
	s.exposes("/metrics/per-object", `warren_queue_messages_behind_key{queue="events",vhost="/"} 3`)
}

func (s *trio) diagnoseUndecidedIDs() {
	s.declare("payments", "")
	shop := s.login("shop", "checkout")
	for _, id := range []string{"pay-1", "pay-2"} {
		s.publish(shop, "", "payments", amqp.Publishing{Headers: amqp.Table{"x-prepare": id, "x-check-after": 1, "x-check-queue": "checks"}})
	}
	diagnosis, aboutChecks := queuePath("payments")+"/diagnosis", `findings.#(cause=="check_queue")#.text`
	await(s, s.asked, queuePath("amq.warren.decisions"), "[messages,ids_undecided,ids_overdue]", "[0,2,2]")
	await(s, s.asked, diagnosis, aboutChecks, `["The check queue 'checks' does not exist, so nobody is asked for a decision. Declare it."]`)
	s.declare("checks", "")
	await(s, s.asked, diagnosis, aboutChecks, `["The check queue 'checks' has no consumer, so no check is answered."]`)
	s.consume(shop, "checks")
	await(s, s.asked, diagnosis, "[stuck,findings.#.cause]", `[true,["prepared_overdue","prepared"]]`)
	await(s, s.asked, "/api/prepared/%2F", "items.#.[id,user,queues,check_queue_exists]", `[["pay-1","shop",["payments"],true],["pay-2","shop",["payments"],true]]`)
	s.exposes("/metrics", "warren_messages_prepared 2", "warren_prepared_ids_overdue 2", `warren_vhost_prepared_ids_overdue{vhost="/"} 2`)
	s.exposes("/metrics/per-object", `warren_queue_messages_prepared{queue="payments",vhost="/"} 2`, `warren_vhost_prepared_ids_overdue{vhost="/"} 2`)
}

// runOutOfDisk finds that retained messages give way, and that the IDs which are left can still be decided.
func (s *trio) runOutOfDisk() {
	to := func(exchange string) string { return "POST /api/exchanges/%2F/" + exchange + "/publish" }
	expect(s, s.asked, to("amq.default"), `{"routing_key":"payments","payload":"","properties":{"headers":{"x-prepare":"own"}}}`, 200)
	s.used.Stop(syscall.SIGTERM)
	s.used.Flags = append(s.used.Flags, "--disk-free-limit", "1000000000000000000")
	s.used.Start()
	await(s, s.asked, "/api/health/checks/alarms", "status", `"failed"`)
	expect(s, s.asked, to("amq.default"), `{"routing_key":"payments","payload":""}`, 503)

	expect(s, s.asked, to("amq.warren.commit"), `{"routing_key":"own","payload":""}`, 200)
	expect(s, s.used, "POST /api/prepared/%2F", `{"id":"pay-1","user":"shop","decision":"commit"}`, 204)
	expect(s, s.asked, "POST /api/prepared/%2F", `{"id":"pay-2","user":"shop","decision":"rollback"}`, 204)
	await(s, s.asked, queuePath("payments"), "[messages,messages_prepared,prepared_committed,prepared_rolled_back]", "[2,0,2,1]")

	await(s, s.asked, queuePath("dead")+"?diagnose=true", "[messages_retained,retained_gave_way,diagnosis.findings.#.cause]", `[0,1,["alarm","gave_way"]]`)
	s.exposes("/metrics/per-object", `warren_queue_retained_gave_way_total{queue="dead",vhost="/"} 1`, `warren_vhost_prepared_ids_overdue{vhost="/"} 0`)
}
