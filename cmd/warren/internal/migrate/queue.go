package migrate

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

const (
	unlimited = math.MaxInt64
	// quorumDeliveryLimit is what a quorum queue has unless it is told otherwise.
	quorumDeliveryLimit = 20
)

type queueName struct{ vhost, name string }

func (n queueName) String() string { return fmt.Sprintf("queue '%s' in vhost '%s'", n.name, n.vhost) }

func (n queueName) compare(other queueName) int {
	return cmp.Or(cmp.Compare(n.vhost, other.vhost), cmp.Compare(n.name, other.name))
}

// A queue is one of the source's queues, with the progress of its move.
type queue struct {
	queueName
	source             management.Object
	waiting, consumers int64 // at the source, when last counted

	before        int64 // what Warren's queue held before the first move
	moved         int64
	repeats       int64 // moved messages that the source had delivered before
	hasMessageTTL bool  // a moved message has a TTL of its own
	fault         error // why its messages, or the rest of them, stay where they are
}

func (q *queue) isStream() bool { return q.source.Text("type") == "stream" }

// recount asks over AMQP, since RabbitMQ's API lags by seconds. For a stream, so does this.
func (q *queue) recount(channel *amqpclient.Channel) error {
	status, err := channel.QueueDeclarePassive(q.name, false, false, false, false, nil)
	if err == nil {
		q.waiting, q.consumers = int64(status.Messages), int64(status.Consumers)
	}
	return channel.Explain(err)
}

// recountAll notes on a queue why it could not be counted. Its own error is the connection's.
func recountAll(connection *amqpclient.Connection, queues []*queue) (err error) {
	var channel *amqpclient.Channel
	for _, q := range queues {
		if channel == nil || channel.IsClosed() {
			channel, err = connection.Channel()
			if err != nil {
				return err
			}
		}
		q.fault = cmp.Or(q.fault, q.recount(channel))
	}
	return nil
}

// byVhost splits queues that are in order.
func byVhost(queues []*queue) (groups [][]*queue) {
	for len(queues) > 0 {
		end := slices.IndexFunc(queues, func(q *queue) bool { return q.vhost != queues[0].vhost })
		if end < 0 {
			end = len(queues)
		}
		groups, queues = append(groups, queues[:end]), queues[end:]
	}
	return groups
}

// has reports whether an argument or a policy gives a queue a setting.
func has(q management.Object, key string) bool {
	return q.Field("arguments.x-"+key) != nil || q.Field("effective_policy_definition."+key) != nil
}

// limit returns the stricter of a queue's argument and its policy. A negative one is none.
func limit(q management.Object, key string) int64 {
	strictest := int64(unlimited)
	for _, field := range []string{"arguments.x-" + key, "effective_policy_definition." + key} {
		if n, ok := q.Int(field); ok && n >= 0 {
			strictest = min(strictest, n)
		}
	}
	return strictest
}

// deliveryLimit is how often the source lets a message come back.
func (q *queue) deliveryLimit() int64 {
	if q.source.Text("type") == "quorum" && !has(q.source, "delivery-limit") {
		return quorumDeliveryLimit
	}
	return limit(q.source, "delivery-limit")
}

func number(o management.Object, field string) int64 {
	n, _ := o.Int(field)
	return n
}

// held counts what a queue of Warren's holds, in whatever state.
func held(q management.Object) int64 {
	return number(q, "messages_ready") + number(q, "messages_unacknowledged") + number(q, "messages_delayed")
}
