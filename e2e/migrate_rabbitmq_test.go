//go:build unix

package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

func quorumWith(arguments Table) Table {
	arguments["x-queue-type"] = "quorum"
	return arguments
}

// takeAll takes all that a queue holds.
func takeAll(ch *Chan, q string) (got []amqp.Delivery) {
	n := ch.Inspect(q).Messages
	consumer := ch.Conn.Chan().SubNoAck(q)
	for range n {
		got = append(got, consumer.Next())
	}
	return got
}

// has checks the bodies of all that one of Warren's queues holds, and takes them.
func (s *switchover) has(q string, want []string) []amqp.Delivery {
	s.Helper()
	got := takeAll(s.to.Chan(0), q)
	s.to.Equal("messages in "+q, len(got), len(want))
	for i, d := range got {
		s.to.Equal(fmt.Sprint("message ", i+1), string(d.Body), want[i])
	}
	return got
}

// inWarren returns what Warren's API says of a queue.
func (s *switchover) inWarren(q string) (answer struct {
	Definition    Table `json:"effective_policy_definition"`
	DeliveryLimit any   `json:"delivery_limit"`
},
) {
	s.call(s.targetAPI, "GET", "queues/"+s.to.Vhost+"/"+q, nil, &answer)
	return answer
}

func (s *switchover) needsVersion3() {
	if !s.isVersion3 {
		s.Skip("needs RabbitMQ 3")
	}
}

