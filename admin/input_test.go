package admin_test

import (
	"cmp"
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/broker"
)

func TestBadRequestsNameTheCause(t *testing.T) {
	guest := start(t, broker.Config{MaxMessageBytes: 1000}).guest
	guest.do("PUT /api/queues/%2F/q", "\ufeff{\"durable\": \"true\"}\r\n").is(201)
	const publish, take = "POST /api/exchanges/%2F/amq.default/publish", "POST /api/queues/%2F/q/get"
	with := func(fields string) string { return `{"routing_key":"q","payload":"",` + fields + `}` }
	for _, c := range []struct {
		request, body string
		status        int
		cause         string
	}{
		{"PUT /api/queues/%2F/x", `[1]`, 400, "JSON object"},
		{"PUT /api/queues/%2F/x", `{"durable":3}`, 400, "neither true nor false"},
		{"PUT /api/queues/%2F/x", `{} {}`, 400, "after top-level value"},
		{"PUT /api/queues/%2F/x", `{"arguments":` + strings.Repeat(`{"a":`, 200) + "1" + strings.Repeat("}", 201), 400, "nest"},
		{"PUT /api/queues/%2F/" + strings.Repeat("x", 256), `{}`, 400, "255"},
		{"PUT /api/queues/%2F//", `{}`, 400, "needs a name"},
		{"PUT /api/queues/%2F/x", `{"pad":"` + strings.Repeat("x", 1<<20) + `"}`, 413, "1048576"},
		{"PUT /api/exchanges/%2F/x", `{"type":7}`, 400, "'type'"},
		{"PUT /api/users/u", `{"password":"p"}`, 400, "'tags'"},
		{"PUT /api/permissions/%2F/guest", `{"read":".*"}`, 400, "'configure'"},
		{"PUT /api/policies/%2F/p", `{"definition":{"max-length":1}}`, 400, "'pattern'"},
		{"PUT /api/vhost-limits/%2F/max-queues", `{"value":1.5}`, 400, "not an integer"},
		{"PUT /api/vhost-limits/%2F/max-teapots", `{"value":1}`, 400, "max-teapots"},
		{"PUT /api/vhosts/v", `{"tracing":true}`, 501, "tracing"},
		{"PUT /api/parameters/shovel/%2F/s", `{}`, 400, "lacks 'value'"},
		{"PUT /api/parameters/sharding/%2F/s", `{}`, 501, "sharding"},
		{"POST /api/definitions?dry_run=yes", `{}`, 400, "dry_run"},
		{"POST /api/definitions", "{\n  \"queues\": [,", 400, "line 2"},
		{"GET /api/queues?page=1&page_size=501", "", 400, "500"},
		{"GET /api/health/checks/certificate-expiration/1/eons", "", 400, "days"},
		{"GET /api/teapots", "", 404, "no such path"},
		{publish, with(`"payload_encoding":"hex"`), 400, "hex"},
		{publish, `{"routing_key":"q","payload":"!","payload_encoding":"base64"}`, 400, "base64"},
		{publish, `{"routing_key":"q","payload":"` + strings.Repeat("x", 1001) + `"}`, 400, "1000"},
		{publish, with(`"properties":{"priority":256}`), 400, "priority"},
		{publish, with(`"properties":{"type":"` + strings.Repeat("x", 256) + `"}`), 400, "255"},
		{publish, with(`"properties":{"headers":{"h":"` + strings.Repeat("x", 128<<10) + `"}}`), 400, "frame"},
		{publish, with(`"properties":{"expiration":"soon"}`), 400, "soon"},
		{publish, with(`"properties":{"user_id":"another"}`), 400, "user_id"},
		{take, `{"count":1}`, 400, "ackmode"},
		{take, `{"count":10001,"ackmode":"ack_requeue_true"}`, 400, "10000"},
		{take, `{"count":1,"ackmode":"ack_requeue_true","truncate":-1}`, 400, "truncate"},
	} {
		if a := guest.do(c.request, c.body); a.status != c.status || !strings.Contains(cmp.Or(gjson.Get(a.body, "detail").Str, gjson.Get(a.body, "reason").Str), c.cause) {
			t.Errorf("%.60s %.60s: got %d %.300s, want %d with %q", c.request, c.body, a.status, a.body, c.status, c.cause)
		}
	}
	undeclaredLength := io.MultiReader(strings.NewReader(strings.Repeat(" ", 1<<20+1)))
	guest.stream("PUT /api/queues/%2F/x", undeclaredLength).is(413)
	guest.do("GET /api/overview", "", "X-Pad", strings.Repeat("x", 80<<10)).is(431)
	guest.do("GET /api/queues/", "").is(200).has("#.[name,messages]", `[["q",0]]`)
}

func TestChangesFromAnotherOriginAreRefused(t *testing.T) {
	guest := start(t, broker.Config{}).guest
	for _, header := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "https://example.com"}, {"Origin", "null"}} {
		guest.do("POST /api/definitions", `{"vhosts":[{"name":"v"}]}`, header...).is(403).mentions("another origin")
		if a := guest.do("GET /api/vhosts/v", "", header...).is(404); a.header.Get("Access-Control-Allow-Origin") != "" {
			t.Errorf("another origin may read: %v", a.header)
		}
	}
	guest.do("PUT /api/vhosts/v", "", "Origin", guest.base).is(201)
}

func TestOddNamesStayWholeAndHarmless(t *testing.T) {
	n := start(t, broker.Config{})
	names := []string{"/", "..", ".", "a//b/", "100%", "%2F", "a+b c", `"'\`, "<script>", "\x1b[2J\x00\x7f", "a\nlevel=ERROR forged", "订单", "\xff", "\xfe", "{vhost}"}
	for _, name := range names {
		e := url.PathEscape(name)
		n.guest.do("PUT /api/exchanges/%2F/"+e, `{"type":"fanout"}`).is(201)
		n.guest.do("PUT /api/queues/%2F/"+e, `{"durable":true}`).is(201)
		n.guest.do(fmt.Sprintf("POST /api/bindings/%%2F/e/%s/q/%[1]s", e), "").is(201)
		n.guest.do("POST /api/exchanges/%2F/"+e+"/publish", `{"routing_key":"","payload":"m"}`).is(200).has("routed", "true")
		a := n.guest.do("GET /api/queues/%2F/"+e, "").is(200).has("messages", "1")
		if got := gjson.Get(a.body, "name").Str; got != strings.ToValidUTF8(name, "\ufffd") || strings.ContainsAny(a.body, "<\x1b\n") {
			t.Errorf("%q came back as %q in %s", name, got, a.body)
		}
		n.guest.as(name, "wrong").do("GET /api/whoami", "").is(401)
	}

	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(n.guest.do("GET /metrics/per-object", "").is(200).body))
	must(t, err)
	labels := map[string]bool{}
	for _, series := range families["rabbitmq_queue_messages"].GetMetric() {
		labels[series.GetLabel()[0].GetValue()] = true
	}
	for _, name := range names {
		if utf8.ValidString(name) && !labels[name] || len(labels) != len(names) {
			t.Errorf("no series for %q among %v", name, labels)
		}
		n.guest.do("DELETE /api/queues/%2F/"+url.PathEscape(name), "").is(204)
	}
	if log := n.log.String(); strings.ContainsAny(log, "\x1b\x00") || strings.Contains(log, "\nlevel=ERROR") || strings.Contains(log, "wrong") {
		t.Errorf("the log has a name's control characters, or a password:\n%q", log)
	}
}
