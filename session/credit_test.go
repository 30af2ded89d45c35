package session

import (
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"testing"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/router"
)

// A recorder is a writer whose batches are a list of what they were given, in words.
type recorder struct {
	t      *testing.T
	writer *Writer
	events []string
	last   Delivery
}

func (*recorder) Len() int                   { return 0 }
func (*recorder) Add([]byte) bool            { return false }
func (*recorder) AddConfirm(uint16, Confirm) {}
func (*recorder) AddCancel(uint16, string)   {}
func (*recorder) Send(net.Conn) error        { return nil }

func (r *recorder) AddDelivery(_ uint16, d Delivery) {
	r.events, r.last = append(r.events, string(d.Message.Body)), d
	r.last.Message = new(*d.Message)
}

func (r *recorder) AddCredit(_ uint16, _ string, s CreditState) {
	r.events = append(r.events, fmt.Sprintf("%+v", s))
}

// expect takes the next events.
func (r *recorder) expect(want ...string) {
	r.t.Helper()
	for ctx := bounded(r.t); len(r.events) < len(want); r.writer.gather(r) {
		select {
		case <-r.writer.conn.Outbox.wake:
		case <-ctx.Done():
			r.t.Fatalf("got only %q, want %q", r.events, want)
		}
	}
	if !slices.Equal(r.events, want) {
		r.t.Fatalf("got %q, want %q", r.events, want)
	}
	r.events = nil
}

func recordChannel(t *testing.T) (*Session, *Channel, *recorder) {
	s, ch := startCluster(t, 1)[0].openChannel(t)
	return s, ch, &recorder{t: t, writer: ch.conn.NewWriter(nil, WriterOptions{})}
}

func publishBodies(t *testing.T, s *Session, queue string, bodies ...string) {
	for _, body := range bodies {
		m := messageFor(queue)
		m.Body = []byte(body)
		_, err := s.Publish(bounded(t), m, PublishOptions{})
		succeed(t, err)
	}
}

func wantWaiting(t *testing.T, s *Session, queue string, want uint32) {
	t.Helper()
	status, err := s.Inspect(bounded(t), queue)
	succeed(t, err)
	if status.Messages != want {
		t.Fatalf("%d messages wait in %s, want %d", status.Messages, queue, want)
	}
}

func TestCreditReachesTheQueue(t *testing.T) {
	t.Parallel()
	for _, noAck := range []bool{false, true} {
		s, ch, r := recordChannel(t)
		publishBodies(t, s, "q", "a", "b", "c", "d", "e")
		succeed(t, ch.Consumers.Start(Subscription{Tag: "k", Queue: "q", NoAck: noAck, Credited: true}, nil))
		wantWaiting(t, s, "q", 5)

		ch.Consumers.Grant("k", Credit{Limit: 2})
		r.expect("a", "b")
		succeed(t, ch.Unacked.Settle(Ack, Tags{Multiple: true}, nil))
		ch.Consumers.Grant("k", Credit{Limit: 2, Report: true})
		r.expect("{Count:2 Credit:0 Available:3 Drained:false}")

		// What was on its way when the credit was taken back returns to its place.
		ch.Consumers.Grant("k", Credit{Limit: 4})
		wantWaiting(t, s, "q", 1)
		ch.Consumers.Grant("k", Credit{Limit: 1, Report: true})
		r.expect("{Count:2 Credit:0 Available:3 Drained:false}")
		wantWaiting(t, s, "q", 3)
		ch.Consumers.Grant("k", Credit{Limit: 10, Drain: true})
		r.expect("c", "d", "e", "{Count:10 Credit:0 Available:0 Drained:true}")
		publishBodies(t, s, "q", "f")
		wantWaiting(t, s, "q", 1)
	}
}

func TestCreditThatIsTakenBackAndGivenAgainKeepsTheOrder(t *testing.T) {
	t.Parallel()
	s, ch, r := recordChannel(t)
	publishBodies(t, s, "q", "a", "b", "c")
	succeed(t, ch.Consumers.Start(Subscription{Tag: "k", Queue: "q", Credited: true}, nil))
	ch.Consumers.Grant("k", Credit{Limit: 2})
	k := ch.Consumers.find("k")
	_, err := k.source.Probe(bounded(t))
	succeed(t, err)

	// The writer finds a without credit while b is still on its way.
	ch.conn.Outbox.mu.Lock()
	arrived := slices.Clone(k.inbox.Items())
	k.inbox.Clear()
	ch.conn.Outbox.mu.Unlock()
	ch.Consumers.Grant("k", Credit{})
	k.Deliver(arrived[:1])
	r.writer.gather(r)
	k.Deliver(arrived[1:])

	ch.Consumers.Grant("k", Credit{Limit: 3})
	r.expect("a", "b", "c")
}

func TestSurplusGoesToAnotherConsumer(t *testing.T) {
	t.Parallel()
	s, ch, r := recordChannel(t)
	publishBodies(t, s, "q", "a", "b")
	succeed(t, ch.Consumers.Start(Subscription{Tag: "paused", Queue: "q", Credited: true}, nil))
	ch.Consumers.Grant("paused", Credit{Limit: 2})
	wantWaiting(t, s, "q", 0)
	ch.Consumers.Grant("paused", Credit{})
	succeed(t, ch.Consumers.Start(Subscription{Tag: "other", Queue: "q"}, nil))
	r.expect("a", "b")
	if r.last.ConsumerTag != "other" || r.last.Redelivered {
		t.Errorf("got %+v", r.last)
	}
}

