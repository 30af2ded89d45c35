package workload

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/e2e/chaos/internal/history"
)

const (
	// linkCredit is small, so that most bursts use it up.
	linkCredit = 16
	// idleTimeout is how long a client stays with a silent node.
	idleTimeout = 10 * time.Second
)

// An amqp10Session is an AMQP 1.0 connection and its session.
type amqp10Session struct {
	*amqp10.Session
	*transport
}

// keepConnectedAMQP10 is keepConnected for AMQP 1.0.
func (c client) keepConnectedAMQP10(ctx context.Context, work func(amqp10Session) error) {
	c.roam(ctx, func(node Node, leave time.Time) error {
		return c.dial(history.Session{Client: c.name, Node: node.Name, Protocol: history.AMQP10}, node.AMQPAddr, func(t *transport) error {
			t.leave = leave
			handshake, cancel := context.WithTimeout(ctx, dialTimeout)
			defer cancel()
			conn, err := amqp10.NewConn(handshake, t.socket, &amqp10.ConnOptions{SASLType: amqp10.SASLTypePlain("guest", "guest"), IdleTimeout: idleTimeout})
			if err != nil {
				return judgeAMQP10(err)
			}
			defer conn.Close()
			s, err := conn.NewSession(ctx, nil)
			if err == nil {
				err = work(amqp10Session{s, t})
			}
			if err != nil {
				_ = t.socket.Close() // so that no close frame is sent
			}
			return judgeAMQP10(err)
		})
	})
}

// judgeAMQP10 makes a breach of any end but a lost socket, or a node that sends its clients away.
func judgeAMQP10(err error) error {
	_, detached := errors.AsType[*amqp10.LinkError](err)
	_, ended := errors.AsType[*amqp10.SessionError](err)
	e, closed := errors.AsType[*amqp10.ConnError](err)
	if detached || ended || closed && e.RemoteErr != nil && e.RemoteErr.Condition != amqp10.ErrCondConnectionForced {
		return breach{err}
	}
	return err
}

// workAMQP10 sends bursts, and waits for the outcomes of each.
func (p *publisher) workAMQP10(s amqp10Session) error {
	sender, err := s.NewSender(p.connected, "/exchanges/"+exchange+"/"+p.flow.queue, nil)
	for err == nil && p.rest(s.transport) {
		if p.oneIn(40) {
			p.interrupt(s.transport)
		}
		err = p.sendBurst(s, sender)
	}
	return err
}

func (p *publisher) sendBurst(s amqp10Session, sender *amqp10.Sender) (err error) {
	var places []int
	var receipts []amqp10.SendReceipt
	for left := p.burst(0); left > 0 && err == nil; left-- {
		composed, place := p.compose(history.Publish{Session: s.number}, p.flow.traffic, p.flow.queue)
		message := amqp10.NewMessage(composed.Body)
		message.Header, message.Properties = &amqp10.MessageHeader{Durable: true}, &amqp10.MessageProperties{MessageID: composed.MessageId}
		var receipt amqp10.SendReceipt
		if receipt, err = sender.SendWithReceipt(p.connected, message, nil); err != nil {
			p.noteAnswer(place, p.answerOf(err))
			break
		}
		places, receipts = append(places, place...), append(receipts, receipt)
	}
	for i := range receipts {
		outcome, lost := receipts[i].Wait(p.connected)
		switch _, accepted := outcome.(*amqp10.StateAccepted); {
		case lost != nil:
			p.noteAnswer(places[i:i+1], p.answerOf(lost))
			err = lost
		case accepted:
			p.noteAnswer(places[i:i+1], history.Confirmed)
			p.backlogs[p.flow.queue].Add(1)
		default:
			p.noteAnswer(places[i:i+1], history.Nacked)
		}
	}
	return err
}

