package migrate

import (
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
	"github.com/warrenmq/warren/session"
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

// A publication is what is sent to one of Warren's queues.
type publication struct {
	to *queue
	amqp.Publishing
}

var errNacked = errors.New("it was nacked")

// send returns how many of the publications, from the first on, Warren has. The error says why it has no more.
func (m mover) send(publications []publication) (confirmed int, err error) {
	channel, err := m.to.Channel()
	if err != nil {
		return 0, err
	}
	defer channel.Close()
	confirmed, err = publish(channel, publications)
	if err != nil {
		err = fmt.Errorf("a message was not taken by Warren: %w", channel.Explain(err))
	}
	// A message for a queue that is being deleted is confirmed too.
	if gone := m.requireQueues(publications[:confirmed]); gone != nil {
		return 0, gone
	}
	return confirmed, err
}

func publish(channel *amqpclient.Channel, publications []publication) (confirmed int, err error) {
	if err := channel.Confirm(false); err != nil {
		return 0, err
	}
	confirms := channel.NotifyPublish(make(chan amqp.Confirmation, len(publications)))
	for _, p := range publications {
		if channel.Publish(session.RestoreExchange, p.to.name, false, false, p.Publishing) != nil {
			_ = channel.Close() // so that the confirms end
			break
		}
	}
	for confirmed < len(publications) {
		switch confirm, open := <-confirms; {
		case !open:
			return confirmed, amqp.ErrClosed
		case !confirm.Ack:
			return confirmed, errNacked
		}
		confirmed++
	}
	return confirmed, nil
}

func (m mover) requireQueues(publications []publication) error {
	channel, err := m.to.Channel()
	if err != nil {
		return err
	}
	defer channel.Close()
	found := map[*queue]bool{}
	for _, p := range publications {
		if found[p.to] {
			continue
		}
		if _, err := inspect(channel, p.to.name); err != nil {
			return fmt.Errorf("its queue in Warren: %w", err)
		}
		found[p.to] = true
	}
	return nil
}
