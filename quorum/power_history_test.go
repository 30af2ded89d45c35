package quorum

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/warrenmq/warren/internal/backref"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/router"
)

var errMessageLost = errors.New("a confirmed message is lost")

// promises is what the clients of a grid have been promised. Messages stay long in the backlog, so that
// they are moved out of old segments. They pass quickly through work, some by way of its dead letters.
// The large ones are also published to copies, where they stay, so that the logs share their bodies.
type promises struct {
	backlog, work, dead, copies *router.Queue
	counts                      map[string]int

	mu    sync.Mutex
	fates []fate // by the message's number
	fault error
}

type fate struct {
	confirmed   bool
	copied      bool // its copy is confirmed
	deliveredBy router.QueueID
	acking      bool // its ack may have been committed
	acked       bool // it has been
}

func newHistory(t *testing.T, g *grid) *promises {
	dead := (&trioNode{Service: g.nodes[2].queues}).connect(t).queue("dead")
	return &promises{
		backlog: (&trioNode{Service: g.nodes[0].queues}).connect(t).queue("backlog"),
		work:    (&trioNode{Service: g.nodes[1].queues}).connect(t).queue("work", "x-dead-letter-exchange", "", "x-dead-letter-routing-key", dead.Name),
		copies:  (&trioNode{Service: g.nodes[0].queues}).connect(t).queue("copies"),
		dead:    dead, counts: g.counts,
	}
}

// numbered makes a body, of up to a few sectors, that tells its number.
func numbered(number uint64) []byte {
	random := rand.New(rand.NewPCG(number, 0))
	body := binary.BigEndian.AppendUint64(nil, number)
	words := random.IntN(200)
	if isLarge(number) {
		words += backref.MinBodyBytes / 8
	}
	for range words {
		body = binary.BigEndian.AppendUint64(body, random.Uint64())
	}
	return body
}

func isLarge(number uint64) bool { return number%24 == 0 }

// note changes the fate of the message with that body, which must be one that was published.
func (l *promises) note(body []byte, change func(*fate) error) (number uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(body) >= 8 {
		number = binary.BigEndian.Uint64(body)
	}
	err := errors.New("it is invented or damaged")
	if number < uint64(len(l.fates)) && bytes.Equal(body, numbered(number)) {
		err = change(&l.fates[number])
	}
	if err != nil && l.fault == nil {
		l.fault = fmt.Errorf("message %d: %w", number, err)
	}
	return number
}

// seen notes that a queue has a message.
func (f *fate) seen(q *router.Queue, flagged bool) error {
	f.confirmed = true
	switch {
	case f.acked:
		return fmt.Errorf("it is back in %s after its ack was committed", q)
	case f.deliveredBy == q.ID && !flagged:
		return fmt.Errorf("%s has forgotten that it was delivered", q)
	}
	return nil
}

// A role is a step of a client's work.
type role func(context.Context, *Conn, *rand.Rand) error

func (l *promises) roles() []role {
	return []role{
		func(ctx context.Context, s *Conn, random *rand.Rand) error {
			if random.IntN(10) == 0 {
				return errors.Join(l.publish(ctx, s, l.backlog, 1+random.IntN(2)), l.take(ctx, s, l.backlog, 1, Ack))
			}
			return errors.Join(l.publish(ctx, s, l.work, 1+random.IntN(6)), l.take(ctx, s, l.dead, 3, Ack))
		},
		func(ctx context.Context, s *Conn, random *rand.Rand) error {
			return l.take(ctx, s, l.work, 1+random.IntN(20), []Outcome{Ack, Ack, Ack, Reject, Return}[random.IntN(5)])
		},
	}
}

func (l *promises) publish(ctx context.Context, s *Conn, q *router.Queue, count int) error {
	for range count {
		l.mu.Lock()
		number := uint64(len(l.fates))
		l.fates = append(l.fates, fate{})
		l.mu.Unlock()
		var p Publication
		p.Message = message.Message{RoutingKey: []byte(q.Name), Properties: p.Properties.Append(nil), Body: numbered(number)}
		if err := s.route(ctx, &p); err != nil {
			return err
		}
		if err := s.Publish(ctx, &p, l, number); err != nil {
			return err
		}
		if isLarge(number) {
			p.targets = []router.Target{{Queue: l.copies}}
			if err := s.Publish(ctx, &p, (*copyConfirmer)(l), number); err != nil {
				return err
			}
		}
	}
	return s.Drain(ctx)
}

