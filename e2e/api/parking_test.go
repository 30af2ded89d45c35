//go:build unix

package api

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func TestNothingIsDestroyedByDefault(t *testing.T) {
	t.Parallel()
	for name, run := range map[string]func(*tester){
		"a crashing consumer takes none of 50":             crashWithFifty,
		"only the poison message is parked":                parkOnlyThePoison,
		"a dead letter waits for its route":                waitForARoute,
		"a cycle is parked until it has a way out":         parkACycle,
		"only an explicit at-most-once drops":              dropAtMostOnce,
		"a dead letter outlives its target":                outliveTheTarget,
		"a dead letter is routed by its BCC":               routeByBCC,
		"what does not fit a move's target stays":          moveIntoAFullQueue,
		"a stopped replay gives its messages back":         stopAReplay,
		"a released message is not delayed when it dies":   rejectAReleasedMessage,
		"parked messages come back parked from a backup":   restoreParked,
		"no condition deletes a queue with parked letters": keepTheQueue,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := testcluster.Start(t, 1).Nodes[0]
			run(&tester{t, n, connect(t, n, name)})
		})
	}
}

// A tester is a client of one node, through AMQP and the API.
type tester struct {
	*testing.T
	node    *testcluster.Node
	channel *amqp.Channel
}

func queuePath(name string) string { return "/api/queues/%2F/" + name }

func (s *tester) declare(name string, arguments amqp.Table) string {
	s.Helper()
	_, err := s.channel.QueueDeclare(name, true, false, false, false, arguments)
	must(s, err)
	return name
}

func deadLettersTo(queue string) amqp.Table {
	return amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}
}

// reject takes so many messages of a queue, and rejects them.
func (s *tester) reject(queue string, count int) {
	s.Helper()
	for range count {
		s.node.Await(queue+" has a message", func() error {
			d, ok, err := s.channel.Get(queue, false)
			if !ok {
				return fmt.Errorf("it is empty: %w", err)
			}
			return d.Reject(false)
		})
	}
}

// holds waits until the messages in a state of a queue have the given values of a field.
func (s *tester) holds(queue, state, field, want string) {
	s.Helper()
	await(s, s.node, queuePath(queue)+"/messages?state="+state, "messages.#."+field, want)
}

func (s *tester) counts(queue, state string, want int) {
	s.Helper()
	await(s, s.node, queuePath(queue)+"/messages", "counts."+state, strconv.Itoa(want))
}

func (s *tester) act(queue, action string) {
	expect(s, s.node, "POST "+queuePath(queue)+"/action", action, 202)
}

// consumeUntil acks what it gets on a new channel, and closes that at the first delivery that is fatal.
func (s *tester) consumeUntil(queue string, fatal func(body string) bool) {
	s.Helper()
	channel := connect(s, s.node, "worker")
	must(s, channel.Qos(50, 0, false))
	deliveries, err := channel.Consume(queue, "", false, false, false, false, nil)
	must(s, err)
	for {
		select {
		case d := <-deliveries:
			if fatal(string(d.Body)) {
				must(s, channel.Close())
				return
			}
			must(s, d.Ack(false))
		case <-time.After(20 * time.Second):
			s.Fatalf("%s has nothing left to deliver", queue)
		}
	}
}

func crashWithFifty(s *tester) {
	q := s.declare("crashing", amqp.Table{"x-queue-type": "quorum"})
	fill(s, s.node, q, 50)
	for range 25 {
		s.consumeUntil(q, func(string) bool { return true })
	}
	s.counts(q, "ready", 49)
	s.holds(q, "parked", "[payload,parked_reason]", `[["0","delivery_limit"]]`)
	await(s, s.node, queuePath(q), "messages_parked", "1")
	await(s, s.node, queuePath(q)+"/diagnosis", `findings.#(cause=="parked").stuck`, "true")
	s.node.Await("the metrics name the queue", func() error {
		const series = `warren_queue_messages_parked{queue="crashing",reason="delivery_limit",vhost="/"} 1`
		if !strings.Contains(request(s, s.node, "GET /metrics", "").body, series) {
			return fmt.Errorf("they lack %s", series)
		}
		return nil
	})
	s.act(q, `{"verb":"release","all":true,"states":["parked"]}`)
	s.counts(q, "ready", 50)
}

