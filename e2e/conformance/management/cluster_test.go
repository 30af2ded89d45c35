//go:build unix

package management

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

var version = satisfies("a version such as 4.2.5", func(v any) bool {
	s, _ := v.(string)
	return regexp.MustCompile(`^\d+\.\d+\.\d+`).MatchString(s)
})

func TestAPIOverview(t *testing.T) {
	a := start(t)
	a.queue("q")
	a.channel().consume("q", "", 1)
	r := a.await("/overview", obj{
		"rabbitmq_version": version, "management_version": someText, "product_name": someText, "product_version": someText,
		"cluster_name": someText, "node": someText, "message_stats": obj{},
		"object_totals":  obj{"connections": positive, "channels": positive, "queues": positive, "exchanges": positive, "consumers": positive},
		"queue_totals":   obj{"messages": someNumber, "messages_ready": someNumber, "messages_unacknowledged": someNumber, "messages_details": obj{"rate": someNumber}},
		"churn_rates":    obj{"connection_created": someNumber, "connection_closed": someNumber, "channel_created": someNumber, "channel_closed": someNumber, "queue_declared": someNumber, "queue_created": someNumber, "queue_deleted": someNumber},
		"listeners":      includes(obj{"protocol": "amqp", "node": someText, "ip_address": someText, "port": positive}),
		"exchange_types": includes(named("direct", "fanout", "headers", "topic")...),
	})
	a.get("/cluster-name", 200).has(obj{"name": r.text("cluster_name")})
}

// Spring Boot's health indicator reads this one property and never calls the HTTP API.
func TestAPIVersionInServerProperties(t *testing.T) {
	must(t, version(start(t).connect(0).Properties["version"]))
}

func TestAPINodes(t *testing.T) {
	a := admin(t)
	node := obj{"name": someText, "running": true, "uptime": positive, "mem_used": positive, "mem_limit": positive, "mem_alarm": false,
		"disk_free": positive, "disk_free_limit": someNumber, "disk_free_alarm": false, "fd_total": positive, "partitions": list{}, "being_drained": false}
	all := list{}
	for range a.nodes() {
		all = append(all, node)
	}
	a.await("/nodes", all)
	name := a.get("/overview", 200).text("node")
	a.get("/nodes/"+esc(name), 200).has(node).has(obj{"name": name})
}

func TestAPIQuorumQueueLeaderAndMembers(t *testing.T) {
	a := start(t)
	a.queue("q")
	size := min(3, len(a.nodes()))
	replicas := satisfies(strconv.Itoa(size)+" nodes", func(v any) bool { l, _ := v.(list); return len(l) == size })
	r := a.await("/queues/{v}/q", obj{"type": "quorum", "state": "running", "leader": someText, "members": replicas, "online": replicas})
	r.has(obj{"node": r.text("leader"), "members": includes(r.text("leader")), "online": includes(r.at("members").(list)...)})
	nodes := a.get("/nodes", 200)
	for i := range size {
		nodes.has(includes(obj{"name": r.text("members", i)}))
	}
}

func TestAPIHealthChecksPass(t *testing.T) {
	a := start(t)
	a.queue("q")
	for _, name := range []string{"alarms", "local-alarms", "virtual-hosts", "is-in-service", "ready-to-serve-clients",
		"below-node-connection-limit", "certificate-expiration/1/days", "quorum-queues-without-elected-leaders/vhost/{v}"} {
		a.await("/health/checks/"+name, obj{"status": "ok"})
	}
	a.get("/aliveness-test/{v}", 200).has(obj{"status": "ok"})
}

func TestAPIHealthQuorumCritical(t *testing.T) {
	a := start(t)
	if len(a.nodes()) < 3 {
		t.Fatal("needs three nodes")
	}
	a.queue("safe")
	a.queue("fragile", "x-quorum-initial-group-size", 2)
	// The check covers every vhost, so only this vhost's entries are judged.
	eventually(t, func() error {
		return match("check", a.get("/health/checks/node-is-quorum-critical", 200, 503).body,
			obj{"status": "failed", "reason": someText, "queues": includes(obj{"name": "fragile", "virtual_host": a.vhost})})
	})
	a.get("/health/checks/node-is-quorum-critical", 503).has(obj{"queues": excludes(obj{"name": "safe", "virtual_host": a.vhost})})
}

