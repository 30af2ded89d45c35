//go:build unix

package e2e

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

const (
	commitExchange   = "amq.warren.commit"
	rollbackExchange = "amq.warren.rollback"
)

// preparedAs is a message under an ID, with further headers.
func preparedAs(id any, headers Table) Msg {
	all := Table{"x-prepare": id}
	maps.Copy(all, headers)
	return Msg{Headers: all}
}

// refusesPublish checks that a message closes a new channel of the connection.
func refusesPublish(conn *Conn, exchange, key string, m Msg, code int, texts ...string) {
	ch := conn.Chan()
	ch.Fails(ch.Publish(exchange, key, false, false, m), code, texts...)
}

// holdsNow is Holds for a queue whose messages must be there already.
func holdsNow(e *Env, ch *Chan, q string, bodies ...string) {
	e.Helper()
	e.Equal("ready messages", ch.Inspect(q).Messages, len(bodies))
	ch.Holds(q, bodies...)
}

func TestPreparedMessages(t *testing.T) {
	e := New(t)
	e.Case("a commit on any node shows them in all their queues, in its own place", func(e *Env) {
		ch, id := e.Chan(0), rand.Text()
		x := ch.Exchange("fanout", nil)
		first, second := ch.BoundQueue(x, "", nil), e.Chan(1).BoundQueue(x, "", nil)
		ch.Send(x, "", "1", preparedAs(id, Table{"x-check-after": 90_000, "x-check-queue": "checks", "own": "kept"}))
		ch.Send(x, "", "2", preparedAs(id, nil))
		ch.Pub("", first, "plain")
		holdsNow(e, ch, second)
		e.Chan(2).Pub(commitExchange, id, "")
		holdsNow(e, ch, second, "1", "2")
		headers := ch.Holds(first, "plain", "1", "2")[1].Headers
		delete(headers, "x-delivery-count")
		e.Equal("headers", headers, Table{"own": "kept"})
	})
	for decision, opposite := range map[string]string{commitExchange: rollbackExchange, rollbackExchange: commitExchange} {
		e.Case("the first decision is final/"+decision, func(e *Env) {
			ch, id := e.Chan(0), rand.Text()
			q, outcome, bodies := ch.Queue(nil), "rolled back", []string(nil)
			if decision == commitExchange {
				outcome, bodies = "committed", []string{"1"}
			}
			ch.Send("", q, "1", preparedAs(id, nil))
			ch.Pub(decision, id, "", "")
			e.Chan(1).Pub(decision, id, "")
			refusesPublish(ch.Conn, opposite, id, Msg{}, 406, id, "has been "+outcome, "final")
			refusesPublish(ch.Conn, "", q, preparedAs(id, nil), 406, id, "has been "+outcome)
			refusesPublish(ch.Conn, decision, "unknown"+id, Msg{}, 404, "unknown"+id)
			holdsNow(e, ch, q, bodies...)
			e.Must(Err(ch.QueueDelete(q, false, true, false)))
		})
	}
	e.Case("an integer is an ID, and a message needs no queue", func(e *Env) {
		ch, id := e.Chan(0), time.Now().UnixNano()
		e.True(!ch.Routes("", e.Unique("none"), Table{"x-prepare": id}), "it was not returned")
		ch.Pub(commitExchange, fmt.Sprint(id), "")
	})
	e.Case("a client need not wait between its steps", func(e *Env) {
		ch, prefix := e.Chan(0), rand.Text()
		q := e.Chan(1).Queue(nil)
		var want []string
		for i, n := range Numbers(1, 30) {
			m, decision := preparedAs(prefix+n, nil), rollbackExchange
			m.Body = []byte(n)
			if i%3 > 0 {
				decision, want = commitExchange, append(want, n)
			}
			e.Must(ch.Publish("", q, false, false, m))
			e.Must(ch.Publish(decision, prefix+n, false, false, Msg{}))
		}
		ch.Pub("", q, "last") // the first in confirm mode
		holdsNow(e, ch, q, append(want, "last")...)
	})
	e.Case("its room is reserved", func(e *Env) {
		ch, id, refused := e.Chan(0), rand.Text(), rand.Text()
		x := ch.Exchange("fanout", nil)
		small, large := ch.Queue(Table{"x-max-length": 1, "x-overflow": "reject-publish"}), ch.BoundQueue(x, "", nil)
		ch.Bind(small, x, "", nil)
		ch.Send(x, "", "1", preparedAs(id, nil))
		e.True(!ch.Offer("", small, false, Text("plain")), "a message took the room of a prepared one")
		e.True(!ch.Offer(x, "", false, preparedAs(refused, nil)), "a full queue took a prepared message")
		ch.Pub(rollbackExchange, refused, "")
		ch.Pub(commitExchange, id, "")
		for _, q := range []string{small, large} {
			holdsNow(e, ch, q, "1")
			e.Must(Err(ch.QueueDelete(q, false, true, false)))
		}
	})
	e.Case("an undecided message stays", func(e *Env) {
		ch, id := e.Chan(0), rand.Text()
		q, dead := ch.DeadLettering(Table{"x-message-ttl": 0})
		expiring, autoDeleted := e.Unique("q"), e.Unique("q")
		e.Must(Err(ch.QueueDeclare(autoDeleted, true, true, false, false, nil)))
		ch.Send("", q, "1", preparedAs(id, nil))
		ch.Send("", autoDeleted, "2", preparedAs(id, nil))
		e.Must(ch.Cancel(ch.Sub(autoDeleted, nil).Tag, false))
		keeper := ch.Sub(ch.NamedQueue(expiring, Table{"x-expires": 2000}), nil)
		ch.Send("", expiring, "3", preparedAs(id, nil))
		e.Must(ch.Cancel(keeper.Tag, false))
		e.Must(Err(ch.QueuePurge(q, false)))
		other := ch.Conn.Chan()
		other.Fails(Err(other.QueueDelete(q, false, true, false)), 406, "not empty")

		clock := ch.Queue(nil)
		ch.Send("", clock, "expired by now", deliverAt(time.Now().Add(2200*time.Millisecond)))
		ch.Take(clock)
		holdsNow(e, ch, dead)
		subscribers := []*Consumer{ch.Sub(q, nil), ch.Sub(autoDeleted, nil), ch.Sub(expiring, nil)}
		ch.Pub(commitExchange, id, "")
		for i, n := range Numbers(1, 3) {
			subscribers[i].Gets(n)
		}
	})
	e.Case("a deleted queue takes its own with it", func(e *Env) {
		ch, id := e.Chan(0), rand.Text()
		deleted, kept := ch.Queue(nil), ch.Queue(nil)
		ch.Send("", deleted, "1", preparedAs(id, nil))
		ch.Send("", kept, "2", preparedAs(id, nil))
		e.Must(Err(ch.QueueDelete(deleted, false, false, false)))
		ch.NamedQueue(deleted, nil)
		ch.Pub(commitExchange, id, "")
		holdsNow(e, ch, deleted)
		holdsNow(e, ch, kept, "2")
	})
	e.Case("its delay and its key count from the commit", func(e *Env) {
		ch, id := e.Chan(0), rand.Text()
		x := ch.Exchange("x-delayed-message", Table{"x-delayed-type": "fanout"})
		delayed, unique := ch.BoundQueue(x, "", nil), ch.Queue(Table{"x-message-deduplication": true})
		ch.Send(x, "", "1", preparedAs(id, Table{"x-delay": 300}))
		ch.Send("", unique, "prepared", preparedAs(id, keyed("k").Headers))
		ch.Send("", unique, "plain", keyed("k"))
		ch.StaysEmpty(delayed)
		due := time.Now().Add(300 * time.Millisecond)
		ch.Pub(commitExchange, id, "")
		ch.Holds(delayed, "1")
		notBefore(e, "the message", due)
		holdsNow(e, ch, unique, "plain")
	})
	e.Case("checks come with back-off, to any queue", func(e *Env) {
		ch, checker, id := e.Chan(0), e.Chan(1), rand.Text()
		q, copied := ch.Queue(nil), ch.Queue(nil)
		exclusive, err := checker.QueueDeclare("", false, false, true, false, nil)
		e.Must(err)
		checks := checker.SubNoAck(exclusive.Name)
		m := preparedAs(id, Table{"x-check-after": 100, "x-check-queue": exclusive.Name, "CC": []any{copied}})
		m.MessageId = "order-1"
		due := time.Now()
		ch.Send("", q, "1", m)
		for _, wait := range []time.Duration{100 * time.Millisecond, 200 * time.Millisecond, 400 * time.Millisecond} {
			check := checks.Gets("")[0]
			due = due.Add(wait)
			notBefore(e, "a check", due)
			e.Equal("a check", []any{check.Headers["x-prepare"], check.MessageId}, []any{id, "order-1"})
		}
		checker.Pub(commitExchange, id, "")
		holdsNow(e, ch, q, "1")
		holdsNow(e, ch, copied, "1")
	})
	e.Case("a check that finds no queue is repeated", func(e *Env) {
		ch, id, checks := e.Chan(0), rand.Text(), e.Unique("q")
		q := ch.Queue(nil)
		ch.Send("", q, "1", preparedAs(id, Table{"x-check-after": 1, "x-check-queue": checks}))
		ch.StaysEmpty(q)
		e.Equal("the ID", ch.Take(ch.NamedQueue(checks, nil)).Headers["x-prepare"], id)
		ch.Pub(rollbackExchange, id, "")
	})
	e.Case("an invalid header is refused before anything is stored", func(e *Env) {
		ch, id := e.Chan(0), rand.Text()
		q := ch.Queue(nil)
		for header, values := range map[string][]any{
			"x-prepare":     {"", strings.Repeat("x", 256), true, 1.5, Table{}, nil},
			"x-check-after": {0, -1, "soon", int64(1) << 60},
			"x-check-queue": {"", 7, strings.Repeat("x", 256)},
		} {
			for _, value := range values {
				refusesPublish(ch.Conn, "", q, preparedAs(id, Table{header: value}), 406, header)
			}
		}
		refusesPublish(ch.Conn, commitExchange, id, Msg{}, 404)
		e.Must(Err(ch.QueueDelete(q, false, true, false)))
	})
	e.Case("not in tx mode", func(e *Env) {
		ch, id := e.Chan(0), rand.Text()
		q := ch.Queue(nil)
		ch.Send("", q, "1", preparedAs(id, nil))
		for exchange, key := range map[string]string{"": q, commitExchange: id, rollbackExchange: id} {
			tx := ch.Conn.Chan()
			e.Must(tx.Tx())
			tx.Fails(tx.Publish(exchange, key, false, false, preparedAs(id, nil)), 406, "tx mode")
		}
		ch.Pub(commitExchange, id, "")
		holdsNow(e, ch, q, "1")
	})
}

