package router

import (
	"cmp"
	"slices"
)

// PoliciesForQueue returns the policies that could apply to a queue, from the highest rank down. The first
// is the one in force. Operator policies are left out.
func (v *View) PoliciesForQueue(q *Queue) []*Policy {
	return v.vhost(q.Vhost).policies.candidates(q.Type, q.matches)
}

// PoliciesForExchange is PoliciesForQueue for an exchange.
func (v *View) PoliciesForExchange(x *Exchange) []*Policy {
	return v.vhost(x.Vhost).policies.candidates(anExchange, x.matches)
}

// candidates returns the policies that choose picks one of.
func (s policySet) candidates(kind QueueType, matches []string) (found []*Policy) {
	for p := range s.byID.Values() {
		if !p.Operator && slices.Contains(matches, p.Pattern) && p.appliesTo(kind) {
			found = append(found, s.shown(p))
		}
	}
	slices.SortFunc(found, func(a, b *Policy) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name))
	})
	return found
}
