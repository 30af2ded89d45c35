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
			letter := message.Message{Exchange: []byte(r.exchange), RoutingKey: []byte(r.key)}
			targets, _ := v.Route(vhost, &letter, new(message.Properties), nil) // a missing exchange leads nowhere
			for _, t := range targets {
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
