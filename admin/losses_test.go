package admin_test

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/warrenmq/warren/broker"
)

func TestChangesAreForetoldAndGuarded(t *testing.T) {
	c := start(t, broker.Config{}).guest
	for name, scenario := range map[string]func(caller){
		"policy": foretellPolicy, "import": foretellImport, "auto-delete": foretellAutoDeletes,
		"preconditions": heedPreconditions, "limits": replaceLimits,
	} {
		t.Run(name, func(t *testing.T) {
			c := c
			c.t = t
			scenario(c)
		})
	}
}

func foretellPolicy(c caller) {
	c.do("PUT /api/vhosts/p", "").is(201)
	for _, queue := range []string{"logs.a", "logs.b", "other"} {
		c.do("PUT /api/queues/p/"+queue, `{"durable":true}`).is(201)
	}
	for range 6 {
		c.do("POST /api/exchanges/p/amq.default/publish", `{"routing_key":"logs.b","payload":"0123456789","payload_encoding":"string","properties":{}}`).is(200)
	}
	c.await("GET /api/queues/p/logs.b", `"messages_ready":6`)
	dryRun := func(definition string) answer {
		return c.do("POST /api/policies/p/short/dry-run", `{"pattern":"^logs","definition":`+definition+`}`)
	}
	dryRun(`{"max-length":2}`).is(200).has("queues.#.name", `["logs.b","logs.a"]`).has("messages_dropped", "4").
		mentions("drop 4 of its 6 messages at once. They are not dead-lettered.")
	c.do("PUT /api/exchanges/p/dead", `{"type":"fanout"}`).is(201)
	c.do("POST /api/bindings/p/e/dead/q/other", `{}`).is(201)
	dryRun(`{"max-length-bytes":35,"dead-letter-exchange":"dead"}`).mentions("drop about 3 of its 6").mentions("dead-lettered to 'dead'")
	dryRun(`{"max-length":2,"overflow":"reject-publish"}`).has("messages_dropped", "0").mentions("would refuse new ones")
	dryRun(`{"expires":60000,"message-ttl":1}`).mentions("deleted with its 6 messages").mentions("but not those that it has")
	dryRun(`{"max-lenght":2}`).is(400)
	c.do("PUT /api/policies/p/short?dry_run=true", `{"pattern":"^logs","definition":{"max-length":2}}`).is(400)
	c.do("POST /api/operator-policies/p/cap/dry-run", `{"pattern":"","apply-to":"queues","definition":{"max-length":5}}`).
		has("queue_count", "3").has("messages_dropped", "1")
	c.do("GET /api/policies/p", "").has("#", "0")

	// Behind a policy of higher priority the limit does nothing, until that is narrowed or deleted.
	c.do("PUT /api/policies/p/roomy", `{"pattern":"^logs","priority":1,"definition":{"max-length":100}}`).is(201)
	dryRun(`{"max-length":2}`).has("summary", `"Another policy outranks it for 2 queues."`)
	c.do("PUT /api/policies/p/short", `{"pattern":"^logs","definition":{"max-length":2}}`).is(201)
	for _, change := range []string{`{"pattern":"^other","priority":1,"definition":{"max-length":100}}`, `{"delete":true}`} {
		c.do("POST /api/policies/p/roomy/dry-run", change).has("queues.0.policy_after", `"short"`).has("messages_dropped", "4")
	}
	c.do("DELETE /api/policies/p/roomy", "").is(204)
	c.await("GET /api/queues/p/logs.b", `"messages_ready":2`)
}

func foretellImport(c caller) {
	c.do("POST /api/definitions", `{"vhosts":[{"name":"i"}],
		"users":[{"name":"ops","password":"s3cret","tags":["administrator","monitoring"]}],
		"permissions":[{"user":"ops","vhost":"i","configure":".*","write":".*","read":".*"}],
		"policies":[{"vhost":"i","name":"p","pattern":"a","definition":{"max-length":5,"expires":9000}}],
		"parameters":[{"vhost":"i","name":"u","component":"federation-upstream","value":{"uri":"amqp://u:s3cret@a.invalid","max-hops":2}}]}`).is(204)
	plan := c.do("POST /api/definitions?dry_run=true", `{
		"users":[{"name":"ops","password_hash":"","tags":["monitoring"]}],
		"permissions":[{"user":"ops","vhost":"i","configure":"","write":"^a","read":".*"}],
		"policies":[{"vhost":"i","name":"p","pattern":"a","definition":{"max-length":2}}],
		"parameters":[{"vhost":"i","name":"u","component":"federation-upstream","value":{"uri":"amqp://u:s3cret2@a.invalid"}}]}`).is(200).
		has("changes.0.effect", `"erases the password; erases the tag 'administrator'"`).
		has("changes.1.effect", `"erases the right to configure ('.*'); changes the right to write from '.*' to '^a'"`).
		has("changes.2.effect", `"erases expires (9000); changes max-length from 5 to 2"`).
		has("changes.3.effect", `"erases max-hops (2); replaces uri"`)
	if strings.Contains(plan.body, "s3cret") {
		c.t.Errorf("the plan shows a password: %s", plan.body)
	}
}

