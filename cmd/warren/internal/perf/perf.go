// Package perf is a load generator for any AMQP 0-9-1 broker.
//
// It touches only queues that it has made. A message carries the time at which
// it was due to be sent, so at a fixed rate a stall shows in the latency of
// every message that it held up, and not just of the one that met it.
package perf

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
)

const (
	stampBytes   = 8
	maxBodyBytes = 512 << 20
	// drainTimeout is how long nothing may happen, after the last publish, before what is outstanding counts as missing.
	drainTimeout = 30 * time.Second
	drainPoll    = 10 * time.Millisecond
)

// A Load says what to put a broker under. A Duration, Count or Rate of 0 is no limit.
type Load struct {
	URLs                          []string
	Duration                      time.Duration
	Count                         int64
	Rate                          float64
	BodyBytes                     int
	QueueType                     string
	Queues, Publishers, Consumers int
	Window, Prefetch              int
	Keep                          bool
}

func (l Load) check() (err error) {
	within := func(flag string, n, least, most int) {
		if n < least || n > most {
			err = errors.Join(err, fmt.Errorf("--%s must be from %d to %d, not %d", flag, least, most, n))
		}
	}
	within("size", l.BodyBytes, stampBytes, maxBodyBytes)
	within("queues", l.Queues, 1, 100_000)
	within("publishers", l.Publishers, 1, 10_000)
	within("consumers", l.Consumers, 0, 10_000)
	within("confirm", l.Window, 1, math.MaxUint16)
	within("prefetch", l.Prefetch, 1, math.MaxUint16)
	if l.Duration < 0 || l.Count < 0 || !(l.Rate >= 0) {
		err = errors.Join(err, errors.New("--duration, --count and --rate cannot be negative"))
	}
	return err
}

// A run is a load in progress.
type run struct {
	Load
	queues []string
	epoch  time.Time // that the stamps in messages count from
	start  time.Time // of the publishing

	tickets              atomic.Int64 // numbers the messages across publishers
	published, refused   atomic.Int64
	confirms, deliveries *latencies
	running              context.Context // ends at the first fault, and closes every connection
	fail                 context.CancelCauseFunc
	publishers, readers  sync.WaitGroup
	connections          []*amqpclient.Connection
	acks                 []*acks
}

var errOver = errors.New("the run is over")

// Run applies a load until it is done or ctx ends, and writes a line to live every second.
// There is a result, even with an error, if the load began.
func Run(ctx context.Context, load Load, live io.Writer) (_ *Result, err error) {
	if err := load.check(); err != nil {
		return nil, err
	}
	r := &run{Load: load, epoch: time.Now(), confirms: newLatencies(), deliveries: newLatencies()}
	r.running, r.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	defer func() {
		r.fail(errOver)
		for _, connection := range r.connections {
			connection.Close()
		}
		r.publishers.Wait()
		r.readers.Wait()
		if !r.Keep && len(r.queues) > 0 {
			err = errors.Join(err, r.deleteQueues(context.WithoutCancel(ctx)))
		}
	}()
	publishers, err := r.prepare(ctx)
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(live, "Publishing %d-byte messages to %s queues named %s*\n\n", r.BodyBytes, r.QueueType, strings.TrimSuffix(r.queues[0], "0"))

	publishing, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(r.running, stop)()
	if r.Duration > 0 {
		defer time.AfterFunc(r.Duration, stop).Stop()
	}
	r.start = time.Now()
	var sending atomic.Int64
	sending.Store(int64(len(publishers)))
	for _, channel := range publishers {
		r.publishers.Go(func() {
			r.publish(publishing, channel)
			if sending.Add(-1) == 0 {
				stop()
			}
		})
	}
	err = r.watch(publishing, &sending, live)
	r.flushAcks()
	return r.result(), err
}

