package federation

import (
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/bridge/internal/endpoint"
	"github.com/warrenmq/warren/internal/amqptable"
	"github.com/warrenmq/warren/internal/field"
)

// onChannel makes a call on a channel of its own, so that a refusal costs only that.
func onChannel(conn *endpoint.Conn, call func(*amqp.Channel) error) error {
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	return conn.Call(func() error {
		defer channel.Close()
		return call(channel)
	})
}

func declareQueue(conn *endpoint.Conn, name string, durable bool, arguments field.Table) error {
	return onChannel(conn, func(channel *amqp.Channel) error {
		_, err := channel.QueueDeclare(name, durable, false, false, false, amqptable.FromField(arguments))
		return err
	})
}

func inspectQueue(conn *endpoint.Conn, name string) (messages, consumers int, err error) {
	err = onChannel(conn, func(channel *amqp.Channel) error {
		state, err := channel.QueueDeclarePassive(name, false, false, false, false, nil)
		messages, consumers = state.Messages, state.Consumers
		return err
	})
	return messages, consumers, err
}

func deleteQueue(conn *endpoint.Conn, name string, ifEmpty bool) error {
	return onChannel(conn, func(channel *amqp.Channel) error {
		_, err := channel.QueueDelete(name, false, ifEmpty, false)
		return err
	})
}
