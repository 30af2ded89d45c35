package machine

import (
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

// auditLetters demands a cause for all that happens to a dead letter that its queue still keeps. One that
// is released becomes a message of the queue again.
func (s *subject) auditLetters(before observation, last map[entry.ID]Item, c *causes) {
	for id, m := range s.letters {
		item, kept := s.listed[id]
		released := s.q.parks() && c.taken(id, entry.Wake) // it may have been parked within this entry
		switch {
		case !kept:
			if !released && !s.letterMayLeave(id, last[id], before, c) {
				s.failf("dead letter %+v has gone for no reason", last[id])
			}
			delete(s.letters, id)
		case item.State == Parked && item.Dead:
			if s.q.settings.DeadLetterAtMostOnce && last[id].Dead && last[id].State != Parked {
				s.failf("%+v is parked, though it may be dropped", item)
			}
		case item.State == Forwarding:
		case !released:
			s.failf("dead letter %+v is back, and nobody has released it", item)
		default:
			revived := &record{due: s.q.now, ttl: never, expires: never, priority: m.priority, delayed: true}
			revived.standing = standing{orderKey: m.orderKey, notBefore: s.index}
			if ttl := s.q.settings.MessageTTL; ttl >= 0 {
				revived.ttl = ttl
			}
			s.messages[id] = revived
			delete(s.letters, id)
		}
	}
}

func (s *subject) letterMayLeave(id entry.ID, last Item, before observation, c *causes) bool {
	n, was, settings := &s.q.counters, &before.Counters, &s.q.settings
	limited := settings.MaxLength >= 0 || settings.MaxLengthBytes >= 0
	switch {
	case last.Message == 0: // it came in this entry, refused or dead already
	case slices.ContainsFunc(s.subjects, func(to *subject) bool { return to.arrived[posted{s.id, id, 0}] }):
	case s.q.Closed() != NotClosed:
	case last.State == Forwarding && last.Dead && (!s.q.parks() || settings.DeadLetterAtMostOnce):
	case limited && (n.Dropped[MaxLength] > was.Dropped[MaxLength] || last.Reason == MaxLength):
	case c.purged && n.Purged > was.Purged:
	case n.Discarded > was.Discarded && c.taken(id, entry.Discard):
	default:
		return false
	}
	return true
}

// auditParked checks how a message that is no dead letter comes to be parked, and how it gets out.
func (s *subject) auditParked(item, last Item, m *record, c *causes) {
	settings := &s.q.settings
	switch {
	case last.State == Parked && item.State != Parked && item.State != Forwarding && !c.taken(item.Message, entry.Wake):
		s.failf("nobody has released %+v", item)
	case item.State != Parked || last.State == Parked || last.State == Forwarding || m.parked:
	case !settings.DeliveryLimitIsDefault || settings.DeadLetter || settings.DeliveryLimit < 0 || int64(item.Deliveries) <= settings.DeliveryLimit:
		s.failf("%+v is parked for no reason", item)
	}
}

// rerouting returns what a leader might propose for the parked dead letters.
func (s *subject) rerouting() (commands []entry.Command) {
	for out := range s.q.ParkedLetters(entry.ParkedLetter{}) {
		if s.oneIn(8) {
			target := entry.Target{Queue: pick(s.world, s.subjects...).id}
			commands = append(commands, &entry.Reroute{Letter: out.Name(), Route: entry.Route{Targets: []entry.Target{target}}})
		}
	}
	return commands
}
