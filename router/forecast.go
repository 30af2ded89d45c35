package router

import (
	"context"
	"slices"

	"github.com/warrenmq/warren/internal/tree"
)

// This file says what a change would touch, without making it.

// A PolicyPlan lists, in order of name, what a policy would match or is in force for now.
type PolicyPlan struct {
	Queues    []Revised[Queue]
	Exchanges []Revised[Exchange]
}

// Revised is a queue or an exchange as it is, and as a change of policy would leave it.
type Revised[T Queue | Exchange] struct{ Before, After *T }

// PlanPolicy says what PutPolicy would do now. It refuses what that would.
func (r *Router) PlanPolicy(ctx context.Context, p Policy) (*PolicyPlan, error) {
	return r.planPolicy(ctx, command{PutPolicy: p.record()}, p.Vhost, p.Name, p.Operator)
}

// PlanPolicyDeletion says what DeletePolicy would do now.
func (r *Router) PlanPolicyDeletion(ctx context.Context, vhost, name string, operator bool) (*PolicyPlan, error) {
	return r.planPolicy(ctx, command{DeletePolicy: &deletePolicy{Vhost: vhost, Name: name, Operator: operator}}, vhost, name, operator)
}

func (r *Router) planPolicy(ctx context.Context, c command, vhost, name string, operator bool) (*PolicyPlan, error) {
	dry, err := r.dryRun(ctx, c)
	if err != nil {
		return nil, err
	}
	now, next := r.View(), dry.vhost(vhost).policies.byID.Get(policyIDOf(name, operator))
	concerns := func(kind QueueType, before, after *Policies) bool {
		return before.InForce(operator) == name || next != nil && next.appliesTo(kind) && slices.Contains(after.matches, next.Pattern)
	}
	plan := new(PolicyPlan)
	for after := range dry.QueuesIn(vhost) {
		if before := now.QueueByID(after.ID); before != nil && concerns(after.Type, &before.Policies, &after.Policies) {
			plan.Queues = append(plan.Queues, Revised[Queue]{before, after})
		}
	}
	for after := range dry.Exchanges(vhost) {
		if before := now.vhost(vhost).exchanges.Get(after.Name); before != nil && concerns(anExchange, &before.Policies, &after.Policies) {
			plan.Exchanges = append(plan.Exchanges, Revised[Exchange]{before, after})
		}
	}
	return plan, nil
}

// InForce names the policy, or the operator policy, or is "".
func (p *Policies) InForce(operator bool) string { return either(operator, p.OperatorPolicy, p.Policy) }

// AutoDeletedWithQueue names the auto-delete exchanges that would go with a queue, directly or in a chain.
func (v *View) AutoDeletedWithQueue(q *Queue) []string {
	return v.exchangesRemovedBy(q.Vhost, func(tx *txn) { tx.removeQueue(q.ID) })
}

// AutoDeletedWithExchange is AutoDeletedWithQueue for an exchange.
func (v *View) AutoDeletedWithExchange(x *Exchange) []string {
	removed := v.exchangesRemovedBy(x.Vhost, func(tx *txn) { tx.removeExchange(x) })
	return slices.DeleteFunc(removed, func(name string) bool { return name == x.Name })
}

// AutoDeletedWithBinding is AutoDeletedWithQueue for a binding.
func (v *View) AutoDeletedWithBinding(b *Binding) []string {
	return v.exchangesRemovedBy(b.Vhost, func(tx *txn) { tx.removeBinding(b.id(), b) })
}

func (v *View) exchangesRemovedBy(vhost string, remove func(*txn)) []string {
	dry, names := &txn{View: *v}, []string{}
	remove(dry)
	for d := range tree.Diff(v.vhost(vhost).exchanges, dry.vhost(vhost).exchanges) {
		if d.New == nil {
			names = append(names, d.Key)
		}
	}
	return names
}
