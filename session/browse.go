package session

import (
	"context"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// readable finds a queue whose messages the user may read, and so take out.
func (s *Session) readable(ctx context.Context, name string) (*router.Queue, error) {
	if err := s.may(ctx, s.guard.Queue, auth.Read, name); err != nil {
		return nil, err
	}
	return s.findToOperate(ctx, name)
}

// browsable finds a queue whose messages the user may see. Its caller must change nothing.
func (s *Session) browsable(ctx context.Context, name string) (*router.Queue, error) {
	if _, err := s.config.Router.Current(ctx); err != nil { // for the reason given at may
		return nil, err
	}
	if err := s.guard.Browse(name); err != nil {
		return nil, err
	}
	return s.findToOperate(ctx, name)
}

// findToOperate is find, but lets an administrator into another connection's exclusive queue.
func (s *Session) findToOperate(ctx context.Context, name string) (*router.Queue, error) {
	q, err := s.find(ctx, name)
	if fault.Is(err, fault.Locked) && s.guard.Is(auth.Administrator) {
		return s.config.Router.View().Queue(s.vhost, name, router.Owner{})
	}
	return q, err
}

// Browse looks into a queue that the user may browse.
func (s *Session) Browse(ctx context.Context, queue string, query quorum.Query) (quorum.Page, error) {
	q, err := s.browsable(ctx, queue)
	if err != nil {
		return quorum.Page{}, err
	}
	return s.config.Queues.Browser.Browse(ctx, q, query)
}

// HeldKeys lists the order keys that are held up in a queue that the user may browse.
func (s *Session) HeldKeys(ctx context.Context, queue string, limit int) (keys []quorum.HeldKey, total uint64, err error) {
	q, err := s.browsable(ctx, queue)
	if err != nil {
		return nil, 0, err
	}
	return s.config.Queues.Browser.HeldKeys(ctx, q, limit)
}

// Act starts an action, for a user who may read the queue and write to each that its messages go to.
// It is partial if it leaves some for another call: see chooseWritable.
func (s *Session) Act(ctx context.Context, queue string, a quorum.Action) (number uint64, partial bool, err error) {
	q, err := s.readable(ctx, queue)
	if err == nil {
		err = a.Check(q)
	}
	switch {
	case err != nil:
	case a.Verb == quorum.VerbMove:
		err = s.guard.Queue(auth.Write, a.Target.Name)
	case a.Verb == quorum.VerbReplay && !s.guard.Everywhere(auth.Write):
		partial, err = s.chooseWritable(ctx, q, &a)
	}
	if err != nil {
		return 0, false, err
	}
	number, err = s.queues.Act(ctx, q, a)
	return number, partial, err
}

// chooseWritable checks where each message of a replay would go. The queue knows no permissions, so the
// action is narrowed to the messages that were checked, and none that comes in meanwhile slips through.
func (s *Session) chooseWritable(ctx context.Context, q *router.Queue, a *quorum.Action) (partial bool, refusal error) {
	wanted, view := map[quorum.MessageID]bool{}, s.config.Router.View()
	for _, id := range a.Chosen {
		wanted[id] = true
	}
	var checked []quorum.MessageID
	goOn := func() bool { return refusal == nil && !partial && (a.All || len(wanted) > 0) }
	check := func(m quorum.Stored) bool {
		if !a.All && !wanted[m.ID] {
			return true
		}
		delete(wanted, m.ID)
		name, dead := m.DiedIn()
		if _, err := view.Queue(q.Vhost, name, router.Owner{}); dead && err == nil {
			refusal, partial = s.guard.Queue(auth.Write, name), len(checked) == quorum.MaxChosen
			if !partial {
				checked = append(checked, m.ID)
			}
		}
		return goOn()
	}
	for _, state := range a.StatesTaken() {
		if !goOn() {
			break
		}
		if err := s.config.Queues.Browser.Scan(ctx, q, state, check); err != nil {
			return false, err
		}
	}
	if refusal == nil && len(checked) == 0 {
		refusal = fault.Errorf(fault.PreconditionFailed, "none of those messages of %s is a dead letter whose queue exists", q)
	}
	a.All, a.Chosen = false, checked
	return partial, refusal
}

// Halt stops an action on a queue that the user may read.
func (s *Session) Halt(ctx context.Context, queue string, number uint64) error {
	q, err := s.readable(ctx, queue)
	if err != nil {
		return err
	}
	return s.config.Queues.Client.Halt(ctx, q, number)
}
