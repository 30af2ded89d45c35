// Package transfer carries messages from a source to a destination: it consumes, lets the caller rewrite or drop each
// message, publishes it, and acks it. Shovels and federation are built on it.
//
// The decisions are those of a deterministic core, the window. Around it, the source's reader adds deliveries, a
// sender publishes them, the destination's reader adds the answers, and the goroutine of Run acks and reports.
//
// Invariants:
//   - A message is acked only after the destination has confirmed and routed it, or the caller has dropped it.
//   - A message that is not accepted stays here and is published again, and nothing new is published meanwhile.
//     It is not given back, since the source would count that against its delivery limit.
//   - Between two Warrens the rules of package linkwire hold.
package transfer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/warrenmq/warren/bridge/internal/endpoint"
	"github.com/warrenmq/warren/bridge/internal/link"
	"github.com/warrenmq/warren/internal/work"
)

const (
	// The pause before a message is published again doubles from the first to the second.
	minRetryPause, maxRetryPause = 20 * time.Millisecond, 2 * time.Second
	// settleTimeout is how long a transfer that is stopped waits for the answers that are on their way.
	settleTimeout = 500 * time.Millisecond
	// batchBytes is about the most that one write holds.
	batchBytes = 256 << 10
)

// Options are what a transfer needs besides its ends.
type Options struct {
	// Attempt names the link to a Warren, and takes all reports: running, waiting, what is carried, and the lag.
	Attempt *link.Attempt
	Budget  *Budget
	// Rewrite, if set, is called once for each message, in order, and must not block. It returns false to drop it.
	// A message is published to its Exchange with its RoutingKey.
	Rewrite func(*Message) (keep bool)
	// Check, if set, follows Rewrite. A message for which it fails is not published, and holds up those behind it.
	Check func(*Message) error
	// DropUnroutable publishes without the mandatory flag, so that a message with no route does not wait.
	DropUnroutable bool
	// Stop, when it is closed, cancels the consumer. Run returns nil once all that had been delivered is carried.
	// No ack lets the source send more meanwhile, unless the window is full.
	Stop <-chan struct{}
	// Obstacle, if set, says what else holds the link up, or "". It is asked often.
	Obstacle func() string
	// Reached, if set, is told the offset from which a stream would have to be read again.
	Reached func(offset int64)
	// Limit, unless it is 0, is the number of messages after which Run returns nil.
	Limit int64
}

// A Source is a Queue or a Receiver.
type Source interface {
	// consume starts to hand deliveries to t's deliver.
	consume(ctx context.Context, t *transfer) (consumer, error)
	// numbers reports whether the source gives tickets. Such a one does not count what a link gives back.
	numbers() bool
}

type consumer interface {
	// ack is as client.Channel.Ack. Tags rise in the order of delivery.
	ack(upTo uint64, singles []uint64) error
	// cancel returns after the last delivery.
	cancel() error
	// countReady must not wait for deliveries to be read if paused is set.
	countReady(ctx context.Context, paused bool) (int, error)
	// context ends with the consumer.
	context() context.Context
	close()
}

// A Destination is an Exchanges or a *Sender.
type Destination interface {
	// open makes a publisher, which hands its answers to t's confirm and returned.
	open(ctx context.Context, t *transfer) (publisher, error)
	takesTickets() bool
	// prepare puts a message in the destination's form, or says why it can never be published.
	prepare(*Message) error
	// blocked says why the destination takes nothing for now, or is "".
	blocked() string
}

// A publisher numbers its messages from 1.
type publisher interface {
	publish(ctx context.Context, batch []*Message) error
	context() context.Context
	// refusal says whether the publisher has ended over a message, so that another may be opened, and if so why.
	refusal(cause error) (reason string, refused bool)
	close()
}

type transfer struct {
	Options
	source      Source
	destination Destination
	keepTickets bool
	// Each of these wakes one goroutine: the source's reader, the sender, and that of Run.
	freed, sendable, answered chan struct{}
	ending                    chan struct{} // closed when no more is admitted

	mu       sync.Mutex
	window   window
	admitted int64
	bytes    int  // taken from the budget
	paused   bool // the source's reader waits for room
}