type copyConfirmer promises

func (l *copyConfirmer) Confirm(numbers []uint64, accepted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, number := range numbers {
		l.fates[number].copied = accepted
	}
}

func (l *promises) Confirm(numbers []uint64, accepted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, number := range numbers {
		l.fates[number].confirmed = true
		if !accepted {
			l.fault = fmt.Errorf("message %d was refused", number)
		}
	}
}

// take gets up to count messages, and settles them.
func (l *promises) take(ctx context.Context, s *Conn, q *router.Queue, count int, outcome Outcome) error {
	var bodies [][]byte
	var tickets []Ticket
	for range count {
		d, _, ok, err := s.Get(ctx, q, false)
		if err != nil || !ok {
			break
		}
		l.note(d.Message.Body, func(f *fate) error {
			err := f.seen(q, d.Redelivered)
			f.deliveredBy, f.acking = q.ID, f.acking || outcome == Ack
			return err
		})
		bodies, tickets = append(bodies, d.Message.Body), append(tickets, d.Ticket)
	}
	s.Sent(tickets)
	s.Settle(outcome, tickets)
	if err := s.Drain(ctx); err != nil {
		return err
	}
	for i, body := range bodies {
		if !tickets[i].consumer.lane.over.Load() { // a lane that has ended may have dropped the ack
			l.note(body, func(f *fate) error { f.acked = outcome == Ack; return nil })
		}
	}
	return nil
}

// audit compares all that the queues hold with the promises. A lane goes on sending what its client has
// left behind, so a message may be committed after its queue was read. Then they are all read again.
func (l *promises) audit(ctx context.Context, s *Service) error {
	for {
		l.mu.Lock()
		before := slices.Clone(l.fates)
		l.mu.Unlock()
		if err := l.auditCopies(ctx, s, before); err != nil {
			return err
		}
		held, err := l.read(ctx, s)
		if err != nil {
			return err
		}
		switch missing, err := l.missing(held); {
		case missing < 0:
			return err
		case before[missing].confirmed:
			return fmt.Errorf("%w: number %d of %d", errMessageLost, missing, len(before))
		}
		l.counts["audits that a confirm overtook"]++
	}
}

func (l *promises) auditCopies(ctx context.Context, s *Service, promised []fate) error {
	held := map[uint64]bool{}
	err := exportWhole(ctx, s.Client, l.copies, func(m Stored) error {
		held[l.note(m.Message.Body, func(*fate) error { return nil })] = true
		return nil
	})
	for number, f := range promised {
		if err == nil && f.copied && !held[uint64(number)] {
			return fmt.Errorf("%w: the copy of number %d", errMessageLost, number)
		}
	}
	return err
}

// read lists what the queues hold. Dead letters come last, so that one that moves meanwhile is seen.
func (l *promises) read(ctx context.Context, s *Service) (held map[uint64]bool, err error) {
	held = map[uint64]bool{}
	for _, q := range []*router.Queue{l.backlog, l.work, l.dead} {
		here, last := map[uint64]bool{}, uint64(0)
		err := exportWhole(ctx, s.Client, q, func(m Stored) error {
			number := l.note(m.Message.Body, func(f *fate) error {
				if m.State == StateForwarding {
					return nil // its target may have it already
				}
				return f.seen(q, m.Deliveries > 0)
			})
			if here[number] {
				return fmt.Errorf("it holds message %d twice", number)
			}
			if q != l.dead && m.State != StateForwarding {
				if number < last {
					return fmt.Errorf("it holds message %d after %d", number, last)
				}
				last = number
			}
			here[number], held[number] = true, true
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", q, err)
		}
	}
	return held, nil
}

// missing returns the first message that should be held and is not. If there is none it returns -1, and any other fault.
func (l *promises) missing(held map[uint64]bool) (number int, fault error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	confirmed := 0
	for number, f := range l.fates {
		if f.confirmed && !f.acking && !held[uint64(number)] {
			return number, nil
		}
		if f.confirmed {
			confirmed++
		}
	}
	l.counts["messages confirmed"] = confirmed
	return -1, l.fault
}
