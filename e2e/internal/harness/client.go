package harness

import (
	"errors"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Conn is a client connection.
type Conn struct {
	*amqp.Connection
	e      *Env
	socket net.Conn
	closed chan *amqp.Error
}

// DialAs makes one attempt to connect. Node numbers wrap around, so a single node serves as well.
func (e *Env) DialAs(node int, user, password, vhost string) (*Conn, error) {
	socket, err := net.DialTimeout("tcp", e.address(node), Patience)
	if err != nil {
		return nil, err
	}
	watchdog := time.AfterFunc(e.lifetime, func() { socket.Close() })
	e.Cleanup(func() { watchdog.Stop(); socket.Close() })
	conn, err := amqp.Open(socket, amqp.Config{
		SASL:  []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: password}},
		Vhost: vhost, Locale: "en_US",
	})
	if err != nil {
		return nil, err
	}
	e.Cleanup(func() { _ = conn.CloseDeadline(time.Now().Add(Patience)) })
	return &Conn{conn, e, socket, conn.NotifyClose(make(chan *amqp.Error, 1))}, nil
}

// ConnAs connects, allowing time for a new vhost, user or permission to reach the node.
func (e *Env) ConnAs(node int, user, password, vhost string) (conn *Conn) {
	e.Helper()
	var err error
	poll(func() bool {
		conn, err = e.DialAs(node, user, password, vhost)
		_, refused := errors.AsType[*amqp.Error](err)
		return !refused
	})
	e.Must(err)
	return conn
}

// Conn opens a new connection to the test's vhost.
func (e *Env) Conn(node int) *Conn {
	e.Helper()
	return e.ConnAs(node, e.Username(), e.Password(), e.Vhost)
}

// Chan opens a channel on a new connection. By convention tests declare through node 0, so a
// channel to any other node first catches up with what has been declared so far.
func (e *Env) Chan(node int) *Chan {
	e.Helper()
	c := e.Conn(node).Chan()
	if node != 0 {
		c.CatchUp()
	}
	return c
}

// Drop closes the socket without any AMQP farewell.
func (c *Conn) Drop() { c.socket.Close() }

// Chan opens a channel.
func (c *Conn) Chan() *Chan {
	c.e.Helper()
	ch, err := c.Channel()
	c.e.Must(err)
	return &Chan{
		Channel: ch, Conn: c, e: c.e,
		Returns: ch.NotifyReturn(make(chan amqp.Return, 64)),
		Cancels: ch.NotifyCancel(make(chan string, 64)),
		closed:  ch.NotifyClose(make(chan *amqp.Error, 1)),
	}
}

// Chan is a channel. The methods it adds to the client library's end the test when they fail.
type Chan struct {
	*amqp.Channel
	Conn       *Conn
	Returns    chan amqp.Return
	Cancels    chan string
	e          *Env
	closed     chan *amqp.Error
	confirming bool
}

// CatchUp makes topology changes that completed on other nodes visible on this channel's node.
// RabbitMQ nodes read topology from a local copy that may trail; a write through the node
// returns only once that copy is current.
func (c *Chan) CatchUp() {
	c.e.Helper()
	c.Exchange("fanout", nil)
}

// Sync returns once the broker has read everything sent on the channel.
func (c *Chan) Sync() {
	c.e.Helper()
	c.e.Must(c.ExchangeDeclarePassive("amq.direct", "direct", true, false, false, false, nil))
}

// Typed returns args plus the test's x-queue-type.
func (e *Env) Typed(args Table) Table {
	all := Table{"x-queue-type": e.QueueType}
	maps.Copy(all, args)
	return all
}

// Queue declares a durable queue of the test's type under a new name.
func (c *Chan) Queue(args Table) string {
	c.e.Helper()
	return c.NamedQueue(c.e.Unique("q"), args)
}

// NamedQueue declares a durable queue of the test's type.
func (c *Chan) NamedQueue(name string, args Table) string {
	c.e.Helper()
	c.e.Must(Err(c.QueueDeclare(name, true, false, false, false, c.e.Typed(args))))
	return name
}

// BoundQueue is Queue followed by Bind.
func (c *Chan) BoundQueue(exchange, key string, bindArgs Table) string {
	c.e.Helper()
	q := c.Queue(nil)
	c.Bind(q, exchange, key, bindArgs)
	return q
}

// DeadLettering declares a queue q with args whose dead letters go to a second queue, dead.
func (c *Chan) DeadLettering(args Table) (q, dead string) {
	c.e.Helper()
	dead = c.Queue(Table{"x-queue-type": "classic"})
	all := Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead}
	maps.Copy(all, args)
	return c.Queue(all), dead
}

// Exchange declares a durable exchange under a new name.
func (c *Chan) Exchange(kind string, args Table) string {
	c.e.Helper()
	name := c.e.Unique("x")
	c.e.Must(c.ExchangeDeclare(name, kind, true, false, false, false, args))
	return name
}

