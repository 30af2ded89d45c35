//go:build links && unix

package links

import (
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/identity"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// shovelMaxMessageBytes is the largest body that the node which runs the shovels takes.
const shovelMaxMessageBytes = 1 << 20

// TestShovels has a Warren run each case against a RabbitMQ, against another Warren, or within itself.
func TestShovels(t *testing.T) {
	t.Parallel()
	home, otherWarren := warrenSite(t, 1, testcluster.WithFlags("--max-message-size", "1MiB")), warrenSite(t, 1)
	run := func(name string, far func(t *testing.T, vhost string) *site, test func(here, there *site)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			vhost := strings.ReplaceAll(name, " ", "-")
			test(home.inVhost(t, vhost), far(t, vhost))
		})
	}
	rabbit := func(t *testing.T, _ string) *site { return rabbitSite(t) }
	for name, test := range map[string]func(here, there *site){
		"messages arrive as they were":      shovelledAsTheyWere,
		"no route waits":                    shovelWaitsForARoute,
		"a full queue loses nothing":        shovelWaitsForRoom,
		"an exchange outlasts a pause":      shovelReadsAnExchange,
		"an edit keeps what was waiting":    shovelKeepsABacklogThroughAnEdit,
		"a stream goes on where it was":     shovelResumesAStream,
		"it deletes itself":                 shovelDeletesItself,
		"amqp 1.0":                          shovelSpeaksAMQP10,
		"an oversize message waits":         shovelLeavesAnOversizeMessage,
		"a backlog beyond its memory waits": shovelHoldsALargeBacklog,
	} {
		run(name+" with RabbitMQ", rabbit, test)
		run(name+" with Warren", otherWarren.inVhost, test)
	}
	run("run by RabbitMQ", rabbit, shovelledByRabbitMQ)
	t.Run("TLS and an alarm", func(t *testing.T) { t.Parallel(); shovelWaitsOutAnAlarmOverTLS(home.inVhost(t, "tls")) })
	run("user_id", rabbit, shovelExplainsAUserID)
	t.Run("CC", func(t *testing.T) { t.Parallel(); shovelFillsOnlyItsQueue(home.inVhost(t, "cc")) })
	run("a modified message", otherWarren.inVhost, shovelKeepsItsOwnTicket)
	run("a length that a lost attempt holds", otherWarren.inVhost, shovelCountsWhatItHolds)
	run("rights", otherWarren.inVhost, shovelHasItsCreatorsRights)
	run("loops", otherWarren.inVhost, shovelDoesNotFeedItself)
}

// localURI is how a link of the site's own broker names it.
func (s *site) localURI() string { return "amqp:///" + url.PathEscape(s.Vhost) }

// putShovel defines a shovel between two URIs, with the further keys given.
func (s *site) putShovel(name, from, to string, keys Table) {
	s.Helper()
	keys["src-uri"], keys["dest-uri"], keys["reconnect-delay"] = from, to, 1
	s.putParameter("shovel", name, keys)
}

type shovelStatus struct {
	ID, Name, State, Reason string
	LagMessages             int `json:"lag_messages"`
	Failures                int
}

func (s *site) shovelStatus(name string) (status shovelStatus) {
	var all []shovelStatus
	s.get(s.path("links"), &all)
	for _, status := range all {
		if status.Name == name {
			return status
		}
	}
	return status
}

// awaitShovel waits for a state whose reason has the given words.
func (s *site) awaitShovel(name, state, words string) (status shovelStatus) {
	s.Helper()
	defer func() {
		if s.Failed() {
			s.Logf("the shovel: %+v", status)
		}
	}()
	s.await("shovel "+name+" is "+state+" with '"+words+"'", func() bool {
		status = s.shovelStatus(name)
		return status.State == state && strings.Contains(status.Reason, words)
	})
	return status
}

func (s *site) pauseShovel(name string) {
	s.Helper()
	s.put(s.path("parameters/shovel", name, "paused"), nil)
	s.awaitShovel(name, "paused", "")
}

func (s *site) startShovel(name string) {
	s.Helper()
	s.delete(s.path("parameters/shovel", name, "paused"))
}

