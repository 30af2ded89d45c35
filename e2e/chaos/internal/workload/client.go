package workload

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/chaos/internal/history"
)

const (
	dialTimeout = 2 * time.Second
	redialPause = 100 * time.Millisecond
)

// errCrash is a client's choice to drop its socket without a word.
var errCrash = errors.New("the client crashed on purpose")

// A breach is an answer that no fault excuses.
type breach struct{ error }

// A client is one goroutine with one connection at a time.
type client struct {
	*Workload
	*rand.Rand
	name string
}

// A transport is what a connection has in any protocol.
type transport struct {
	socket net.Conn
	number int // of its session in the history
	// leave is when the client has had enough of this node.
	leave       time.Time
	interrupted bool // see interrupt
}

// A session is an AMQP 0-9-1 connection and its channel.
type session struct {
	*amqp.Channel
	*transport
	connection *amqp.Connection
}

func (w *Workload) newClient(name string) client {
	return client{w, rand.New(rand.NewPCG(w.seeds.Uint64(), 0)), name}
}

// keepConnected runs work on one session after another, each to a random node, until ctx ends.
func (c client) keepConnected(ctx context.Context, work func(*session) error) {
	c.roam(ctx, func(node Node, leave time.Time) error {
		return c.once(c.name, node, func(s *session) error {
			s.leave = leave
			return work(s)
		})
	})
}

// roam connects to one random node after another, until ctx ends.
func (c client) roam(ctx context.Context, connect func(node Node, leave time.Time) error) {
	for ctx.Err() == nil {
		leave := time.Now().Add(c.between(2*time.Second, 20*time.Second))
		if err := connect(c.nodes[c.IntN(len(c.nodes))], leave); err != nil && !errors.Is(err, errAbandon) {
			pause(ctx, redialPause)
		}
	}
}

// once runs work on a new session, and records how that ended. If work returns nil it is closed in good order.
func (w *Workload) once(client string, node Node, work func(*session) error) (err error) {
	s, opened := &session{transport: &transport{}}, w.Now()
	s.connection, err = amqp.DialConfig(node.URL, amqp.Config{Dial: func(network, address string) (_ net.Conn, err error) {
		s.socket, err = amqp.DefaultDial(dialTimeout)(network, address)
		return s.socket, err
	}})
	if s.socket != nil {
		defer s.socket.Close()
	}
	if err != nil {
		return err
	}
	return w.recordSession(history.Session{Client: client, Node: node.Name, Opened: opened}, s.transport, func() (err error) {
		if s.Channel, err = s.connection.Channel(); err == nil {
			err = work(s)
		}
		if err == nil {
			_ = s.connection.CloseDeadline(time.Now().Add(dialTimeout)) // the work is done either way
		}
		return err
	})
}

// dial is once for the other protocols, whose work begins with the handshake.
func (w *Workload) dial(record history.Session, address string, work func(*transport) error) (err error) {
	t := &transport{}
	record.Opened = w.Now()
	if t.socket, err = net.DialTimeout("tcp", address, dialTimeout); err != nil {
		return err
	}
	err = w.recordSession(record, t, func() error { return work(t) })
	if errors.Is(err, errAbandon) {
		time.AfterFunc(dialTimeout, func() { _ = t.socket.Close() })
	} else {
		_ = t.socket.Close()
	}
	return err
}

// recordSession puts a session in the history, runs its work, and records how that ended.
func (w *Workload) recordSession(record history.Session, t *transport, work func() error) error {
	defer context.AfterFunc(w.connected, func() { _ = t.socket.Close() })()
	w.record(func(h *history.History) {
		t.number = len(h.Sessions)
		h.Sessions = append(h.Sessions, record)
	})
	err := work()
	w.record(func(h *history.History) {
		record := &h.Sessions[t.number]
		record.Closed, record.Interrupted = w.Now(), t.interrupted
		if err != nil {
			record.Cause, record.Unexpected = err.Error(), unexpected(err)
		}
	})
	return err
}

// unexpected reports whether an error is other than a lost socket, or 320 from a node that sends its clients away.
func unexpected(err error) bool {
	if e, ok := errors.AsType[*amqp.Error](err); ok {
		return e.Server && e.Code != amqp.ConnectionForced
	}
	return errors.As(err, &breach{})
}

// closure returns a function that gives the reason why the channel has closed, or nil while it is open.
func (s *session) closure() func() error {
	closed := s.NotifyClose(make(chan *amqp.Error, 1))
	return func() error {
		if !s.IsClosed() {
			return nil
		}
		if reason := <-closed; reason != nil {
			return reason
		}
		return amqp.ErrClosed
	}
}

// isRefusal reports whether the broker has closed a channel with 406.
func isRefusal(err error) bool {
	e, ok := errors.AsType[*amqp.Error](err)
	return ok && e.Server && e.Code == amqp.PreconditionFailed
}

// answerOf tells what became of a request that ended so. If it is this end that gave up waiting, there is no answer.
func (w *Workload) answerOf(err error) history.Answer {
	switch {
	case err == nil:
		return history.Confirmed
	case isRefusal(err) || errors.Is(err, errNacked):
		return history.Nacked
	case w.connected.Err() == nil:
		return history.Disconnected
	}
	return history.Unanswered
}

// interrupt drops the socket in a moment, which is likely to be in the middle of the next request.
func (c client) interrupt(t *transport) {
	t.interrupted = true
	time.AfterFunc(c.between(0, 3*time.Millisecond), func() { _ = t.socket.Close() })
}

// oneIn is true once in so many times.
func (c client) oneIn(times int) bool { return c.IntN(times) == 0 }

// restless reports whether it is time to move to another node.
func (c client) restless(t *transport) bool {
	return c.working.Err() == nil && time.Now().After(t.leave)
}

func (c client) between(least, most time.Duration) time.Duration {
	return least + time.Duration(c.Int64N(int64(most-least)))
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