// Bind binds a queue to an exchange.
func (c *Chan) Bind(q, exchange, key string, args Table) {
	c.e.Helper()
	c.e.Must(c.QueueBind(q, key, exchange, false, args))
}

// Offer publishes in confirm mode and reports whether the broker answered ack rather than nack.
func (c *Chan) Offer(exchange, key string, mandatory bool, m Msg) bool {
	c.e.Helper()
	return c.await(c.start(exchange, key, mandatory, m))
}

func (c *Chan) start(exchange, key string, mandatory bool, m Msg) *amqp.DeferredConfirmation {
	c.e.Helper()
	if !c.confirming {
		c.e.Must(c.Confirm(false))
		c.confirming = true
	}
	d, err := c.PublishWithDeferredConfirm(exchange, key, mandatory, false, m)
	c.e.Must(err)
	return d
}

func (c *Chan) await(d *amqp.DeferredConfirmation) bool {
	c.e.Helper()
	select {
	case <-d.Done():
	case <-time.After(Patience):
		c.e.Fatal("timed out waiting for a confirm")
	}
	if !d.Acked() && c.IsClosed() {
		c.e.Fatalf("channel closed while waiting for a confirm: %v", <-c.closed)
	}
	return d.Acked()
}

// Text is a persistent message with the given body.
func Text(body string) Msg { return Msg{Body: []byte(body), DeliveryMode: amqp.Persistent} }

// Send publishes m with the given body and waits for a positive confirm.
func (c *Chan) Send(exchange, key, body string, m Msg) {
	c.e.Helper()
	m.Body = []byte(body)
	c.e.True(c.Offer(exchange, key, false, m), "publish to %q with key %q was nacked", exchange, key)
}

// Pub publishes one persistent message per body and waits for positive confirms.
func (c *Chan) Pub(exchange, key string, bodies ...string) {
	c.e.Helper()
	var pending []*amqp.DeferredConfirmation
	for _, b := range bodies {
		pending = append(pending, c.start(exchange, key, false, Text(b)))
	}
	for i, d := range pending {
		c.e.True(c.await(d), "publish of %q was nacked", bodies[i])
	}
}

// Routes reports whether a mandatory message reaches any queue.
func (c *Chan) Routes(exchange, key string, headers Table) bool {
	c.e.Helper()
	c.e.True(c.Offer(exchange, key, true, Msg{Headers: headers}), "publish was nacked")
	select {
	case <-c.Returns:
		return false
	default:
		return true
	}
}

// Take polls with basic.get until a message arrives and leaves it unacknowledged.
func (c *Chan) Take(q string) (d amqp.Delivery) {
	c.e.Helper()
	c.e.Eventually("a message is in "+q, func() (ok bool) {
		c.e.Helper()
		var err error
		d, ok, err = c.Get(q, false)
		c.e.Must(err)
		return ok
	})
	return d
}

// Holds takes and acknowledges the given bodies, in order, and checks that nothing follows them.
func (c *Chan) Holds(q string, bodies ...string) (got []amqp.Delivery) {
	c.e.Helper()
	for i, want := range bodies {
		d := c.Take(q)
		c.e.True(string(d.Body) == want, "message %d is %q, want the sequence %q", i+1, d.Body, bodies)
		c.e.Must(d.Ack(false))
		got = append(got, d)
	}
	d, ok, err := c.Get(q, true)
	c.e.Must(err)
	c.e.True(!ok, "unexpected message %q after %q", d.Body, bodies)
	return got
}

// StaysEmpty checks that q is empty after a pause.
func (c *Chan) StaysEmpty(q string) {
	c.e.Helper()
	time.Sleep(Silence)
	c.Holds(q)
}

// Inspect declares q passively.
func (c *Chan) Inspect(q string) amqp.Queue {
	c.e.Helper()
	info, err := c.QueueDeclarePassive(q, false, false, false, false, nil)
	c.e.Must(err)
	return info
}

// WaitCounts waits until declare-ok reports these numbers of ready messages and consumers.
func (c *Chan) WaitCounts(q string, messages, consumers int) {
	c.e.Helper()
	var got amqp.Queue
	ok := poll(func() bool { got = c.Inspect(q); return got.Messages == messages && got.Consumers == consumers })
	c.e.True(ok, "%d messages and %d consumers, want %d and %d", got.Messages, got.Consumers, messages, consumers)
}

// WaitQueueGone waits until a passive declare gives 404. Passive declares renew x-expires.
func (c *Conn) WaitQueueGone(q string) {
	c.e.Helper()
	c.waitGone(q, func(ch *Chan) error { return Err(ch.QueueDeclarePassive(q, false, false, false, false, nil)) })
}

