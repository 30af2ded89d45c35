package workload

import (
	"cmp"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/chaos/internal/history"
)

const (
	preparers = 2
	// checks is the queue in which the broker asks for decisions. The wait is so short that after a fault its
	// checks race with the deciders.
	checks           = "checks"
	checkAfterMillis = 500
	prepareHeader    = "x-prepare"
)

var errNacked = errors.New("the message was nacked")

// A requester publishes in confirm mode, on a channel that it replaces after each refusal.
type requester struct {
	channel *session // shares its connection with the session that it was opened for
	closure func() error
	closed  error
}

// open does nothing while the channel is usable, and fails if that has closed for any reason but a refusal.
func (r *requester) open(s *session) error {
	if r.channel != nil && !isRefusal(r.reason()) {
		return r.reason()
	}
	ch, err := s.connection.Channel()
	if err != nil {
		return err
	}
	channel := &session{Channel: ch, transport: s.transport}
	*r = requester{channel: channel, closure: channel.closure()}
	return ch.Confirm(false)
}

// reason tells why the channel has closed, or is nil.
func (r *requester) reason() error {
	if r.closed == nil {
		r.closed = r.closure()
	}
	return r.closed
}

// send returns a function that waits for the answer. That gives nil for a confirm.
func (r *requester) send(exchange, key string, message amqp.Publishing) (await func() error) {
	confirm, err := r.channel.PublishWithDeferredConfirm(exchange, key, false, false, message)
	return func() error {
		if err == nil && confirm.Wait() {
			return nil
		}
		return cmp.Or(r.reason(), err, errNacked)
	}
}

// A preparer prepares messages under one ID after another, and leaves the decisions to other connections.
type preparer struct {
	author
	ids int // so far
}

func (w *Workload) startPreparers() {
	w.undecided = make(chan history.Decision, 4*deciders)
	for range preparers {
		p := &preparer{author: w.newAuthor("of prepared messages")}
		w.startProducer(&p.author, p.work)
	}
}

func (p *preparer) work(s *session) error {
	var r requester
	for p.rest(s.transport) {
		if err := r.open(s); err != nil {
			return err
		}
		if err := p.prepareID(s, &r); err != nil && !isRefusal(err) && !errors.Is(err, errNacked) {
			return err
		}
	}
	return nil
}

// prepareID asks for a decision only after a confirm, so the broker has no excuse for not knowing the ID.
func (p *preparer) prepareID(s *session, r *requester) error {
	p.ids++
	id := fmt.Sprintf("id-%d-%d", p.id.Publisher, p.ids)
	routes := []route{p.anyRoute()}
	for range p.IntN(3) {
		routes = append(routes, p.anyRoute())
	}
	if p.oneIn(5) {
		routes = append(routes, routeTo(limited))
	}
	if p.oneIn(20) {
		p.interrupt(s.transport)
		return cmp.Or(p.prepare(s, r, id, routes), errCrash)
	}
	if err := p.prepare(s, r, id, routes); err != nil {
		return err
	}
	decision := history.Decision{ID: id, Commit: !p.oneIn(3)}
	switch p.IntN(6) {
	case 0: // it is left to the checks
	case 1, 2:
		p.propose(decision)
		decision.Commit = !decision.Commit
		p.propose(decision)
	case 3: // one more message races with the decision
		p.propose(decision)
		return p.prepare(s, r, id, []route{p.anyRoute()})
	default:
		p.propose(decision)
	}
	return nil
}

// prepare sends a message on each route before it waits for any. It returns nil if all are confirmed.
func (p *preparer) prepare(s *session, r *requester, id string, routes []route) (failure error) {
	places, answers := make([][]int, len(routes)), make([]func() error, len(routes))
	for i, route := range routes {
		var message amqp.Publishing
		message, places[i] = p.compose(history.Publish{Session: s.number, Prepared: id}, mixed, route.queues...)
		message.Headers = amqp.Table{prepareHeader: id, "x-check-queue": checks, "x-check-after": checkAfterMillis}
		answers[i] = r.send(exchange, route.key, message)
	}
	for i, await := range answers {
		err := await()
		answer := p.answerOf(err)
		if isRefusal(err) && i < len(routes)-1 {
			// A refusal closes the channel, and does not say at which message. Only the last is sure to be behind the decision.
			answer = history.Disconnected
		}
		p.noteAnswer(places[i], answer)
		failure = cmp.Or(err, failure)
	}
	return failure
}
