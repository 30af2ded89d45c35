package migrate

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/router"
)

const (
	unlimited  = math.MaxInt64
	workPrefix = router.MigrationPrefix
)

type queueName struct{ vhost, name string }

func (n queueName) String() string { return fmt.Sprintf("queue '%s' in vhost '%s'", n.name, n.vhost) }

func (n queueName) compare(other queueName) int {
	return cmp.Or(cmp.Compare(n.vhost, other.vhost), cmp.Compare(n.name, other.name))
}

// workName names the queue's journal in Warren, its safeguard at the source, and its work exchange in RabbitMQ.
func (n queueName) workName() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", n.vhost, n.name))
	return workPrefix + hex.EncodeToString(sum[:8])
}

// A queue is one of the source's queues, with the progress of its move.
type queue struct {
	queueName
	source             management.Object
	unlisted           bool  // it is known from the definitions alone, so its policies are not
	takesEvents        bool  // see eventQueues
	waiting, consumers int64 // at the source, when last counted

	policy, operatorPolicy policy          // in force at the source
	settings               router.Settings // that the source gives it
	expected               profile         // of its queue at the target
	shards                 *shards         // if it is behind a consistent-hash exchange

	safeguard safeguard
	journal   journal
	moved     int64 // from the source's queue
	fault     error // why its messages, or the rest of them, stay where they are

	before management.Object // what the target said of its queue before anything was sent there
	began  time.Time         // when it said so
	// arrived counts the messages that the target's queue has confirmed, less those that it may have known by their tickets.
	arrived, arrivedBytes int64

	// These are for RabbitMQ as the target.
	exchange    workExchange
	largestSent int           // in bytes of a body
	repeated    int64         // the moved messages that an earlier run may have brought too
	withTTL     int64         // the moved messages that have a TTL of their own
	shortestTTL time.Duration // of those
}

func (q *queue) object() router.Object {
	return router.Object{Kind: "queue", Vhost: q.vhost, Name: q.name}
}

func (q *queue) kind() router.QueueType { return router.QueueType(q.source.Text("type")) }

func (q *queue) isStream() bool { return q.kind() == router.Stream }

// recount asks over AMQP, since RabbitMQ's API lags by seconds. For a stream, so does this.
func (q *queue) recount(channel *amqpclient.Channel) error {
	status, err := inspect(channel, q.name)
	if err != nil {
		return err
	}
	if q.safeguard.hasQueue {
		caught, err := inspect(channel, q.workName())
		if err != nil {
			return err
		}
		q.safeguard.caught = int64(caught.Messages)
	}
	q.waiting, q.consumers = int64(status.Messages)+q.safeguard.caught, int64(status.Consumers)
	return nil
}

// inspect also counts as a use of the queue, which puts off its x-expires.
func inspect(channel *amqpclient.Channel, name string) (amqp.Queue, error) {
	status, err := channel.QueueDeclarePassive(name, false, false, false, false, nil)
	return status, channel.Explain(err)
}

// awaitReturns gives the source a moment to take back the messages of a closed channel. Some may never show, having expired.
func (q *queue) awaitReturns(channel *amqpclient.Channel, expected int64) error {
	const timeout, interval = 2 * time.Second, 20 * time.Millisecond
	for start := time.Now(); ; time.Sleep(interval) {
		if err := q.recount(channel); err != nil || q.waiting >= expected || time.Since(start) > timeout {
			return err
		}
	}
}

// recountAll notes on a queue why it could not be counted. Its own error is the connection's.
func recountAll(connection *amqpclient.Connection, queues []*queue) (err error) {
	var channel *amqpclient.Channel
	for _, q := range queues {
		if errors.Is(q.fault, errNoLeader) { // which would never answer
			continue
		}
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

func number(o management.Object, field string) int64 {
	n, _ := o.Int(field)
	return n
}

// held counts what a queue of the target's holds, in whatever state.
func held(q management.Object) int64 {
	return number(q, "messages_ready") + outOfReach(q)
}

// outOfReach counts the messages of a queue that a new consumer would not get.
func outOfReach(q management.Object) int64 {
	return number(q, "messages_unacknowledged") + number(q, "messages_delayed") + number(q, "messages_parked") + number(q, "messages_prepared")
}
