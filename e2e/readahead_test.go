//go:build unix

package e2e

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

// A worker's node dies while it reads ahead, with acks and hand-overs that it has not yet reported.
func TestKilledNodeFlagsWhatItHadReadAhead(t *testing.T) {
	const jobs, worked = 2000, 500
	e, c := own(t)
	owner := e.Chan(0)
	q := owner.Queue(nil)
	owner.Pub("", q, Numbers(1, jobs)...)

	seen, worker := map[string]bool{}, e.Chan(1).Prefetch(1).Sub(q, nil)
	for range worked {
		d := worker.Next()
		seen[string(d.Body)] = true
		e.Must(d.Ack(false))
	}
	c.Nodes[1].Kill()
	c.Nodes[1].Start()

	counted, successor := 0, e.Chan(2).Sub(q, nil)
	for len(seen) < jobs {
		d := successor.Next()
		e.True(d.Redelivered || !seen[string(d.Body)], "job %s has come again, unflagged", d.Body)
		seen[string(d.Body)] = true
		if deliveryCount(d) > 0 {
			counted++
		}
	}
	e.True(counted <= 1, "%d deliveries were counted as lost, of a worker with prefetch 1", counted)
}

func deliveryCount(d amqp.Delivery) int64 {
	count, _ := d.Headers["x-delivery-count"].(int64)
	return count
}
