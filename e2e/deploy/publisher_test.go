//go:build deploy

package deploy

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const queues = 10

func queueName(n int64) string { return fmt.Sprint("q", n%queues) }

// A publisher deals the numbers from 0 to the queues in turn. Like any careful client it connects again, to
// the next URL, and repeats what was not confirmed. So every number below confirmed must be in its queue.
type publisher struct {
	urls      []string
	confirmed atomic.Int64
	lastError atomic.Pointer[error]
	stop      func()
}

func startPublisher(t *testing.T, urls ...string) *publisher {
	p := &publisher{urls: urls}
	eventually(t, func() error {
		return withChannel(urls[0], func(ch *amqp.Channel) error {
			for n := range int64(queues) {
				if _, err := ch.QueueDeclare(queueName(n), true, false, false, false, nil); err != nil {
					return err
				}
			}
			return nil
		})
	})
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	p.stop = func() { cancel(); <-done }
	t.Cleanup(p.stop)
	go func() {
		defer close(done)
		for i := 0; ctx.Err() == nil; i++ {
			err := withChannel(urls[i%len(urls)], func(ch *amqp.Channel) error { return p.publish(ctx, ch) })
			p.lastError.Store(&err)
			time.Sleep(200 * time.Millisecond)
		}
	}()
	p.advance(t)
	return p
}

func withChannel(url string, use func(*amqp.Channel) error) error {
	conn, err := amqp.DialConfig(url, amqp.Config{Heartbeat: 5 * time.Second, Dial: amqp.DefaultDial(5 * time.Second)})
	if err != nil {
		return err
	}
	defer conn.Close()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	return use(ch)
}

// publish keeps a message for each queue in flight, until something fails.
func (p *publisher) publish(ctx context.Context, ch *amqp.Channel) error {
	if err := ch.Confirm(false); err != nil {
		return err
	}
	for ; ; time.Sleep(100 * time.Millisecond) {
		var confirms [queues]*amqp.DeferredConfirmation
		for i := range confirms {
			n := p.confirmed.Load() + int64(i)
			message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: strconv.AppendInt(nil, n, 10)}
			var err error
			if confirms[i], err = ch.PublishWithDeferredConfirmWithContext(ctx, "", queueName(n), false, false, message); err != nil {
				return err
			}
		}
		for _, confirm := range confirms {
			if acked, err := confirm.WaitContext(ctx); !acked {
				return errors.Join(errors.New("a message was not confirmed"), err)
			}
			p.confirmed.Add(1)
		}
	}
}

// advance waits until every queue has confirmed several more messages.
func (p *publisher) advance(t *testing.T) {
	t.Helper()
	target := p.confirmed.Load() + 5*queues
	eventually(t, func() (err error) {
		if n := p.confirmed.Load(); n < target {
			err = fmt.Errorf("the publisher is stuck at %d", n)
			if last := p.lastError.Load(); last != nil {
				err = errors.Join(err, *last)
			}
		}
		return err
	})
}

// audit stops the publisher, and demands that the queues hold all that was confirmed.
func (p *publisher) audit(t *testing.T) {
	t.Helper()
	p.stop()
	found := map[string]bool{}
	total := 0
	must(t, withChannel(p.urls[0], func(ch *amqp.Channel) error {
		for n := range int64(queues) {
			q, err := ch.QueueDeclarePassive(queueName(n), true, false, false, false, nil)
			if err != nil {
				return err
			}
			deliveries, err := ch.Consume(q.Name, "", true, false, false, false, nil)
			if err != nil {
				return err
			}
			for range q.Messages {
				select {
				case d := <-deliveries:
					found[q.Name+" "+string(d.Body)] = true
				case <-time.After(patience):
					return fmt.Errorf("%s does not deliver its %d messages", q.Name, q.Messages)
				}
			}
			total += q.Messages
		}
		return nil
	}))
	for n := range p.confirmed.Load() {
		if !found[fmt.Sprint(queueName(n), " ", n)] {
			t.Fatalf("message %d of %d was confirmed, and is lost", n, p.confirmed.Load())
		}
	}
	t.Logf("all %d confirmed messages are there, among %d", p.confirmed.Load(), total)
}
