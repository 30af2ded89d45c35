package admin_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/broker"
)

// The links here are paused or named by no policy, so that nothing connects to the hosts that they name.
const (
	remoteShovel = `{"src-uri": "amqp://app:s3cret@eu.invalid", "src-queue": "orders", "dest-uri": "amqp:///shop", "dest-queue": "orders"}`
	shovelPath   = " /api/parameters/shovel/shop/eu"
	upstreamPath = " /api/parameters/federation-upstream/shop/"
)

func value(text string) string { return `{"value": ` + text + `}` }

// startShop has a policymaker with rights in the vhost shop alone, and a paused shovel there.
func startShop(t *testing.T) (n *node, policymaker caller) {
	n = start(t, broker.Config{})
	n.operator.do("POST /api/definitions?report=true", fmt.Sprintf(`{
		"users": [{"name": "pm", "password_hash": %q, "tags": "policymaker"}], "vhosts": [{"name": "shop"}],
		"permissions": [{"user": "pm", "vhost": "shop", "configure": ".*", "write": ".*", "read": ".*"}],
		"parameters": [{"vhost": "shop", "component": "shovel", "name": "eu", "value": %s}]}`, auth.HashPassword(auth.SHA256, "pw").Hash, remoteShovel,
	)).is(200).has("paused", `[{"kind":"shovel","vhost":"shop","name":"eu"}]`)
	return n, n.guest.as("pm", "pw")
}

func TestOnlyAnExportHasALinksPassword(t *testing.T) {
	n, policymaker := startShop(t)
	listed := policymaker.do("GET"+shovelPath, "").is(200).has("value.src-uri", `"amqp://app@eu.invalid"`).has("paused", "true")
	policymaker.do("PUT"+shovelPath, listed.body).is(204)
	policymaker.do("GET"+shovelPath, "").has("paused", "true").has("creator", `"pm"`)
	n.guest.do("GET /api/definitions", "").mentions("amqp://app:s3cret@eu.invalid")
	n.guest.do("GET /api/definitions/shop", "").mentions("amqp://app:s3cret@eu.invalid")
	policymaker.do("GET /api/definitions/shop", "").is(401)

	n.guest.do("PUT"+shovelPath, strings.ReplaceAll(listed.body, "eu.invalid", "us.invalid")).is(204)
	n.guest.do("GET /api/definitions", "").mentions("amqp://app:s3cret@us.invalid")

	shown := n.guest.do("PUT"+shovelPath, value(strings.ReplaceAll(remoteShovel, "s3cret", "1/s3cret"))).is(400).mentions("percent-encoded").body
	for _, path := range []string{"parameters", "parameters/shovel", "parameters/shovel/shop", "audit"} {
		shown += n.guest.do("GET /api/"+path, "").is(200).mentions("amqp://app@us.invalid").body
	}
	if shown += n.log.String(); strings.Contains(shown, "s3cret") {
		t.Errorf("the password is in %s", shown)
	}
	policymaker.do("DELETE"+shovelPath, "").is(204)
	policymaker.do("GET"+shovelPath, "").is(404)
	policymaker.do("PUT /api/parameters/standby/shop/s", value(`{}`)).is(501)
}

