//go:build links && unix

package links

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	paho "github.com/eclipse/paho.mqtt.golang"
	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func TestWhatAStandbyFollows(t *testing.T) {
	t.Parallel()
	first, second := warrenSite(t, 1, testcluster.AllProtocols), warrenSite(t, 1, testcluster.AllProtocols)
	for name, test := range map[string]func(east, west *site){
		"definitions": standbyFollowsDefinitions, "refusals": standbyRefusesClients, "states": standbyKeepsStates,
		"dead-letters": standbyLosesNoDeadLetter, "mqtt": standbyKeepsMQTTSessions, "another-site": standbyFollowsNoOtherSite,
		"events": standbyTakesOnlyTheFirstSitesEvents,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(first.inVhost(t, name), second.inVhost(t, name))
		})
	}
}

func (s *site) follow(first *site, flags ...string) {
	s.Helper()
	s.ctl(append([]string{"follow", "-p", s.Vhost, followURLs(first.httpAddresses)}, flags...)...)
	s.catchUp()
}

func (s *site) putDurableQueue(name string, arguments Table) {
	s.Helper()
	s.put(s.path("queues", name), Table{"durable": true, "arguments": arguments})
}

// awaitState waits until a queue has so many messages in a state.
func (s *site) awaitState(queue, state string, count int) {
	s.Helper()
	s.await(strconv.Itoa(count)+" of "+queue+" are "+state, func() bool {
		var page struct{ Messages []struct{} }
		return s.try(http.MethodGet, s.path("queues", queue, "messages")+"?limit=100&state="+state, nil, &page) == http.StatusOK && len(page.Messages) == count
	})
}

func standbyFollowsDefinitions(east, west *site) {
	type lists struct{ Queues, Exchanges, Bindings, Policies, Parameters []Table }
	agree := func() {
		west.Helper()
		var there, here lists
		east.get(east.path("definitions"), &there)
		west.catchUp()
		west.get(west.path("definitions"), &here)
		west.Equal("the definitions", here, there)
	}
	everything := Table{"configure": ".*", "write": ".*", "read": ".*"}
	east.put("users/shop", Table{"password": "first", "tags": "management"})
	east.put("users/chief", Table{"password": "of the east", "tags": "administrator"})
	west.put("users/chief", Table{"password": "of the west", "tags": "administrator"})
	east.put(east.path("permissions", "shop"), everything)
	east.put(east.path("permissions", "chief"), everything)
	east.put(east.path("exchanges", "x"), Table{"type": "headers", "durable": true})
	east.putDurableQueue("kept", Table{})
	east.putDurableQueue("changed", Table{"x-max-length": 5})
	east.putDurableQueue("deleted", Table{})
	east.call(http.MethodPost, east.path("bindings", "e", "x", "q", "kept"), Table{"arguments": Table{"a": 1}}, nil)
	east.call(http.MethodPost, east.path("bindings", "e", "amq.direct", "q", "kept"), Table{"routing_key": "k"}, nil)
	east.putPolicy("ttl", "queues", "^kept", Table{"message-ttl": 60_000})
	east.put(east.path("vhost-limits", "max-queues"), Table{"value": 10})
	east.putParameter("shovel", "idle", Table{"src-uri": "amqp://", "src-queue": "kept", "dest-uri": "amqp://", "dest-queue": "changed"})
	west.putDurableQueue("surplus", Table{})
	west.follow(east)
	agree()
	var shovel struct{ Paused bool }
	west.get(west.path("parameters/shovel", "idle"), &shovel)
	west.True(shovel.Paused, "the standby runs the first site's shovel")
	west.Equal("starting it there", west.try(http.MethodDelete, west.path("parameters/shovel", "idle")+"/paused", nil, nil), http.StatusConflict)
	logsIn := func(user, password string) bool {
		status, _ := west.request("http://"+url.UserPassword(user, password).String()+"@"+west.httpAddresses[0], http.MethodGet, "whoami", nil)
		return status == http.StatusOK
	}
	west.True(logsIn("shop", "first") && logsIn("chief", "of the west"), "the first site's user, or the standby's administrator, cannot log in")

	east.delete(east.path("parameters/shovel", "idle"))
	east.delete(east.path("queues", "deleted"))
	east.delete(east.path("queues", "changed"))
	east.putDurableQueue("changed", Table{"x-max-length": 7})
	east.delete(east.path("exchanges", "x"))
	east.put(east.path("exchanges", "x"), Table{"type": "topic", "durable": true})
	east.delete(east.path("bindings", "e", "amq.direct", "q", "kept", "k"))
	east.delete(east.path("policies", "ttl"))
	east.delete(east.path("vhost-limits", "max-queues"))
	east.delete("users/shop")
	east.delete("users/chief")
	agree()
	west.True(!logsIn("shop", "first") && logsIn("chief", "of the west"), "a deleted user can log in, or the standby's administrator cannot")
}