// An amqp10Consumer is a consumer on one link.
type amqp10Consumer struct {
	*consumer
	amqp10Session
	link *amqp10.Receiver
	// second is the settle mode in which the broker settles last. It does so when the queue has committed the outcome.
	second bool
	// manual says that the consumer issues its own credit, and now and then drains it. Else the library renews it.
	manual bool
}

func (c *consumer) workAMQP10(s amqp10Session) (err error) {
	r := amqp10Consumer{consumer: c, amqp10Session: s, second: c.oneIn(2), manual: c.oneIn(2)}
	options := &amqp10.ReceiverOptions{Credit: linkCredit}
	if r.second {
		options.SettlementMode = amqp10.ReceiverSettleModeSecond.Ptr()
	}
	if r.manual {
		options.Credit = -1
	}
	if r.link, err = s.NewReceiver(c.consuming, "/queues/"+c.flow.queue, options); err == nil && r.manual {
		err = r.link.IssueCredit(linkCredit)
	}
	for err == nil {
		var messages []*amqp10.Message
		var batch []taken
		if messages, batch, err = r.gather(); err != nil {
			break
		}
		if !c.loyal && c.restless(s.transport) { // it leaves with the batch unsettled
			return []error{nil, errCrash}[c.IntN(2)]
		}
		if err = r.settle(messages, batch); err == nil && r.manual {
			err = r.renewCredit(len(batch))
		}
	}
	return err
}

// gather waits for a message, and takes those that follow it closely.
func (r amqp10Consumer) gather() (messages []*amqp10.Message, batch []taken, err error) {
	m, err := r.link.Receive(r.consuming, nil)
	if err != nil {
		return nil, nil, err
	}
	pause(r.consuming, gathering/4)
	for ; m != nil; m = r.link.Prefetched() {
		record := history.Delivery{Queue: r.flow.queue, Session: r.number, Checksum: crc32.ChecksumIEEE(m.GetData()), Redelivered: true, SettleSecond: r.second}
		if m.Header != nil {
			record.Redelivered, record.Count = !m.Header.FirstAcquirer, int(m.Header.DeliveryCount)
		}
		if m.Properties != nil {
			record.ID = parseID(fmt.Sprint(m.Properties.MessageID))
		}
		r.lowerBacklog(r.flow.queue, r.flow.traffic)
		messages, batch = append(messages, m), append(batch, taken{place: r.recordDelivery(record)})
	}
	return messages, batch, nil
}

// settle accepts a batch, but now and then puts its first message back. In the second mode each call waits for the broker, so they run together.
func (r amqp10Consumer) settle(messages []*amqp10.Message, batch []taken) error {
	var settling errgroup.Group
	for i, m := range messages {
		one := batch[i : i+1]
		if i == 0 && len(batch) > 1 && r.oneIn(8) {
			r.note(one, func(d *history.Delivery) { d.Nacked = true })
			if r.oneIn(2) {
				settling.Go(func() error { return r.link.ReleaseMessage(r.consuming, m) })
			} else {
				settling.Go(func() error {
					return r.link.ModifyMessage(r.consuming, m, &amqp10.ModifyMessageOptions{DeliveryFailed: true})
				})
			}
			continue
		}
		r.note(one, func(d *history.Delivery) { d.AckSent = r.Now() })
		settling.Go(func() error {
			err := r.link.AcceptMessage(r.consuming, m)
			if err == nil && r.second {
				r.note(one, func(d *history.Delivery) { d.Committed = r.Now() })
			}
			return err
		})
	}
	return settling.Wait()
}

// renewCredit replaces what was used. Nothing else would renew credit that the queue has lost track of, so the consumer would starve.
func (r amqp10Consumer) renewCredit(used int) error {
	if !r.reckless() || !r.oneIn(10) {
		return r.link.IssueCredit(uint32(used))
	}
	if err := r.link.DrainCredit(r.consuming, nil); err != nil {
		return err
	}
	return r.link.IssueCredit(linkCredit)
}
