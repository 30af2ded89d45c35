package backup

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/internal/pattern"
	"github.com/warrenmq/warren/router"
)

// choosePolicies brings back the policies that were in force for the chosen queues and exchanges, and are gone.
func (s *selection) choosePolicies() {
	for _, operator := range []bool{false, true} {
		for p := range s.saved.Policies(s.vhost, operator) {
			subjects := s.subjectsOf(p)
			if !s.wholeVhost && len(subjects) == 0 {
				continue
			}
			if present := s.live.Policy(s.vhost, p.Name, operator); present != nil {
				if present.Pattern != p.Pattern || !present.Definition.Equal(p.Definition) {
					s.note("%s has changed since the backup, and stays as it is", policyObject(p))
				}
			} else {
				s.bringBack(p, subjects)
			}
		}
	}
}

// bringBack chooses a policy that is gone, or copies of it if there are queues or exchanges that it must not reach.
func (s *selection) bringBack(p *router.Policy, subjects []router.Object) {
	spared := s.endangeredBy(p)
	for _, name := range spared {
		s.note("%s is gone, and does not come back for queue '%s', which exists and could drop messages under it", policyObject(p), name)
	}
	other, reachesOthers := s.otherMatch(p)
	if reachesOthers {
		s.note("%s is gone, and would now apply to %s too: each restored queue or exchange that had it gets a copy of its own", policyObject(p), other)
	}
	if !reachesOthers && len(spared) == 0 {
		s.policies[policyObject(p)] = true
		return
	}
	s.addCopies(p, slices.DeleteFunc(subjects, func(o router.Object) bool { return o.Kind == "queue" && slices.Contains(spared, o.Name) }))
}

// endangeredBy lists the chosen queues that exist, and would keep less if a policy were in force for them.
func (s *selection) endangeredBy(p *router.Policy) (names []string) {
	matches := matcherOf(p)
	for q := range s.live.QueuesIn(s.vhost) {
		if !s.queues[q.Name] || p.ApplyTo == "exchanges" || !matches(q.Name) {
			continue
		}
		definition := p.Definition
		if p.Operator { // which is merged into the queue's policy, where another takes its place
			definition = q.EffectiveDefinition
			for _, e := range p.Definition {
				definition = definition.With(e.Name, e.Value)
			}
		}
		if keepsLess(router.EffectiveSettings(q.Type, q.Arguments, definition), q.Settings) {
			names = append(names, q.Name)
		}
	}
	return names
}

// matcherOf takes a name for matched if the policy's pattern fails on it.
func matcherOf(p *router.Policy) func(name string) bool {
	expression := pattern.New(p.Pattern)
	return func(name string) bool {
		matched, err := expression.Match(name)
		return matched || err != nil
	}
}

func policyObject(p *router.Policy) router.Object {
	if p.Operator {
		return router.Object{Kind: "operator policy", Vhost: p.Vhost, Name: p.Name}
	}
	return router.Object{Kind: "policy", Vhost: p.Vhost, Name: p.Name}
}

// subjectsOf lists the chosen queues and exchanges for which a policy was in force.
func (s *selection) subjectsOf(p *router.Policy) (subjects []router.Object) {
	had := func(in router.Policies) bool {
		return p.Operator && in.OperatorPolicy == p.Name || !p.Operator && in.Policy == p.Name
	}
	for name := range s.queues {
		if had(queueIn(s.saved, s.vhost, name).Policies) {
			subjects = append(subjects, router.Object{Kind: "queue", Name: name})
		}
	}
	for name := range s.exchanges {
		if had(exchangeIn(s.saved, s.vhost, name).Policies) {
			subjects = append(subjects, router.Object{Kind: "exchange", Name: name})
		}
	}
	return subjects
}

// otherMatch finds a queue or an exchange that is not being restored, and that a policy might change.
func (s *selection) otherMatch(p *router.Policy) (router.Object, bool) {
	matches := matcherOf(p)
	for _, name := range s.liveQueues {
		if p.ApplyTo != "exchanges" && !s.queues[name] && matches(name) {
			return router.Object{Kind: "queue", Name: name}, true
		}
	}
	forExchanges := !p.Operator && (p.ApplyTo == "all" || strings.Contains(p.ApplyTo, "exchanges"))
	for x := range s.live.Exchanges(s.vhost) {
		isChosen := s.wholeVhost && exchangeIn(s.saved, s.vhost, x.Name) != nil
		if forExchanges && !isChosen && matches(x.Name) {
			return router.Object{Kind: "exchange", Name: x.Name}, true
		}
	}
	return router.Object{}, false
}

func (s *selection) addCopies(p *router.Policy, subjects []router.Object) {
	definition, _ := json.Marshal(p.Definition) // it was decoded from JSON
	for _, subject := range subjects {
		name := fmt.Sprintf("%s for %s %s", p.Name, subject.Kind, subject.Name)
		if s.live.Policy(s.vhost, name, p.Operator) != nil {
			continue
		}
		o := management.Object{
			"pattern": management.JSON("^" + regexp.QuoteMeta(subject.Name) + "$"), "apply-to": management.JSON(subject.Kind + "s"),
			"priority": management.JSON(p.Priority), "definition": definition,
		}
		list := "policies"
		if p.Operator {
			list, o = "parameters", management.Object{"component": management.JSON("operator_policy"), "value": management.JSON(o)}
		}
		o["vhost"], o["name"] = management.JSON(s.vhost), management.JSON(name)
		s.copies[list] = append(s.copies[list], o)
	}
}

// checkLimits refuses an import after which a live queue would keep less than now, or a restored one less than at the time of the backup.
func (s *selection) checkLimits(after *router.View, filled []queueName) error {
	if queues := tightened(s.live, after); len(queues) > 0 {
		return errTightened(queues[0])
	}
	for _, name := range filled {
		then, now := queueIn(s.saved, name.Vhost, name.Name), queueIn(after, name.Vhost, name.Name)
		if then == nil || now == nil || now.EffectiveDefinition.Equal(then.EffectiveDefinition) {
			continue
		}
		a, b := now.Settings, then.Settings
		if lower(a.MessageTTL, b.MessageTTL) || lower(a.MaxLength, b.MaxLength) || lower(a.MaxLengthBytes, b.MaxLengthBytes) {
			return fmt.Errorf("nothing was changed, because %s could drop the restored messages: its policies now give it %s, where they gave it %s",
				name, now.EffectiveDefinition, then.EffectiveDefinition)
		}
		s.note("the policies of %s now give it %s, where they gave it %s", name, now.EffectiveDefinition, then.EffectiveDefinition)
	}
	return nil
}
