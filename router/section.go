package router

import (
	"errors"

	"github.com/warrenmq/warren/internal/fault"
)

const sectionName = "topology"

// A section is the router's side of the metadata state machine.
type section struct{ router *Router }

// Apply carries out a committed command, wholly or not at all. It fails if the command holds
// anything that this release does not know, and then leaves the topology as it was.
func (s section) Apply(index uint64, data []byte) ([]byte, error) {
	c, err := decodeCommand(data)
	if err != nil {
		return nil, errUnknownCommand(err)
	}
	old := s.router.View()
	tx := &txn{View: *old, index: index, level: c.Level, matcher: newMatcher(c.MatchResults)}
	switch err := tx.run(c); {
	case errors.Is(err, errStale):
		return encodeVersioned(result{Stale: true}), nil
	case err != nil:
		if refusal, refused := errors.AsType[*fault.Error](err); refused {
			return encodeVersioned(result{Fault: refusal.Kind, Text: refusal.Cause}), nil
		}
		return nil, errUnknownCommand(err)
	}
	switch {
	case !tx.modified:
	case c.Origin == nil:
		s.publish(tx.View, tx.changed, tx.vhostDeleted)
	default:
		tx.auditCommand(c, old)
		s.publish(tx.View, tx.changed, tx.vhostDeleted)
		s.router.observer.report(c, old, tx)
	}
	outcome := result{Modified: tx.modified, Created: tx.created}
	if c.DeclareQueue != nil {
		outcome.Queue = tx.declared.record()
	}
	return encodeVersioned(outcome), nil
}

// errUnknownCommand does not wrap its cause, which may be a fault and must not pass for a client's mistake.
func errUnknownCommand(cause error) error {
	return errors.New("a topology command is unknown to this release: " + cause.Error())
}

func (s section) publish(view View, changed []QueueID, vhostDeleted bool) {
	old := s.router.view.Swap(&view)
	s.router.published.Notify()
	if vhostDeleted || old.access != view.access {
		s.router.accessChanged(old.access, view.access, deletedVhosts(old, &view))
	}
	s.router.announceStandbys(old, &view)
	if len(changed) > 0 {
		for _, watcher := range s.router.watchers {
			watcher(changed)
		}
	}
}
