package quorum

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/router"
)

// toAll makes a message that is routed to the given queues.
func toAll(queues []*router.Queue, body string) *Publication {
	p := publication(queues[0], body)
	for _, q := range queues {
		p.targets = append(p.targets, router.Target{Queue: q})
	}
	return p
}

func (c *trioClient) queues(name string, count int, arguments ...any) (queues []*router.Queue) {
	for i := range count {
		queues = append(queues, c.queue(fmt.Sprint(name, i), arguments...))
	}
	return queues
}

func TestMessageForManyQueues(t *testing.T) {
	const width, messageBytes = 24, 1 << 20
	nodes := startTrio(t)
	client, large := nodes[0].Client, strings.Repeat("x", messageBytes)
	live := nodes[0].connect(t).queues("live", width, "x-quorum-initial-group-size", 1)
	stalled := nodes[1].connect(t).queues("stalled", width, "x-quorum-initial-group-size", 1)
	replicated := append(nodes[0].connect(t).queues("near", 2), nodes[2].connect(t).queues("far", 6)...)

	t.Run("outlasts the publisher's buffer", func(t *testing.T) {
		c, bodies := nodes[0].connect(t), []string{strings.Repeat("a", 16<<10), strings.Repeat("b", 16<<10), strings.Repeat("c", 16<<10)}
		for i, body := range bodies {
			p := toAll(replicated, body)
			succeed(t, c.Publish(c.ctx, p, c, 1))
			clear(p.Message.Body)
			if i != 1 { // the first is alone in its batches, and the others are not
				c.confirmed()
			}
		}
		for _, q := range replicated {
			wantBodies(t, c.exported(q), bodies...)
		}
	})

	nodes[1].stop()

	t.Run("waits for disk space between its copies", func(t *testing.T) {
		c, errFull := nodes[0].connect(t), errors.New("the disk is full")
		c.PauseWidePublishes(func(context.Context) error { return errFull })
		succeed(t, c.Publish(c.ctx, toAll(live[:3], large), c, 1))
		if err := c.Publish(c.ctx, toAll(live, large), c, 2); !errors.Is(err, errFull) {
			t.Errorf("got %v", err)
		}
		c.confirmed()
		for _, q := range live {
			_, err := c.Purge(c.ctx, q)
			succeed(t, err)
		}
	})

	t.Run("is taken within the node's bound", func(t *testing.T) {
		const publishers = 6
		for i := range publishers {
			c := nodes[0].connect(t)
			ctx, cancel := context.WithTimeout(c.ctx, 100*time.Millisecond)
			var err error
			if i%2 == 0 {
				err = c.Publish(ctx, toAll(stalled, large), nil, 0)
			} else {
				tx := c.Begin()
				succeed(t, tx.Publish(toAll(stalled, large)))
				err = tx.Commit(ctx)
			}
			cancel()
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Fatalf("got %v from queues that cannot answer", err)
			}
		}
		if got := client.unanswered.bytes.Load(); got > nodeCopyBytes+2*publishers*messageBytes {
			t.Errorf("%d MiB are unanswered after %d MiB were published", got>>20, publishers*messageBytes>>20)
		}
	})

	t.Run("reaches each in order while others hold that bound", func(t *testing.T) {
		c, bodies := nodes[0].connect(t), []string{"first", strings.Repeat("y", 2*stepBytes), "last"}
		for _, body := range bodies {
			succeed(t, c.Publish(c.ctx, toAll(live, body), c, 1))
		}
		c.confirmed()
		for _, q := range live {
			wantBodies(t, c.exported(q), bodies...)
		}
	})
}