func (s *site) queueNames() (names []string) {
	var queues []struct{ Name string }
	s.get(s.path("queues"), &queues)
	for _, q := range queues {
		names = append(names, q.Name)
	}
	return names
}

func richMessage() Msg {
	return Msg{
		ContentType: "text/plain", ContentEncoding: "utf-8", DeliveryMode: amqp.Persistent, Priority: 3, CorrelationId: "c", ReplyTo: "r",
		Expiration: "600000", MessageId: "m", Timestamp: time.Unix(1_700_000_000, 0), Type: "t", UserId: "guest", AppId: "a",
		Headers: Table{
			"short": int16(-2), "long": int64(1) << 40, "float": float32(1.5), "decimal": amqp.Decimal{Scale: 2, Value: 314}, "void": nil,
			"bytes": []byte{0, 255}, "nested": Table{"list": []any{true, "x", int32(7)}}, "time": time.Unix(5, 0),
		},
		Body: []byte(strings.Repeat("body ", 60_000)),
	}
}

func (s *site) isAsSent(d amqp.Delivery, m Msg) {
	s.Helper()
	delete(d.Headers, "x-delivery-count") // a quorum queue of RabbitMQ's adds it to a get
	s.True(string(d.Body) == string(m.Body), "the body has changed")
	m.Body = nil
	s.Equal("properties", Msg{
		ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode, Priority: d.Priority,
		CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId, Timestamp: d.Timestamp,
		Type: d.Type, UserId: d.UserId, AppId: d.AppId, Headers: d.Headers,
	}, m)
}

func shovelledAsTheyWere(here, there *site) {
	ch := here.Chan(0)
	out, back := ch.Queue(nil), ch.Queue(nil)
	here.putShovel("push", here.localURI(), there.uris()[0], Table{"src-queue": out, "dest-queue": "between", "src-protocol": "local"})
	here.putShovel("pull", there.uris()[0], here.localURI(), Table{"src-queue": "between", "dest-queue": back, "ack-mode": "no-ack"})
	here.True(ch.Offer("", out, true, richMessage()), "the publish was nacked")
	d := ch.Take(back)
	here.isAsSent(d, richMessage())
	here.Must(d.Ack(false))
	ch.Pub("", out, Numbers(1, 200)...)
	ch.Holds(back, Numbers(1, 200)...)

	here.putShovel("pull", there.uris()[0], here.localURI(), Table{
		"src-queue": "between", "dest-queue": "marked", "dest-add-forward-headers": true, "dest-add-timestamp-header": true,
		"dest-publish-properties": Table{"app_id": "shovel", "delivery_mode": 2},
	})
	here.await("the new version has declared its queue", func() bool { return strings.Contains(strings.Join(here.queueNames(), " "), "marked") })
	ch.Send("", out, "marked", Msg{AppId: "mine"})
	d = ch.Take("marked")
	hop := d.Headers["x-shovelled"].([]any)[0].(Table)
	here.Equal("what was set", []any{d.AppId, d.DeliveryMode, hop["shovel-name"], hop["src-queue"]}, []any{"shovel", amqp.Persistent, "pull", "between"})
	here.True(!strings.Contains(hop["src-uri"].(string), "guest:guest"), "the header shows the password: %v", hop)
	here.True(d.Headers["x-shovelled-timestamp"].(int64) > 0, "there is no timestamp")
}

func shovelledByRabbitMQ(here, rabbit *site) {
	ch := here.Chan(0)
	out, back := ch.Queue(nil), ch.Queue(nil)
	rabbit.putShovel("pull", here.uris()[0], rabbit.localURI(), Table{"src-queue": out, "dest-queue": "between"})
	rabbit.putShovel("push", rabbit.localURI(), here.uris()[0], Table{"src-queue": "between", "dest-queue": back})
	ch.Pub("", out, Numbers(1, 200)...)
	ch.Holds(back, Numbers(1, 200)...)
	ch.WaitCounts(out, 0, 1)
}

