package backup

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A node is a real broker in this process, with a channel in confirm mode.
type node struct {
	*amqp.Channel
	conn *amqp.Connection
	t    *testing.T
	api  *management.Client
}

func start(t *testing.T) *node {
	b, err := broker.Start(broker.Config{DataDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	must(t, b.AwaitReady(t.Context()))
	conn, err := amqp.Dial("amqp://guest:guest@" + b.AMQPAddr())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	n := &node{conn: conn, t: t}
	n.Channel, err = conn.Channel()
	must(t, err)
	must(t, n.Confirm(false))
	n.api, err = management.Remote("http://guest:guest@" + b.HTTPAddr())
	must(t, err)
	return n
}

func (n *node) declare(name string, arguments amqp.Table) string {
	q, err := n.QueueDeclare(name, true, false, false, false, arguments)
	must(n.t, err)
	return q.Name
}

func (n *node) publish(exchange, key, body string) { n.publishWith(exchange, key, body, nil) }

func (n *node) publishWith(exchange, key, body string, headers amqp.Table) {
	n.t.Helper()
	confirm, err := n.PublishWithDeferredConfirm(exchange, key, false, false, amqp.Publishing{Headers: headers, MessageId: body, Body: []byte(body)})
	must(n.t, err)
	if !confirm.Wait() {
		n.t.Fatalf("%q was nacked", body)
	}
}

// awaitDeparture returns once a queue has let go of all that was on its way to another.
func (n *node) awaitDeparture(queue string) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		page, err := management.Get[struct{ Counts map[string]int }](n.t.Context(), n.api, management.Path("queues", "/", queue, "messages"))
		must(n.t, err)
		if page.Counts["ready"]+page.Counts["unacked"]+page.Counts["forwarding"] == 0 {
			return
		}
	}
	n.t.Fatalf("%s keeps its messages", queue)
}

func (n *node) rejectFrom(queue string) {
	d, _, err := n.Get(queue, false)
	must(n.t, err)
	must(n.t, d.Reject(false))
	n.awaitDeparture(queue)
}

func (n *node) holds(queue string, want ...string) {
	n.t.Helper()
	page, err := management.Get[struct{ Messages []struct{ Payload string } }](n.t.Context(), n.api, management.Path("queues", "/", queue, "messages"))
	must(n.t, err)
	var got []string
	for _, m := range page.Messages {
		got = append(got, m.Payload)
	}
	if !slices.Equal(got, want) {
		n.t.Errorf("%s holds %q, want %q", queue, got, want)
	}
}

// restored takes a backup and restores it into a new node. Each time that the backup is about to read a queue,
// the next of that queue's steps runs.
func (n *node) restored(steps map[string][]func()) *node {
	archive, fresh := n.backup(steps), start(n.t)
	_, err := archive.Restore(n.t.Context(), fresh.api, Options{}, new(Progress))
	must(n.t, err)
	return fresh
}

func (n *node) backup(steps map[string][]func()) *Archive {
	t, forward := n.t, httputil.NewSingleHostReverseProxy(n.api.URL())
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		queue := strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, "/api/queues///"), "/backup")
		if left := steps[queue]; len(left) > 0 {
			steps[queue] = left[1:]
			left[0]()
		}
		forward.ServeHTTP(w, r)
	}))
	defer proxy.Close()
	api, err := management.Remote("http://guest:guest@" + proxy.Listener.Addr().String())
	must(t, err)
	file := filepath.Join(t.TempDir(), "backup.zip")
	_, missed, err := Take(t.Context(), api, file, false, new(Progress))
	if err != nil || missed != nil {
		t.Fatalf("the backup has missed %v, and failed with %v", missed, err)
	}

	archive, err := Open(file)
	must(t, err)
	t.Cleanup(func() { must(t, archive.Close()) })
	return archive
}

func deadLettersTo(queue string) amqp.Table {
	return amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}
}

func TestADurableServerNamedQueueComesBack(t *testing.T) {
	t.Parallel()
	old := start(t)
	name := old.declare("", nil)
	must(t, old.QueueBind(name, "key", "amq.direct", false, nil))
	old.publish("amq.direct", "key", "before")

	fresh := old.restored(nil)
	fresh.publish("amq.direct", "key", "after")
	fresh.holds(name, "before", "after")

	plain, err := management.Get[json.RawMessage](t.Context(), old.api, management.Path("definitions"))
	must(t, err)
	if strings.Contains(string(plain), name) {
		t.Errorf("an ordinary export has %s, which RabbitMQ would refuse", name)
	}
}