// addUser makes a user whose password is its name, and who may write to what matches in the default vhost.
func addUser(e *Env, node *testcluster.Node, name, write string) {
	for _, call := range [][2]string{
		{"users/" + name, fmt.Sprintf(`{"password": %q, "tags": ""}`, name)},
		{"permissions/%2F/" + name, fmt.Sprintf(`{"configure": "", "write": %q, "read": ""}`, write)},
	} {
		request, err := http.NewRequestWithContext(e.Context(), http.MethodPut, node.APIURL()+"/api/"+call[0], strings.NewReader(call[1]))
		e.Must(err)
		request.Header.Set("Content-Type", "application/json")
		response, err := http.DefaultClient.Do(request)
		e.Must(err)
		e.Must(response.Body.Close())
		e.Equal("the status of "+call[0], response.StatusCode, http.StatusCreated)
	}
}

func TestPreparedMessagesKeepTheirUserAndOutliveTheirNodes(t *testing.T) {
	t.Parallel()
	e, c := own(t)
	ch := e.Chan(0) // its node leads all, the coordinator too
	q, checks := ch.BoundQueue("amq.fanout", "", nil), ch.Queue(nil)
	for _, id := range []string{"committed", "rolled back", "after a failover", "after a restart"} {
		ch.Send("", q, id, preparedAs(id, Table{"x-check-after": 200, "x-check-queue": checks}))
	}
	ch.Pub(commitExchange, "committed", "")
	ch.Pub(rollbackExchange, "rolled back", "")

	addUser(e, c.Nodes[0], "other", `^amq\.fanout$`)
	other := e.ConnAs(1, "other", "other", "/")
	refusesPublish(other, rollbackExchange, "after a failover", Msg{}, 404, "'other'")
	refusesPublish(other, "amq.fanout", "", preparedAs("checked", Table{"x-check-queue": checks}), 403, checks)
	theirs := other.Chan()
	theirs.Send("amq.fanout", "", "theirs", preparedAs("rolled back", nil))
	theirs.Pub(commitExchange, "rolled back", "")

	decide := func(ch *Chan, id string) {
		e.Must(Err(ch.QueuePurge(checks, false)))
		e.Eventually("a check asks about "+id, func() bool {
			check, _, err := ch.Get(checks, true)
			e.Must(err)
			return check.Headers["x-prepare"] == id
		})
		ch.Pub(commitExchange, id, "")
		refusesPublish(ch.Conn, rollbackExchange, "committed", Msg{}, 406, "has been committed")
		refusesPublish(ch.Conn, commitExchange, "rolled back", Msg{}, 406, "has been rolled back")
	}
	c.Nodes[0].Kill()
	ch = e.Conn(1).Chan()
	decide(ch, "after a failover")
	ch.Send("", q, "prepared after a failover", preparedAs("new", Table{"x-check-after": 200, "x-check-queue": checks}))

	c.Nodes[1].Kill()
	c.Nodes[2].Kill()
	c.Start()
	ch = e.Chan(0)
	decide(ch, "new")
	ch.Pub(commitExchange, "after a restart", "")
	holdsNow(e, ch, q, "committed", "theirs", "after a failover", "prepared after a failover", "after a restart")
}
