package workload

import (
	"cmp"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/chaos/internal/history"
)

const (
	// window is how many messages a publisher leaves unanswered before it stops sending.
	window      = 512
	largestBody = 1 << 20
)

type publisher struct {
	author
	flow       flow
	lastAnswer history.Answer
}

func (w *Workload) newPublisher(f flow) *publisher {
	return &publisher{author: w.newAuthor("to " + f.queue), flow: f}
}

func (w *Workload) startPublisher(f flow) {
	p := w.newPublisher(f)
	if !f.amqp10 {
		w.startProducer(&p.author, p.work)
		return
	}
	w.surges = append(w.surges, p.surge)
	w.producers.Go(func() { p.keepConnectedAMQP10(w.working, p.workAMQP10) })
}

// An outlet is a session in confirm mode.
type outlet struct {
	*session
	unanswered []int // places in the history, oldest first
	answers    chan amqp.Confirmation
}

// publishing runs send, waits for the answers, and settles those that never come.
func (p *publisher) publishing(s *session, send func(*outlet) error) error {
	o, closure := &outlet{session: s, answers: s.NotifyPublish(make(chan amqp.Confirmation, window))}, s.closure()
	err := s.Confirm(false)
	if err == nil {
		err = send(o)
	}
	if err != nil {
		_ = s.socket.Close()
	}
	for len(o.unanswered) > 0 {
		answer, open := <-o.answers
		p.settle(o, answer, open)
	}
	return cmp.Or(closure(), err)
}

// settle records the answer to the oldest message. If it is this end that gave up waiting, there is none.
func (p *publisher) settle(o *outlet, confirmation amqp.Confirmation, open bool) {
	answer := history.Unanswered
	switch {
	case open && confirmation.Ack:
		answer = history.Confirmed
		p.backlogs[p.flow.queue].Add(1)
	case open:
		answer = history.Nacked
	case p.connected.Err() == nil:
		answer = history.Disconnected
	}
	p.record(func(h *history.History) {
		record := &h.Publishes[o.unanswered[0]]
		record.Answer, record.Answered = answer, p.Now()
	})
	o.unanswered, p.lastAnswer = o.unanswered[1:], answer
}

func (p *publisher) work(s *session) error {
	return p.publishing(s, func(o *outlet) error {
		for next := time.NewTimer(0); !p.restless(s.transport); {
			select {
			case <-p.working.Done():
				return nil
			case answer, open := <-o.answers:
				if !open {
					return amqp.ErrClosed
				}
				p.settle(o, answer, open)
				continue
			case <-next.C:
			case <-p.surge:
			}
			for range p.burst(len(o.unanswered)) {
				if err := p.publish(o); err != nil {
					return err
				}
			}
			next.Reset(p.between(p.flow.traffic.longestPause/8, p.flow.traffic.longestPause))
		}
		if p.IntN(3) == 0 {
			return errCrash
		}
		return nil
	})
}

// burst is how many messages to send now.
func (p *publisher) burst(unanswered int) int {
	t := p.flow.traffic
	if t.heavy && p.eased.Load() || t.backlog > 0 && p.backlogs[p.flow.queue].Load()+int64(unanswered) > t.backlog {
		return 0
	}
	return min(1+p.IntN(t.largestBurst), window-unanswered)
}

// publishLast has one node confirm one message.
func (p *publisher) publishLast(node Node) {
	for p.connected.Err() == nil {
		if p.once(p.name, node, func(s *session) error { return p.publishing(s, p.publish) }) == nil && p.lastAnswer == history.Confirmed {
			p.await(p.id, p.flow.queue)
			return
		}
		pause(p.connected, redialPause)
	}
}

func (p *publisher) publish(o *outlet) error {
	record := history.Publish{Session: o.number}
	if p.flow.keys > 0 {
		record.Key = strconv.Itoa(p.IntN(p.flow.keys))
	}
	message, places := p.compose(record, p.flow.traffic, p.flow.queue)
	o.unanswered = append(o.unanswered, places...)
	return o.Publish(exchange, p.flow.queue, false, false, message)
}
