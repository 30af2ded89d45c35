package broker_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
)

// A test gets a real broker of its own, on a free port, and talks to it with a stock client.
func ExampleStart() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	dir, err := os.MkdirTemp("", "warren") // in a test: t.TempDir()
	check(err)
	defer os.RemoveAll(dir)

	node, err := broker.Start(broker.Config{DataDir: dir, Logger: slog.New(slog.DiscardHandler)})
	check(err)
	defer node.Close()
	check(node.AwaitReady(context.Background()))

	connection, err := amqp.Dial("amqp://guest:guest@" + node.AMQPAddr())
	check(err)
	defer connection.Close()
	channel, err := connection.Channel()
	check(err)
	_, err = channel.QueueDeclare("orders", true, false, false, false, nil)
	check(err)
	check(channel.Publish("", "orders", false, false, amqp.Publishing{Body: []byte("one carrot")}))

	deliveries, err := channel.Consume("orders", "", true, false, false, false, nil)
	check(err)
	fmt.Println(string((<-deliveries).Body))
	// Output: one carrot
}
