//go:build unix

package e2e

import (
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// A migration is two brokers of one node each.
type migration struct {
	*testing.T
	from, to       *Env
	source, target *testcluster.Node
}

func newMigration(t *testing.T, targetFlags ...string) migration {
	t.Parallel()
	source, target := testcluster.New(t, 1).Nodes[0], testcluster.New(t, 1).Nodes[0]
	target.Flags = targetFlags
	source.Launch()
	target.Start()
	source.AwaitReady()
	return migration{t, On(t, []string{source.URL()}), On(t, []string{target.URL()}), source, target}
}

func (m migration) start(flags ...string) *testcluster.Process {
	return warren(m.T, append([]string{"migrate", "--from", "http://guest:guest@" + m.source.HTTPAddr, "--to", "http://guest:guest@" + m.target.HTTPAddr}, flags...)...)
}

// run checks the exit status, and that each of texts is printed.
func (m migration) run(status int, flags string, texts ...string) {
	m.Helper()
	endsWith(m.from, m.start(strings.Fields(flags)...), status, texts...)
}

func endsWith(e *Env, p *testcluster.Process, status int, texts ...string) {
	e.Helper()
	got, said := p.Wait(), strings.Join(strings.Fields(p.Stdout()+p.Stderr()), " ")
	e.True(got == status, "migrate: exit status %d, want %d\n%s%s", got, status, p.Stdout(), p.Stderr())
	for _, text := range texts {
		e.True(strings.Contains(said, text), "migrate does not say %q:\n%s%s", text, p.Stdout(), p.Stderr())
	}
}

func TestMigrateKeepsAllThatAMessageHas(t *testing.T) {
	m := newMigration(t)
	newShell(t, "WARREN_DATA_DIR="+m.source.DataDir).exits(0, `
		warren ctl add_user app --pre-hashed-password "$(warren ctl hash_password s3cret)"
		warren ctl set_permissions app ".*" ".*" ".*"`)
	ch := m.from.ConnAs(0, "app", "s3cret", "/").Chan()
	x, dlx := ch.Exchange("topic", nil), ch.Exchange("direct", nil)
	dead := ch.BoundQueue(dlx, "order.paid", nil)
	orders := ch.NamedQueue("订单/%2F \x1b", Table{"x-queue-type": "quorum", "x-dead-letter-exchange": dlx})
	ch.Bind(orders, x, "order.#", nil)
	sibling := ch.BoundQueue(x, "#", nil)
	sent := Msg{
		ContentType: "text/plain", ContentEncoding: "identity", DeliveryMode: 2, Priority: 3, CorrelationId: "c", ReplyTo: "r", Expiration: "600000",
		MessageId: "m", Timestamp: time.Unix(1700000000, 0), Type: "t", UserId: "app", AppId: "a",
		Headers: Table{"small": int16(1), "nested": Table{"bytes": []byte{0}}, "CC": []any{"order.copy"}},
	}
	ch.Send(x, "order.paid", "died once", Msg{})
	m.from.Must(ch.Take(orders).Reject(false))
	ch.WaitCounts(dead, 1, 0)
	ch.Send(x, "order.paid", "whole", sent)
	ch.Holds(sibling, "died once", "whole")

	m.from.Must(Err(ch.QueueDeclare("fleeting", true, true, false, false, nil)))
	m.from.Must(Err(ch.QueueDeclare("mine", false, false, true, false, nil)))
	ch.Pub("", "fleeting", "1", "2")
	ch.Pub("", "mine", "stays")
	stream := ch.NamedQueue("log", Table{"x-queue-type": "stream"})
	ch.Pub("", stream, "1", "2")

	m.run(0, "--dry-run", "Messages: 6 to move", "1 exclusive queue", `订单/%2F \x1b`, "is a stream")
	m.run(1, "", "nothing was changed")
	m.run(1, "--yes --from-amqp "+m.target.URL(), "leads to the cluster of --to")
	m.to.Conn(0).WaitQueueGone(orders)
	m.run(1, "--yes --to-amqp "+m.source.URL(), "another broker than --to")
	m.run(0, "--yes", "Moved 6 messages", "The counts agree")
	ch.Pub("", stream, "3")
	m.run(0, "--yes", "Moved 1 message ", "Definitions: 0 changes")
	ch.Holds("mine", "stays")
	ch.WaitCounts("fleeting", 0, 0)
	ch.StaysEmpty(orders)

	ch = m.to.ConnAs(0, "app", "s3cret", "/").Chan()
	ch.StaysEmpty(sibling)
	ch.Holds("fleeting", "1", "2")
	reader := ch.Conn.Chan().Prefetch(10).Sub(stream, Table{"x-stream-offset": "first"})
	m.to.Equal("old offset", reader.Gets("1", "2", "3")[2].Headers["x-source-offset"], int64(2))
	reader.Quiet()
	m.to.Equal("cause of death", m.to.Deaths(ch.Holds(dead, "died once")[0])[0]["reason"], "rejected")
	d := ch.Take(orders)
	m.to.Equal("way in", d.Exchange+" "+d.RoutingKey, x+" order.paid")
	m.to.Equal("properties", Msg{
		ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode, Priority: d.Priority,
		CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId,
		Timestamp: d.Timestamp, Type: d.Type, UserId: d.UserId, AppId: d.AppId, Headers: d.Headers,
	}, sent)
	m.to.Must(d.Reject(false))
	ch.Holds(dead, "whole") // which only its own routing key reaches

	forged := Msg{Headers: Table{"x-restore-as": []any{x, "order.paid", 0}}}
	ch.Fails(ch.Publish("amq.warren.restore", orders, false, false, forged), amqp.AccessRefused, "administrator")
}

func TestMigrateLeavesAtTheSourceWhatWarrenCannotTake(t *testing.T) {
	m := newMigration(t, "--max-message-size", "1KiB")
	from, to := m.from.Chan(0), m.to.Chan(0)
	from.Pub("", from.NamedQueue("different", Table{"x-max-length": 5}), "1")
	to.NamedQueue("different", nil)
	from.Pub("", from.NamedQueue("bounded", Table{"x-max-length": 4, "x-delivery-limit": 0}), "1", "2", "3", "4")
	to.Pub("", to.NamedQueue("bounded", Table{"x-max-length": 4, "x-delivery-limit": 0}), "new")
	from.Pub("", from.NamedQueue("heavy", Table{"x-max-length-bytes": 4}), "11", "22")
	to.Pub("", to.NamedQueue("heavy", Table{"x-max-length-bytes": 4}), "00")
	large := strings.Repeat("x", 2*kib)
	from.Pub("", from.NamedQueue("large", nil), large, "behind")
	from.Send("", from.NamedQueue("later", nil), "1", deliverAt(time.Now().Add(time.Hour)))

	m.run(1, "--yes", "Conflicts", "queue 'different' in vhost '/'", "--skip-conflicts", "1 delayed message")
	m.run(1, "--yes --skip-conflicts", "different 0 1 0 it is in conflict", "bounded 3 1 4 the queue in Warren is at its length limit",
		"heavy 1 1 2 the queue", "large 0 2 0 a message was not taken by Warren: PRECONDITION_FAILED", "later 0 1 0", "differ for 5 queues")
	to.Holds("bounded", "new", "1", "2", "3")
	from.Holds("bounded", "4")
	to.Holds("heavy", "00", "11")
	from.Holds("heavy", "22")
	from.Holds("large", large, "behind")
	from.Holds("different", "1")
}

func TestMigrateKeepsOrderByKeyAndPreparesNothing(t *testing.T) {
	m := newMigration(t)
	from, to := m.from.Chan(0), m.to.Chan(0)
	for name, arguments := range map[string]Table{"ordered": {"x-ordered-by": "correlation-id", "x-retain": "1h", "x-retain-bytes": 1 << 20}, "plain": nil} {
		from.NamedQueue(name, arguments)
		for _, body := range []string{"a1", "a2", "b1", "a3", "b2"} {
			from.Send("", name, body, Msg{CorrelationId: body[:1]})
		}
	}
	from.NamedQueue("checks", nil)
	from.Send("", from.NamedQueue("waits", nil), "hidden", Msg{Headers: Table{"x-prepare": "id", "x-check-queue": "checks", "x-check-after": 1}})
	from.NamedQueue("held", Table{"x-ordered-by": "routing-key"})
	from.Pub("", "held", "1", "2")
	holder := from.Conn.Chan()
	head := holder.Take("held")
	m.from.Eventually("a check", func() bool { return from.Inspect("checks").Messages > 0 })
	target := newShell(t, "WARREN_DATA_DIR="+m.target.DataDir)
	target.exits(0, `warren ctl set_policy keyed '^plain$' '{"ordered-by": "correlation-id", "retain": "1h"}'`)

	m.run(1, "--yes", "has 1 prepared message", "each batch takes only one of a key", "ordered 5 0 5 ok", "plain 5 0 5 ok",
		"waits 0 1 0 the source has messages that are delayed, parked, prepared", "held 0 2 0 its messages wait for keys")
	for _, q := range []string{"ordered", "plain"} {
		for _, round := range [][]string{{"a1", "b1"}, {"a2", "b2"}, {"a3"}} {
			var last amqp.Delivery
			for _, want := range round {
				last = to.Take(q)
				m.to.Equal("the next message of "+q, string(last.Body), want)
			}
			_, found, err := to.Get(q, false)
			m.to.True(!found && err == nil, "%s has delivered two messages of one key: %v", q, err)
			m.to.Must(last.Ack(true))
		}
	}
	m.to.Equal("the header of a check that was moved", to.Take("checks").Headers["x-prepare"], "id")
	to.Conn.WaitQueueGone("amq.warren.decisions")

	from.Send("amq.warren.commit", "id", "", Msg{})
	m.from.Must(head.Ack(false))
	holder.Sync()
	m.run(0, "--yes", "retains 5 settled messages", "The counts agree")
	to.Holds("waits", "hidden")
	to.Holds("held", "2")

	newShell(t, "WARREN_DATA_DIR="+m.source.DataDir).exits(0, `warren ctl set_policy keyed '^plain$' '{"ordered-by": "header:k"}'`)
	m.run(1, "--yes --messages-only", "ordered-by is header:k at the source and correlation-id in Warren")
}

// twoWayProxy is a proxy that carries each direction of a connection by a function, and closes it when that returns.
func twoWayProxy(e *Env, broker string, up, down func(to io.Writer, from io.Reader)) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	e.Must(err)
	context.AfterFunc(e.Context(), func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", broker)
			if err != nil {
				client.Close()
				continue
			}
			go func() {
				defer server.Close()
				up(server, client)
			}()
			go func() {
				defer client.Close()
				down(client, server)
			}()
		}
	}()
	return listener.Addr().String()
}

