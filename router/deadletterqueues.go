package router

import "github.com/warrenmq/warren/internal/message"

// DeadLetterQueues returns the queues of a vhost that are set up for dead letters alone: another queue's
// dead letters can reach them, and they are bound to no exchange that dead letters do not pass.
// It reads all of the vhost's queues.
func (v *View) DeadLetterQueues(vhost string) map[QueueID]bool {
	type route struct{ exchange, key string }
	var (
		reached = map[QueueID]bool{}
		routed  = map[route]bool{}
		// passed are the exchanges that dead letters may pass, and passedWithAnyKey those where they have their publishers' keys.
		passed, passedWithAnyKey = map[string]bool{}, map[string]bool{}
	)
	for q := range v.QueuesIn(vhost) {
		s := &q.Settings
		if !s.DeadLetter {
			continue
		}
		v.addDownstream(passed, vhost, s.DeadLetterExchange)
		if !s.HasDeadLetterKey {
			v.addDownstream(passedWithAnyKey, vhost, s.DeadLetterExchange)
		} else if r := (route{s.DeadLetterExchange, s.DeadLetterKey}); !routed[r] {
			routed[r] = true
			for _, t := range v.routeDeadLetter(q) {
				reached[t.Queue.ID] = true
			}
		}
	}

	found := map[QueueID]bool{}
	for q := range v.QueuesIn(vhost) {
		getsLetters, getsOthers := reached[q.ID], false
		for b := range v.BindingsTo(vhost, q.Name, false) {
			getsLetters = getsLetters || passedWithAnyKey[b.Source]
			getsOthers = getsOthers || !passed[b.Source]
		}
		if getsLetters && !getsOthers {
			found[q.ID] = true
		}
	}
	return found
}

// routeDeadLetter routes a dead letter without headers, for a queue that has a dead-letter key.
func (v *View) routeDeadLetter(q *Queue) []Target {
	letter := message.Message{Exchange: []byte(q.Settings.DeadLetterExchange), RoutingKey: []byte(q.Settings.DeadLetterKey)}
	targets, _ := v.Route(q.Vhost, &letter, new(message.Properties), nil) // a missing exchange leads nowhere
	return targets
}

// A DeadEnd is the reason why none of a queue's dead letters can reach a queue.
type DeadEnd uint8

// The dead ends.
const (
	NoDeadEnd       DeadEnd = iota // some may reach one, or the queue has no dead-letter exchange
	MissingExchange                // its dead-letter exchange does not exist
	UnboundExchange                // no binding leads from there to a queue
	UnboundKey                     // none does with its dead-letter key
)

// DeadEndOf finds a dead end only if it holds whatever key and headers a message has.
func (v *View) DeadEndOf(q *Queue) DeadEnd {
	s, host := &q.Settings, v.vhost(q.Vhost)
	first := host.exchanges.Get(s.DeadLetterExchange)
	switch {
	case !s.DeadLetter:
		return NoDeadEnd
	case first == nil:
		return MissingExchange
	case s.HasDeadLetterKey && len(v.routeDeadLetter(q)) > 0, !s.HasDeadLetterKey && first.feedsQueue():
		return NoDeadEnd // the usual case, which needs no look at every binding
	}
	passed := map[string]bool{}
	v.addDownstream(passed, q.Vhost, first.Name)
	var bound, byHeaders bool
	for name := range passed {
		x := host.exchanges.Get(name)
		bound, byHeaders = bound || x.feedsQueue(), byHeaders || x.readsHeaders()
	}
	switch {
	case !bound:
		return UnboundExchange
	case s.HasDeadLetterKey && !byHeaders:
		return UnboundKey
	}
	return NoDeadEnd
}

// feedsQueue reports whether a queue is bound to the exchange, as all are to the default one.
func (x *Exchange) feedsQueue() bool {
	for b := range x.Bindings() {
		if !b.ToExchange {
			return true
		}
	}
	return x.Name == ""
}

// addDownstream adds an exchange to a set, with all that its bindings and alternate exchanges lead to.
func (v *View) addDownstream(exchanges map[string]bool, vhost, first string) {
	for pending := []string{first}; len(pending) > 0; pending = pending[1:] {
		x := v.vhost(vhost).exchanges.Get(pending[0])
		if x == nil || exchanges[x.Name] {
			continue
		}
		exchanges[x.Name] = true
		if alternate, has := x.Alternate(); has {
			pending = append(pending, alternate)
		}
		for b := range x.Bindings() {
			if b.ToExchange {
				pending = append(pending, b.Destination)
			}
		}
	}
}
