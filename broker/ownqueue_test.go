package broker_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
)

func publishConfirmed(t *testing.T, ch *amqp.Channel, exchange, key string, m amqp.Publishing) {
	t.Helper()
	confirmation, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, m)
	must(t, err)
	if !confirmation.Wait() {
		t.Fatalf("%q was nacked", m.Body)
	}
}

func awaitMessage(t *testing.T, ch *amqp.Channel, queue string) (d amqp.Delivery) {
	t.Helper()
	eventually(t, "a message in "+queue, func() (ok bool) {
		var err error
		d, ok, err = ch.Get(queue, true)
		must(t, err)
		return ok
	})
	return d
}

func TestADelayedMessageWithNoRouteIsRoutedWhenItIsDue(t *testing.T) {
	t.Parallel()
	b := ready(t, broker.Config{HTTPAddr: "127.0.0.1:0", DataDir: t.TempDir()})
	ch, err := logIn(b, "guest:guest", "")
	must(t, err)
	must(t, ch.Confirm(false))
	must(t, ch.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "direct"}))
	must(t, ch.ExchangeBind("later", "", "amq.fanout", false, nil))
	expectAnswer(t, b, "PUT", "policies/%2F/drop", `{"pattern":"^amq","definition":{"max-length":0}}`, 201)

	const delay = 300 * time.Millisecond
	for _, exchange := range []string{"later", "amq.fanout"} {
		queue, sent := "behind "+exchange, time.Now()
		headers := amqp.Table{"x-delay": delay.Milliseconds(), "BCC": []any{queue}}
		publishConfirmed(t, ch, exchange, "key", amqp.Publishing{Headers: headers, Expiration: "60000"})
		_, err = ch.QueueDeclare(queue, true, false, false, false, nil)
		must(t, err)
		must(t, ch.QueueBind(queue, queue, "later", false, nil))

		d := awaitMessage(t, ch, queue)
		if waited := time.Since(sent); waited < delay {
			t.Errorf("it came after %s", waited)
		}
		if d.Exchange != exchange || d.RoutingKey != "key" || d.Expiration != "60000" || len(d.Headers) != 1 || d.Headers["x-delay"] != -delay.Milliseconds() {
			t.Errorf("it came from %q with the key %q, the expiration %q and the headers %v", d.Exchange, d.RoutingKey, d.Expiration, d.Headers)
		}
	}
}

func TestADeletedQueueGoesOnForwardingItsDeadLetters(t *testing.T) {
	t.Parallel()
	b := ready(t, broker.Config{HTTPAddr: "127.0.0.1:0", DataDir: t.TempDir()})
	expectAnswer(t, b, "PUT", "policies/%2F/dead", `{"pattern":"^work","definition":{"dead-letter-exchange":"","dead-letter-routing-key":"full"}}`, 201)
	ch, err := logIn(b, "guest:guest", "")
	must(t, err)
	must(t, ch.Confirm(false))
	_, err = ch.QueueDeclare("full", true, false, false, false, amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	must(t, err)
	publishConfirmed(t, ch, "", "full", amqp.Publishing{})

	owner, err := amqp.Dial("amqp://guest:guest@" + b.AMQPAddr())
	must(t, err)
	own, err := owner.Channel()
	must(t, err)
	for queue, exclusive := range map[string]bool{"work": false, "work-exclusive": true} {
		_, err = own.QueueDeclare(queue, true, false, exclusive, false, nil)
		must(t, err)
		publishConfirmed(t, ch, "", queue, amqp.Publishing{Body: []byte(queue)})
		d, _, err := own.Get(queue, false)
		must(t, err)
		must(t, d.Reject(false))
	}
	_, err = own.QueueDeclarePassive("work", true, false, false, false, nil) // it follows the reject
	must(t, err)
	closed := make(chan error)
	go func() { closed <- owner.Close() }()
	_, err = ch.QueueDelete("work", false, false, false)
	must(t, err)
	must(t, <-closed)
	if q, err := ch.QueueDeclare("work", true, false, false, false, amqp.Table{"x-max-priority": 3}); err != nil || q.Messages != 0 {
		t.Fatalf("the name is not free: %+v, %v", q, err)
	}
	expectAnswer(t, b, "GET", "queues", "", 200, `"amq.warren.deleted.`)

	awaitMessage(t, ch, "full")
	for range 2 {
		if d := awaitMessage(t, ch, "full"); d.Headers["x-first-death-queue"] != string(d.Body) {
			t.Errorf("the dead letter of %s has the headers %v", d.Body, d.Headers)
		}
	}
}