func TestMigrateKeepsEachQueuesSettings(t *testing.T) {
	switchovers(t, map[string]func(*switchover){
		"a mirroring policy does not reach quorum queues": func(s *switchover) {
			s.needsVersion3()
			ch := s.from.Chan(0)
			ch.Pub("", ch.NamedQueue("orders", quorumWith(Table{})), Numbers(1, 100)...)
			ch.NamedQueue("mirrored", nil)
			s.put("policies", "policies/"+s.from.Vhost, "ha",
				Table{"pattern": ".*", "apply-to": "all", "definition": Table{"ha-mode": "all", "message-ttl": 3000}},
				Table{"pattern": ".*", "apply-to": "classic_queues", "definition": Table{"message-ttl": 3000}})
			s.run(0, "--yes", "The counts agree")
			s.to.Equal("TTL of the quorum queue", s.inWarren("orders").Definition["message-ttl"], nil)
			s.to.Equal("TTL of the classic queue", s.inWarren("mirrored").Definition["message-ttl"], 3000.0)
			s.has("orders", Numbers(1, 100))
		},

		"a delayed will stays at the source": func(s *switchover) {
			ch := s.from.Chan(0)
			ch.Pub("", ch.NamedQueue("mqtt-will-sensor", Table{"x-dead-letter-exchange": "amq.topic"}), "offline")
			s.run(0, "--yes", "keeps 1 delayed MQTT will", "Moved 0 messages", "The counts agree")
			ch.Holds("mqtt-will-sensor", "offline")
			s.to.Conn(0).WaitQueueGone("mqtt-will-sensor")
		},

		"any difference is a conflict": func(s *switchover) {
			ch := s.from.Chan(0)
			ch.Pub("", ch.NamedQueue("same", nil), "1")
			ch.Pub("", ch.NamedQueue("window", Table{"x-deduplication-window": 60_000}), "1") // which RabbitMQ ignores
			for _, q := range []string{"expiring", "short", "redirected"} {
				ch.Pub("", ch.NamedQueue(q, nil), "1", "2")
			}
			s.call(s.targetAPI, "PUT", "vhosts/"+s.to.Vhost, Table{}, nil)
			s.policy(s.targetAPI, "policies", "expiring", Table{"message-ttl": 1})
			s.policy(s.targetAPI, "operator-policies", "short", Table{"max-length": 1})
			s.policy(s.targetAPI, "policies", "redirected", Table{"dead-letter-exchange": "x"})
			for _, flags := range []string{"--dry-run", "--yes", "--yes --definitions-only"} {
				s.run(1, flags, "nothing was changed", "message-ttl is none at the source and 1ms in Warren", "max-length is none at the source and 1 in",
					"dead-letter-exchange is none at the source and 'x' in", "deduplication-window is none at the source and 1m0s in")
			}
			s.run(1, "--yes --skip-conflicts", "Moved 1 message ", "expiring 0 2 0 it is in conflict", "differ for 4 queues")
			s.run(1, "--yes --messages-only", "nothing was changed", "message-ttl is none")
			ch.Holds("expiring", "1", "2")
			s.has("same", []string{"1"})
		},

		"a policy that changes after the plan stops the move": func(s *switchover) {
			ch := s.from.Chan(0)
			ch.Pub("", ch.NamedQueue("q", nil), "1")
			p, resume := s.pauseAt(migrationStep{"--to-amqp", "AMQP", false})
			s.policy(s.targetAPI, "policies", "q", Table{"message-ttl": 1})
			resume(true)
			endsWith(s.to, p, 1, "q 0 1 0 message-ttl is none at the source")
			ch.Holds("q", "1")
		},

		"RabbitMQ 3 has no default delivery limit": func(s *switchover) {
			s.needsVersion3()
			ch := s.from.Chan(0)
			for _, q := range []string{"plain", "capped", "limited"} {
				ch.NamedQueue(q, quorumWith(Table{}))
			}
			ch.NamedQueue("own", quorumWith(Table{"x-delivery-limit": 7}))
			s.policy(s.sourceAPI, "operator-policies", "capped", Table{"max-length": 10})
			s.policy(s.sourceAPI, "policies", "limited", Table{"delivery-limit": 5})
			s.run(0, "--yes --definitions-only")
			for q, want := range map[string]any{"plain": nil, "capped": nil, "limited": 5.0, "own": 7.0} {
				got := s.inWarren(q).DeliveryLimit
				s.to.True(got == want || want == nil && got == "unlimited", "the delivery limit of %s is %v", q, got)
			}
			s.to.Equal("length limit", s.inWarren("capped").Definition["max-length"], 10.0)
			s.run(0, "--yes --definitions-only", "Definitions: 0 changes")
		},

		"a backlog keeps its order whatever its headers ask of Warren": func(s *switchover) {
			s.needsVersion3()
			ch := s.from.Chan(0)
			q := ch.NamedQueue("q", quorumWith(Table{}))
			// The stand-in heeds both priorities and delays, so it gets the first in an order that they do not change.
			ch.Send("", q, "1", Msg{Priority: 9})
			ch.Send("", q, "2", Msg{Priority: 1})
			want := []string{"1", "2"}
			if s.isReal {
				ch.Send("", q, "3", deliverAt(time.Now().Add(time.Hour)))
				ch.Send("", q, "4", Msg{Priority: 9})
				want = append(want, "3", "4")
			}
			s.run(0, "--yes")
			s.to.Chan(0).Pub("", q, "later")
			s.to.Equal("priority", s.has(q, append(want, "later"))[1].Priority, uint8(1))
		},

		"a bad password hash is one conflict": func(s *switchover) {
			user := s.from.Unique("user")
			s.put("users", "users", user, Table{"password_hash": "c2hvcnQ=", "tags": ""}, Table{"password": "p", "tags": ""})
			s.Cleanup(func() { s.call(s.sourceAPI, "DELETE", "users/"+user, nil, nil) })
			s.permit(user)
			ch := s.from.Chan(0)
			ch.Pub("", ch.NamedQueue("q", nil), "1")
			s.run(1, "--yes", "user '"+user+"': password_hash holds 5 bytes", "--skip-conflicts")
			s.run(0, "--yes --skip-conflicts", "The counts agree")
			s.has("q", []string{"1"})
		},

		"a queue does not expire while the run lasts": func(s *switchover) {
			const expires = 2 * time.Second
			ch := s.from.Chan(0)
			ch.Pub("", ch.NamedQueue("q", nil), "1")
			s.policy(s.sourceAPI, "policies", "q", Table{"expires": expires.Milliseconds()})
			p, resume := s.pauseAt(migrationStep{"--from-amqp", basicAck, false})
			time.Sleep(expires + expires/4)
			resume(true)
			endsWith(s.to, p, 0, "The counts agree")
			s.has("q", []string{"1"})
		},

		"the counts do not agree when messages have gone": func(s *switchover) {
			ch := s.from.Chan(0)
			q := ch.NamedQueue("q", Table{"x-message-ttl": 3_600_000})
			ch.Pub("", q, Numbers(1, 10)...)
			p, resume := s.pauseAt(migrationStep{"--from-amqp", basicAck, false})
			to := s.to.Chan(0)
			s.to.Must(Err(to.QueuePurge(q, false)))
			resume(true)
			endsWith(s.to, p, 1, "Warren has 10 fewer than it confirmed")
		},
	})
}

var (
	onReceiving   = migrationStep{"--from-amqp", basicCancel, false}
	onPublishing  = migrationStep{"--to-amqp", "<500>", true}
	beforeTheAck  = migrationStep{"--from-amqp", basicAck, false}
	afterTheAck   = migrationStep{"--from-amqp", basicAck, true}
	onJournalling = migrationStep{"--to", "PUT /api/global-parameters", true}
)

func markedBodies(n int) (bodies []string) {
	for _, number := range Numbers(1, n) {
		bodies = append(bodies, "<"+number+">")
	}
	return bodies
}

