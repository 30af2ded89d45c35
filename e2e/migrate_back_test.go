//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// goBack makes the runs go from Warren to RabbitMQ, and returns a channel of Warren's.
func (s *switchover) goBack() *Chan {
	s.isBack.Store(true)
	s.call(s.targetAPI, "PUT", "vhosts/"+s.to.Vhost, Table{}, nil)
	return s.to.Chan(0)
}

func (s *switchover) typeInRabbitMQ(q string) string {
	var answer struct{ Type string }
	s.call(s.sourceAPI, "GET", "queues/"+s.from.Vhost+"/"+q+"?disable_stats=true", nil, &answer)
	return answer.Type
}

func (s *switchover) bodiesInRabbitMQ(q string) (bodies []string) {
	for _, d := range takeAll(s.from.Chan(0), q) {
		bodies = append(bodies, string(d.Body))
	}
	return bodies
}

func propertiesOf(d amqp.Delivery) Msg {
	return Msg{
		ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode, Priority: d.Priority,
		CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId,
		Timestamp: d.Timestamp, Type: d.Type, UserId: d.UserId, AppId: d.AppId, Headers: d.Headers,
	}
}

func TestMigrateBackToRabbitMQ(t *testing.T) {
	switchovers(t, map[string]func(*switchover){
		"a switch is rolled back, and made again": func(s *switchover) {
			old := s.from.Chan(0)
			x, q, log := old.Exchange("topic", nil), old.NamedQueue("orders", quorumWith(Table{})), old.NamedQueue("log", Table{"x-queue-type": "stream"})
			old.Bind(q, x, "order.#", nil)
			old.Bind(old.NamedQueue("sibling", nil), x, "#", nil)
			sent := Msg{
				ContentType: "text/plain", ContentEncoding: "identity", DeliveryMode: 2, Priority: 4, CorrelationId: "c", ReplyTo: "r",
				Expiration: "600000", MessageId: "m", Timestamp: time.Unix(1700000000, 0), Type: "t", UserId: s.from.Username(), AppId: "a",
				Headers: Table{"small": int16(1), "nested": Table{"bytes": []byte{0}}, "CC": []any{"sibling"}},
			}
			old.Send(x, "order.paid", "before", sent)
			old.Holds("sibling", "before")
			old.Pub("", log, "1", "2")
			s.run(0, "--yes", "The counts agree")

			ch := s.goBack()
			ch.Pub("", q, "after")
			ch.Pub("", log, "3")
			ch.Pub("", ch.NamedQueue("new", nil), "1")
			s.run(0, "--yes", "Moved 4 messages", "The counts agree", "its vhost has queues there already")
			s.leavesNothingBehind()
			ch.Holds(q)
			old.StaysEmpty("sibling")
			reader := old.Conn.Chan().Prefetch(10).Sub(log, Table{"x-stream-offset": "first"})
			reader.Gets("1", "2", "3")
			reader.Quiet()
			old.NamedQueue("new", nil) // as its application would
			peek := old.Conn.Chan()
			first, second := peek.Take(q), peek.Take(q)
			s.to.Equal("ways in", []any{first.RoutingKey, first.Headers["x-source-exchange"], second.Exchange, second.RoutingKey}, []any{"order.paid", x, "", q})
			s.to.Must(peek.Close())
			old.WaitCounts(q, 2, 0)

			s.isBack.Store(false)
			s.run(0, "--yes", "Moved 3 messages", "The counts agree")
			d := s.has(q, []string{"before", "after"})[0]
			delete(d.Headers, "x-delivery-count")
			s.to.Equal("way in", d.Exchange+" "+d.RoutingKey, x+" order.paid")
			s.to.Equal("properties", propertiesOf(d), sent)
		},

		"what RabbitMQ cannot take is named, and stays": func(s *switchover) {
			ch := s.goBack()
			user := s.to.Unique("user")
			s.call(s.targetAPI, "PUT", "users/"+user, Table{"password": "p", "tags": ""}, nil)
			s.call(s.targetAPI, "PUT", "permissions/"+s.to.Vhost+"/"+user, Table{"configure": ".*", "write": ".*", "read": ".*"}, nil)
			own := Table{"x-ordered-by": "correlation-id", "x-retain": "1h", "x-deduplication-window": 1000}
			s.to.Must(Err(ch.QueueDeclare("own", true, false, false, false, own)))
			ch.Pub("", "own", "retained", "1")
			s.to.Must(ch.Take("own").Ack(false))
			ch.Send("", ch.NamedQueue("ranked", Table{"x-max-priority": 5, "x-delivery-limit": 9}), "transient", Msg{DeliveryMode: amqp.Transient})
			ch.Send("", ch.NamedQueue("later", nil), "1", deliverAt(time.Now().Add(time.Hour)))
			ch.Send("", ch.NamedQueue("prepared", nil), "1", Msg{Headers: Table{"x-prepare": "id"}})
			ch.Pub("", ch.NamedQueue("parks", Table{"x-dead-letter-exchange": "nowhere"}), "1")
			s.to.Must(ch.Take("parks").Reject(false))
			ch.Pub("", ch.NamedQueue("signed", nil), "1")
			s.to.ConnAs(0, user, "p", s.to.Vhost).Chan().Send("", "signed", "2", Msg{UserId: user})
			delays := ch.Exchange("x-delayed-message", Table{"x-delayed-type": "direct"})
			ch.Bind("later", delays, "", nil)
			s.call(s.targetAPI, "POST", "bindings/"+s.to.Vhost+"/e/amq.headers/q/later", json.RawMessage(`{"arguments": {"z": 1, "a": 2}}`), nil)
			s.policy(s.targetAPI, "policies", "later", Table{"retain": "1h", "max-length": 5})
			s.to.Eventually("it is parked", func() bool {
				var answer struct {
					Parked int `json:"messages_parked"`
				}
				s.call(s.targetAPI, "GET", "queues/"+s.to.Vhost+"/parks", nil, &answer)
				return answer.Parked == 1
			})

			s.run(1, "--dry-run", "nothing was changed", "enable the plugin rabbitmq_delayed_message_exchange", "it needs exchange '"+delays,
				"RabbitMQ ignores x-ordered-by, x-retain, x-deduplication-window", "it goes without retain", "1 settled message",
				"not replicated there, since a quorum queue cannot have x-max-priority", "a classic queue cannot have x-delivery-limit",
				"1 delayed message", "1 prepared message", "1 parked message", "cannot log in until", "lacks the tag impersonator")
			s.from.Conn(0).WaitQueueGone("own")
			s.run(1, "--yes --skip-conflicts", "own 1 0 1 ok", "later 0 1 0", "prepared 0 1 0", "parks 0 1 0",
				"signed 1 1 1 a message has the user_id", "differ for 4 queues")
			s.Cleanup(func() { s.call(s.sourceAPI, "DELETE", "users/"+user, nil, nil) })
			s.run(0, "--dry-run --skip-conflicts", "Definitions: 0 changes")
			ch.Holds("signed", "2")
			s.to.Equal("types", s.typeInRabbitMQ("own")+" "+s.typeInRabbitMQ("ranked"), "quorum classic")
			rabbit := s.from.Chan(0)
			s.to.Must(Err(rabbit.QueueDeclare("own", true, false, false, false, own))) // as its application would
			rabbit.Holds("own", "1")
			s.to.Equal("delivery mode", rabbit.Take("ranked").DeliveryMode, amqp.Persistent)
		},

		"each queue keeps its policy, whatever its type": func(s *switchover) {
			ch := s.goBack()
			for q, arguments := range map[string]Table{"plain": nil, "lazy": nil, "ranked": {"x-max-priority": 2}, "quorum": quorumWith(Table{})} {
				ch.Pub("", ch.NamedQueue(q, arguments), "1")
			}
			for name, policy := range map[string]Table{
				"quorum": {"pattern": "plain|quorum", "apply-to": "quorum_queues,exchanges", "definition": Table{"message-ttl": 600_000}},
				"lazy":   {"pattern": "lazy", "definition": Table{"queue-mode": "lazy", "max-length": 7}},
				"ranked": {"pattern": "ranked", "definition": Table{"delivery-limit": 3, "max-length": 8}},
			} {
				s.call(s.targetAPI, "PUT", "policies/"+s.to.Vhost+"/"+name, policy, nil)
			}
			s.run(1, "--yes", "nothing was changed", "the clients of 3 queues, such as 'lazy', may have to change",
				"must not declare it with x-queue-type classic", "must declare it with x-queue-type classic")
			s.run(0, "--yes --make-quorum", "The counts agree", "it has no delivery limit there")
			for q, want := range map[string]string{"plain": "<nil> <nil>", "lazy": "<nil> 7", "ranked": "<nil> 8", "quorum": "600000 <nil>"} {
				var answer struct {
					Definition Table `json:"effective_policy_definition"`
				}
				s.call(s.sourceAPI, "GET", "queues/"+s.from.Vhost+"/"+q+"?disable_stats=true", nil, &answer)
				s.to.Equal("TTL and length of "+q, fmt.Sprintf("%v %v", answer.Definition["message-ttl"], answer.Definition["max-length"]), want)
			}
			rabbit := s.from.Chan(0)
			for range 25 { // a quorum queue's default limit is 20
				s.to.Must(rabbit.Take("plain").Reject(true))
			}
			rabbit.Holds("plain", "1")

			ch.Pub("", "quorum", "2")
			s.policy(s.sourceAPI, "policies", "quorum", Table{"message-ttl": 1})
			s.run(1, "--yes", "nothing was changed", "message-ttl is 10m0s at the source and 1ms in RabbitMQ")
		},

		"a queue that ignored priorities keeps its order": func(s *switchover) {
			ch := s.goBack()
			ch.Pub("", ch.NamedQueue("q", nil), "1", "2")
			ch.Send("", "q", "3", Msg{Priority: 9})
			s.run(0, "--yes --make-quorum", "The counts agree")
			s.to.Equal("type", s.typeInRabbitMQ("q"), "quorum")
			s.to.Equal("order", s.bodiesInRabbitMQ("q"), []string{"1", "2", "3"})
		},

		"a binding to events moves if RabbitMQ has their exchange": func(s *switchover) {
			ch := s.goBack()
			ch.Bind(ch.NamedQueue("events", nil), eventExchange, "alarm.set", nil)
			s.run(1, "--dry-run", "it needs exchange '"+eventExchange)
			if s.isReal { // whose plugin serves one vhost only
				return
			}
			rabbit := s.from.Chan(0)
			rabbit.Bind(rabbit.NamedQueue("other", nil), eventExchange, "alarm.set", nil) // which gives the stand-in the exchange
			s.run(0, "--yes", "The counts agree")
			var bindings []struct{ Destination string }
			s.call(s.sourceAPI, "GET", "exchanges/"+s.from.Vhost+"/"+eventExchange+"/bindings/source", nil, &bindings)
			s.to.Equal("bindings", len(bindings), 2)
		},

		"a length limit pushes nothing out": func(s *switchover) {
			ch := s.goBack()
			ch.Pub("", ch.NamedQueue("short", Table{"x-max-length": 3}), "1", "2", "3")
			ch.Pub("", ch.NamedQueue("light", Table{"x-max-length-bytes": 6}), "11", "22", "33")
			s.run(0, "--yes --definitions-only --keep-classic")
			s.to.Equal("type", s.typeInRabbitMQ("short"), "classic")
			rabbit := s.from.Chan(0)
			rabbit.Pub("", "short", "0")
			rabbit.Pub("", "light", "00")
			s.run(1, "--yes --messages-only", "short 2 1 3 the queue in RabbitMQ is at its length limit", "light 2 1 3 the queue")
			rabbit.Holds("short", "0", "1", "2")
			rabbit.Holds("light", "00", "11", "22")
			ch.Holds("short", "3")
			ch.Holds("light", "33")
		},

		"a killed run loses nothing": func(s *switchover) {
			ch := s.goBack()
			q, bodies := ch.NamedQueue("q", quorumWith(Table{"x-delivery-limit": 1})), markedBodies(1200)
			ch.Bind(q, "amq.fanout", "", nil)
			ch.Pub("amq.fanout", "key", bodies...)
			for _, at := range []migrationStep{onPublishing, beforeTheAck} {
				s.killAt(at)
			}
			s.run(0, "--yes", "The counts agree", "up to 1,000 may be there twice")
			seen := map[string]bool{}
			s.to.Equal("first arrivals", slices.DeleteFunc(s.bodiesInRabbitMQ(q), func(body string) bool {
				defer func() { seen[body] = true }()
				return seen[body]
			}), bodies)
			ch.Holds(q)
			s.leavesNothingBehind()
		},

		"a message that reaches no queue stays": func(s *switchover) {
			ch := s.goBack()
			q := ch.NamedQueue("q", quorumWith(Table{}))
			ch.Bind(q, "amq.fanout", "", nil)
			ch.Pub("amq.fanout", "", "<500>")
			p, resume := s.pauseAt(migrationStep{"--to-amqp", "<500>", false})
			rabbit := s.from.Chan(0)
			s.to.Must(Err(rabbit.QueueDelete(q, false, false, false)))
			rabbit.NamedQueue(q, quorumWith(Table{}))
			resume(true)
			endsWith(s.to, p, 1, "it has reached no queue")
			ch.Holds(q, "<500>")
		},
	})
}

func TestMigrateLeavesAQueueThatHasStopped(t *testing.T) {
	t.Parallel()
	e, c := own(t)
	target := testcluster.Start(t, 1).Nodes[0]
	ch, doomed := e.Chan(0), e.Chan(2)
	ch.Pub("", ch.NamedQueue("runs", nil), "1")
	doomed.Pub("", doomed.NamedQueue("stopped", Table{"x-quorum-initial-group-size": 1}), "1")
	c.Nodes[2].Kill()
	ch.Pub("", ch.NamedQueue("later", nil), "1") // once the metadata has a leader again
	endsWith(e, warren(t, strings.Fields("migrate --yes --from "+c.Nodes[0].APIURL()+" --to "+target.APIURL())...), 1,
		"runs 1 0 1 ok", "stopped 0 0 0 it has no leader at the source", "differ for 1 queue")
}