// The source drops a message that comes back even once, so the shovel must hold on to it.
func shovelWaitsForARoute(here, there *site) {
	for _, ends := range [][2]*site{{there, here}, {here, there}} {
		from, to := ends[0].Chan(0), ends[1].Chan(0)
		source, target, exchange := from.Queue(Table{"x-delivery-limit": 0}), to.Queue(nil), here.Unique("x")
		from.Pub("", source, Numbers(1, 50)...)
		here.putShovel(source, ends[0].uris()[0], ends[1].uris()[0], Table{"src-queue": source, "dest-exchange": exchange, "dest-exchange-key": "k"})
		here.awaitShovel(source, "waiting", "no exchange '"+exchange+"'")
		here.Must(to.ExchangeDeclare(exchange, "direct", true, false, false, false, nil))
		here.awaitShovel(source, "waiting", "exchange '"+exchange+"' leads to no queue for the key 'k'")
		here.await("the lag shows", func() bool { return here.shovelStatus(source).LagMessages == 50 })
		to.Bind(target, exchange, "k", nil)
		to.Holds(target, Numbers(1, 50)...)
		here.Equal("failures", here.awaitShovel(source, "running", "").Failures, 0)
	}
}

func shovelWaitsForRoom(here, there *site) {
	from, to := here.Chan(0), there.Chan(0)
	source, target := from.Queue(nil), to.Queue(Table{"x-queue-type": "classic", "x-max-length": 20, "x-overflow": "reject-publish"})
	from.Pub("", source, Numbers(1, 300)...)
	here.putShovel("s", here.localURI(), there.uris()[0], Table{"src-queue": source, "dest-queue": target})
	here.awaitShovel("s", "waiting", "refuses a message")
	c := there.consume(target)
	there.await("all has arrived", func() bool { return len(c.received())-repeats(c.received()) == 300 })
	there.Equal("repeats", repeats(c.received()), 0)
}

func shovelHoldsALargeBacklog(here, there *site) {
	const count, bodyBytes = 90, 512 << 10
	from, to := there.Chan(0), here.Chan(0)
	source, exchange := from.Queue(Table{"x-queue-type": "classic"}), to.Exchange("fanout", nil)
	for _, number := range Numbers(1, count) {
		there.True(from.Offer("", source, true, Msg{MessageId: number, Body: make([]byte, bodyBytes)}), "the publish was nacked")
	}
	here.putShovel("s", there.uris()[0], here.localURI(), Table{"src-queue": source, "dest-exchange": exchange})
	here.awaitShovel("s", "waiting", "no route")
	here.await("the lag counts more than the shovel may hold", func() bool { return here.shovelStatus("s").LagMessages > 60 })
	target := to.BoundQueue(exchange, "", nil)
	for _, number := range Numbers(1, count) {
		d := to.Take(target)
		here.Equal("the next message", d.MessageId, number)
		here.Must(d.Ack(false))
	}
	here.Equal("failures", here.shovelStatus("s").Failures, 0)
}

func shovelLeavesAnOversizeMessage(here, there *site) {
	from, to := there.Chan(0), here.Chan(0)
	source, target := from.Queue(nil), to.Queue(nil)
	// The shovel's limit on what it reads ahead starts again with each delivery, so this is more than twice that limit.
	from.Pub("", source, "small", strings.Repeat("x", 6*shovelMaxMessageBytes))
	here.putShovel("s", there.uris()[0], here.localURI(), Table{"src-queue": source, "dest-queue": target})
	here.awaitShovel("s", "waiting", "max-message-size")
	here.pauseShovel("s")
	to.Holds(target, "small")
	here.await("the message is still at the source", func() bool {
		var q struct{ Messages int }
		there.get(there.path("queues", source), &q)
		return q.Messages == 1
	})
}

func shovelReadsAnExchange(here, there *site) {
	from, to := there.Chan(0), here.Chan(0)
	exchange, target := from.Exchange("topic", nil), to.Queue(nil)
	here.putShovel("s", there.uris()[0], here.localURI(), Table{"src-exchange": exchange, "src-exchange-key": "a.#", "dest-queue": target})
	here.awaitShovel("s", "running", "")
	here.pauseShovel("s")
	from.Pub(exchange, "b", "other")
	from.Pub(exchange, "a.b", "1", "2")
	here.startShovel("s")
	to.Holds(target, "1", "2")
	there.Equal("queues at the source", len(there.queueNames()), 1)
	here.delete(here.path("parameters/shovel", "s"))
	there.await("the shovel's queue is gone", func() bool { return len(there.queueNames()) == 0 })
}