func foretellAutoDeletes(c caller) {
	c.do("PUT /api/vhosts/a", "").is(201)
	c.do("PUT /api/queues/a/q", `{"durable":true}`).is(201)
	for _, exchange := range []string{"inner", "outer"} {
		c.do("PUT /api/exchanges/a/"+exchange, `{"type":"direct","auto_delete":true}`).is(201)
	}
	c.do("POST /api/bindings/a/e/outer/e/inner", `{}`).is(201)
	c.do("POST /api/bindings/a/e/inner/q/q", `{"routing_key":"one"}`).is(201)
	c.do("GET /api/bindings/a/e/inner/q/q/one/auto-deletes", "").has("exchanges", `["inner","outer"]`)
	c.do("POST /api/bindings/a/e/inner/q/q", `{"routing_key":"two"}`).is(201)
	c.do("GET /api/bindings/a/e/inner/q/q/one/auto-deletes", "").has("exchanges", `[]`)
	c.do("GET /api/exchanges/a/inner/auto-deletes", "").has("exchanges", `["outer"]`)
	c.do("GET /api/queues/a/q/auto-deletes", "").has("exchanges", `["inner","outer"]`)
	c.do("GET /api/exchanges/a/outer", "").is(200)
	c.do("DELETE /api/queues/a/q", "").is(204)
	c.do("GET /api/exchanges/a/outer", "").is(404)
}

func heedPreconditions(c caller) {
	const policy = `{"pattern":"^none$","apply-to":"queues","definition":{"max-length":1}}`
	for _, object := range [][2]string{
		{"vhosts/c", `{}`}, {"users/c", `{"tags":"administrator"}`},
		{"permissions/c/c", `{"configure":"","write":"","read":""}`},
		{"topic-permissions/c/c", `{"exchange":"x","write":"","read":""}`},
		{"policies/c/p", policy}, {"operator-policies/c/p", policy}, {"global-parameters/c", `{"value":1}`},
		{"parameters/federation-upstream/c/u", `{"value":{"uri":"amqp://a.invalid"}}`},
		{"parameters/vhost-limits/c/limits", `{"value":{"max-queues":1}}`},
	} {
		put, body := "PUT /api/"+object[0], object[1]
		c.do(put, body, "If-Match", "*").is(412).mentions("does not exist")
		c.do(put, body, "If-None-Match", "*").is(201)
		c.do(put, body, "If-None-Match", "*").is(412).mentions("exists already")
		c.do(put, body, "If-Match", `"v1"`).is(412)
		c.do(put, body, "If-Match", "*").is(204)
	}

	var racers sync.WaitGroup
	var winners atomic.Int32
	for _, description := range strings.Split("abcdefgh", "") {
		racers.Go(func() {
			if c.do("PUT /api/vhosts/raced", `{"description":"`+description+`"}`, "If-None-Match", "*").status != http.StatusPreconditionFailed {
				winners.Add(1)
			}
		})
	}
	if racers.Wait(); winners.Load() != 1 {
		c.t.Errorf("%d requests passed If-None-Match, want 1", winners.Load())
	}
}

func replaceLimits(c caller) {
	c.do("PUT /api/vhosts/l", "").is(201)
	c.do("PUT /api/users/l", `{"tags":""}`).is(201)
	for path, other := range map[string]string{"/api/vhost-limits/l": "max-queues", "/api/user-limits/l": "max-channels"} {
		c.do("PUT "+path, `{"value":{"max-connections":1}}`).is(204)
		c.do("PUT "+path, `{"value":{"max-connections":2,"`+other+`":1.5}}`).is(400)
		c.do("PUT "+path, `{}`).is(400)
		c.do("GET "+path, "").has("0.value", `{"max-connections":1}`)
		c.do("PUT "+path, `{"value":{"`+other+`":3}}`).is(204)
		c.do("GET "+path, "").has("0.value", `{"`+other+`":3}`)
	}
}
