package session

import (
	"fmt"
	"testing"

	"github.com/warrenmq/warren/router"
)

// racingRounds makes it all but certain that some round meets the short time that a change is under way.
const racingRounds = 30

func TestPassiveDeclareAnswersForEveryNode(t *testing.T) {
	nodes, ctx := startCluster(t, 3), bounded(t)
	for round := range racingRounds {
		name, writer, reader := fmt.Sprint("name", round), nodes[0].connect(t), nodes[round%3].connect(t)
		queue := func(v *router.View) error { _, err := v.Queue("/", name, router.Owner{}); return err }
		exchange := func(v *router.View) error { _, err := v.Exchange("/", name); return err }
		inspectQueue := func() error { _, err := reader.Inspect(ctx, name); return err }
		inspectExchange := func() error { return reader.InspectExchange(ctx, name) }

		// race looks until it sees the change, which every node must then have.
		race := func(exists bool, look func() error, find func(*router.View) error, change func() error) {
			changed := make(chan error, 1)
			go func() { changed <- change() }()
			for (look() == nil) != exists {
				succeed(t, ctx.Err())
			}
			for i, n := range nodes {
				if err := find(n.Router.View()); (err == nil) != exists {
					t.Errorf("%s was said to exist (%t) before node %d agreed", name, exists, i)
				}
			}
			succeed(t, <-changed)
		}
		race(true, inspectExchange, exchange, func() error {
			_, err := writer.DeclareExchange(ctx, router.ExchangeDeclaration{Name: name, Type: "direct"})
			return err
		})
		race(false, inspectExchange, exchange, func() error { return writer.DeleteExchange(ctx, name, false) })
		race(true, inspectQueue, queue, func() error {
			_, err := writer.Declare(ctx, router.QueueDeclaration{Name: name, Durable: true})
			return err
		})
		race(false, inspectQueue, queue, func() error { _, err := writer.Delete(ctx, name, false, false); return err })
	}
}
