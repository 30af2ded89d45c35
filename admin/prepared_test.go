package admin_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
)

// hostile is text that would break a page, a URL, a header, a log line or a terminal.
const hostile = "<b>\"a'&x=1,%2F/..\r\nlevel=ERROR \x1b[2J\u202e"

// inJSON is text as the API writes it.
func inJSON(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

func (c caller) publishTo(exchange, key, properties string) answer {
	c.t.Helper()
	return c.do("POST /api/exchanges/%2F/"+exchange+"/publish", `{"routing_key":`+inJSON(key)+`,"payload":"body","properties":{`+properties+`}}`)
}

func (c caller) prepare(queue, id, moreHeaders string) answer {
	c.t.Helper()
	return c.publishTo("amq.default", queue, `"message_id":"m","headers":{"x-prepare":`+inJSON(id)+moreHeaders+`}`)
}

func (c caller) decide(id, decision, more string) answer {
	c.t.Helper()
	return c.do("POST /api/prepared/%2F", fmt.Sprintf(`{"id":%s,"decision":%q%s}`, inJSON(id), decision, more))
}

func (a answer) omits(text string) answer {
	a.t.Helper()
	if strings.Contains(a.body, text) {
		a.t.Errorf("%.200s: %q is in %.500s", a.request, text, a.body)
	}
	return a
}

// member adds a user with the tag management to the default vhost.
func (n *node) member(name, write, read string) caller {
	n.guest.t.Helper()
	n.guest.do("PUT /api/users/"+name, `{"password":"secret","tags":"management"}`).is(201)
	n.guest.do("PUT /api/permissions/%2F/"+name, fmt.Sprintf(`{"configure":"","write":%q,"read":%q}`, write, read)).is(201)
	return n.guest.as(name, "secret")
}

func (n *node) declare(queue, arguments string) {
	n.guest.t.Helper()
	n.guest.do("PUT /api/queues/%2F/"+url.PathEscape(queue), `{"durable":true,"arguments":{`+arguments+`}}`).is(201)
}

func TestOnlyItsUserOrAnAdministratorSeesAndDecidesAnID(t *testing.T) {
	n := start(t, broker.Config{})
	n.declare("orders", "")
	ann, bob := n.member("ann", "^amq.default$", ".*"), n.member("bob", "^amq.default$", ".*")
	const list, orders = "GET /api/prepared/%2F", "GET /api/queues/%2F/orders"
	ann.do(list, "").is(200).has("@this", `{"total":0,"items":[]}`)
	ann.prepare("orders", "shared", "").is(200).has("routed", "true")
	ann.prepare("orders", "private", `,"x-check-after":1`).is(200)
	bob.prepare("orders", "shared", "").is(200)

	n.guest.do(list, "").has("[total,items.#.[user,id,queues]]", `[3,[["ann","shared",["orders"]],["ann","private",["orders"]],["bob","shared",["orders"]]]]`)
	n.guest.do(list+"?user=ann&queue=orders&offset=1&limit=1", "").has("[total,items.#.id]", `[2,["private"]]`)
	n.guest.do(orders, "").has("[messages,messages_prepared]", "[0,3]").mentions("oldest_prepared_at")
	n.guest.do("GET /api/overview", "").has("queue_totals.[messages,messages_prepared]", "[0,3]")
	n.guest.await(orders+"/diagnosis", "'private' of user 'ann' has waited")
	bob.do(list, "").has("[total,items.#.user]", `[1,["bob"]]`)
	bob.do(list+"?id=private", "").has("total", "0")
	bob.do(list+"?user=ann", "").is(401)
	bob.do(orders+"/messages?state=prepared", "").has("[counts.prepared,messages.#.[prepare_user,prepare_id]]", `[3,[["ann"],["ann"],["bob","shared"]]]`).omits("private")
	bob.do(orders+"/diagnosis", "").has("findings.#.cause", `["prepared"]`).omits("private")
	bob.do("GET /api/queues/%2F/amq.warren.decisions?diagnose=true", "").has("[ids_undecided,ids_overdue,diagnosis.stuck]", "[3,1,true]").omits("private")
	bob.do("GET /api/trace/%2F?message_id=m", "").has("#.state", `["prepared","prepared","prepared"]`).omits("private")

	bob.decide("private", "commit", `,"user":"ann"`).is(401)
	bob.decide("private", "commit", "").is(404).mentions("user 'bob' has prepared nothing")
	bob.publishTo("amq.warren.commit", "private", "").is(404).mentions("has prepared nothing").omits("exchange_not_found")
	bob.publishTo("amq.warren.rollback", "shared", "").is(200)
	ann.publishTo("amq.warren.commit", "shared", "").is(200)
	ann.decide("shared", "commit", "").is(204)
	ann.decide("shared", "rollback", "").is(400).mentions("it has been committed")
	ann.prepare("orders", "shared", "").is(400).mentions("use a new one")

	n.guest.do("DELETE /api/queues/%2F/orders/contents", "").is(204)
	n.guest.do("DELETE /api/queues/%2F/orders?if-empty=true", "").is(400)
	n.operator.decide("private", "commit", `,"user":"ann"`).is(204)
	n.guest.do(orders, "").has("[messages,messages_prepared,prepared_committed,prepared_rolled_back,oldest_prepared_at]", "[1,0,2,1]")
	n.guest.do("GET /api/queues/%2F/amq.warren.decisions/diagnosis", "").has("[stuck,findings]", "[false,[]]").mentions("No ID waits")
	if want := `"prepared decided" vhost=/ name=private via=ctl prepared_by=ann commit=true`; !strings.Contains(n.log.String(), want) {
		t.Errorf("the log lacks %s:\n%s", want, n.log)
	}
}

func TestAnyIDCanBeListedAndDecided(t *testing.T) {
	n := start(t, broker.Config{})
	n.declare("orders", "")
	n.guest.prepare("orders", hostile, `,"x-check-after":1,"x-check-queue":`+inJSON(hostile)).is(200)
	n.guest.await("GET /api/queues/%2F/orders/diagnosis", "prepared_overdue")
	n.guest.do("GET /api/queues/%2F/orders/diagnosis", "").has("findings.#.cause", `["prepared_overdue","check_queue","prepared"]`).omits(`\u001b`)
	n.guest.do("GET /api/prepared/%2F?id="+url.QueryEscape(hostile), "").has("items.#.[id,check_queue_exists]", "[["+inJSON(hostile)+",false]]")
	n.guest.decide(hostile, "commit", "").is(204)
	if log := n.log.String(); strings.Contains(log, "\x1b") || strings.Contains(log, "\nlevel=ERROR") {
		t.Errorf("the ID is not quoted in the log:\n%q", log)
	}

	must(t, n.channel(t, "binary").Publish("", "orders", false, false, amqp.Publishing{Headers: amqp.Table{"x-prepare": "\xff\x00"}}))
	n.guest.await("GET /api/queues/%2F/orders/messages?state=prepared", `"prepare_id_base64":"/wA="`)
	n.guest.do("GET /api/prepared/%2F", "").has("items.#.id_base64", `["/wA="]`)
	n.guest.decide("\xff\x00", "commit", `,"id_base64":"/wA="`).is(204)

	n.operator.prepare("orders", "nameless", "").is(200)
	n.guest.decide("nameless", "commit", `,"user":""`).is(204)
	n.guest.do("GET /api/queues/%2F/orders", "").has("[messages,messages_prepared]", "[3,0]")
}

func TestACheckQueueNeedsTheRightToWrite(t *testing.T) {
	n := start(t, broker.Config{})
	app := n.member("app", `^(amq\.topic|own)$`, "")
	app.publishTo("amq.topic", "k", `"headers":{"x-prepare":"1","x-check-queue":"other"}`).is(401).mentions("other")
	app.publishTo("amq.topic", "k", `"headers":{"x-prepare":"1","x-check-queue":"own"}`).is(200).has("routed", "false")
	app.publishTo("amq.warren.commit", "1", "").is(200)
}

func TestInvalidValuesOfOrderPreparationAndThePastAreRefusedByName(t *testing.T) {
	n := start(t, broker.Config{})
	n.declare("past", `"x-retain":"1h"`)
	n.declare("plain", "")
	const (
		declare, policy = "PUT /api/queues/%2F/new", "PUT /api/policies/%2F/new"
		publish, decide = "POST /api/exchanges/%2F/amq.default/publish", "POST /api/prepared/%2F"
		rewind          = "POST /api/queues/%2F/past/rewind"
	)
	long := strings.Repeat("x", 256)
	headers := func(table string) string {
		return `{"routing_key":"past","payload":"","properties":{"headers":{` + table + `}}}`
	}
	for _, c := range []struct{ request, body, name string }{
		{declare, `{"durable":true,"arguments":{"x-ordered-by":"header:"}}`, "x-ordered-by"},
		{declare, `{"durable":true,"arguments":{"x-retain":"soon"}}`, "x-retain"},
		{declare, `{"durable":true,"arguments":{"x-retain-bytes":1000}}`, "x-retain-bytes"},
		{policy, `{"pattern":"","definition":{"ordered-by":"body"}}`, "ordered-by"},
		{policy, `{"pattern":"","definition":{"retain":-1}}`, "retain"},
		{policy, `{"pattern":"","definition":{"retain":"1h","retain-bytes":0}}`, "retain-bytes"},
		{publish, headers(`"x-prepare":""`), "x-prepare"},
		{publish, headers(`"x-prepare":"` + long + `"`), "x-prepare"},
		{publish, headers(`"x-prepare":"1","x-check-after":-1`), "x-check-after"},
		{publish, headers(`"x-prepare":"1","x-check-queue":7`), "x-check-queue"},
		{decide, `{"decision":"commit"}`, "'id'"},
		{decide, `{"id":"` + long + `","decision":"commit"}`, "id is longer"},
		{decide, `{"id_base64":"!","decision":"commit"}`, "id_base64"},
		{decide, `{"id":"1","decision":"abort"}`, "decision"},
		{"GET /api/prepared/%2F?limit=1001", "", "limit"},
		{"GET /api/prepared/%2F?offset=-1", "", "offset"},
		{"GET /api/queues/%2F/past/keys?limit=x", "", "limit"},
		{"GET /api/trace/%2F", "", "message_id"},
		{"GET /api/trace/%2F?message_id=a&correlation_id=b", "", "either"},
		{"GET /api/trace/%2F?correlation_id=" + long, "", "correlation_id"},
		{rewind, `{}`, "'since'"},
		{rewind, `{"since":"yesterday"}`, "since must be"},
		{rewind, `{"since":1767225600}`, "since must be"},
		{rewind, `{"since":-1}`, "since must be"},
		{rewind, `{"since":0,"until":1767225600000000}`, "until must be"},
		{rewind, `{"since":2,"until":1}`, "until is before since"},
		{rewind, `{"since":0,"message_id":"` + long + `"}`, "message_id"},
		{rewind, `{"since":0,"dry_run":"yes"}`, "dry_run"},
		{rewind, `{"since":0,"dryrun":true}`, "dryrun"},
		{rewind + "?dry_run=true", `{"since":0}`, "dry_run"},
		{"POST /api/queues/%2F/plain/rewind", `{"since":0}`, "x-retain"},
		{"POST /api/queues/%2F/past/action", `{"verb":"rewind","all":true}`, "/rewind"},
		{"POST /api/queues/%2F/past/action", `{"verb":"discard","all":true,"states":["prepared"]}`, "only ready"},
	} {
		n.guest.do(c.request, c.body).is(400).mentions(c.name)
	}
	n.guest.do("GET /api/queues", "").has("#.[name,messages,messages_prepared]", `[["past",0,0],["plain",0,0]]`)
	n.guest.do("GET /api/queues/%2F/past/action", "").has("number", "0")
	n.guest.do("GET /api/policies", "").has("@this", "[]")
	n.guest.do("GET /api/arguments", "").
		has(`[queue.#(name%"x-retain*")#.name,policy.#(name%"retain*")#.name]`, `[["x-retain","x-retain-bytes"],["retain","retain-bytes"]]`).
		has(`policy.#(name=="ordered-by").allowed`, `"routing-key, correlation-id, group-id or header:NAME"`)
}