func TestFilteredMessagesCostNoCredit(t *testing.T) {
	t.Parallel()
	s, ch, r := recordChannel(t)
	_, err := s.Declare(bounded(t), router.QueueDeclaration{Name: "s", Durable: true, Arguments: field.Table{{Name: "x-queue-type", Value: field.String("stream")}}})
	succeed(t, err)
	for _, queue := range []string{"q", "s"} {
		publishBodies(t, s, queue, "no", "no", "a", "no", "b", "no", "c", "no")
		succeed(t, ch.Consumers.Start(Subscription{
			Tag: queue, Queue: queue, Credited: true, Arguments: field.Table{{Name: "x-stream-offset", Value: field.String("first")}},
			Filter: func(m *message.Message) bool { return string(m.Body) != "no" },
		}, nil))
		ch.Consumers.Grant(queue, Credit{Limit: 1})
		r.expect("a")
		ch.Consumers.Grant(queue, Credit{Limit: 5, Drain: true})
		r.expect("b", "c", "{Count:5 Credit:0 Available:0 Drained:true}")
	}
	succeed(t, ch.Unacked.Settle(Ack, Tags{Multiple: true}, nil))
	ch.Close()
	wantWaiting(t, s, "q", 0)
}

func TestModifiedMessageKeepsItsAnnotationsAsADeadLetter(t *testing.T) {
	t.Parallel()
	s, ch, r := recordChannel(t)
	_, err := s.Declare(bounded(t), router.QueueDeclaration{Name: "work", Durable: true, Arguments: field.Table{
		{Name: "x-dead-letter-exchange", Value: field.String("")}, {Name: "x-dead-letter-routing-key", Value: field.String("q")},
	}})
	succeed(t, err)
	publishBodies(t, s, "work", "a")
	for _, queue := range []string{"q", "work"} {
		succeed(t, ch.Consumers.Start(Subscription{Tag: queue, Queue: queue}, nil))
	}
	r.expect("a")
	tooLarge := field.Table{{Name: "x-why", Value: field.String(string(make([]byte, 5000)))}}
	if err := ch.Unacked.Modify(Fail, r.last.Tag, tooLarge); !fault.Is(err, fault.PreconditionFailed) {
		t.Fatalf("large annotations gave %v", err)
	}
	for _, step := range []struct {
		outcome Outcome
		added   field.Table
		want    string
	}{
		{Fail, field.Table{{Name: "x-why", Value: field.String("busy")}, {Name: "x-try", Value: field.Int(1)}}, "{x-why: busy, x-try: 1}"},
		{Reject, field.Table{{Name: "x-try", Value: field.Int(2)}}, "{x-why: busy, x-try: 2}"},
	} {
		succeed(t, ch.Unacked.Modify(step.outcome, r.last.Tag, step.added))
		r.expect("a")
		if got := r.last.Message.Annotations.Modified.String(); got != step.want {
			t.Errorf("got %s, want %s", got, step.want)
		}
	}
	if r.last.ConsumerTag != "q" {
		t.Errorf("the dead letter came from %q", r.last.ConsumerTag)
	}
}

func TestReportedPublishThatFailsHoldsNoLaterConfirmBack(t *testing.T) {
	t.Parallel()
	s, ch, _ := recordChannel(t)
	succeed(t, ch.SelectConfirms())
	unknown := messageFor("never prepared")
	unknown.Exchange = []byte(CommitExchange)
	if _, err := s.Publish(bounded(t), unknown, PublishOptions{Channel: ch, Reported: true}); !fault.Is(err, fault.NotFound) {
		t.Fatalf("the decision gave %v", err)
	}
	for range 2 {
		_, err := s.Publish(bounded(t), messageFor("q"), PublishOptions{Channel: ch, Reported: true})
		succeed(t, err)
	}
	succeed(t, s.Drain(bounded(t)))
	var confirms []Confirm
	for ctx := bounded(t); len(confirms) == 0 && ctx.Err() == nil; runtime.Gosched() {
		ch.conn.Outbox.mu.Lock()
		if ch.Out.confirms.Decided() == 2 {
			ch.Out.takeConfirms(func(c Confirm) { confirms = append(confirms, c) })
		}
		ch.conn.Outbox.mu.Unlock()
	}
	if want := []Confirm{{Tag: 3, Accepted: true, Multiple: true}}; !slices.Equal(confirms, want) {
		t.Errorf("got %+v, want %+v", confirms, want)
	}
}

func TestAtomicallyOnAChannelInConfirmMode(t *testing.T) {
	t.Parallel()
	s, ch, r := recordChannel(t)
	succeed(t, ch.SelectConfirms())
	_, err := s.Declare(bounded(t), router.QueueDeclaration{Name: "one", Durable: true, Arguments: field.Table{
		{Name: "x-max-length", Value: field.Int(1)}, {Name: "x-overflow", Value: field.String("reject-publish")},
	}})
	succeed(t, err)
	publishBodies(t, s, "q", "a", "b")
	succeed(t, ch.Consumers.Start(Subscription{Tag: "k", Queue: "q"}, nil))
	r.expect("a", "b")
	move := func(tag uint64, then error) error {
		return ch.Atomically(func() error {
			_, err := s.Publish(bounded(t), messageFor("elsewhere"), PublishOptions{Channel: ch, Queue: "one"})
			return errors.Join(err, ch.Unacked.Settle(Ack, Tags{Tag: tag}, nil), then)
		})
	}
	changedMind := errors.New("no")
	if err := move(1, changedMind); !errors.Is(err, changedMind) {
		t.Fatalf("got %v", err)
	}
	wantWaiting(t, s, "one", 0)
	succeed(t, move(1, nil))
	if err := move(2, nil); !fault.Is(err, fault.PreconditionFailed) {
		t.Fatalf("a full queue gave %v", err)
	}
	r.expect("b")
	wantWaiting(t, s, "one", 1)
	if tag := ch.NextConfirmTag(); tag != 1 {
		t.Errorf("the next confirm has tag %d", tag)
	}
}