func TestWhatAPolicymakerMayNotLink(t *testing.T) {
	n, policymaker := startShop(t)
	put := func(c caller, name, keys string) answer { return c.do("PUT"+upstreamPath+name, value("{"+keys+"}")) }
	put(n.guest, "home", `"uri": "amqp:///%2F"`).is(201)
	put(n.guest, "near", `"uri": "amqp://app:pw@localhost:9"`).is(201)
	put(n.guest, "tls", `"uri": "amqps://eu.invalid:5672?certfile=/c&keyfile=/k", "queue": "a"`).is(201)
	put(n.guest, "typo", `"uri": "amqp:///shpo"`).is(400).mentions("no vhost 'shpo'")
	n.guest.do("PUT /api/parameters/federation-upstream/%2F/us", value(`{"uri": "amqp://us.invalid"}`)).is(201)

	for keys, reason := range map[string]string{
		`"uri": "amqp:///%2F"`:                                "no permission in vhost '/'",
		`"uri": "amqp:///absent"`:                             "no permission in vhost 'absent'",
		`"uri": ["amqp://eu.invalid", "amqp://us.invalid"]`:   "may name us.invalid:5672",
		`"uri": "amqp://eu.invalid:15672"`:                    "may name eu.invalid:15672",
		`"uri": "amqps://eu.invalid:5672?cacertfile=/etc/ca"`: "read from the node's disk",
		`"uri": "amqp://localhost:9"`:                         "as guest",
		`"uri": "amqp://", "as-published": true`:              "as-published",
	} {
		put(policymaker, "new", keys).is(401).mentions(reason)
	}
	put(policymaker, "new", `"uri": ["amqp://me:mine@EU.invalid", "amqp://"]`).is(201)

	// Becoming the creator by a harmless edit gives no right to more.
	put(policymaker, "tls", `"uri": "amqps://eu.invalid:5672?certfile=/c&keyfile=/k", "queue": "a", "prefetch-count": 5`).is(204)
	put(policymaker, "tls", `"uri": "amqps://eu.invalid:5672?certfile=/c&keyfile=/k", "queue": "b"`).is(401)
	listed := strings.ReplaceAll(remoteShovel, ":s3cret", "")
	policymaker.do("PUT"+shovelPath, value(`{"src-prefetch-count": 5, `+listed[1:])).is(204)
	for _, edit := range [][2]string{{`"src-queue": "orders"`, `"src-queue": "payroll"`}, {`"dest-queue": "orders"`, `"dest-queue": "mine"`}, {"app@", "root@"}, {"eu.invalid", "localhost:9"}} {
		policymaker.do("PUT"+shovelPath, value(strings.Replace(listed, edit[0], edit[1], 1))).is(401).mentions("give the passwords again")
	}
	policymaker.do("PUT"+shovelPath, value(strings.NewReplacer("s3cret", "mine", "orders", "payroll").Replace(remoteShovel))).is(204)

	const setPath, override = "PUT /api/parameters/federation-upstream-set/shop/s", `{"upstream": "near", "queue": "payroll"}`
	policymaker.do(setPath, value(`[`+override+`]`)).is(401).mentions("in a set")
	n.guest.do(setPath, value(`[`+override+`]`)).is(201)
	policymaker.do(setPath, value(`[`+override+`, {"upstream": "new", "max-hops": 2}]`)).is(204)
	policymaker.do(setPath+"/paused", "").is(400).mentions("runs nothing by itself")

	for _, name := range []string{"home", "near"} {
		policymaker.do("PUT"+upstreamPath+name+"/paused", "").is(204)
	}
	policymaker.do("DELETE"+upstreamPath+"home/paused", "").is(401).mentions("no permission in vhost '/'")
	policymaker.do("DELETE"+upstreamPath+"near/paused", "").is(204)
	policymaker.do("GET"+upstreamPath+"near", "").has("paused", "false").has("creator", `"pm"`)
}

func TestWhichUpstreamsAPolicymakerMayFederateWith(t *testing.T) {
	n, policymaker := startShop(t)
	for name, keys := range map[string]string{
		"far": `"uri": "amqp://app:pw@eu.invalid"`, "home": `"uri": "amqp:///%2F"`, "raw": `"uri": "amqp://", "as-published": true`,
	} {
		n.guest.do("PUT"+upstreamPath+name, value("{"+keys+"}")).is(201)
	}
	const policyPath, setPath, outside = "PUT /api/policies/shop/p", "PUT /api/parameters/federation-upstream-set/shop/s", "no permission in vhost '/'"
	policy := func(pattern, keys string) string {
		return `{"pattern": "` + pattern + `", "definition": {` + keys + `}}`
	}

	policymaker.do(setPath, value(`[{"upstream": "home"}]`)).is(401).mentions(outside)
	n.guest.do(setPath, value(`[{"upstream": "home"}]`)).is(201)
	policymaker.do(setPath, value(`[{"upstream": "home"}, {"upstream": "far"}]`)).is(204)
	for keys, reason := range map[string]string{
		`"federation-upstream": "home"`:       outside,
		`"federation-upstream-set": "all"`:    outside,
		`"federation-upstream-set": "s"`:      outside,
		`"federation-upstream-pattern": "^h"`: outside,
		`"federation-upstream": "raw"`:        "as-published",
	} {
		policymaker.do(policyPath, policy("^absent", keys)).is(401).mentions(reason)
		policymaker.do("PUT /api/parameters/policy/shop/p", value(policy("^absent", keys))).is(401).mentions(reason)
	}
	policymaker.do(policyPath, policy("^absent", `"federation-upstream": "far"`)).is(201)

	n.guest.do(policyPath, policy("^absent", `"federation-upstream": "home"`)).is(204)
	policymaker.do(policyPath, policy("^absent", `"federation-upstream": "home", "max-length": 5`)).is(204)
	policymaker.do(policyPath, policy("^other", `"federation-upstream": "home"`)).is(401).mentions(outside)
}
