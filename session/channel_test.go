package session

import (
	"errors"
	"net"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/router"
)

// accept returns a connection that has not logged in, whose edge is the test.
func (n testNode) accept(t *testing.T) *Connection {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	succeed(t, err)
	accepted := make(chan *Connection)
	go func() {
		_ = n.service.Serve(listener, "test", func(c *Connection) { // it ends with the node
			accepted <- c
			<-c.Context().Done()
		})
	}()
	socket, err := net.Dial("tcp", listener.Addr().String())
	succeed(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	return <-accepted
}

// openChannel returns a channel of guest, in a vhost that has the queue "q".
func (n testNode) openChannel(t *testing.T) (*Session, *Channel) {
	c := n.accept(t)
	succeed(t, c.LogIn(Credentials{User: "guest", Password: "guest"}))
	succeed(t, c.Enter("/", Terms{}))
	_, err := c.Session().Declare(bounded(t), router.QueueDeclaration{Name: "q", Durable: true})
	succeed(t, err)
	ch, err := c.OpenChannel(1, silentEdge{t})
	succeed(t, err)
	return c.Session(), ch
}

// A silentEdge encodes nothing.
type silentEdge struct{ t *testing.T }

func (silentEdge) Render(*message.Message) error                         { return nil }
func (silentEdge) AppendReturn(frames []byte, _ *message.Message) []byte { return frames }
func (silentEdge) AppendConfirm(frames []byte, _ Confirm) []byte         { return frames }
func (e silentEdge) Failed(err error)                                    { e.t.Errorf("the channel failed: %v", err) }

func messageFor(queue string) message.Message {
	return message.Message{RoutingKey: []byte(queue), Properties: []byte{0, 0}, Body: []byte("m")}
}

func TestNobodyEntersWithoutALogin(t *testing.T) {
	c := startCluster(t, 1)[0].accept(t)
	if err := c.LogIn(Credentials{User: "guest", Password: "wrong"}); !fault.Is(err, fault.AccessRefused) {
		t.Errorf("a wrong password gave %v", err)
	}
	if err := c.Enter("/", Terms{}); !fault.Is(err, fault.NotAllowed) {
		t.Errorf("entering gave %v", err)
	}
}

func TestPublishWithoutAChannelWaitsForItsQueues(t *testing.T) {
	s, ctx := startCluster(t, 1)[0].connect(t), bounded(t)
	_, err := s.Declare(ctx, router.QueueDeclaration{Name: "q", Durable: true, Arguments: field.Table{
		{Name: "x-max-length", Value: field.Int(1)}, {Name: "x-overflow", Value: field.String("reject-publish")},
	}})
	succeed(t, err)
	for _, c := range []struct {
		queue string
		want  Receipt
	}{{"nowhere", Receipt{}}, {"q", Receipt{Routed: true}}, {"q", Receipt{Routed: true, Refused: true}}} {
		if got, err := s.Publish(ctx, messageFor(c.queue), PublishOptions{}); got != c.want || err != nil {
			t.Errorf("to %s: got %+v and %v, want %+v", c.queue, got, err, c.want)
		}
	}
	if _, err := s.Publish(ctx, message.Message{}, PublishOptions{}); !fault.Is(err, fault.PreconditionFailed) {
		t.Errorf("a message without its properties gave %v", err)
	}
}

// Nothing else is asked of the queue, since any other call would take an unsent message along.
func TestPublishIsSentWithNoFurtherCall(t *testing.T) {
	s, ch := startCluster(t, 1)[0].openChannel(t)
	ctx := bounded(t)
	succeed(t, ch.SelectConfirms())
	publish := func(batch *Batch) {
		_, err := s.Publish(ctx, messageFor("q"), PublishOptions{Channel: ch, Batch: batch})
		succeed(t, err)
	}
	awaitConfirms := func(count int) {
		succeed(t, work.Poll(ctx, time.Millisecond, func() bool {
			ch.conn.Outbox.mu.Lock()
			defer ch.conn.Outbox.mu.Unlock()
			return ch.Out.confirms.Decided() == count
		}))
	}
	publish(nil)
	awaitConfirms(1)

	errEarly := errors.New("the batch ends early")
	if err := s.InBatch(func(batch *Batch) error { publish(batch); publish(batch); return errEarly }); !errors.Is(err, errEarly) {
		t.Errorf("the batch returned %v", err)
	}
	awaitConfirms(3)
}

func TestNoAckTimerRunsWhenNothingIsUnacked(t *testing.T) {
	s, ch := startCluster(t, 1)[0].openChannel(t)
	_, err := s.Publish(bounded(t), messageFor("q"), PublishOptions{})
	succeed(t, err)
	running := func() bool {
		ch.mu.Lock()
		defer ch.mu.Unlock()
		return ch.Unacked.timer.due != never
	}
	var tag uint64
	_, err = ch.Get("q", false, func(frames []byte, d Delivery, _ uint32) []byte { tag = d.Tag; return frames })
	succeed(t, err)
	before := running()
	succeed(t, ch.Unacked.Settle(Ack, Tags{Tag: tag}, nil))
	if after := running(); !before || after {
		t.Errorf("running before the ack: %t; after it: %t", before, after)
	}
}