func TestAMessageThatChangesQueuesDuringABackupIsKept(t *testing.T) {
	t.Parallel()
	old := start(t)
	// Queues are read in the order of their names.
	old.declare("1-dead", nil)
	old.declare("2-work", deadLettersTo("1-dead"))
	old.publish("", "1-dead", "stays")
	old.publish("", "2-work", "dies")

	old.declare("3-retry", deadLettersTo("4-wait"))
	old.declare("4-wait", deadLettersTo("5-late"))
	old.declare("5-late", deadLettersTo("3-retry"))
	old.publish("", "5-late", "goes round")

	old.declare("6-source", nil)
	old.declare("7-deleted", nil)
	old.declare("8-stream", amqp.Table{"x-queue-type": "stream"})
	old.publish("", "6-source", "moves")
	old.publish("", "7-deleted", "goes with its queue")
	old.publish("", "8-stream", "first")

	fresh := old.restored(map[string][]func(){
		"2-work": {func() { old.rejectFrom("2-work") }},
		"5-late": {func() { old.rejectFrom("5-late") }},
		"6-source": {func() {
			body := fmt.Appendf(nil, `{"verb":"move","all":true,"target":%q}`, old.declare("0-new", nil))
			_, err := old.api.Do(t.Context(), management.Request{Method: http.MethodPost, Path: management.Path("queues", "/", "6-source", "action"), Body: body})
			must(t, err)
			old.awaitDeparture("6-source")
		}},
		"8-stream": {
			func() {
				_, err := old.QueueDelete("7-deleted", false, false, false)
				must(t, err)
			},
			func() { old.publish("", "8-stream", "second") },
		},
	})
	fresh.holds("1-dead", "stays", "dies")
	fresh.holds("2-work")
	fresh.holds("3-retry", "goes round")
	fresh.holds("8-stream", "first", "second")
	fresh.holds("0-new", "moves")
}

func TestADeadLetterThatEvadesEveryPassIsKept(t *testing.T) {
	t.Parallel()
	old := start(t)
	old.declare("1-wait", deadLettersTo("2-work"))
	old.declare("2-work", deadLettersTo("1-wait"))
	old.publish("", "1-wait", "goes round")

	// It leaves each queue just before that is read. In the last pass its source keeps a copy, so only its arrival shows.
	leave := func(from, to string, last bool) func() {
		return func() {
			d, _, err := old.Get(from, false)
			must(t, err)
			must(t, d.Reject(false))
			old.awaitReady(to)
			if !last {
				old.awaitDeparture(from)
			}
		}
	}
	fresh := old.restored(map[string][]func(){
		"1-wait": {leave("1-wait", "2-work", false), leave("1-wait", "2-work", false), leave("1-wait", "2-work", true)},
		"2-work": {leave("2-work", "1-wait", false), leave("2-work", "1-wait", false), leave("2-work", "1-wait", true)},
	})
	fresh.awaitReady("2-work")
	old.awaitDeparture("2-work") // the hold has ended
}

func TestWarrensOwnQueuesComeBack(t *testing.T) {
	t.Parallel()
	old := start(t)
	must(t, old.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "direct"}))
	confirm, err := old.PublishWithDeferredConfirm("later", "key", false, false, amqp.Publishing{Headers: amqp.Table{"x-delay": 1}, Body: []byte("due")})
	must(t, err)
	confirm.Wait()

	old.declare("full", amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	old.declare("deleted", deadLettersTo("full"))
	old.publish("", "full", "first")
	old.publish("", "deleted", "waits")
	d, _, err := old.Get("deleted", false)
	must(t, err)
	must(t, d.Reject(false))
	_, err = old.QueueDelete("deleted", false, false, false)
	must(t, err)

	fresh := old.restored(nil)
	must(t, fresh.QueueBind(fresh.declare("late", nil), "key", "later", false, nil))
	fresh.awaitReady("late")
	fresh.holds("late", "due")
	var bodies []string
	for range 2 {
		fresh.awaitReady("full")
		d, _, err := fresh.Get("full", true)
		must(t, err)
		bodies = append(bodies, string(d.Body))
	}
	if !slices.Contains(bodies, "waits") {
		t.Errorf("the deleted queue's dead letter is not among %q", bodies)
	}
}

func (n *node) awaitReady(queue string) {
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		q, err := n.QueueDeclarePassive(queue, true, false, false, false, nil)
		must(n.t, err)
		if q.Messages > 0 {
			return
		}
	}
	n.t.Fatalf("%s gets no message", queue)
}