// holdBack is a proxy that passes on only so many of a broker's bytes to each client, until it is released.
func holdBack(e *Env, broker string, bytes int64) (address string, release func()) {
	released, release := context.WithCancel(e.Context())
	return twoWayProxy(e, broker, func(server io.Writer, client io.Reader) { _, _ = io.Copy(server, client) }, func(client io.Writer, server io.Reader) {
		if _, err := io.CopyN(client, server, bytes); err == nil {
			<-released.Done()
			_, _ = io.Copy(client, server)
		}
	}), release
}

func TestMigrateGoesOnAfterAnyInterruption(t *testing.T) {
	const total = 8000
	m := newMigration(t)
	from := m.from.Chan(0)
	q := from.NamedQueue("jobs", Table{"x-queue-type": "quorum"})
	from.Pub("", q, Numbers(1, total)...)
	m.run(0, "--yes --definitions-only")
	to := m.to.Chan(0)

	// underWay returns a run that has moved something, and cannot finish until it is released. It gets the bytes for
	// so many batches, and not for twice as many.
	underWay := func(batches int64) (p *testcluster.Process, release func()) {
		address, release := holdBack(m.from, m.source.AMQPAddr, batches*120*kib)
		before, p := to.Inspect(q).Messages, m.start("--yes", "--from-amqp", "amqp://"+address)
		p.Await("messages are moved", func() error {
			if to.Inspect(q).Messages < before+50 {
				return errors.New("too few are")
			}
			return nil
		})
		return p, release
	}
	p, release := underWay(1)
	p.Signal(syscall.SIGINT)
	release()
	m.to.True(p.Wait() == 1 && strings.Contains(p.Stderr(), "interrupted"), "after Ctrl-C it said %s", p.Stderr())
	m.to.Equal("messages on both sides after Ctrl-C", from.Inspect(q).Messages+to.Inspect(q).Messages, total)

	p, release = underWay(1)
	m.target.Kill()
	release()
	m.to.True(p.Wait() == 1 && strings.Contains(p.Stderr(), "connection was lost"), "without its target it said %s", p.Stderr())
	m.target.Start()
	to = m.to.Chan(0)

	p, release = underWay(2) // the target may have all of the first already
	p.Kill()
	release()

	m.run(0, "--yes", "The counts agree")
	from.StaysEmpty(q)
	got := takeAll(to, q)
	m.to.Equal("messages", len(got), total)
	for i, d := range got {
		m.to.Equal("the next message", string(d.Body), strconv.Itoa(i+1))
	}
}
