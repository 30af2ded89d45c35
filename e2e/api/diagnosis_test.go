//go:build unix

package api

import (
	"net/http"
	"net/http/cookiejar"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t testing.TB, n *testcluster.Node, name string) *amqp.Channel {
	t.Helper()
	connection, err := amqp.DialConfig(n.URL(), amqp.Config{Properties: amqp.Table{"connection_name": name}})
	must(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	channel, err := connection.Channel()
	must(t, err)
	return channel
}

// fill publishes messages whose bodies count from 0, and waits for their confirms.
func fill(t testing.TB, n *testcluster.Node, queue string, count int) {
	t.Helper()
	channel := connect(t, n, "filler")
	must(t, channel.Confirm(false))
	for i := range count {
		confirm, err := channel.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{Body: []byte(strconv.Itoa(i))})
		must(t, err)
		if (i%10_000 == 0 || i == count-1) && !confirm.Wait() {
			t.Fatalf("message %d was refused", i)
		}
	}
}

func TestAnyNodeTellsWhatHappenedOnAnother(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	asked, used, leader := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	const queue = "/api/queues/%2F/orders"
	expect(t, leader, "PUT "+queue, `{"durable":true}`, 201)
	fill(t, used, "orders", 100)
	worker := connect(t, used, "worker")
	must(t, worker.Qos(1, 0, false))
	deliveries, err := worker.Consume("orders", "slow", false, false, false, false, nil)
	must(t, err)
	<-deliveries
	mistaken := connect(t, used, "mistaken")
	must(t, mistaken.Publish("amq.topic", "lost", false, false, amqp.Publishing{}))
	if _, err := mistaken.QueueDeclare("orders", true, false, false, false, amqp.Table{"x-max-length": 5}); err == nil {
		t.Fatal("another declaration was accepted")
	}

	await(t, asked, "/api/unroutable", "0.samples.#.[routing_key,node,publisher.client_name]", `[["lost","node1","mistaken"]]`)
	await(t, asked, "/api/errors", "#.[code,node,client.client_name,differences.0.name]", `[[406,"node1","mistaken","x-max-length"]]`)
	await(t, asked, queue+"/messages?offset=98", "messages.#.payload", `["99"]`)
	await(t, asked, queue+"/messages?state=unacked", "messages.#.[payload,holder.node,holder.consumer_tag]", `[["0","node1","slow"]]`)
	await(t, asked, queue+"/diagnosis", "findings.#.cause", `["prefetch"]`)
	await(t, asked, "/api/replication/nodes", "#.[safe_to_stop,leaders,replicas]", "[[true,0,1],[true,0,1],[true,1,1]]")
	await(t, asked, queue+"?lengths_age=60", "messages_details.samples.0.sample", "100")
	await(t, asked, "/api/overview?lengths_age=60&msg_rates_age=60",
		"[queue_totals.messages_details.samples.0.sample,message_stats.publish_details.samples.0.sample,message_stats.publish_details.samples.#]", "[100,101,13]")
	checkOneLoginServesAll(t, c)

	// The target takes only ten, so the move is under way when the leader dies.
	const target = "/api/queues/%2F/archive"
	expect(t, asked, "PUT /api/policies/%2F/small", `{"pattern":"^archive$","definition":{"max-length":10,"overflow":"reject-publish"}}`, 201)
	expect(t, asked, "PUT "+target, `{"durable":true}`, 201)
	expect(t, asked, "POST "+queue+"/action", `{"verb":"move","target":"archive","all":true}`, 202)
	await(t, asked, target+"/diagnosis", "findings.#.cause", `["no_consumer","full"]`)
	leader.Kill()
	expect(t, asked, "DELETE /api/policies/%2F/small", "", 204)
	await(t, asked, queue+"/action", "[total,done,running]", "[99,99,false]")
	await(t, asked, target+"/messages?limit=100", "[messages.#,messages.0.payload,messages.98.payload]", `[99,"1","99"]`)
	await(t, asked, "/api/replication/nodes", "#.[running,safe_to_stop,critical_count]", "[[true,false,2],[true,false,2],[false,true,0]]")
	await(t, asked, "/api/replication/queues?degraded=true", "#.[name,spare]", `[["archive",0],["orders",0]]`)
}

// checkOneLoginServesAll counts on the nodes sharing a host, and so their cookies.
func checkOneLoginServesAll(t *testing.T, c *testcluster.Cluster) {
	jar, err := cookiejar.New(nil)
	must(t, err)
	send := func(client *http.Client, n *testcluster.Node, line string, status int) {
		t.Helper()
		method, path, _ := strings.Cut(line, " ")
		r, err := http.NewRequest(method, "http://"+n.HTTPAddr+path, strings.NewReader(`{"username":"guest","password":"guest"}`))
		must(t, err)
		for _, cookie := range jar.Cookies(r.URL) {
			r.AddCookie(cookie)
		}
		response, err := client.Do(r)
		must(t, err)
		_ = response.Body.Close()
		if response.StatusCode != status {
			t.Fatalf("%s on %s: status %d, want %d", line, n.Name, response.StatusCode, status)
		}
	}
	send(&http.Client{Jar: jar}, c.Nodes[0], "POST /api/login", 200)
	// This client keeps sending the cookie after it is told to drop it.
	thief := new(http.Client)
	send(thief, c.Nodes[1], "GET /api/whoami", 200)
	send(thief, c.Nodes[1], "POST /api/logout", 204)
	send(thief, c.Nodes[2], "GET /api/whoami", 401)
}
