package migrate

import (
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
)

const (
	consumerTag = "warren-migrate"
	// idleTimeout is how long a batch waits for one more message.
	idleTimeout = time.Second
	// loneTimeout takes its place after the first delivery from a Warren, which may send no second one: see transfer.take.
	loneTimeout = 50 * time.Millisecond
)

func consume(channel *amqpclient.Channel, name string, prefetch int64, arguments amqp.Table) (<-chan amqp.Delivery, error) {
	if err := channel.Qos(int(prefetch), 0, false); err != nil {
		return nil, channel.Explain(err)
	}
	deliveries, err := channel.Consume(name, consumerTag, false, false, false, false, arguments)
	return deliveries, channel.Explain(err)
}

// collect returns so many deliveries, or those that come before a silence.
func collect(deliveries <-chan amqp.Delivery, most int64, silence time.Duration) (batch []amqp.Delivery) {
	timer := time.NewTimer(silence)
	defer timer.Stop()
	for int64(len(batch)) < most {
		select {
		case delivery, open := <-deliveries:
			if !open {
				return batch
			}
			batch = append(batch, delivery)
			timer.Reset(silence)
		case <-timer.C:
			return batch
		}
	}
	return batch
}

// receive takes up to so many messages on a new channel. No more follow when they are acknowledged.
func (m mover) receive(channel *amqpclient.Channel, name string, most int64) ([]amqp.Delivery, error) {
	deliveries, err := consume(channel, name, most, nil)
	if err != nil {
		return nil, err
	}
	silence := idleTimeout
	if m.source.isWarren() {
		silence = loneTimeout
	}
	batch := collect(deliveries, 1, idleTimeout)
	if len(batch) > 0 {
		batch = append(batch, collect(deliveries, most-1, silence)...)
	}
	if err := channel.Cancel(consumerTag, false); err != nil {
		return nil, channel.Explain(err)
	}
	for delivery := range deliveries { // those that were on their way
		batch = append(batch, delivery)
	}
	return batch, nil
}

// fetch is receive by basic.get. An auto-delete queue would go, with all its messages, as soon as a consumer had left it.
func fetch(channel *amqpclient.Channel, name string, most int64) (batch []amqp.Delivery, err error) {
	for range most {
		delivery, found, err := channel.Get(name, false)
		if err != nil || !found {
			return batch, channel.Explain(err)
		}
		batch = append(batch, delivery)
	}
	return batch, nil
}