func standbyRefusesClients(east, west *site) {
	east.putDurableQueue("q", Table{})
	east.Chan(0).Pub("", "q", "one")
	early := west.Conn(0).NotifyClose(make(chan *amqp.Error, 1))
	west.follow(east)
	west.True(strings.Contains(Receive(west.Env, "the close of an earlier connection", early).Reason, "is a standby"), "it was not told why")
	_, err := west.DialAs(0, "guest", "guest", west.Vhost)
	west.True(err != nil, "AMQP lets a client in")
	_, err = west.connectMQTT("refused", nil)
	west.True(err != nil, "MQTT lets a client in")
	west.True(strings.Contains(west.answerToSTOMP(), "is a standby"), "STOMP lets a client in, or does not say why not")
	west.True(strings.Contains(fmt.Sprint(west.openAMQP10Session()), "is a standby"), "AMQP 1.0 lets a client in, or does not say why not")
	for path, method := range map[string]string{
		west.path("queues", "q", "get"): http.MethodPost, west.path("exchanges", "amq.default", "publish"): http.MethodPost,
		west.path("queues", "q", "contents"): http.MethodDelete, west.path("queues", "new"): http.MethodPut, west.path("policies", "p"): http.MethodPut,
	} {
		status, text := west.request(west.apiURL(0), method, path, Table{})
		west.True(status == http.StatusConflict && strings.Contains(string(text), "warren ctl promote"), "%s %s: %d %s", method, path, status, text)
	}
	for _, output := range []string{west.ctl("standby_status", "-p", west.Vhost), west.ctl("list_standbys", "vhost", "uris", "state", "complete")} {
		west.True(strings.Contains(output, "guest@"+east.httpAddresses[0]) && !strings.Contains(output, "guest:guest"), "the status: %s", output)
	}
	west.promote()
	west.True(west.Chan(0).Holds("q", "one")[0].Redelivered, "a consumer of the first site may have had it, and it is not flagged")
	west.Equal("a second promotion", west.try(http.MethodPost, west.path("standbys")+"/promote", nil, nil), http.StatusNotFound)
}

func (s *site) answerToSTOMP() string {
	conn, err := net.Dial("tcp", s.cluster.Listeners()[0].STOMPAddr)
	s.Must(err)
	defer conn.Close()
	s.Must(conn.SetDeadline(time.Now().Add(patience)))
	_, err = fmt.Fprintf(conn, "CONNECT\naccept-version:1.2\nhost:%s\nlogin:guest\npasscode:guest\n\n\x00", s.Vhost)
	s.Must(err)
	frame, err := bufio.NewReader(conn).ReadString(0)
	s.Must(err)
	return frame
}

func (s *site) openAMQP10Session() error {
	conn, err := amqp10.Dial(s.Context(), "amqp://guest:guest@"+s.amqpAddresses[0], &amqp10.ConnOptions{HostName: "vhost:" + s.Vhost})
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.NewSession(s.Context(), nil)
	return err
}

func standbyTakesOnlyTheFirstSitesEvents(east, west *site) {
	east.putDurableQueue("events", Table{})
	east.call(http.MethodPost, east.path("bindings", "e", "amq.rabbitmq.event", "q", "events"), Table{"routing_key": "parameter.#"}, nil)
	east.Chan(0).Pub("", "events", "before")
	west.follow(east)
	west.put("global-parameters/of-the-west", Table{"value": 1})
	west.catchUp()
	east.Chan(0).Pub("", "events", "after")
	west.catchUp()
	west.promote()
	var bodies []string
	for ch := west.Chan(0); ch.Inspect("events").Messages > 0; {
		d := ch.Take("events")
		west.True(d.Headers["name"] != "of-the-west", "it has an event of its own: %v", d.Headers)
		bodies = append(bodies, string(d.Body))
	}
	west.True(slices.Contains(bodies, "after"), "it stopped following, and has %q", bodies)
}

