package broker_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
)

func TestAConsumerMaySendWhatRabbitMQTakes(t *testing.T) {
	t.Parallel()
	b := ready(t, broker.Config{HTTPAddr: "127.0.0.1:0", DataDir: t.TempDir()})
	ch, err := logIn(b, "guest:guest", "")
	must(t, err)
	_, err = ch.QueueDeclare("log", true, false, false, false, amqp.Table{"x-queue-type": "stream", "x-consumer-timeout": 0})
	must(t, err)
	must(t, ch.ExchangeDeclare("near", "x-local-random", true, false, false, false, nil))
	must(t, ch.QueueBind("log", "", "near", false, nil))
	must(t, ch.Confirm(false))
	for _, body := range []string{"first", "second"} {
		confirmation, err := ch.PublishWithDeferredConfirm("near", "any", false, false, amqp.Publishing{Body: []byte(body)})
		must(t, err)
		confirmation.Wait()
	}
	must(t, ch.Qos(10, 0, false))
	deliveries, err := ch.Consume("log", "", false, false, false, false, amqp.Table{"x-stream-offset": -1, "x-consumer-timeout": 0})
	must(t, err)
	select {
	case d := <-deliveries:
		if string(d.Body) != "first" {
			t.Errorf("a negative offset started at %q", d.Body)
		}
	case <-time.After(testTimeout):
		t.Fatal("nothing was delivered")
	}
	expectAnswer(t, b, "GET", "overview", "", 200, `"x-local-random"`, `"x-message-deduplication"`, `"x-modulus-hash"`, `"x-random"`)
}