func shovelKeepsABacklogThroughAnEdit(here, there *site) {
	from, to := there.Chan(0), here.Chan(0)
	exchange, target := from.Exchange("direct", nil), to.Queue(nil)
	readKey := func(key string) {
		here.putShovel("s", there.uris()[0], here.localURI(), Table{"src-exchange": exchange, "src-exchange-key": key, "dest-queue": target})
	}
	readKey("old")
	here.awaitShovel("s", "running", "")
	here.pauseShovel("s")
	from.Pub(exchange, "old", "1", "2")
	readKey("new")
	there.await("the old key is unbound", func() bool {
		var bindings []struct{ Source string }
		there.get(there.path("exchanges", exchange)+"/bindings/source", &bindings)
		return len(bindings) == 0
	})
	here.startShovel("s")
	there.await("the new key has its queue", func() bool { return from.Routes(exchange, "new", nil) })
	here.Must(to.Take(target).Ack(false))

	readKey("old")
	to.Holds(target, "1", "2")
	there.await("the empty queue is gone", func() bool { return len(there.queueNames()) == 1 })
}

func shovelFillsOnlyItsQueue(here *site) {
	ch := here.Chan(0)
	other, source, target := ch.Queue(nil), ch.Queue(nil), ch.Queue(nil)
	ch.Send("", other, "1", Msg{Headers: Table{"CC": []any{source}}})
	here.putShovel("s", here.localURI(), here.localURI(), Table{"src-queue": source, "dest-queue": target})
	ch.Pub("", source, "2")
	ch.Holds(target, "1", "2")
	ch.StaysEmpty(target)
}

func shovelKeepsItsOwnTicket(here, there *site) {
	from, to := there.Chan(0), here.Chan(0)
	source, target := from.Queue(nil), to.Queue(nil)
	from.Pub("", source, "1")

	ctx := here.Context()
	conn, err := amqp10.Dial(ctx, "amqp://"+there.amqpAddresses[0], &amqp10.ConnOptions{
		SASLType: amqp10.SASLTypePlain("guest", "guest"), HostName: "vhost:" + there.Vhost,
	})
	here.Must(err)
	defer conn.Close()
	session, err := conn.NewSession(ctx, nil)
	here.Must(err)
	receiver, err := session.NewReceiver(ctx, "/queues/"+url.PathEscape(source), &amqp10.ReceiverOptions{Credit: -1})
	here.Must(err)
	here.Must(receiver.IssueCredit(1))
	m, err := receiver.Receive(ctx, nil)
	here.Must(err)
	here.Must(receiver.ModifyMessage(ctx, m, &amqp10.ModifyMessageOptions{Annotations: amqp10.Annotations{"x-warren-ticket": "no ticket", "x-note": "kept"}}))
	here.Must(receiver.Close(ctx))

	here.putShovel("s", there.uris()[0], here.localURI(), Table{"src-queue": source, "dest-queue": target})
	here.Equal("headers", to.Holds(target, "1")[0].Headers, Table{"x-note": "kept"})
}

// The source has yet to notice that the shovel's last node is dead, and has no ready message.
func shovelCountsWhatItHolds(here, there *site) {
	from, to := there.Chan(0), here.Chan(0)
	source, target := from.Queue(nil), to.Queue(nil)
	here.putShovel("s", there.uris()[0], here.localURI(), Table{"src-queue": source, "dest-queue": target})
	id := here.awaitShovel("s", "running", "").ID
	here.pauseShovel("s")
	from.WaitCounts(source, 0, 0)
	from.Pub("", source, Numbers(1, 30)...)
	there.Chan(0).Sub(source, Table{"x-warren-link": id, "x-warren-attempt": 1}).Gets(Numbers(1, 30)...)

	here.putShovel("s", there.uris()[0], here.localURI(), Table{"src-queue": source, "dest-queue": target, "src-delete-after": "queue-length"})
	here.startShovel("s")
	here.await("the shovel is gone", func() bool {
		return here.try(http.MethodGet, here.path("parameters/shovel", "s"), nil, nil) == http.StatusNotFound
	})
	to.Holds(target, Numbers(1, 30)...)
}