// Run carries messages until ctx ends, an end fails, or the options say that it is done. It leaves the connections open.
func Run(ctx context.Context, source Source, destination Destination, options Options) error {
	t := &transfer{
		Options: options, source: source, destination: destination, keepTickets: source.numbers() && destination.takesTickets(),
		freed: make(chan struct{}, 1), sendable: make(chan struct{}, 1), answered: make(chan struct{}, 1), ending: make(chan struct{}),
	}
	// The destination comes first, or its outage would cost each message at the source a delivery.
	out, err := destination.open(ctx, t)
	if err != nil {
		return fmt.Errorf("at the destination: %w", err)
	}
	working, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	workers.Go(func() { stop(fmt.Errorf("at the destination: %w", t.send(working, out))) })
	defer t.releaseAll()
	defer workers.Wait()
	defer stop(nil)

	in, err := source.consume(ctx, t)
	if err != nil {
		t.end()
		return fmt.Errorf("at the source: %w", err)
	}
	defer in.close()
	t.report("")
	var watcher sync.WaitGroup
	watching, stopWatching := context.WithCancel(ctx)
	watcher.Go(func() { t.watchLag(watching, in) })
	defer watcher.Wait()
	defer stopWatching()

	err = t.supervise(ctx, working, in)
	t.end()
	t.settle(working, in)
	if ctx.Err() != nil || err == nil && t.Limit > 0 {
		_ = in.cancel() // frees what is left for other consumers. The close follows in any case
	}
	return err
}

// supervise acks and reports until the transfer must end. working ends when the destination has failed.
func (t *transfer) supervise(ctx, working context.Context, in consumer) error {
	ticker := time.NewTicker(reportInterval)
	defer ticker.Stop()
	stop, lost := t.Stop, in.context().Done()
	cancelled, drained := make(chan error, 1), false
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-working.Done():
			return context.Cause(working)
		case <-stop:
			stop = nil
			go func() { cancelled <- in.cancel() }() // it ends with the consumer
		case err := <-cancelled:
			drained = err == nil
		case <-lost:
			lost = nil
		case <-ticker.C:
		case <-t.answered:
		}
		if !drained && t.holdsWholeLimit() && !t.source.numbers() {
			// An ack would bring further messages, which such a source takes back as failed, and perhaps out of order.
			drained = in.cancel() == nil
		}
		if drained || !t.holdsAcks() {
			t.ack(in)
		}
		obstacle := t.obstacle()
		if cause := context.Cause(in.context()); cause != nil {
			var wait bool
			if obstacle, wait = t.afterSourceLoss(cause, obstacle); !wait {
				return fmt.Errorf("at the source: %w", cause)
			}
		} else if t.finished(drained) {
			return nil
		}
		t.report(obstacle)
	}
}

// afterSourceLoss decides whether to wait rather than fail, once the source has taken its messages back, as it does after its
// ack timeout. To consume them again while they cannot go on would use up their delivery limit, so the copies here find out when they can.
func (t *transfer) afterSourceLoss(cause error, obstacle string) (reason string, wait bool) {
	if errors.Is(cause, endpoint.ErrOversize) {
		return cause.Error() + ": raise that, or remove the message and restart the link", true
	}
	return obstacle, obstacle != "" && !t.source.numbers() && !errors.Is(cause, errSourceGone)
}

func (t *transfer) report(obstacle string) {
	if obstacle == "" && t.Obstacle != nil {
		obstacle = t.Obstacle()
	}
	if obstacle == "" {
		t.Attempt.Running()
	} else {
		t.Attempt.Waiting(obstacle)
	}
}

// holdsAcks reports whether acks must wait for the consumer to be cancelled. A paused source could not answer that.
func (t *transfer) holdsAcks() bool {
	select {
	case <-t.Stop:
		t.mu.Lock()
		defer t.mu.Unlock()
		return !t.paused
	default:
		return false
	}
}

// holdsWholeLimit reports whether all that the limit allows has been delivered, and none of it acked.
func (t *transfer) holdsWholeLimit() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.Limit > 0 && int64(len(t.window.entries)) == t.Limit
}

func (t *transfer) finished(drained bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.bytes == 0 && (drained || t.Limit > 0 && t.admitted == t.Limit)
}

// obstacle says what holds messages up, or is "".
func (t *transfer) obstacle() string {
	if reason := t.destination.blocked(); reason != "" {
		return reason
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.window.obstacle()
}

// ack tells the source of all that is done with.
func (t *transfer) ack(in consumer) {
	t.mu.Lock()
	done := t.window.collect()
	t.bytes -= done.bytes
	t.mu.Unlock()
	if done.nextOffset > 0 && t.Reached != nil {
		t.Reached(done.nextOffset)
	}
	if done.upTo == 0 && len(done.singles) == 0 {
		return
	}
	t.Budget.release(done.bytes)
	work.Wake(t.freed)
	t.Attempt.Carried(done.carried)
	_ = in.ack(done.upTo, done.singles) // a failure ends the consumer's context
}

// settle acks what the destination is about to confirm, which would otherwise arrive twice.
func (t *transfer) settle(working context.Context, in consumer) {
	timeout := time.After(settleTimeout)
	for {
		t.mu.Lock()
		unanswered := t.window.unanswered
		t.mu.Unlock()
		t.ack(in)
		if unanswered == 0 {
			return
		}
		select {
		case <-t.answered:
		case <-working.Done():
			return
		case <-in.context().Done():
			return
		case <-timeout:
			return
		}
	}
}