func parkOnlyThePoison(s *tester) {
	q := s.declare("poisoned", amqp.Table{"x-queue-type": "quorum"})
	fill(s, s.node, q, 50)
	for range 21 {
		s.consumeUntil(q, func(body string) bool { return body == "7" })
	}
	s.holds(q, "parked", "payload", `["7"]`)
	var got, want []string
	s.consumeUntil(q, func(body string) bool { got = append(got, body); return body == "49" })
	for i := 8; i < 50; i++ {
		want = append(want, strconv.Itoa(i))
	}
	if !slices.Equal(got, want) {
		s.Errorf("after the poison message came %v", got)
	}
}

func waitForARoute(s *tester) {
	q, dead := s.declare("unrouted", amqp.Table{"x-dead-letter-exchange": "late", "x-dead-letter-strategy": "at-least-once"}), s.declare("unrouted.dead", nil)
	fill(s, s.node, q, 3)
	s.reject(q, 3)
	s.holds(q, "parked", "[parked_reason,death_reason]", `[["no_route","rejected"],["no_route","rejected"],["no_route","rejected"]]`)
	must(s, s.channel.ExchangeDeclare("late", "fanout", true, false, false, false, nil))
	must(s, s.channel.ExchangeDeclare("later", "direct", true, false, false, false, nil))
	must(s, s.channel.ExchangeBind("later", "", "late", false, nil))
	must(s, s.channel.QueueBind(dead, q, "later", false, nil))
	s.holds(dead, "ready", "[payload,dead_letter.reason]", `[["0","rejected"],["1","rejected"],["2","rejected"]]`)
	s.counts(q, "parked", 0)
}

func parkACycle(s *tester) {
	must(s, s.channel.ExchangeDeclare("loop", "fanout", true, false, false, false, nil))
	q, out := s.declare("looping", amqp.Table{"x-dead-letter-exchange": "loop", "x-message-ttl": 0}), s.declare("looping.out", nil)
	must(s, s.channel.QueueBind(q, "", "loop", false, nil))
	fill(s, s.node, q, 1)
	s.holds(q, "parked", "parked_reason", `["cycle"]`)
	must(s, s.channel.QueueBind(out, "", "loop", false, nil))
	s.holds(out, "ready", "payload", `["0"]`)
}

func dropAtMostOnce(s *tester) {
	q := s.declare("careless", amqp.Table{"x-dead-letter-exchange": "absent", "x-dead-letter-strategy": "at-most-once"})
	fill(s, s.node, q, 1)
	s.reject(q, 1)
	await(s, s.node, queuePath(q), "messages_dropped.dead_letter_unroutable", "1")
}