// WaitExchangeGone waits until a passive declare gives 404.
func (c *Conn) WaitExchangeGone(x string) {
	c.e.Helper()
	c.waitGone(x, func(ch *Chan) error { return ch.ExchangeDeclarePassive(x, "", false, false, false, false, nil) })
}

func (c *Conn) waitGone(name string, probe func(*Chan) error) {
	c.e.Helper()
	c.e.Eventually(name+" is deleted", func() bool {
		ch := c.Chan()
		defer ch.Close()
		failure, ok := errors.AsType[*amqp.Error](probe(ch))
		return ok && failure.Code == amqp.NotFound
	})
}

// Fails checks that the broker closes the channel, and only the channel, with the code and with a
// reply text that contains each of texts. err is the result of the offending call, which is nil
// for methods without a reply.
func (c *Chan) Fails(err error, code int, texts ...string) {
	c.e.Helper()
	c.e.checkClose(err, Receive(c.e, "channel.close", c.closed), code, texts)
	ch, err := c.Conn.Channel()
	c.e.True(err == nil, "the connection did not survive a channel error: %v", err)
	c.e.Must(ch.Close())
}

// FailsHard is Fails for an error that closes the whole connection.
func (c *Chan) FailsHard(err error, code int, texts ...string) {
	c.e.Helper()
	c.e.checkClose(err, Receive(c.e, "connection.close", c.Conn.closed), code, texts)
}

func (e *Env) checkClose(call error, got *amqp.Error, code int, texts []string) {
	e.Helper()
	e.True(got.Server, "the client, not the broker, gave up: %v (the call returned %v)", got, call)
	e.checkReply(got.Code, got.Reason, code, texts)
}

func (e *Env) checkReply(gotCode int, gotText string, code int, texts []string) {
	e.Helper()
	missing := slices.ContainsFunc(texts, func(s string) bool { return !strings.Contains(gotText, s) })
	e.True(gotCode == code && !missing, "closed with %d %q, want %d containing %q", gotCode, gotText, code, texts)
}

// Consumer is a subscription.
type Consumer struct {
	Tag string
	C   <-chan amqp.Delivery
	e   *Env
}

// Prefetch sets the limit for each consumer started afterwards.
func (c *Chan) Prefetch(n int) *Chan {
	c.e.Helper()
	c.e.Must(c.Qos(n, 0, false))
	return c
}

// Sub starts a consumer with manual acknowledgements.
func (c *Chan) Sub(q string, args Table) *Consumer {
	c.e.Helper()
	return c.subscribe(q, false, args)
}

// SubNoAck starts a consumer with automatic acknowledgements.
func (c *Chan) SubNoAck(q string) *Consumer {
	c.e.Helper()
	return c.subscribe(q, true, nil)
}

func (c *Chan) subscribe(q string, noAck bool, args Table) *Consumer {
	c.e.Helper()
	tag := random("consumer")
	deliveries, err := c.Consume(q, tag, noAck, false, false, false, args)
	c.e.Must(err)
	return &Consumer{tag, deliveries, c.e}
}

// Next returns the next delivery.
func (s *Consumer) Next() amqp.Delivery {
	s.e.Helper()
	return Receive(s.e, "a delivery", s.C)
}

// Gets checks the bodies of the next deliveries and returns them unacknowledged.
func (s *Consumer) Gets(bodies ...string) (got []amqp.Delivery) {
	s.e.Helper()
	for i, want := range bodies {
		d := s.Next()
		s.e.True(string(d.Body) == want, "delivery %d is %q, want the sequence %q", i+1, d.Body, bodies)
		got = append(got, d)
	}
	return got
}

// Quiet checks that the consumer stays open and receives nothing for a while.
func (s *Consumer) Quiet() {
	s.e.Helper()
	select {
	case d, ok := <-s.C:
		s.e.True(ok, "the consumer ended")
		s.e.Fatalf("unexpected delivery %q", d.Body)
	case <-time.After(Silence):
	}
}

// Deaths returns the entries of a delivery's x-death header, each without its time, which it checks.
func (e *Env) Deaths(d amqp.Delivery) (entries []Table) {
	e.Helper()
	list, ok := d.Headers["x-death"].([]any)
	e.True(ok, "no x-death array in %v", d.Headers)
	for _, item := range list {
		entry, _ := item.(Table)
		at, ok := entry["time"].(time.Time)
		e.True(ok && time.Since(at).Abs() < 5*time.Minute, "x-death entry without a recent timestamp: %v", item)
		entry = maps.Clone(entry)
		delete(entry, "time")
		entries = append(entries, entry)
	}
	return entries
}

// Death builds an x-death entry to compare with the result of Deaths.
func Death(queue, reason string, count int64, exchange string, keys ...any) Table {
	return Table{"queue": queue, "reason": reason, "count": count, "exchange": exchange, "routing-keys": keys}
}