// channel opens a connection of its own to the next node in turn.
func (r *run) channel() (*amqpclient.Channel, error) {
	connection, err := amqpclient.Dial(r.running, r.URLs[len(r.connections)%len(r.URLs)], "", "warren perf")
	if err != nil {
		return nil, err
	}
	r.connections = append(r.connections, connection)
	return connection.Channel()
}

// prepare declares the queues, through each node in turn so that their leaders are spread, and connects the clients.
func (r *run) prepare(ctx context.Context) (publishers []*amqpclient.Channel, err error) {
	prefix := "perf-" + strings.ToLower(rand.Text()[:8]) + "-"
	var declarers []*amqpclient.Channel
	for i := 0; i < r.Queues && ctx.Err() == nil; i++ {
		if i < len(r.URLs) {
			channel, err := r.channel()
			if err != nil {
				return nil, err
			}
			declarers = append(declarers, channel)
		}
		q, err := declarers[i%len(r.URLs)].QueueDeclare(fmt.Sprint(prefix, i), true, false, false, false, amqp.Table{"x-queue-type": r.QueueType})
		if err != nil {
			return nil, amqpclient.Plain(err)
		}
		r.queues = append(r.queues, q.Name)
	}
	for i := 0; i < r.Consumers && ctx.Err() == nil; i++ {
		if err := r.subscribe(); err != nil {
			return nil, err
		}
	}
	for len(publishers) < r.Publishers && ctx.Err() == nil {
		channel, err := r.channel()
		if err != nil {
			return nil, err
		}
		if err := channel.Confirm(false); err != nil {
			return nil, amqpclient.Plain(err)
		}
		publishers = append(publishers, channel)
	}
	return publishers, ctx.Err()
}

// watch reports until all that was published has been confirmed and delivered.
func (r *run) watch(publishing context.Context, sending *atomic.Int64, live io.Writer) error {
	seconds, polls := time.NewTicker(time.Second), time.NewTicker(drainPoll)
	defer seconds.Stop()
	defer polls.Stop()
	report := reporter{run: r, out: live, last: r.start}
	events, lastEvent := int64(0), r.start
	for {
		select {
		case <-r.running.Done():
			return context.Cause(r.running)
		case <-seconds.C:
			report.line()
			r.flushAcks()
		case now := <-polls.C:
			stopped := sending.Load() == 0
			answered := r.refused.Load() + r.confirms.count.Load()
			unanswered, missing := r.published.Load()-answered, r.missing()
			if stopped && unanswered == 0 && missing == 0 {
				return nil
			}
			if n := answered + r.deliveries.count.Load(); n != events || publishing.Err() == nil {
				events, lastEvent = n, now
			} else if now.Sub(lastEvent) > drainTimeout {
				return fmt.Errorf("%d messages were never confirmed, and %d that were have not arrived", unanswered, missing)
			}
		}
	}
}

func (r *run) flushAcks() {
	for _, a := range r.acks {
		a.flush()
	}
}

// missing counts the deliveries that confirmed messages still owe.
func (r *run) missing() int64 {
	copies := min(r.Consumers, 1)
	if r.QueueType == "stream" {
		copies = r.Consumers
	}
	return max(0, r.confirms.count.Load()*int64(copies)-r.deliveries.count.Load())
}

// deleteQueues tries each node, since the run may have ended with the loss of one.
func (r *run) deleteQueues(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, drainTimeout+time.Duration(len(r.queues))*time.Second)
	defer cancel()
	for _, address := range r.URLs {
		err = r.deleteQueuesAt(ctx, address)
		if err == nil {
			return nil
		}
	}
	return fmt.Errorf("%s and its siblings are left behind: %w", r.queues[0], err)
}

func (r *run) deleteQueuesAt(ctx context.Context, address string) error {
	connection, err := amqpclient.Dial(ctx, address, "", "warren perf")
	if err != nil {
		return err
	}
	defer connection.Close()
	channel, err := connection.Channel()
	for i := 0; i < len(r.queues) && err == nil; i++ {
		_, err = channel.QueueDelete(r.queues[i], false, false, false)
	}
	return amqpclient.Plain(err)
}
