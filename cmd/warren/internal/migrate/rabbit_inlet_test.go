package migrate

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/router"
)

func TestAPriorityThatWasIgnoredOvertakesNothingInRabbitMQ(t *testing.T) {
	for _, test := range []struct {
		version        string
		from, to       router.QueueType
		priority, want uint8
	}{
		{"4.2.5", router.Classic, router.Quorum, 9, 4},
		{"4.2.5", router.Classic, router.Quorum, 1, 1},
		{"4.3.0", router.Classic, router.Quorum, 1, 4},
		{"4.3.0", router.Classic, router.Quorum, 0, 0},
		{"3.13.7", router.Classic, router.Quorum, 9, 9},
		{"4.2.5", router.Classic, router.Classic, 9, 9},
		{"4.2.5", router.Quorum, router.Quorum, 9, 9},
	} {
		q := queueOf(test.from)
		q.expected.kind = test.to
		p := rabbitInlet{rabbit: rabbitMQ(test.version)}.publicationOf(newMessage(amqp.Delivery{Priority: test.priority}, q))
		if old := p.Headers[priorityHeader]; p.Priority != test.want || (old == int32(test.priority)) != (test.want != test.priority) {
			t.Errorf("%+v is sent with the priority %d and the headers %v", test, p.Priority, p.Headers)
		}
	}
}
