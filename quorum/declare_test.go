package quorum

import (
	"fmt"
	"testing"
	"time"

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

func TestRedeclaration(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	owner, other := nodes[0].connect(t), nodes[2].connect(t)
	messagesIn := func(c *trioClient, q *router.Queue) uint32 {
		status, err := c.Declare(c.ctx, q.QueueDeclaration)
		succeed(t, err)
		return status.Messages
	}
	entriesOfFive := func(c *trioClient, q *router.Queue) uint64 {
		messagesIn(c, q) // the queue has a leader after this
		leader := nodes[0].replicas.Get(q.ID)
		before := leader.Applied()
		for range 5 {
			messagesIn(c, q)
		}
		return leader.Applied() - before
	}
	for i, c := range []*trioClient{owner, nodes[1].connect(t)} {
		q := owner.queue(fmt.Sprint(i))
		// A node that is short of CPU is not sure that it still leads, and writes again.
		waitUntil(t, "a redeclaration writes nothing", func() bool { return entriesOfFive(c, q) == 0 })
		for round := range uint32(10) {
			other.send(q, "confirmed through another node")
			other.confirmed()
			before := messagesIn(c, q)
			c.send(q, "its own, unconfirmed")
			if after := messagesIn(c, q); before != 2*round+1 || after != before+1 {
				t.Fatalf("round %d counts %d messages, and %d after its own", round, before, after)
			}
			c.confirmed()
		}
	}
	if entries := entriesOfFive(owner, owner.queue("expiring", "x-expires", int(time.Hour.Milliseconds()))); entries < 5 {
		t.Errorf("only %d of 5 redeclarations have renewed x-expires", entries)
	}
}