func standbyKeepsStates(east, west *site) {
	east.putDurableQueue("stream", Table{"x-queue-type": "stream"})
	east.putDurableQueue("parks", Table{"x-dead-letter-exchange": "nowhere"})
	east.putDurableQueue("expires", Table{"x-message-ttl": 100, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	for _, queue := range []string{"later", "prepared", "dead"} {
		east.putDurableQueue(queue, Table{})
	}
	ch := east.Chan(0)
	ch.Pub("", "stream", "0", "1")
	ch.Pub("", "parks", "rejected")
	holder := ch.Sub("expires", nil)
	ch.Pub("", "expires", "unacked")
	holder.Next()
	ch.Send("", "later", "delayed", Msg{Headers: Table{"x-deliver-at": time.Now().Add(time.Hour).UnixMilli()}})
	for _, id := range []string{"committed", "rolled back", "open"} {
		ch.Send("", "prepared", id, Msg{Headers: Table{"x-prepare": id}})
	}
	west.follow(east)
	west.awaitState("prepared", "prepared", 3)
	decide := func(s *site, id, decision string) int {
		return s.try(http.MethodPost, s.path("prepared"), Table{"user": "guest", "id": id, "decision": decision}, nil)
	}
	east.True(decide(east, "committed", "commit")/100 == 2 && decide(east, "rolled back", "rollback")/100 == 2, "the decisions were refused")
	east.Must(ch.Take("parks").Reject(false))
	ch.Pub("", "stream", "2")
	west.awaitState("parks", "parked", 1)
	west.awaitState("prepared", "prepared", 1)
	west.awaitState("later", "delayed", 1)
	west.catchUp()
	west.awaitState("expires", "ready", 1) // its TTL has long run out

	west.promote()
	ch = west.Chan(0)
	west.awaitState("dead", "ready", 1)
	west.await("the open ID can be decided", func() bool { return decide(west, "open", "commit")/100 == 2 })
	ch.Holds("prepared", "committed", "open")
	ch.Prefetch(10).Sub("stream", Table{"x-stream-offset": 1}).Gets("1", "2")
	west.put(west.path("exchanges", "nowhere"), Table{"type": "fanout", "durable": true})
	west.call(http.MethodPost, west.path("bindings", "e", "nowhere", "q", "dead"), Table{}, nil)
	west.awaitState("dead", "ready", 2)
}

// standbyLosesNoDeadLetter has messages go round between two queues faster than the standby reads them.
func standbyLosesNoDeadLetter(east, west *site) {
	const count = 40
	east.putDurableQueue("work", Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "wait"})
	east.putDurableQueue("wait", Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "work", "x-message-ttl": 30})
	ch := east.Chan(0)
	ch.Pub("", "work", Numbers(0, count)...)
	deliveries, err := ch.Consume("work", "", false, false, false, false, nil)
	east.Must(err)
	go func() {
		for d := range deliveries {
			_ = d.Reject(false) // if the channel has closed, so have the deliveries
		}
	}()
	west.follow(east)
	for range 3 {
		west.catchUp()
	}
	west.promote()
	west.awaitState("wait", "ready", 0)
	west.awaitState("wait", "forwarding", 0)
	got := west.takeAll("work")
	west.Equal("the messages that are there", len(slices.Compact(slices.Sorted(slices.Values(got)))), len(Numbers(0, count)))
}

func (s *site) connectMQTT(clientID string, take paho.MessageHandler) (paho.Client, error) {
	options := paho.NewClientOptions().AddBroker("tcp://" + s.cluster.Listeners()[0].MQTTAddr).SetClientID(clientID).SetCleanSession(false)
	client := paho.NewClient(options.SetUsername(s.Vhost + ":guest").SetPassword("guest").SetAutoReconnect(false).SetDefaultPublishHandler(take))
	s.Cleanup(func() { client.Disconnect(0) })
	return client, outcomeOf(client.Connect())
}

func outcomeOf(token paho.Token) error {
	token.Wait()
	return token.Error()
}

func standbyKeepsMQTTSessions(east, west *site) {
	sensor, err := east.connectMQTT("sensor", nil)
	east.Must(err)
	east.Must(outcomeOf(sensor.Subscribe("orders/#", 1, nil)))
	sensor.Disconnect(100)
	office, err := east.connectMQTT("office", nil)
	east.Must(err)
	east.Must(outcomeOf(office.Publish("orders/1", 1, false, "waiting")))
	east.Must(outcomeOf(office.Publish("state", 1, true, "retained")))
	west.follow(east)
	west.await("the session and the retained message follow", func() bool {
		return west.try(http.MethodGet, west.path("mqtt/sessions", "sensor"), nil, nil) == http.StatusOK &&
			west.try(http.MethodGet, west.path("mqtt/retained", "state"), nil, nil) == http.StatusOK
	})
	west.promote()
	got := make(chan string, 4)
	sensor, err = west.connectMQTT("sensor", func(_ paho.Client, m paho.Message) { got <- string(m.Payload()) })
	west.Must(err)
	west.Equal("the session's message", Receive(west.Env, "a message", got), "waiting")
	west.Must(outcomeOf(sensor.Publish("orders/2", 1, false, "still subscribed")))
	west.Equal("a later message", Receive(west.Env, "a message", got), "still subscribed")
}

func standbyFollowsNoOtherSite(east, west *site) {
	east.putDurableQueue("q", Table{})
	east.Chan(0).Pub("", "q", "the only copy")
	west.follow(east)
	east.delete(east.path("vhosts"))
	east.put(east.path("vhosts"), Table{})
	west.await("the link says what is wrong", func() bool { return strings.Contains(west.standbyStatus().Link.Reason, "made anew") })
	west.awaitState("q", "ready", 1)
	east.Equal("a read that is meant for another site", east.try(http.MethodGet, east.path("vhosts")+"/follow/definitions?site=1", nil, nil), http.StatusConflict)
	west.put(west.path("standbys"), Table{"uri": followURLs(east.httpAddresses), "discard": true})
	west.await("it follows the new vhost", func() bool {
		return west.try(http.MethodGet, west.path("queues", "q"), nil, nil) == http.StatusNotFound
	})
}
