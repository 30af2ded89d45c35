package admin_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math"
	"mime/multipart"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/broker"
)

func (n *node) channel(t *testing.T, name string) *amqp.Channel {
	conn, err := amqp.DialConfig("amqp://guest:guest@"+n.AMQPAddr(), amqp.Config{Properties: amqp.Table{"connection_name": name}})
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	must(t, err)
	return ch
}

// rabbitmqadmin fails a whole command for one absent field.
func TestStrictClientsFindTheirFields(t *testing.T) {
	n := start(t, broker.Config{})
	n.operator.do("POST /api/definitions", fixture()).is(204)
	ch := n.channel(t, "test")
	_, err := ch.QueueDeclare("q", true, false, false, false, nil)
	must(t, err)
	_, err = ch.Consume("q", "", false, false, false, false, nil)
	must(t, err)
	n.guest.await("GET /api/overview", `"queue_totals":{"messages"`) // a depth is unknown until its queue's first election
	for path, fields := range map[string]string{
		"overview": `cluster_name node rabbitmq_version product_name product_version erlang_version erlang_full_version statistics_db_event_queue
			message_stats object_totals.connections object_totals.channels object_totals.queues object_totals.exchanges object_totals.consumers
			queue_totals.messages queue_totals.messages_details.rate churn_rates.queue_declared listeners.0.ip_address`,
		"nodes": `name uptime run_queue processors os_pid fd_total proc_total mem_limit mem_alarm disk_free_limit disk_free_alarm rates_mode
			enabled_plugins being_drained`,
		"queues":            "name vhost type durable auto_delete exclusive arguments",
		"exchanges":         "name vhost type durable auto_delete arguments",
		"bindings":          "vhost source destination destination_type routing_key arguments",
		"users":             "name tags password_hash",
		"permissions":       "user vhost configure write read",
		"topic-permissions": "user vhost exchange write read",
		"policies":          "name vhost pattern apply-to priority definition",
		"connections":       "name node protocol user connected_at client_properties",
		"channels": `name number vhost state confirm consumer_count prefetch_count messages_unacknowledged messages_unconfirmed
			connection_details.name connection_details.peer_host connection_details.peer_port`,
		"consumers": "consumer_tag active ack_required exclusive prefetch_count arguments consumer_timeout queue.name queue.vhost",
	} {
		object := gjson.Parse(n.guest.do("GET /api/"+path, "").is(200).body)
		if object.IsArray() {
			object = object.Get("0")
		}
		for field := range strings.FieldsSeq(fields) {
			if object.Get(field).Type == gjson.Null {
				t.Errorf("%s lacks %s: %s", path, field, object.Raw)
			}
		}
	}
}

func TestPropertiesSurviveARoundTrip(t *testing.T) {
	guest := start(t, broker.Config{}).guest
	const properties = `{"content_type":"a","content_encoding":"b","headers":{"n":1,"list":[1.5,"x",null],"table":{"on":true}},"delivery_mode":2,` +
		`"priority":0,"correlation_id":"c","reply_to":"d","expiration":"600000","message_id":"e","timestamp":1700000000,"type":"","user_id":"guest",` +
		`"app_id":"f","cluster_id":"g"}`
	guest.do("PUT /api/queues/%2F/q", `{"durable":true,"arguments":{"x-max-length":2,"x-overflow":"reject-publish"}}`).is(201)
	publish := func(properties string) answer {
		return guest.do("POST /api/exchanges/%2F//publish", `{"routing_key":"q","payload":"","properties":`+properties+`}`)
	}
	publish(properties).is(200)
	publish(`[]`).is(200)
	publish(`{}`).is(400).mentions("refused")
	guest.do("POST /api/queues/%2F/q/get", `{"count":"5","ackmode":"ack_requeue_true"}`).is(200).has("#.properties", "["+properties+",{}]")
	guest.do("POST /api/queues/%2F/q/get", `{"count":5,"ackmode":"ack_requeue_false"}`).is(200).has("#.redelivered", "[true,true]")
	guest.do("GET /api/queues/%2F/q", "").has("[messages,messages_refused]", "[0,1]")
}

