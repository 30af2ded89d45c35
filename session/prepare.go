package session

import (
	"context"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum"
)

// A publish to one of these decides what its user has prepared under the ID that is its routing key. That needs no
// right of its own: the user had the right to publish those messages.
const (
	CommitExchange   = "amq.warren.commit"
	RollbackExchange = "amq.warren.rollback"
)

// IsDecision reports whether a publish to the exchange decides prepared messages.
func IsDecision[Name string | []byte](exchange Name) bool {
	return string(exchange) == CommitExchange || string(exchange) == RollbackExchange
}

// readPreparation checks what a message asks with x-prepare. A check is a publish to its queue in the user's name.
func (s *Session) readPreparation(p *quorum.Publication) error {
	asked, err := p.ReadPreparation(s.client.User)
	if asked == nil || asked.CheckQueue == "" || s.guard.Exchange(auth.Write, "") == nil {
		return err
	}
	return s.guard.Queue(auth.Write, asked.CheckQueue)
}

// Fail implements quorum.Requester.
func (p *publisher) Fail(err error) { p.ch.Fail(err) }

// request returns the tag for a prepared message or a decision, which will have so many answers.
func (p *publisher) request(answers int) (tag uint64, err error) {
	ch := p.ch
	if ch.Transaction.open != nil {
		return 0, fault.Errorf(fault.PreconditionFailed, "a channel in tx mode can neither prepare messages with '%s' nor decide them", message.PrepareHeader)
	}
	ch.used = true
	if p.confirms {
		tag = ch.Out.expectConfirm(answers)
	}
	return tag, nil
}

// prepare takes a message with no queue too, so that its decision is confirmed like any other.
func (p *publisher) prepare(ctx context.Context, pub *quorum.Publication, mandatory bool) error {
	tag, err := p.request(max(pub.Queues(), 1))
	switch {
	case err != nil:
	case pub.Queues() > 0:
		p.ch.meter.routed.Add(uint64(pub.Queues()))
	case mandatory:
		returned := pub.Message
		returned.Annotations = nil // so that it shows its ID
		err = p.sendReturn(&returned)
	default:
		p.ch.meter.dropped.Add(1)
	}
	if err != nil {
		return err
	}
	s := p.ch.conn.session
	return s.queues.Prepare(ctx, s.vhost, pub, p, tag)
}

func (p *publisher) decide(ctx context.Context, m *message.Message) error {
	s := p.ch.conn.session
	if _, err := s.config.Router.Current(ctx); err != nil {
		return err
	}
	if err := s.guard.CheckExpiry(); err != nil {
		return err
	}
	tag, err := p.request(1)
	if err != nil {
		return err
	}
	d := quorum.Decision{Vhost: s.vhost, User: s.client.User, ID: string(m.RoutingKey), Commit: string(m.Exchange) == CommitExchange}
	return s.queues.Decide(ctx, d, p, tag)
}

// mayActFor fails unless the session is that user's, or an administrator's.
func (s *Session) mayActFor(user string) error {
	if user != s.client.User && !s.guard.Is(auth.Administrator) {
		return fault.Errorf(fault.AccessRefused, "only an administrator may see or decide the prepared messages of another user")
	}
	return s.guard.CheckExpiry()
}

// Decide commits or rolls back what a user has prepared under an ID, and waits for its queues.
func (s *Session) Decide(ctx context.Context, user, id string, commit bool) error {
	if _, err := s.config.Router.Current(ctx); err != nil {
		return err
	}
	if err := s.mayActFor(user); err != nil {
		return err
	}
	answers := make(queueAnswers, 1)
	if err := s.queues.Decide(ctx, quorum.Decision{Vhost: s.vhost, User: user, ID: id, Commit: commit}, answers, 1); err != nil {
		return err
	}
	s.queues.Flush()
	_, err := answers.await(ctx, 1)
	return err
}

// Undecided lists IDs that wait for a decision. Whoever is no administrator sees only their own.
func (s *Session) Undecided(ctx context.Context, query quorum.UndecidedQuery) (list []quorum.Undecided, total uint64, err error) {
	if _, err := s.config.Router.Current(ctx); err != nil {
		return nil, 0, err
	}
	if query.User == "" && (query.ID != "" || !s.guard.Is(auth.Administrator)) {
		query.User = s.client.User
	}
	if query.User != "" {
		if err := s.mayActFor(query.User); err != nil {
			return nil, 0, err
		}
	}
	return s.config.Queues.Browser.Undecided(ctx, s.vhost, query)
}