func shovelResumesAStream(here, there *site) {
	from, to := there.Chan(0), here.Chan(0)
	source, target := from.Queue(Table{"x-queue-type": "stream"}), to.Queue(nil)
	from.Pub("", source, "1", "2")
	here.putShovel("s", there.uris()[0], here.localURI(), Table{"src-queue": source, "src-consumer-args": Table{"x-stream-offset": "first"}, "dest-queue": target})
	to.Holds(target, "1", "2")
	here.pauseShovel("s")
	from.Pub("", source, "3")
	here.startShovel("s")
	here.Equal("headers", len(to.Holds(target, "3")[0].Headers), 0)
	here.delete(here.path("parameters/shovel", "s"))
	there.await("only the stream is left", func() bool { return len(there.queueNames()) == 1 })

	here.putShovel("s", there.uris()[0], here.localURI(), Table{"src-queue": source, "src-consumer-args": Table{"x-stream-offset": "first"}, "dest-queue": target})
	to.Holds(target, "1", "2", "3")
}

func shovelDeletesItself(here, there *site) {
	from, to := there.Chan(0), here.Chan(0)
	source, target := from.Queue(nil), to.Queue(nil)
	from.Pub("", source, Numbers(1, 30)...)
	for _, step := range []struct {
		after any
		moved []string
	}{{0, nil}, {10, Numbers(1, 10)}, {"queue-length", Numbers(11, 30)}, {"queue-length", nil}} {
		here.putShovel("s", there.uris()[0], here.localURI(), Table{"src-queue": source, "dest-queue": target, "src-delete-after": step.after})
		here.await("the shovel is gone", func() bool {
			return here.try(http.MethodGet, here.path("parameters/shovel", "s"), nil, nil) == http.StatusNotFound
		})
		to.Holds(target, step.moved...)
	}
	from.WaitCounts(source, 0, 0)
}

// The messages go from 0-9-1 to 1.0, from 1.0 to 1.0, and from 1.0 to 0-9-1.
func shovelSpeaksAMQP10(here, there *site) {
	ch, far, uri := here.Chan(0), there.Chan(0), there.uris()[0]
	out, back, first, second := ch.Queue(nil), ch.Queue(nil), far.Queue(nil), far.Queue(nil)
	exchange := far.Exchange("fanout", nil)
	here.putShovel("push", here.localURI(), uri, Table{
		"src-queue": out, "dest-protocol": "amqp10", "dest-address": "/exchanges/" + exchange,
		"dest-application-properties": Table{"site": "east"}, "dest-properties": Table{"content_type": "text/plain"},
	})
	here.putShovel("across", uri, uri, Table{
		"src-protocol": "amqp10", "src-address": "/queues/" + first, "dest-protocol": "amqp10", "dest-address": "/queues/" + second,
	})
	here.putShovel("pull", uri, here.localURI(), Table{"src-protocol": "amqp10", "src-address": "/queues/" + second, "dest-queue": back})
	ch.Send("", out, "first", Msg{DeliveryMode: amqp.Persistent, MessageId: "m", Headers: Table{"n": int64(7)}})
	here.awaitShovel("push", "waiting", "no route")
	far.Bind(first, exchange, "", nil)
	d := ch.Holds(back, "first")[0]
	here.Equal("what arrived", []any{d.DeliveryMode, d.MessageId, d.ContentType, d.Headers["n"], d.Headers["site"]},
		[]any{amqp.Persistent, "m", "text/plain", int64(7), "east"})
	ch.Pub("", out, Numbers(1, 1200)...)
	c := here.consume(back)
	here.awaitDeliveries(c, 1200-len(c.received()))
	here.Equal("repeats", repeats(c.received()), 0)
}

func shovelExplainsAUserID(here, there *site) {
	from, to := here.Chan(0), there.Chan(0)
	source, target, user := from.Queue(nil), to.Queue(nil), there.Unique("shovel")
	there.put("users/"+user, Table{"password": "secret", "tags": ""})
	defer there.delete("users/" + user)
	there.put(there.path("permissions", user), Table{"configure": ".*", "write": ".*", "read": ".*"})
	from.Send("", source, "signed", Msg{UserId: "guest"})
	uri := strings.Replace(there.uris()[0], "guest:guest", user+":secret", 1)
	here.putShovel("s", here.localURI(), uri, Table{"src-queue": source, "dest-queue": target})
	here.awaitShovel("s", "waiting", "impersonator")
	here.putShovel("s", here.localURI(), uri, Table{"src-queue": source, "dest-queue": target, "dest-publish-properties": Table{"user_id": ""}})
	here.Equal("user_id", to.Holds(target, "signed")[0].UserId, "")
}