func outliveTheTarget(s *tester) {
	dead := s.declare("replaced.dead", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	q := s.declare("replaced", deadLettersTo(dead))
	fill(s, s.node, q, 1)
	s.reject(q, 1)
	s.counts(q, "forwarding", 1)
	_, err := s.channel.QueueDelete(dead, false, false, false)
	must(s, err)
	s.counts(q, "forwarding", 0)
	s.holds(s.declare(dead, nil), "ready", "payload", `["0"]`)
}

func routeByBCC(s *tester) {
	q, dead := s.declare("blind", amqp.Table{"x-dead-letter-exchange": "amq.direct"}), s.declare("blind.dead", nil)
	must(s, s.channel.QueueBind(dead, q, "amq.direct", false, nil))
	must(s, s.channel.Publish("", "nobody", false, false, amqp.Publishing{Body: []byte("m"), Headers: amqp.Table{"BCC": []any{q}}}))
	s.reject(q, 1)
	s.holds(dead, "ready", "[payload,properties.headers.BCC]", `[["m"]]`)
}

func moveIntoAFullQueue(s *tester) {
	q, target := s.declare("large", nil), s.declare("small", amqp.Table{"x-max-length": 3})
	fill(s, s.node, q, 10)
	fill(s, s.node, target, 2)
	s.act(q, `{"verb":"move","all":true,"target":"small"}`)
	await(s, s.node, queuePath(q)+"/action", "[running,done,skipped,target_full]", "[false,1,9,true]")
	s.holds(q, "ready", "payload", `["1","2","3","4","5","6","7","8","9"]`)
	s.holds(target, "ready", "payload", `["0","1","0"]`)
}

func stopAReplay(s *tester) {
	dead, arguments := s.declare("bounded.dead", nil), deadLettersTo("bounded.dead")
	arguments["x-max-length"], arguments["x-overflow"] = 2, "reject-publish"
	q := s.declare("bounded", arguments)
	fill(s, s.node, q, 2)
	s.reject(q, 2)
	s.counts(dead, "ready", 2)
	fill(s, s.node, q, 2)
	s.act(dead, `{"verb":"replay","all":true}`)
	s.counts(dead, "forwarding", 2)
	expect(s, s.node, "DELETE "+queuePath(dead)+"/action/1", "", 204)
	await(s, s.node, queuePath(dead)+"/action", "[running,halted,done,skipped]", "[false,true,0,2]")
	s.holds(dead, "ready", "payload", `["0","1"]`)
	s.act(dead, `{"verb":"discard","all":true}`)
}

func rejectAReleasedMessage(s *tester) {
	dead := s.declare("reminders.dead", nil)
	q := s.declare("reminders", deadLettersTo(dead))
	must(s, s.channel.Publish("", q, false, false, amqp.Publishing{Body: []byte("m"), Headers: amqp.Table{"x-deliver-at": time.Now().Add(time.Hour)}}))
	s.counts(q, "delayed", 1)
	s.act(q, `{"verb":"release","all":true}`)
	s.reject(q, 1)
	s.holds(dead, "ready", "payload", `["m"]`)
}

func restoreParked(s *tester) {
	q, twin := s.declare("saved", deadLettersTo("saved.dead")), s.declare("saved.twin", deadLettersTo("saved.twin.dead"))
	fill(s, s.node, q, 2)
	s.reject(q, 1)
	s.counts(q, "parked", 1)
	backup := expect(s, s.node, "GET "+queuePath(q)+"/backup", "", 200)
	expect(s, s.node, "POST "+queuePath(twin)+"/backup", backup.body, 204)
	page := expect(s, s.node, "GET "+queuePath(twin)+"/messages?state=parked", "", 200)
	if got := gjson.Get(page.body, "[counts.ready,messages.#.[payload,parked_reason,death_reason]]").Raw; got != `[1,[["0","no_route","rejected"]]]` {
		s.Errorf("the restored queue has %s", got)
	}
	s.holds(s.declare("saved.twin.dead", nil), "ready", "payload", `["0"]`)
}

func keepTheQueue(s *tester) {
	arguments := deadLettersTo("fleeting.dead")
	arguments["x-message-ttl"], arguments["x-expires"] = 0, 1000
	q := s.declare("fleeting", arguments)
	must(s, s.channel.Publish("", q, false, false, amqp.Publishing{Body: []byte("m")}))
	s.counts(q, "parked", 1)
	expect(s, s.node, "DELETE "+queuePath(q)+"?if-empty=true", "", 400)
	time.Sleep(1200 * time.Millisecond) // past x-expires
	s.holds(s.declare("fleeting.dead", nil), "ready", "payload", `["m"]`)
	await(s, s.node, "/api/queues/%2F?disable_stats=true", `#(name=="fleeting")#`, "[]")
}
