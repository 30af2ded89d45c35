package quorum

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/warrenmq/warren/quorum/internal/frame"
)

// Queues without a majority answer nothing, so what is published to them stays unanswered.
func TestQueuesThatCannotAnswerFillTheNodeOnlyToItsBound(t *testing.T) {
	const publishers, messageBytes = 24, 1 << 20 // they would leave 200 MiB unanswered
	nodes := startTrio(t)
	c, body := nodes[0].connect(t), strings.Repeat("x", messageBytes)
	alone := c.queue("alone", "x-quorum-initial-group-size", 1)
	var stalled sync.WaitGroup
	var publish []func()
	for i := range publishers {
		q, conn := nodes[1].connect(t).queue(fmt.Sprint(i), "x-quorum-initial-group-size", 1), nodes[0].connect(t)
		publish = append(publish, func() {
			for err := error(nil); err == nil; {
				p := publication(q, body)
				if err = conn.route(t.Context(), p); err == nil {
					err = conn.Publish(t.Context(), p, nil, 0)
				}
			}
		})
	}
	nodes[1].stop()
	t.Cleanup(stalled.Wait)
	for _, f := range publish {
		stalled.Go(f)
	}
	unanswered := &nodes[0].Client.unanswered.bytes
	waitUntil(t, "the node is full", func() bool { return unanswered.Load() > nodeBytes })

	bodies := c.fill(alone, 100)
	wantBodies(t, c.exported(alone), bodies...)
	if got := unanswered.Load(); got > nodeBytes+(publishers+1)*messageBytes {
		t.Errorf("%d MiB are unanswered", got>>20)
	}
}

func TestPublisherGoesOnWhenTheNodeIsFullNoLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := new(Client)
		c := client.operator()
		c.unanswered.add(1) // to a queue that never answers
		client.unanswered.add(2 * nodeBytes)
		done := make(chan error, 1)
		go func() { done <- c.awaitCapacity(t.Context(), nil) }()
		synctest.Wait()
		if len(done) > 0 {
			t.Error("it did not wait")
		}
		client.unanswered.remove(nodeBytes, nodeBytes)
		succeed(t, <-done)
	})
}

func TestPublisherKeepsToTheWindowOfTheLeadersLastAnswer(t *testing.T) {
	l := new(lane)
	l.unanswered.add(2000)
	l.unanswered.add(1)
	for window, want := range map[uint64]bool{0: true, 1000: false, 2000: true} {
		l.handle(&frame.Answer{Window: window})
		if l.hasCapacity() != want {
			t.Errorf("with 2000 bytes unanswered and a window of %d, capacity is %t", window, !want)
		}
	}
}
