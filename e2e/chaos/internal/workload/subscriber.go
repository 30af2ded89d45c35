package workload

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/chaos/internal/history"
)

const subscribers = 2

// A subscriber declares a temporary queue, binds it, has some messages sent to it through any node, and deletes it.
type subscriber struct{ client }

func (w *Workload) startSubscribers() {
	for i := range subscribers {
		c := subscriber{w.newClient(fmt.Sprint("subscriber ", i))}
		w.producers.Go(func() { c.keepConnected(w.working, c.work) })
	}
}

func (c subscriber) work(s *session) error {
	for c.working.Err() == nil && !c.restless(s.transport) {
		if err := c.subscribe(s); err != nil {
			return err
		}
		pause(c.working, c.between(0, 400*time.Millisecond))
	}
	return nil
}

// errQueueEnded is the end of a temporary queue whose node the others had given up.
var errQueueEnded = errors.New("the temporary queue has ended")

func (c subscriber) subscribe(s *session) error {
	q, err := s.QueueDeclare("", false, false, true, false, nil)
	if err == nil {
		err = s.QueueBind(q.Name, q.Name, exchange, false, nil)
	}
	var deliveries <-chan amqp.Delivery
	if err == nil {
		deliveries, err = s.Consume(q.Name, "", true, false, false, false, nil)
	}
	if refusal, ok := errors.AsType[*amqp.Error](err); ok && refusal.Code == amqp.NotFound {
		return errQueueEnded
	}
	if err != nil {
		return err
	}
	record := history.Subscription{Queue: q.Name, Session: s.number, Sent: 1 + c.IntN(20)}
	defer c.record(func(h *history.History) { h.Subscriptions = append(h.Subscriptions, record) })
	var ownErr error // which must not be put down to the publisher's session
	err = c.once("for "+c.name, c.nodes[c.IntN(len(c.nodes))], func(publisher *session) error {
		if err := relay(publisher, deliveries, &record); err != nil {
			return err
		}
		if _, ownErr = s.QueueDelete(q.Name, false, false, false); ownErr != nil {
			return nil
		}
		err := probe(publisher.Channel, q.Name)
		record.RoutedAfterDelete = err == nil
		if errors.Is(err, errUnroutable) {
			return nil
		}
		return err
	})
	if err != nil {
		return errQueueEnded // with the connection
	}
	return ownErr
}

// relay publishes a subscription's messages, and waits for them for as long as the queue and the publisher last.
func relay(publisher *session, deliveries <-chan amqp.Delivery, record *history.Subscription) error {
	closed := publisher.NotifyClose(make(chan *amqp.Error, 1))
	for i := range record.Sent {
		if err := publisher.Publish(exchange, record.Queue, false, false, amqp.Publishing{MessageId: strconv.Itoa(i)}); err != nil {
			return err
		}
	}
	for {
		select {
		case d, open := <-deliveries:
			if !open {
				return errQueueEnded
			}
			number, _ := strconv.Atoi(d.MessageId)
			record.Received = append(record.Received, number)
			if number == record.Sent-1 {
				return nil
			}
		case <-closed:
			return amqp.ErrClosed
		}
	}
}