func TestMigrateNeitherRepeatsNorLosesWhenKilled(t *testing.T) {
	survives := func(arguments, policy Table, bodies []string, more ...migrationStep) func(*switchover) {
		return func(s *switchover) {
			ch := s.from.Chan(0)
			q := ch.NamedQueue("q", arguments)
			if policy != nil {
				s.policy(s.sourceAPI, "policies", q, policy)
			}
			ch.Pub("", q, bodies...)
			for _, at := range append([]migrationStep{onPublishing, beforeTheAck}, more...) {
				s.killAt(at)
			}
			s.run(0, "--yes", "The counts agree")
			d := s.has(q, bodies)[0]
			s.to.Equal("the first message's way in, flag and headers", fmt.Sprint(d.Exchange, d.RoutingKey, d.Redelivered, d.Headers), "qfalse map[]")
			ch.Holds(q)
			s.leavesNothingBehind()
		}
	}
	const n = 1200 // more than a batch
	switchovers(t, map[string]func(*switchover){
		"messages that are all the same": survives(nil, nil, slices.Repeat([]string{"<500>"}, 2000), afterTheAck, onReceiving, beforeTheAck),
		"a full queue":                   survives(Table{"x-max-length": n}, nil, markedBodies(n), onJournalling),
		"a delivery limit by policy":     survives(quorumWith(Table{}), Table{"delivery-limit": 1, "max-length": 2 * n}, markedBodies(n), onReceiving),
		"a delivery limit of 0":          survives(quorumWith(Table{"x-delivery-limit": 0}), nil, markedBodies(n), afterTheAck, onReceiving),

		"runs that fail use up no delivery limit": func(s *switchover) {
			ch := s.from.Chan(0)
			q, large := ch.NamedQueue("q", quorumWith(Table{})), strings.Repeat("x", 20*kib)
			s.policy(s.sourceAPI, "policies", q, Table{"delivery-limit": 1})
			ch.Pub("", q, "ahead", large, "behind")
			for range 3 {
				s.run(1, "--yes", "2 1 a message was not taken by Warren")
			}
			s.has(q, []string{"ahead"})
			s.leavesNothingBehind()
			s.to.Equal("messages at the source", len(takeAll(ch, q)), 2)
		},
	})
}

func TestMigrateMovesABacklogWithItsKeys(t *testing.T) {
	const keys, rounds = 100, 3
	holds := func(arguments Table, message func(key string) (routingKey string, m Msg), kills ...migrationStep) func(*switchover) {
		return func(s *switchover) {
			ch := s.from.Chan(0)
			front, x, queues := ch.Exchange("fanout", nil), ch.Exchange("x-consistent-hash", arguments), []string{"a", "b", "c", "d"}
			s.from.Must(ch.ExchangeBind(x, "", front, false, nil))
			for _, q := range queues {
				ch.Bind(ch.NamedQueue(q, nil), x, "1", nil)
			}
			publish := func(ch *Chan, round int, misplace bool) {
				for k := range keys {
					key, m := message("key" + strconv.Itoa(k))
					exchange := []string{x, front}[k%2]
					if misplace { // as RabbitMQ does, by a rule that is not Warren's
						m.Headers["x-restore-as"] = []any{exchange, key, 0}
						exchange, key = "amq.warren.restore", queues[k%len(queues)]
					}
					m.Body = fmt.Appendf(nil, "%d %d", k, round)
					s.from.Must(ch.Publish(exchange, key, false, false, m))
				}
				ch.Pub("", "a", "direct "+strconv.Itoa(round))
			}
			for round := range rounds {
				publish(ch, round, !s.isReal)
			}
			for _, at := range kills {
				s.killAt(at)
			}
			s.run(0, "--yes", "The counts agree")
			to := s.to.Chan(0)
			publish(to, rounds, false)

			s.to.Eventually("all have arrived", func() bool {
				total := 0
				for _, q := range queues {
					total += to.Inspect(q).Messages
				}
				return total >= (keys+1)*(rounds+1)
			})
			history := map[string][]string{}
			for _, q := range queues {
				for _, d := range takeAll(to, q) {
					key, round, _ := strings.Cut(string(d.Body), " ")
					history[key] = append(history[key], q+round)
				}
			}
			s.to.Equal("a message that was not hashed", history["direct"][0], "a0")
			for key, got := range history {
				q := got[0][:1]
				s.to.Equal("the queues and rounds of key "+key, got, []string{q + "0", q + "1", q + "2", q + "3"})
			}
		}
	}
	switchovers(t, map[string]func(*switchover){
		"routing key": holds(nil, func(key string) (string, Msg) { return key, Msg{Headers: Table{}} }, afterTheAck, beforeTheAck),
		"header":      holds(Table{"hash-header": "h"}, func(key string) (string, Msg) { return "", Msg{Headers: Table{"h": key}} }),
		"property":    holds(Table{"hash-property": "message_id"}, func(key string) (string, Msg) { return "", Msg{Headers: Table{}, MessageId: key} }),
	})
}
