package history

import (
	"fmt"
	"slices"
)

// A Decision is one request to commit or roll back a prepared ID. It is Nacked if the opposite had been decided.
type Decision struct {
	ID             string
	Commit         bool
	ForCheck       bool `json:",omitempty"` // it answers the broker's check
	Session        int
	Sent, Answered Time
	Answer         Answer
}

func (d Decision) String() string {
	verb := "rollback"
	if d.Commit {
		verb = "commit"
	}
	return fmt.Sprintf("a %s was %s at %v", verb, d.Answer, d.Answered)
}

// shows reports whether the answer tells that the ID was committed, or that it was rolled back.
func (d Decision) shows(commit bool) bool {
	return d.Answer == Confirmed && d.Commit == commit || d.Answer == Nacked && d.Commit != commit
}

// A preparation is all that was done under one ID.
type preparation struct {
	id        string
	messages  []*message
	decisions []Decision
}

func preparations(h *History, messages []*message) (all []preparation) {
	decisions := map[string][]Decision{}
	for _, d := range h.Decisions {
		decisions[d.ID] = append(decisions[d.ID], d)
	}
	for _, group := range groupBy(messages, func(m *message) string { return m.Prepared }) {
		all = append(all, preparation{group[0].Prepared, group, decisions[group[0].Prepared]})
	}
	return all
}

// sentBy reports whether a commit, or else a rollback, had been sent by then.
func (p preparation) sentBy(commit bool, t Time) bool {
	return slices.ContainsFunc(p.decisions, func(d Decision) bool { return d.Commit == commit && d.Sent <= t })
}

// evidence tells what shows that the ID was committed, or else that it was rolled back. It is "" if nothing does.
func (p preparation) evidence(commit bool) string {
	for _, d := range p.decisions {
		if d.shows(commit) {
			return d.String()
		}
	}
	if m := find(p.messages, (*message).arrived); m != nil && commit {
		return fmt.Sprintf("%v came from %s at %v", m.ID, m.Queue, m.received())
	}
	return ""
}

func (v *verdict) checkPrepared(h *History, messages []*message) {
	for _, p := range preparations(h, messages) {
		v.checkCauses(h, p)
		v.checkOneDecision(p)
	}
}

// checkCauses demands that each delivery and each refusal follows a decision that explains it.
func (v *verdict) checkCauses(h *History, p preparation) {
	for _, m := range p.messages {
		switch {
		case m.arrived() && !p.sentBy(true, m.received()):
			v.add(Uncommitted, "%v came from %s at %v, before any commit of %s was sent", m.ID, m.Queue, m.received(), p.id)
		case m.Answer == Nacked && !slices.Contains(h.Limited, m.Queue) && !p.sentBy(true, m.Answered) && !p.sentBy(false, m.Answered):
			v.add(Refused, "%v, prepared for %s, was refused at %v, before any decision on %s was sent", m.ID, m.Queue, m.Answered, p.id)
		}
	}
	for _, d := range p.decisions {
		switch {
		case d.Answer == Unanswered:
			v.add(NoAnswer, "a decision on %s, sent through %s at %v, got no answer on a connection that stayed open", p.id, h.Sessions[d.Session].Node, d.Sent)
		case d.Answer == Nacked && !p.sentBy(!d.Commit, d.Answered):
			v.add(Refused, "for %s, %v, before the opposite was sent", p.id, d)
		}
	}
}

// checkOneDecision demands that all answers and all queues agree. A message that was not confirmed may be in any
// of its queues or in none, so only a confirmed one can be missed.
func (v *verdict) checkOneDecision(p preparation) {
	committed, rolledBack := p.evidence(true), p.evidence(false)
	missing := find(p.messages, func(m *message) bool { return m.Answer == Confirmed && !m.arrived() })
	switch {
	case committed != "" && rolledBack != "":
		v.add(TwoDecisions, "%s was committed, since %s, and rolled back, since %s", p.id, committed, rolledBack)
	case missing == nil:
	case committed != "":
		v.add(Partial, "%s was committed, since %s, and %v never came from %s", p.id, committed, missing.ID, missing.Queue)
	case !slices.ContainsFunc(p.decisions, func(d Decision) bool { return !d.Commit }):
		v.add(Lost, "%v, prepared under %s and confirmed at %v, never came from %s, though no rollback was sent", missing.ID, p.id, missing.Answered, missing.Queue)
	}
}
