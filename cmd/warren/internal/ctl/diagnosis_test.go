package ctl

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestFollowingMessages(t *testing.T) {
	node := startNode(t)
	expect := func(line, want string) {
		t.Helper()
		if got := run(t, line); !strings.Contains(got, want) || strings.Contains(got, "\x1b") {
			t.Errorf("$ %s\ngot\n%s\nwant\n%s", line, got, want)
		}
	}
	connection, err := amqp.DialConfig("amqp://guest:guest@"+node.AMQPAddr(), amqp.Config{Properties: amqp.Table{"connection_name": "shop\x1b[2J"}})
	must(t, err)
	defer connection.Close()
	channel, err := connection.Channel()
	must(t, err)
	must(t, channel.Confirm(false))
	publish := func(exchange, key string, m amqp.Publishing) {
		confirm, err := channel.PublishWithDeferredConfirm(exchange, key, false, false, m)
		must(t, err)
		confirm.Wait()
	}
	for name, arguments := range map[string]amqp.Table{"dead": nil, "orders": {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}} {
		_, err = channel.QueueDeclare(name, true, false, false, false, arguments)
		must(t, err)
	}
	publish("amq.topic", "order.\x1b[2J", amqp.Publishing{})
	expect("rabbitmqctl -s list_unroutable", "amq.topic\torder.\\x1b[2J\t1\tshop\\x1b[2J\tguest\n")

	publish("", "orders", amqp.Publishing{Body: []byte("\x1b[2Jlate"), Expiration: "0"})
	deliveries, err := channel.Consume("dead", "look", false, false, false, false, nil)
	must(t, err)
	d := <-deliveries
	expect("rabbitmqctl -s browse_queue dead died_in died_of consumer_tag payload --state unacked", "orders\texpired\tlook\t\\x1b[2Jlate\n")
	must(t, channel.Cancel("look", false))
	must(t, d.Reject(true))
	_, err = channel.QueueDeclarePassive("dead", true, false, false, false, nil) // it follows the reject
	must(t, err)
	expect("ctl replay_messages dead --all", "Replayed 1 of 1.\n")
	expect("ctl diagnose_queue orders", "Dead-lettered: 1 expired\n")
	id := strings.TrimSpace(run(t, "ctl -s browse_queue orders id"))
	expect("ctl move_messages orders dead "+id, "Moved 1 of 1.\n")
	expect("ctl -q discard_messages dead --all --formatter json", `"done": 1`)

	_, err = channel.QueueDeclare("dead", true, false, false, false, amqp.Table{"x-max-length": int32(5)})
	if err == nil {
		t.Fatal("another declaration was accepted")
	}
	expect("rabbitmqctl -s list_errors -p / code client_name differences", "406\tshop\\x1b[2J\tx-max-length: received '5' (signedint), current none\n")
}