func TestExchangesAndDropsAreCounted(t *testing.T) {
	n := start(t, broker.Config{MetricsAddr: "127.0.0.1:0"})
	for _, q := range []string{"a", "b"} {
		n.guest.do("PUT /api/queues/%2F/"+q, `{"durable":true,"arguments":{"x-max-length":1}}`).is(201)
		n.guest.do("POST /api/bindings/%2F/e/amq.direct/q/"+q, `{"routing_key":"k"}`).is(201)
	}
	for _, key := range []string{"k", "k", "typo"} {
		n.guest.do("POST /api/exchanges/%2F/amq.direct/publish", `{"routing_key":"`+key+`","payload":"m"}`).is(200)
	}
	n.guest.do("GET /api/exchanges/%2F/amq.direct", "").has("message_stats.[publish_in,publish_out,drop_unroutable]", "[3,4,1]")
	n.guest.do("GET /api/queues/%2F/a", "").has("messages_dropped", `{"maxlen":1}`)

	scraper := n.guest.as("", "")
	scraper.base = "http://" + n.MetricsAddr()
	scraper.do("GET /api/overview", "").is(404)
	scraper.await("GET /metrics", `warren_messages_dropped_total{reason="maxlen"} 2`)
	n.guest.do("DELETE /api/queues/%2F/b", "").is(204)
	scraper.do("GET /metrics", "").mentions(`warren_messages_dropped_total{reason="maxlen"} 2`).
		mentions(`warren_queue_oldest_message_age_seconds{queue="a",vhost="/"}`).
		mentions("warren_fsync_duration_seconds_count").mentions("warren_confirm_duration_seconds_count").mentions("warren_elections_won_total")
	scraper.do("GET /metrics/detailed?family=warren_queues", "").mentions(`warren_queue_messages_dropped_total{queue="a",reason="maxlen",vhost="/"} 1`)

	for _, path := range []string{"/metrics", "/metrics/per-object"} {
		problems, err := promlint.New(strings.NewReader(scraper.do("GET "+path, "").body)).Lint()
		must(t, err)
		for _, problem := range problems {
			if strings.HasPrefix(problem.Metric, "warren_") {
				t.Errorf("%s: %v", path, problem)
			}
		}
	}

	// A rate shows while there is traffic.
	for deadline := time.Now().Add(testTimeout); ; time.Sleep(100 * time.Millisecond) {
		n.guest.do("POST /api/exchanges/%2F/amq.direct/publish", `{"routing_key":"k","payload":"m"}`).is(200)
		stats := gjson.Get(n.guest.do("GET /api/exchanges/%2F/amq.direct", "").body, "message_stats")
		if stats.Get("publish_in_details.rate").Num > 0 && stats.Get("publish_out_details.rate").Num > 0 {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("no rates in %s", stats.Raw)
		}
	}
}

func TestOnlyOneConsumerIsActive(t *testing.T) {
	n := start(t, broker.Config{})
	ch := n.channel(t, "test")
	_, err := ch.QueueDeclare("q", true, false, false, false, amqp.Table{"x-single-active-consumer": true})
	must(t, err)
	for _, tag := range []string{"first", "second"} {
		_, err = ch.Consume("q", tag, false, false, false, false, nil)
		must(t, err)
	}
	n.guest.do("GET /api/consumers", "").has("#.[consumer_tag,active]", `[["first",true],["second",false]]`)
	must(t, ch.Cancel("first", false))
	n.guest.do("GET /api/queues/%2F/q", "").has("consumer_details.#.[consumer_tag,activity_status]", `[["second","single_active"]]`)
}

func TestImportsSayWhatTheyDo(t *testing.T) {
	n := start(t, broker.Config{})
	file := `{"queues":[{"name":"q","durable":true}],"policies":[{"name":"ha","pattern":"","definition":{"ha-mode":"all"}}]}`
	n.guest.do("POST /api/definitions/%2F?dry_run=true", file).is(200).has("changes.#.name", `["q"]`).has("ignored.#.name", `["ha"]`)
	n.guest.do("GET /api/queues/%2F/q", "").is(404)

	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	must(t, form.WriteField("file", file))
	must(t, form.Close())
	n.guest.stream("POST /api/definitions/%2F?report=true", &body, "Content-Type", form.FormDataContentType()).is(200).has("changes.#.name", `["q"]`)
	if !strings.Contains(n.log.String(), "ha-mode") {
		t.Error("the log does not say what was ignored")
	}

	n.guest.do("POST /api/definitions/%2F?strict=true", `{"queues":[{"name":"new"},{"name":"q","durable":false}]}`).is(400).has("conflicts.#.name", `["q"]`)
	n.guest.do("GET /api/queues/%2F/new", "").is(404)

	var bindings []string
	for i := range 1500 { // a body over the usual limit
		bindings = append(bindings, fmt.Sprintf(`{"source":"amq.direct","destination":"q","destination_type":"queue","routing_key":"%d"%700s}`, i, ""))
	}
	n.guest.do("POST /api/definitions/%2F", `{"bindings":[`+strings.Join(bindings, ",")+`]}`).is(204)
	n.guest.do("GET /api/exchanges/%2F/amq.direct/bindings/source?page=1", "").has("total_count", "1500")
}

func TestAnAlarmRefusesPublishes(t *testing.T) {
	guest := start(t, broker.Config{DiskFreeLimitBytes: math.MaxInt64}).guest
	guest.await("GET /api/health/checks/local-alarms", `"resource":"disk"`)
	guest.do("GET /api/health/checks/alarms", "").is(503).has("status", `"failed"`)
	guest.do("POST /api/exchanges/%2F/amq.topic/publish", `{"routing_key":"","payload":""}`).is(503).mentions("disk")
	guest.do("GET /metrics", "").mentions("rabbitmq_alarms_free_disk_space_watermark 1")
}

func TestHTTPS(t *testing.T) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().AddDate(0, 0, 10), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	config := broker.Config{TLSCertFile: filepath.Join(t.TempDir(), "cert.pem"), TLSKeyFile: filepath.Join(t.TempDir(), "key.pem")}
	chain := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	must(t, os.WriteFile(config.TLSCertFile, chain, 0o600))
	must(t, os.WriteFile(config.TLSKeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))

	n, roots := start(t, config), x509.NewCertPool()
	roots.AppendCertsFromPEM(chain)
	secure := n.guest
	secure.base, secure.transport = "https://"+n.HTTPSAddr(), &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	secure.do("GET /api/health/checks/protocol-listener/https,amqps", "").is(200)
	secure.do("GET /api/health/checks/certificate-expiration/1/weeks", "").is(200)
	secure.do("GET /api/health/checks/certificate-expiration/2/weeks", "").is(503).mentions("expiring")
}
