package quorum

import (
	"fmt"
	"testing"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/router"
)

// racingRounds makes it all but certain that some round meets the short time that a change is under way.
const racingRounds = 30

func TestNameIsFreeOnceItsQueueIsNotFound(t *testing.T) {
	nodes := startTrio(t)
	for name, use := range map[string]func(*trioClient, string) error{
		"inspect": func(c *trioClient, q string) error { _, err := c.Inspect(c.ctx, q); return err },
		"purge":   func(c *trioClient, q string) error { _, err := c.Purge(c.ctx, q); return err },
		"get":     func(c *trioClient, q string) error { _, _, _, err := c.Get(c.ctx, q, true); return err },
		"consume": func(c *trioClient, q string) error {
			_, err := c.Consume(c.ctx, Subscription{Queue: q}, new(catch))
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, other := nodes[0].connect(t), nodes[1].connect(t)
			for round := range racingRounds {
				q := other.queue("", "x-max-length", round) // refused while the last round's record is there
				_, err := c.call(c.ctx, q, func(*lane) entry.Command { return &entry.Delete{} })
				succeed(t, err)
				if err := use(c, q.Name); !fault.Is(err, fault.NotFound) {
					t.Fatalf("a closed queue answered %v", err)
				}
			}
		})
	}
}

func TestPassiveDeclareAnswersForEveryNode(t *testing.T) {
	nodes := startTrio(t)
	for round := range racingRounds {
		name, writer, reader := fmt.Sprint("name", round), nodes[0].connect(t), nodes[round%3].connect(t)
		queue := func(v *router.View) error { _, err := v.Queue("/", name, router.Owner{}); return err }
		exchange := func(v *router.View) error { _, err := v.Exchange("/", name); return err }
		inspectQueue := func() error { _, err := reader.Inspect(reader.ctx, name); return err }
		inspectExchange := func() error { return reader.InspectExchange(reader.ctx, name) }

		// race looks until it sees the change, which every node must then have.
		race := func(exists bool, look func() error, find func(*router.View) error, change func() error) {
			changed := make(chan error, 1)
			go func() { changed <- change() }()
			for (look() == nil) != exists {
				succeed(t, reader.ctx.Err())
			}
			for i, n := range nodes {
				if err := find(n.router.View()); (err == nil) != exists {
					t.Errorf("%s was said to exist (%t) before node %d agreed", name, exists, i)
				}
			}
			succeed(t, <-changed)
		}
		race(true, inspectExchange, exchange, func() error {
			_, err := writer.DeclareExchange(writer.ctx, router.ExchangeDeclaration{Name: name, Type: "direct"})
			return err
		})
		race(false, inspectExchange, exchange, func() error { return writer.DeleteExchange(writer.ctx, name, false) })
		race(true, inspectQueue, queue, func() error {
			_, err := writer.Declare(writer.ctx, router.QueueDeclaration{Name: name, Durable: true})
			return err
		})
		race(false, inspectQueue, queue, func() error { _, err := writer.Delete(writer.ctx, name, false, false); return err })
	}
}
