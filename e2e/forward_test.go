//go:build unix

package e2e

import (
	"context"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// With one replica, the other nodes can have the body by no other way than the Forward streams.
func TestMessageGoesInOnOneNodeAndOutOnAnotherThroughTheForwardStreams(t *testing.T) {
	e, c := own(t)
	const size = 300 * kib
	q := e.Chan(1).Queue(Table{"x-quorum-initial-group-size": 1})
	newFlow(e, q, size).pass(e.Chan(0), e.Chan(2), 1)
	for _, want := range []struct {
		node   int
		series string
	}{
		{0, "warren_forward_sent_bytes_total"}, {1, "warren_forward_received_bytes_total"},
		{1, "warren_forward_sent_bytes_total"}, {2, "warren_forward_received_bytes_total"},
	} {
		got := c.Nodes[want.node].Metric(want.series)
		e.True(size <= got && got < 2*size, "node %d has %s %v", want.node, want.series, got)
	}
}

// More than a link holds is published while the queues' leader and its followers stand still.
func TestBurstOfLargeMessagesOutlastsAPauseOfItsLeader(t *testing.T) {
	const queues, connections, each = 24, 48, 8
	limit := 20 * time.Second
	if testcluster.Race() {
		limit *= 6 // the race detector checks every byte that is copied
	}
	e, c := own(t)
	var names []string
	declarer := e.Chan(1)
	for range queues {
		names = append(names, declarer.Queue(nil))
	}
	var channels []*Chan
	for range connections {
		ch := e.Chan(0)
		e.Must(ch.Confirm(false))
		channels = append(channels, ch)
	}

	c.Nodes[1].Freeze()
	c.Nodes[2].Freeze()
	began := time.Now()
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	body := make([]byte, mib)
	var confirmed atomic.Int64
	var publishers sync.WaitGroup
	for i, ch := range channels {
		publishers.Go(func() {
			var confirms []*amqp.DeferredConfirmation
			for range each {
				confirm, err := ch.PublishWithDeferredConfirm("", names[i%queues], false, false, Msg{Body: body})
				if err != nil {
					return
				}
				confirms = append(confirms, confirm)
			}
			for _, confirm := range confirms {
				if acked, _ := confirm.WaitContext(ctx); acked {
					confirmed.Add(1)
				}
			}
		})
	}
	time.Sleep(2 * time.Second)
	c.Nodes[1].Thaw()
	c.Nodes[2].Thaw()
	// A publisher that the node no longer reads is freed only with its socket.
	defer context.AfterFunc(ctx, func() { c.Nodes[0].Signal(syscall.SIGKILL) })()
	publishers.Wait()

	t.Logf("%d confirms after %v", confirmed.Load(), time.Since(began).Round(time.Millisecond))
	e.Equal("confirms", confirmed.Load(), int64(connections*each))
	for _, q := range names {
		e.Equal("messages in "+q, declarer.Inspect(q).Messages, connections*each/queues)
	}
	e.Equal("bytes left unanswered", c.Nodes[0].Metric("warren_unanswered_bytes"), 0.0)
}