func TestAPIHealthListeners(t *testing.T) {
	a := admin(t)
	overview := a.get("/overview", 200)
	var port int
	for i := 0; overview.at("listeners", i) != nil; i++ {
		if match("", overview.at("listeners", i), obj{"protocol": "amqp", "node": overview.text("node"), "port": positive}) == nil {
			port = int(overview.at("listeners", i, "port").(float64))
		}
	}
	a.get("/health/checks/port-listener/"+strconv.Itoa(port), 200).has(obj{"status": "ok", "port": port})
	a.get("/health/checks/port-listener/1", 503).has(obj{"status": "failed", "reason": someText, "missing": 1, "ports": includes(port)})
	a.get("/health/checks/protocol-listener/amqp", 200).has(obj{"status": "ok"})
	a.get("/health/checks/protocol-listener/stomp", 503).has(obj{"status": "failed", "reason": someText, "protocols": includes("amqp")})
}

func TestAPIConnectionsOfEveryNode(t *testing.T) {
	a := start(t)
	u := a.newUser("", everything)
	all := list{}
	for node := range a.nodes() {
		u.connect(node)
		all = append(all, obj{"name": someText, "node": someText, "user": u.name, "vhost": a.vhost, "state": "running", "protocol": "AMQP 0-9-1",
			"peer_host": someText, "peer_port": positive, "connected_at": positive, "ssl": false, "client_properties": obj{"connection_name": u.name}})
	}
	r := a.await("/vhosts/{v}/connections", all)
	seen := map[string]bool{}
	for i := range all {
		seen[r.text(i, "node")] = true
		a.await("/connections/"+esc(r.text(i, "name")), all[i])
		a.await("/connections", includes(obj{"name": r.text(i, "name"), "vhost": a.vhost}))
	}
	if len(seen) != len(all) {
		t.Fatalf("connections to %d nodes are listed on %v", len(all), seen)
	}
}

func TestAPIChannelsAndConsumers(t *testing.T) {
	a := start(t)
	a.queue("q")
	ch := a.channel()
	ch.send("", "q", 5)
	ch.consume("q", "worker-1", 3)
	want := obj{"name": someText, "number": 1, "vhost": a.vhost, "user": a.name, "state": someText, "confirm": true, "consumer_count": 1, "prefetch_count": 3,
		"messages_unacknowledged": 3, "messages_unconfirmed": 0, "connection_details": obj{"name": someText, "peer_host": someText, "peer_port": positive}}
	r := a.await("/vhosts/{v}/channels", list{want})
	name, connection := r.text(0, "name"), r.text(0, "connection_details", "name")
	a.await("/channels/"+esc(name), want)
	a.await("/connections/"+esc(connection)+"/channels", list{want})
	consumer := obj{"consumer_tag": "worker-1", "ack_required": true, "exclusive": false, "active": true, "prefetch_count": 3,
		"queue": obj{"name": "q", "vhost": a.vhost}, "channel_details": obj{"name": name, "number": 1, "connection_name": connection, "user": a.name}}
	a.await("/consumers/{v}", list{consumer})
	a.await("/queues/{v}/q", obj{"consumer_details": list{consumer}})
	must(t, ch.Close())
	a.await("/consumers/{v}", list{})
}

func TestAPICloseConnectionOnAnotherNode(t *testing.T) {
	a := start(t)
	closed := a.closure(1)
	name := a.await("/vhosts/{v}/connections", list{obj{"name": someText}}).text(0, "name")
	a.do("DELETE", "/connections/"+esc(name), nil, "X-Reason", "planned maintenance").is(204)
	err := receive(t, closed)
	wantCode(t, err, amqp.ConnectionForced)
	if !strings.Contains(err.Reason, "planned maintenance") {
		t.Errorf("the client was told %q", err.Reason)
	}
	a.await("/vhosts/{v}/connections", list{})
}

func TestAPICloseConnectionsOfUser(t *testing.T) {
	a := start(t)
	u := a.newUser("", everything)
	first, second, bystander := u.closure(0), u.closure(1), a.connect(0)
	want := obj{"name": someText, "node": someText, "user": u.name, "vhost": a.vhost}
	a.await("/connections/username/"+u.name, list{want, want})
	a.del("/connections/username/"+u.name, 204)
	wantCode(t, receive(t, first), amqp.ConnectionForced)
	wantCode(t, receive(t, second), amqp.ConnectionForced)
	_, err := bystander.Channel()
	must(t, err)
}
