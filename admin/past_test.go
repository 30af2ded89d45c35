package admin_test

import (
	"fmt"
	"net/url"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/broker"
)

func (c caller) take(queue string, count int, ackMode string) answer {
	c.t.Helper()
	return c.do("POST /api/queues/%2F/"+queue+"/get", fmt.Sprintf(`{"count":%d,"ackmode":%q}`, count, ackMode)).is(200)
}

func TestATraceShowsOnlyWhatTheCallerMayRead(t *testing.T) {
	n := start(t, broker.Config{})
	n.declare("payroll", `"x-retain":"1h","x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead"`)
	n.declare("dead", `"x-retain":"1h"`)
	n.guest.publishTo("amq.default", "payroll", `"message_id":`+inJSON(hostile)).is(200)
	n.guest.take("payroll", 1, "reject_requeue_false")
	trace := "GET /api/trace/%2F?message_id=" + url.QueryEscape(hostile)
	n.guest.await(trace, `"queue":"dead"`)
	n.guest.do(trace, "").has(`#(queue=="dead")#.[other_queue,message_id]`, `[["payroll",`+inJSON(hostile)+`]]`)
	n.member("clerk", "", "^dead$").do(trace, "").has("#.[queue,event,other_queue,state]", `[["dead","published","","ready"]]`)
	n.member("blind", ".*", "").do(trace, "").is(200).has("@this", "[]")

	owner := n.channel(t, "owner")
	_, err := owner.QueueDeclare("own", false, false, true, false, nil)
	must(t, err)
	must(t, owner.Publish("", "own", false, false, amqp.Publishing{CorrelationId: "c"}))
	n.guest.await("GET /api/trace/%2F?correlation_id=c", `"queue":"own"`)
	n.member("reader", "", ".*").do("GET /api/trace/%2F?correlation_id=c", "").has("@this", "[]")
}

func TestARewindNeedsToReadItsQueueAndToWriteToItsTarget(t *testing.T) {
	n := start(t, broker.Config{})
	n.declare("orders", `"x-retain":"1h"`)
	n.declare("copy", "")
	for _, id := range []string{"a", "b", "c"} {
		n.guest.publishTo("amq.default", "orders", `"message_id":"`+id+`"`).is(200)
	}
	n.guest.take("orders", 3, "ack_requeue_false")
	const orders, rewind = "GET /api/queues/%2F/orders", "POST /api/queues/%2F/orders/rewind"
	clerk, writer := n.member("clerk", "^copy$", "^orders$"), n.member("writer", ".*", "^copy$")
	for _, dryRun := range []string{"true", "false"} {
		clerk.do(rewind, `{"since":0,"dry_run":`+dryRun+`}`).is(401).mentions("write")
		writer.do(rewind, `{"since":0,"target":"copy","dry_run":`+dryRun+`}`).is(401).mentions("read")
	}
	clerk.do(rewind, `{"since":0,"target":"absent"}`).is(404)

	published := gjson.Get(n.guest.do("GET /api/trace/%2F?message_id=a", "").body, "0.time").Int()
	clerk.do(rewind, `{"since":0.5,"until":null,"target":"copy","dry_run":true}`).is(200).has("[number,messages]", "[3]")
	clerk.do(rewind, fmt.Sprintf(`{"since":0,"until":%d,"target":"copy","dry_run":true}`, published-1)).has("@this", `{"messages":0,"bytes":0}`)
	clerk.do(rewind, fmt.Sprintf(`{"since":%d,"until":%[1]d,"message_id":"a","target":"copy"}`, published)).is(202).has("[number,messages]", "[1,1]")
	clerk.await(orders+"/action", `"running":false`)
	clerk.do(orders+"/action", "").has("[verb,target,total,done]", `["rewind","copy",1,1]`)
	n.guest.do(orders, "").has("[messages,messages_retained,messages_rewound,retained_gave_way]", "[0,3,1,0]").mentions("oldest_retained_at")
	n.guest.do("GET /api/vhosts/%2F", "").has("[messages,messages_retained]", "[1,3]")
	n.guest.take("copy", 3, "ack_requeue_false").has("#.[properties.message_id,redelivered]", `[["a",true]]`)
}

func TestHeldKeysAreNamedOnlyToThoseWhoMayRead(t *testing.T) {
	n := start(t, broker.Config{})
	n.declare("orders", `"x-ordered-by":"correlation-id"`)
	for range 3 {
		n.guest.publishTo("amq.default", "orders", `"correlation_id":`+inJSON(hostile)).is(200)
	}
	if _, ok, err := n.channel(t, "worker").Get("orders", false); !ok {
		t.Fatal("no message: ", err)
	}
	const orders = "GET /api/queues/%2F/orders"
	n.guest.do(orders+"/keys", "").has("[total,keys.#.[key,messages_behind,state]]", `[1,[[`+inJSON(hostile)+`,2,"unacked"]]]`)
	n.guest.do(orders+"/diagnosis", "").has("[stuck,findings.#.cause]", `[false,["held_keys","held_key"]]`).mentions("level=ERROR").omits(`\u001b`)

	blind := n.member("blind", ".*", "")
	blind.do(orders+"?diagnose=true", "").has("[messages_behind_key,ordering_keys,diagnosis.findings.#.cause]", `[2,1,["held_keys"]]`).omits("level=ERROR")
	n.guest.do("GET /api/errors", "").has("@this", "[]")
	blind.do(orders+"/keys", "").is(401)
}