func shovelHasItsCreatorsRights(here, there *site) {
	ch := here.Chan(0)
	source, target, user := ch.NamedQueue("private", nil), ch.NamedQueue("open", nil), here.Unique("maker")
	ch.Pub("", source, "1")
	here.put("users/"+user, Table{"password": "secret", "tags": "policymaker"})
	permit := func(read string) {
		here.put(here.path("permissions", user), Table{"configure": ".*", "write": ".*", "read": read})
	}
	permit("^open$")
	define := func(to string) int {
		status, _ := here.request("http://"+user+":secret@"+here.httpAddresses[0], http.MethodPut, here.path("parameters/shovel", "s"), Table{"value": Table{
			"src-uri": here.localURI(), "src-queue": source, "dest-uri": to, "dest-queue": target, "reconnect-delay": 1,
		}})
		return status
	}
	here.True(define(there.uris()[0])/100 == 4, "a policymaker has named a new host")
	here.Equal("the status", define(here.localURI()), http.StatusCreated)
	here.awaitShovel("s", "down", "ACCESS_REFUSED")
	ch.Holds(target)
	permit(".*")
	ch.Holds(target, "1")
	here.delete("users/" + user)
	here.awaitShovel("s", "down", "can no longer log in")
	ch.Pub("", source, "2")
	ch.Holds(source, "2")
}

func shovelDoesNotFeedItself(here, there *site) {
	ch, local := here.Chan(0), here.localURI()
	source, exchange := ch.Queue(nil), ch.Exchange("fanout", nil)
	ch.Bind(source, exchange, "", nil)
	ch.Pub(exchange, "", "1")
	for _, loop := range []struct {
		to   string
		keys Table
	}{
		{local, Table{"src-queue": source, "dest-queue": source}},
		{here.uris()[0], Table{"src-queue": source, "dest-queue": source}},
		{local, Table{"src-exchange": exchange}},
		{local, Table{"src-queue": source, "dest-exchange": exchange}},
	} {
		name := here.Unique("s")
		here.putShovel(name, local, loop.to, loop.keys)
		here.awaitShovel(name, "down", "feed its own source")
		here.delete(here.path("parameters/shovel", name))
	}
	// The same names in another cluster are no loop.
	here.putShovel("s", local, there.uris()[0], Table{"src-queue": source, "dest-queue": source})
	here.awaitShovel("s", "running", "")
	there.Chan(0).Holds(source, "1")
}

func shovelWaitsOutAnAlarmOverTLS(here *site) {
	files, address := identity.NewCertificate(here.T), testcluster.ReserveAddress(here.T)
	secure := []string{"--tls-cert-file", files.CertFile, "--tls-key-file", files.KeyFile, "--amqps-addr", address, "--https-addr", testcluster.ReserveAddress(here.T)}
	there := warrenSite(here.T, 1, testcluster.WithFlags(secure...), testcluster.WithFlags("--disk-free-limit", "1000000000000000000"))
	ch, uri := here.Chan(0), "amqps://guest:guest@"+address
	source := ch.Queue(nil)
	ch.Pub("", source, Numbers(1, 20)...)
	here.putShovel("s", here.localURI(), uri, Table{"src-queue": source, "dest-queue": "far"})
	here.awaitShovel("s", "down", "unknown authority")
	here.putShovel("s", here.localURI(), uri+"?cacertfile="+url.QueryEscape(files.CAFile), Table{"src-queue": source, "dest-queue": "far"})
	here.awaitShovel("s", "waiting", "blocked its publishers")
	here.pauseShovel("s")
	ch.WaitCounts(source, 20, 0)

	node := there.cluster.Nodes[0]
	node.Stop(syscall.SIGTERM)
	node.Flags = secure
	node.Start()
	here.startShovel("s")
	here.awaitShovel("s", "running", "")
	there.Chan(0).Holds("far", Numbers(1, 20)...)
}
