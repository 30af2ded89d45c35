package quorum

import (
	"testing"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/router"
)

// racingRounds makes it all but certain that some round meets the short time that a change is under way.
const racingRounds = 30

func TestNameIsFreeOnceItsQueueIsNotFound(t *testing.T) {
	nodes := startTrio(t)
	for name, use := range map[string]func(*trioClient, *router.Queue) error{
		"inspect": func(c *trioClient, q *router.Queue) error { _, err := c.Inspect(c.ctx, q); return err },
		"purge":   func(c *trioClient, q *router.Queue) error { _, err := c.Purge(c.ctx, q); return err },
		"get":     func(c *trioClient, q *router.Queue) error { _, _, _, err := c.Get(c.ctx, q, true); return err },
		"consume": func(c *trioClient, q *router.Queue) error {
			_, err := c.Consume(c.ctx, q, Subscription{}, new(get))
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, other := nodes[0].connect(t), nodes[1].connect(t)
			for round := range racingRounds {
				q := other.queue("", "x-max-length", round) // refused while the last round's record is there
				_, err := c.call(c.ctx, q, func(*lane) entry.Command { return &entry.Delete{} })
				succeed(t, err)
				if err := use(c, q); !fault.Is(err, fault.NotFound) {
					t.Fatalf("a closed queue answered %v", err)
				}
			}
		})
	}
}
