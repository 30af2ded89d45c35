//go:build links && unix

package links

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	burst      = 50 // messages that a publisher sends before it waits for their confirms
	burstPause = 10 * time.Millisecond
)

// A client uses one node after another, until it is stopped or its test ends.
type client struct {
	cancel context.CancelFunc
	done   chan struct{}
}

// startClient calls use with a channel of a new connection, and again whenever that returns.
func (s *site) startClient(use func(context.Context, *amqp.Channel)) client {
	ctx, cancel := context.WithCancel(s.Context())
	c, uris := client{cancel, make(chan struct{})}, s.uris()
	go func() {
		defer close(c.done)
		for attempt := 0; ctx.Err() == nil; attempt++ {
			conn, err := amqp.DialConfig(uris[attempt%len(uris)], amqp.Config{Heartbeat: 2 * time.Second, Dial: amqp.DefaultDial(3 * time.Second)})
			if err == nil {
				if ch, err := conn.Channel(); err == nil {
					use(ctx, ch)
				}
				_ = conn.CloseDeadline(time.Now().Add(5 * time.Second))
			}
			time.Sleep(50 * time.Millisecond)
		}
	}()
	s.Cleanup(c.stop)
	return c
}

// stop returns when the client has finished what it had in hand, and closed its connection.
func (c client) stop() {
	c.cancel()
	<-c.done
}

// A publisher sends rising numbers as bodies. It never sends one again, so any repeat is a broker's.
type publisher struct {
	client
	exchange, key string
	next          int

	mu    sync.Mutex
	taken []confirmation
}

// A confirmation is a message that the broker has answered for, and when its answer came.
type confirmation struct {
	number int
	at     time.Time
}

// publish starts a publisher, whose first number is first.
func (s *site) publish(exchange, key string, first int) *publisher {
	p := &publisher{exchange: exchange, key: key, next: first}
	p.client = s.startClient(func(ctx context.Context, ch *amqp.Channel) {
		for ok := ch.Confirm(false) == nil; ok && ctx.Err() == nil; time.Sleep(burstPause) {
			ok = p.sendBurst(ch)
		}
	})
	return p
}

func (p *publisher) sendBurst(ch *amqp.Channel) (ok bool) {
	first := p.next
	var answers []*amqp.DeferredConfirmation
	for range burst {
		answer, err := ch.PublishWithDeferredConfirm(p.exchange, p.key, false, false,
			amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(strconv.Itoa(p.next))})
		p.next++
		if err != nil {
			break
		}
		answers = append(answers, answer)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for i, answer := range answers {
		if acked, _ := answer.WaitContext(ctx); acked {
			p.mu.Lock()
			p.taken = append(p.taken, confirmation{first + i, time.Now()})
			p.mu.Unlock()
		}
	}
	return !ch.IsClosed() && ctx.Err() == nil
}

// confirmed lists the confirmations so far, in order.
func (p *publisher) confirmed() []confirmation {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clip(p.taken)
}

// awaitConfirms waits until n more messages are confirmed.
func (s *site) awaitConfirms(p *publisher, n int) {
	s.Helper()
	target := len(p.confirmed()) + n
	s.await("more messages are confirmed", func() bool { return len(p.confirmed()) >= target })
}

// A consumer notes the numbers that it gets, and acks them. If its own node dies, it may get some again.
type consumer struct {
	client

	mu      sync.Mutex
	numbers []int
}

// consume starts a consumer.
func (s *site) consume(queue string) *consumer {
	c := &consumer{}
	c.client = s.startClient(func(ctx context.Context, ch *amqp.Channel) {
		if ch.Qos(500, 0, false) != nil {
			return
		}
		deliveries, err := ch.ConsumeWithContext(ctx, queue, "", false, false, false, false, nil)
		if err != nil {
			return
		}
		for d := range deliveries {
			number, _ := strconv.Atoi(string(d.Body))
			c.mu.Lock()
			c.numbers = append(c.numbers, number)
			c.mu.Unlock()
			_ = d.Ack(false) // if the channel has closed, so have the deliveries
		}
		if s.cluster == nil { // RabbitMQ drops the acks that its channel still holds back at a close. A get goes through the queue's log after them
			_, _, _ = ch.Get(queue, false)
		}
	})
	return c
}

// received lists the numbers so far, in the order in which they came.
func (c *consumer) received() []int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.numbers)
}

// awaitDeliveries waits until the consumer has had n more.
func (s *site) awaitDeliveries(c *consumer, n int) {
	s.Helper()
	target := len(c.received()) + n
	s.await("more messages are delivered", func() bool { return len(c.received()) >= target })
}

// missing lists what was confirmed and not received.
func missing(confirmed []confirmation, received []int) []confirmation {
	has := make(map[int]bool, len(received))
	for _, number := range received {
		has[number] = true
	}
	return slices.DeleteFunc(slices.Clone(confirmed), func(c confirmation) bool { return has[c.number] })
}

// repeats counts the deliveries of numbers that had come before.
func repeats(received []int) int {
	return len(received) - len(slices.Compact(slices.Sorted(slices.Values(received))))
}

// arrivesOnceInOrder waits until the consumer has all that a stopped publisher had confirmed, and checks how it came.
func (s *site) arrivesOnceInOrder(p *publisher, c *consumer) {
	s.Helper()
	s.await("every confirmed message has arrived", func() bool { return len(missing(p.confirmed(), c.received())) == 0 })
	received := c.received()
	s.Equal("repeats", repeats(received), 0)
	for i := 1; i < len(received); i++ {
		s.True(received[i-1] < received[i], "message %d came after %d", received[i], received[i-1])
	}
}
