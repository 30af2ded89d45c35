package router

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/pattern"
	"github.com/warrenmq/warren/internal/tree"
)

// A Policy gives settings to the queues or exchanges whose names match its pattern.
type Policy struct {
	Vhost, Name string
	// Operator policies have names of their own, and are merged into the others.
	Operator bool
	Pattern  string
	// ApplyTo is all (or ""), queues, classic_queues, quorum_queues, streams or exchanges, or several with commas between them.
	ApplyTo    string
	Priority   int64
	Definition field.Table
	// legacy marks a policy that 42d9be6 stored. It keeps the reach that it had there until it is set again.
	legacy bool
}

func (p *Policy) sameAs(other *Policy) bool {
	return p.Pattern == other.Pattern && p.ApplyTo == other.ApplyTo && p.Priority == other.Priority && p.Definition.Equal(other.Definition)
}

// Policies is what the policies of its vhost make of a queue or an exchange.
type Policies struct {
	// Policy and OperatorPolicy name those in force, or are "". An exchange has no operator policy.
	Policy, OperatorPolicy string
	// EffectiveDefinition is the two definitions, merged.
	EffectiveDefinition field.Table
	// matches holds, in order, the patterns of the vhost's policies that match the name. See matcher.go.
	matches []string
}

func (p *Policies) equal(other *Policies) bool {
	return p.Policy == other.Policy && p.OperatorPolicy == other.OperatorPolicy &&
		slices.Equal(p.EffectiveDefinition, other.EffectiveDefinition) && slices.Equal(p.matches, other.matches)
}

// A policySet is the policies of one vhost.
type policySet struct {
	byID      tree.Map[policyID, *Policy]
	byPattern tree.Map[string, *patternUse]
	// expected holds the patterns that are about to be used. See matcher.go.
	expected tree.Map[string, *expectation]
}

// A policyID tells apart a policy and an operator policy of the same name.
type policyID string

func policyIDOf(name string, operator bool) policyID {
	if operator {
		return policyID("o" + name)
	}
	return policyID("p" + name)
}

func (p *Policy) id() policyID { return policyIDOf(p.Name, p.Operator) }

func policyKind(operator bool) string {
	if operator {
		return "operator policy"
	}
	return "policy"
}

type patternUse struct {
	pattern  *pattern.Pattern
	policies tree.Map[policyID, *Policy]
}

func (s policySet) with(p *Policy) policySet {
	use := patternUse{pattern: pattern.New(p.Pattern)}
	if known := s.byPattern.Get(p.Pattern); known != nil {
		use.pattern = known.pattern
	}
	s = s.without(p.id())
	if known := s.byPattern.Get(p.Pattern); known != nil {
		use.policies = known.policies
	}
	use.policies = use.policies.With(p.id(), p)
	s.byID, s.byPattern = s.byID.With(p.id(), p), s.byPattern.With(p.Pattern, &use)
	return s
}

func (s policySet) without(id policyID) policySet {
	p := s.byID.Get(id)
	if p == nil {
		return s
	}
	use := *s.byPattern.Get(p.Pattern)
	use.policies = use.policies.Without(id)
	if use.policies.Len() > 0 {
		s.byPattern = s.byPattern.With(p.Pattern, &use)
	} else {
		s.byPattern = s.byPattern.Without(p.Pattern)
	}
	s.byID = s.byID.Without(id)
	return s
}

// choose picks the policies for a queue of some type, or for an exchange, that the given patterns match.
func (s policySet) choose(kind QueueType, matches []string) Policies {
	var policy, operator *Policy
	for _, source := range matches {
		use := s.byPattern.Get(source)
		if use == nil {
			continue
		}
		for p := range use.policies.Values() {
			best := &policy
			if p.Operator {
				best = &operator
			}
			if p.appliesTo(kind) && p.outranks(*best) {
				*best = p
			}
		}
	}
	chosen := Policies{matches: matches}
	if policy != nil {
		chosen.Policy, chosen.EffectiveDefinition = policy.Name, policy.Definition
	}
	if operator != nil {
		chosen.OperatorPolicy = operator.Name
		chosen.EffectiveDefinition = mergeOperatorPolicy(chosen.EffectiveDefinition, operator.Definition)
	}
	return chosen
}

// outranks breaks a tie by name, where RabbitMQ leaves it open.
func (p *Policy) outranks(other *Policy) bool {
	return other == nil || p.Priority > other.Priority || p.Priority == other.Priority && p.Name < other.Name
}

// Policy returns a policy or an operator policy, or nil.
func (v *View) Policy(vhost, name string, operator bool) *Policy {
	set := v.vhost(vhost).policies
	return set.shown(set.byID.Get(policyIDOf(name, operator)))
}

