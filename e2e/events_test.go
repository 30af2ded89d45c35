//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

const eventExchange = "amq.rabbitmq.event"

// callAs calls a node's API as a user whose password is its name, and checks the status.
func callAs(e *Env, n *testcluster.Node, user, method, path, body string, status int) []byte {
	e.Helper()
	request, err := http.NewRequest(method, "http://"+n.HTTPAddr+"/api/"+path, strings.NewReader(body))
	e.Must(err)
	request.SetBasicAuth(user, user)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	e.Must(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	e.Must(err)
	e.True(response.StatusCode == status, "%s %s: got %d, want %d: %s", method, path, response.StatusCode, status, answer)
	return answer
}

func awaitLogLine(n *testcluster.Node, pattern string) {
	n.Await("it logs "+pattern, func() error {
		if !regexp.MustCompile(pattern).MatchString(n.Stderr()) {
			return fmt.Errorf("no line matches")
		}
		return nil
	})
}

// awaitEvents reads until the wanted events have come, each as "key name". Any other event fails, as does a repeat.
func awaitEvents(e *Env, events *Consumer, want ...string) map[string]Table {
	e.Helper()
	got := map[string]Table{}
	for len(got) < len(want) {
		d := events.Next()
		label := d.RoutingKey
		for _, header := range []string{"name", "destination_name", "queue", "user"} {
			if name, ok := d.Headers[header].(string); ok {
				label += " " + name
				break
			}
		}
		e.True(slices.Contains(want, label) && got[label] == nil, "got %q after %q, want %q", label, slices.Sorted(maps.Keys(got)), want)
		e.True(d.Exchange == eventExchange && len(d.Body) == 0 && !d.Timestamp.IsZero(), "%s came as %+v", label, d)
		got[label] = d.Headers
	}
	return got
}

func subscribe(e *Env, ch *Chan, keys ...string) *Consumer {
	q, err := ch.QueueDeclare("", false, false, true, false, nil)
	e.Must(err)
	for _, key := range keys {
		ch.Bind(q.Name, eventExchange, key, nil)
	}
	return ch.SubNoAck(q.Name)
}

func TestEventsArePublishedOnceForTheCluster(t *testing.T) {
	t.Parallel()
	e, c := own(t)
	events := subscribe(e, e.Conn(0).Chan(), "queue.*", "exchange.*", "binding.deleted", "user.*", "user.password.*", "permission.*", "definitions.*")
	ch := e.Conn(1).Chan()

	ch.NamedQueue("orders", nil)
	ch.NamedQueue("orders", nil)
	ch.Bind("orders", "amq.direct", "new", nil)
	ch.Pub("", "orders", "1", "2", "3")
	e.Must(Err(ch.QueuePurge("orders", false)))
	ch.Pub("", "orders", "4")
	e.Must(Err(e.Conn(2).Chan().QueueDelete("orders", false, false, false)))
	got := awaitEvents(e, events, "queue.created orders", "queue.purged orders", "queue.deleted orders", "binding.deleted orders")
	purged, deleted := got["queue.purged orders"], got["queue.deleted orders"]
	e.Equal("the purge", fmt.Sprintln(purged["vhost"], purged["messages"], purged["user_who_performed_action"]), "/ 3 guest\n")
	e.Equal("the delete", fmt.Sprintln(deleted["messages"], deleted["performed_via"], deleted["performed_on"]), "1 amqp "+c.Nodes[2].Name+"\n")
	e.Equal("the binding's key", got["binding.deleted orders"]["routing_key"], "new")

	// What goes by itself: an exclusive queue with its binding and its auto-delete exchange, an auto-delete queue, and one that expires.
	leaver := e.Conn(2)
	temporary := leaver.Chan()
	e.Must(Err(temporary.QueueDeclare("mine", false, false, true, false, nil)))
	e.Must(temporary.ExchangeDeclare("passing", "fanout", false, true, false, false, nil))
	temporary.Bind("mine", "passing", "", nil)
	e.Must(Err(temporary.QueueDeclare("shared", true, true, false, false, nil)))
	temporary.SubNoAck("shared")
	ch.NamedQueue("brief", Table{"x-expires": 100})
	e.Must(leaver.Close())
	got = awaitEvents(e, events, "queue.created mine", "exchange.created passing", "queue.created shared", "queue.created brief",
		"queue.deleted mine", "binding.deleted mine", "exchange.deleted passing", "queue.deleted shared", "queue.deleted brief")
	e.Equal("who deletes an expired queue", got["queue.deleted brief"]["user_who_performed_action"], "rmq-internal")

	callAs(e, c.Nodes[1], "guest", "POST", "definitions", `{"users": [{"name": "app", "password": "app", "tags": "monitoring"}],
		"permissions": [{"user": "app", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}],
		"queues": [{"name": "imported", "vhost": "/"}]}`, 204)
	awaitEvents(e, events, "definitions.imported", "user.created app", "permission.created app", "queue.created imported")

	// Full permissions and the tag monitoring do not show a user what happens in other vhosts, nor let it forge events.
	app := e.ConnAs(1, "app", "app", "/")
	spy, forger := app.Chan(), app.Chan()
	spy.Fails(spy.QueueBind("imported", "#", eventExchange, false, nil), 403, "needs the tag administrator")
	forger.Fails(forger.ExchangeBind(eventExchange, "#", "amq.topic", false, nil), 403, "needs the tag administrator")

	succeeds(t, order(t, c.Nodes[2], "change_password", "app", "s3cret"))
	changed := awaitEvents(e, events, "user.password.changed app")["user.password.changed app"]
	e.Equal("the headers of a new password", slices.Sorted(maps.Keys(changed)),
		[]string{"name", "performed_on", "performed_via", "timestamp_in_ms", "user_who_performed_action"})

	// A restart replays the metadata's log, which must publish nothing again.
	c.Nodes[1].Kill()
	c.Nodes[1].Start()
	e.Conn(1).Chan().NamedQueue("last", nil)
	awaitEvents(e, events, "queue.created last")
}

func TestEventsOfClientsAndWhatAFullQueueRefuses(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	e, n := On(t, c.URLs()), c.Nodes[0]
	ch := e.Conn(0).Chan()
	ch.NamedQueue("jobs", nil)
	events := subscribe(e, ch, "user.authentication.*", "connection.*", "channel.*", "consumer.*")
	e.Equal("its own consumer", events.Next().RoutingKey, "consumer.created")

	_, err := e.DialAs(0, "guest", "wrong", "/")
	e.True(err != nil, "a wrong password was accepted")
	worker := e.Conn(0)
	worker.Chan().SubNoAck("jobs")
	e.Must(worker.Close())
	for _, key := range strings.Fields(`user.authentication.failure user.authentication.success
		connection.created channel.created consumer.created consumer.deleted channel.closed connection.closed`) {
		d := events.Next()
		e.Equal("the next event", d.RoutingKey, key)
		e.True(!strings.Contains(fmt.Sprint(d.Headers), "wrong"), "%s has the password: %v", key, d.Headers)
	}

	ch.Bind(ch.NamedQueue("full", Table{"x-max-length": 1, "x-overflow": "reject-publish"}), eventExchange, "queue.purged", nil)
	for range 5 {
		e.Must(Err(ch.QueuePurge("jobs", false)))
	}
	e.Eventually("the refused events are counted", func() bool {
		return int(n.Metric("warren_events_dropped_total")) == 5-ch.Inspect("full").Messages && ch.Inspect("full").Messages < 5
	})
}

type auditEntry struct {
	Event, Name, User, Address, Via, Node string
	Details                               struct{ Messages *int }
}

func auditTrail(e *Env, n *testcluster.Node, user, query string) (lines []string) {
	e.Helper()
	var entries []auditEntry
	e.Must(json.Unmarshal(callAs(e, n, user, "GET", "audit"+query, "", 200), &entries))
	for _, entry := range slices.Backward(entries) {
		host, _, _ := strings.Cut(entry.Address, ":")
		line := strings.Join(strings.Fields(fmt.Sprintln(entry.Event, entry.Name, "by", entry.User, host, entry.Via, "on", entry.Node)), " ")
		if entry.Details.Messages != nil {
			line += fmt.Sprint(": ", *entry.Details.Messages)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestTheLogAndTheAuditTrailSayWhoDidWhat(t *testing.T) {
	t.Parallel()
	e, c := own(t)
	first, second, third := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	ch := e.Conn(0).Chan()
	ch.Pub("", ch.NamedQueue("orders", nil), "1", "2", "3")
	e.Must(Err(ch.QueuePurge("orders", false)))
	ch.Pub("", "orders", "4", "5")
	callAs(e, second, "guest", "DELETE", "queues/%2F/orders", "", 204)
	ch.Pub("", ch.NamedQueue("mail", nil), "1")
	succeeds(t, order(t, third, "purge_queue", "mail"))
	callAs(e, second, "guest", "PUT", "users/watcher", `{"password": "watcher", "tags": "monitoring"}`, 201)
	callAs(e, second, "guest", "PUT", "users/clerk", `{"password": "clerk", "tags": "management"}`, 201)
	callAs(e, second, "guest", "POST", "nodes/"+third.Name+"/revive", "", 204)

	awaitLogLine(first, `"queue purged" vhost=/ name=orders user=guest from=127.0.0.1:\d+ via=amqp messages=3\n`)
	awaitLogLine(second, `"queue deleted" vhost=/ name=orders user=guest from=127.0.0.1:\d+ via=http .*messages=2 `)
	awaitLogLine(third, `"queue purged" vhost=/ name=mail via=ctl messages=1\n`)
	overAMQP, overHTTP := " by guest 127.0.0.1 amqp on "+first.Name, " by guest 127.0.0.1 http on "+second.Name
	want := []string{
		"queue.created orders" + overAMQP, "queue.purged orders" + overAMQP + ": 3", "queue.deleted orders" + overHTTP + ": 2",
		"queue.created mail" + overAMQP, "queue.purged mail by ctl on " + third.Name + ": 1",
		"user.created watcher" + overHTTP, "user.tags.set watcher" + overHTTP, "user.created clerk" + overHTTP, "user.tags.set clerk" + overHTTP,
		"node.revived " + third.Name + overHTTP,
	}
	e.Eventually("the trail is complete", func() bool { return len(auditTrail(e, first, "guest", "")) >= len(want) })
	// The order is by the nodes' estimates of one clock, and these changes came closer together than those agree.
	sameEntries := func(what string, got, want []string) {
		e.Helper()
		e.Equal(what, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
	}
	sameEntries("the trail", auditTrail(e, third, "guest", ""), want)
	e.Equal("a filter", auditTrail(e, third, "guest", "/%2F?event=queue&object=orders&user=guest")[:2], want[:2])
	e.Equal("the future", len(auditTrail(e, third, "guest", "?since=9999999999999")), 0)
	page := string(callAs(e, third, "guest", "GET", "audit?page=2&page_size=1&name=CLERK&columns=event", "", 200))
	e.True(strings.Contains(page, `"page_count":2`) && strings.Contains(page, `[{"event":"user.created"}]`), "the second page is %s", page)
	e.Equal("for a monitoring user without a vhost", auditTrail(e, third, "watcher", ""), want[len(want)-1:])
	callAs(e, third, "clerk", "GET", "audit", "", 401)
	e.Equal("warren ctl", succeeds(t, order(t, third, "list_audit_trail", "--event", "queue.purged", "--since", "1h", "--name", "mail",
		"--formatter", "csv", "name", "via", "details")), "name,via,details\nmail,ctl,messages=1\n")

	second.Kill()
	awaitLogLine(first, `WARN msg="a node is down or out of reach" peer=`+second.Name+` .*nodes_up=2 members=3`)
	second.Start()
	awaitLogLine(first, `"a node is back" peer=`+second.Name+` .*restarted=true`)
	third.Stop(syscall.SIGTERM)
	e.True(strings.Contains(third.Stderr(), "msg=stopping name="+third.Name+" signal=SIGTERM"), "SIGTERM is not logged")
	newcomer := c.Add("newcomer")
	third.Launch()
	newcomer.Start()
	awaitLogLine(first, `"a node has joined the cluster" peer=newcomer members=4`)
	sameEntries("the trail after a restart", auditTrail(e, second, "guest", ""), want)
	e.Equal("the trail on a new node", auditTrail(e, newcomer, "guest", ""), auditTrail(e, second, "guest", ""))
	third.AwaitReady()
	succeeds(t, order(t, first, "forget_cluster_node", "newcomer"))
	isShutOut(e, newcomer)
	awaitLogLine(second, `"a node has left the cluster" peer=newcomer members=3`)
	e.True(!strings.Contains(second.Stderr(), `joined the cluster" peer=`+first.Name), "a restart has logged an old join")
	e.Equal("the last entry", auditTrail(e, third, "guest", "?event=node.forgotten"), []string{"node.forgotten newcomer by ctl on " + first.Name})
}

func TestMigrateMovesAQueueOfEventsThatNeverRunsDry(t *testing.T) {
	m := newMigration(t)
	ch := m.from.Chan(0)
	ch.Bind(ch.NamedQueue("events", Table{"x-queue-type": "quorum"}), eventExchange, "#", nil)
	m.from.Eventually("the queue has an event", func() bool { return ch.Inspect("events").Messages > 0 })
	m.run(0, "--yes", "takes the source's events")

	target := m.to.Chan(0)
	target.NamedQueue("later", nil)
	for events := target.SubNoAck("events"); events.Next().Headers["name"] != "later"; {
	}
}
