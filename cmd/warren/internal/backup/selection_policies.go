package backup

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/internal/pattern"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/definitions"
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
			} else if other, found := s.otherMatch(p); found {
				s.note("%s is gone, and would now apply to %s too: each restored queue or exchange that had it gets a copy of its own", policyObject(p), other)
				s.addCopies(p, subjects)
			} else {
				s.policies[policyObject(p)] = true
			}
		}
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
	expression := pattern.New(p.Pattern)
	matches := func(name string) bool {
		matched, err := expression.Match(name)
		return matched || err != nil
	}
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

// checkLimits refuses a queue whose policies would now drop messages that they kept at the time of the backup.
func (s *selection) checkLimits(ctx context.Context, file management.Definitions, filled []queueName) error {
	var files []*router.Definitions
	for _, f := range []management.Definitions{s.liveFile, file} {
		parsed, err := definitions.Parse(f.File(), "")
		if err != nil {
			return err
		}
		files = append(files, parsed)
	}
	after, err := router.Preview(ctx, files...)
	if err != nil {
		return err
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

func lower[N ~int64](limit, than N) bool {
	return limit != router.Unlimited && (than == router.Unlimited || limit < than)
}