// Policies returns a vhost's policies, or its operator policies, in order of name.
func (v *View) Policies(vhost string, operator bool) iter.Seq[*Policy] {
	return func(yield func(*Policy) bool) {
		set := v.vhost(vhost).policies
		set.byID.All(func(_ policyID, p *Policy) bool { return p.Operator != operator || yield(set.shown(p)) })
	}
}

// PutPolicy sets a policy, and with it the settings of every queue and exchange that it concerns.
// It refuses one that can apply to nothing.
func (r *Router) PutPolicy(ctx context.Context, p Policy) (created bool, err error) {
	return r.put(ctx, command{PutPolicy: p.record()})
}

// DeletePolicy removes a policy or an operator policy, or fails with NotFound.
func (r *Router) DeletePolicy(ctx context.Context, vhost, name string, operator bool) error {
	return r.change(ctx, command{DeletePolicy: &deletePolicy{Vhost: vhost, Name: name, Operator: operator}})
}

func (tx *txn) putPolicy(p Policy) error {
	before := tx.vhost(p.Vhost).policies
	if err := tx.storePolicy(p, true); err != nil {
		return err
	}
	return tx.enforcePolicies(p.Vhost, before)
}

// storePolicy must be followed by enforcePolicies.
func (tx *txn) storePolicy(p Policy, mustBeUseful bool) error {
	if err := tx.checkVhost(p.Vhost); err != nil {
		return err
	}
	p.ApplyTo = cmp.Or(p.ApplyTo, "all")
	old := tx.vhost(p.Vhost).policies.byID.Get(p.id())
	if tx.isDryRun() {
		// One that is stored may be repeated, as a node imports its definitions file at every start.
		if err := p.checkForgesNoEvents(); err != nil && !p.legacy && (old == nil || !old.sameAs(&p)) {
			return p.invalid(err)
		}
		if err := p.check(); err != nil {
			return err
		}
		if err := p.checkUseful(); err != nil && mustBeUseful && !p.legacy {
			return p.invalid(err)
		}
		if _, err := tx.require(p.features()...); err != nil {
			return err
		}
	}
	if old == nil || !old.sameAs(&p) || old.legacy != p.legacy {
		host := tx.edit(p.Vhost)
		host.policies, tx.created = host.policies.with(&p), old == nil
	}
	return nil
}

func (tx *txn) deletePolicy(c *deletePolicy) error {
	p := tx.Policy(c.Vhost, c.Name, c.Operator)
	if p == nil {
		return errNotFound(resource{policyKind(c.Operator), c.Vhost, c.Name})
	}
	host := tx.edit(c.Vhost)
	before := host.policies
	host.policies = before.without(p.id())
	return tx.enforcePolicies(c.Vhost, before)
}

// enforcePolicies brings every queue and exchange of a vhost in line with its policies, if those have changed.
func (tx *txn) enforcePolicies(vhost string, before policySet) error {
	host := tx.vhost(vhost)
	if host.policies.byID == before.byID {
		return nil
	}
	rematch := tx.rematcher(vhost, before)
	for id := range host.queues.Values() {
		q := tx.queues.Get(id)
		if isOwnQueue(q.Name) {
			continue
		}
		matches, err := rematch(q.Name, q.createdIndex, q.matches)
		if err != nil {
			return err
		}
		if chosen := host.policies.choose(q.Type, matches); !chosen.equal(&q.Policies) {
			tx.reviseQueue(*q, chosen)
		}
	}
	for x := range host.exchanges.Values() {
		if x.Name == "" || x.Name == EventExchange {
			continue
		}
		matches, err := rematch(x.Name, x.createdIndex, x.matches)
		if err != nil {
			return err
		}
		if chosen := host.policies.choose(anExchange, matches); !chosen.equal(&x.Policies) {
			tx.addExchange(x.under(chosen))
		}
	}
	tx.edit(vhost).policies.expected = tree.Map[string, *expectation]{}
	return nil
}

func (tx *txn) reviseQueue(q Queue, chosen Policies) {
	q.Policies = chosen
	if settings := effectiveSettings(q.Type, q.at(q.level).Arguments, chosen.EffectiveDefinition); settings != q.Settings {
		q.Settings, q.Revision = settings, tx.index
		tx.changed = append(tx.changed, q.ID)
	}
	tx.queues = tx.queues.With(q.ID, &q)
}

func (p *Policy) check() error {
	if err := checkName(policyKind(p.Operator), p.Name); err != nil {
		return err
	}
	err := pattern.New(p.Pattern).Check()
	if err == nil {
		err = p.checkDefinition()
	}
	if err != nil {
		return p.invalid(err)
	}
	return nil
}

func (p *Policy) invalid(cause error) error {
	return fault.Errorf(fault.PreconditionFailed, "invalid %s: %v", resource{policyKind(p.Operator), p.Vhost, p.Name}, cause)
}
