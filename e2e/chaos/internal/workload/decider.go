package workload

import (
	"cmp"
	"context"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/chaos/internal/history"
)

const deciders = 3

// OwnQueues lists the queues that the broker makes for this workload.
func (w *Workload) OwnQueues() []string {
	if w.undecided == nil {
		return nil
	}
	return []string{"amq.warren.decisions"}
}

// A decider commits and rolls back IDs. Unlike an application it keeps no record, and contradicts the others
// and itself, so that only the broker keeps an ID to one decision.
type decider struct{ client }

func (w *Workload) startDeciders() {
	for i := range deciders {
		d := decider{w.newClient(fmt.Sprint("decider ", i))}
		w.producers.Go(func() { d.keepConnected(w.working, d.work) })
	}
	d := decider{w.newClient("consumer of checks")}
	w.consumers.Go(func() { d.keepConnected(w.consuming, d.answerChecks) })
}

// propose hands a decision to whichever decider is free.
func (w *Workload) propose(decision history.Decision) {
	select {
	case w.undecided <- decision:
	default:
	}
}

func (d decider) work(s *session) error {
	var r requester
	for !d.restless(s.transport) {
		if err := r.open(s); err != nil {
			return err
		}
		select {
		case <-d.working.Done():
			return nil
		case <-time.After(time.Until(s.leave)):
		case decision := <-d.undecided:
			if d.oneIn(16) {
				d.interrupt(s.transport)
			}
			err := d.decide(s, &r, decision)
			if d.oneIn(3) { // a repeat, or the opposite when it is too late
				d.propose(history.Decision{ID: decision.ID, Commit: d.oneIn(2)})
			}
			if err != nil || s.interrupted {
				return cmp.Or(err, errCrash)
			}
		}
	}
	return nil
}

// decide returns nil if the decision is confirmed or refused.
func (d decider) decide(s *session, r *requester, decision history.Decision) error {
	if err := r.open(s); err != nil {
		return err
	}
	to := "amq.warren.rollback"
	if decision.Commit {
		to = "amq.warren.commit"
	}
	decision.Session, decision.Sent = s.number, d.Now()
	err := r.send(to, decision.ID, amqp.Publishing{})()
	decision.Answer, decision.Answered = d.answerOf(err), d.Now()
	d.record(func(h *history.History) { h.Decisions = append(h.Decisions, decision) })
	if isRefusal(err) {
		return nil
	}
	return err
}

// answerChecks goes on after the others have stopped, until no ID is left undecided.
func (d decider) answerChecks(s *session) error {
	defer context.AfterFunc(d.consuming, func() { _ = s.socket.Close() })()
	closure := s.closure()
	deliveries, err := s.Consume(checks, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	var r requester
	for check := range deliveries {
		id, _ := check.Headers[prepareHeader].(string) // the broker answers any but a prepared one with 404
		if err := d.decide(s, &r, history.Decision{ID: id, Commit: d.oneIn(2), ForCheck: true}); err != nil {
			return err
		}
		if err := check.Ack(false); err != nil || d.restless(s.transport) {
			return err
		}
	}
	return cmp.Or[error](closure(), breach{errCancelled})
}
