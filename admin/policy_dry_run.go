package admin

import (
	"cmp"
	"slices"
	"strings"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/router"
)

// maxListedTargets bounds each list of a dry run. Its totals count all.
const maxListedTargets = 100

// A policyForecast is what setting or deleting a policy would do now.
type policyForecast struct {
	Summary       string         `json:"summary"`
	QueueCount    int            `json:"queue_count"`
	ExchangeCount int            `json:"exchange_count"`
	WarnedCount   int            `json:"queues_with_warnings"`
	Dropped       uint64         `json:"messages_dropped"`
	Queues        []policyTarget `json:"queues"` // those that lose most come first
	Exchanges     []policyTarget `json:"exchanges"`
}

// A policyTarget is a queue or an exchange that the policy would match, or is in force for.
type policyTarget struct {
	Name     string   `json:"name"`
	Before   *string  `json:"policy_before"`
	After    *string  `json:"policy_after"`
	Messages *uint64  `json:"messages,omitempty"`
	Dropped  uint64   `json:"messages_dropped,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// dryRun has a route of its own, since a broker that did not know a flag for it would make the change.
func (h policyHandlers) dryRun(c *call) error {
	plan, err := h.plan(c)
	if err != nil {
		return err
	}
	target := func(name string, before, after *router.Policies) policyTarget {
		return policyTarget{Name: name, Before: orNull(before.InForce(h.operator)), After: orNull(after.InForce(h.operator))}
	}
	var leaders nodestats.LeaderReports
	if len(plan.Queues) > 0 {
		records := each(plan.Queues, func(q router.Revised[router.Queue]) *router.Queue { return q.Before })
		_, leaders = h.stats.collectQueues(c, nodestats.Question{}, listLeaderTimeout, records...)
	}
	queues := each(plan.Queues, func(q router.Revised[router.Queue]) policyTarget {
		t := target(q.After.Name, &q.Before.Policies, &q.After.Policies)
		change := settingsChange{old: q.Before.Settings, next: q.After.Settings, deadEnd: c.view.DeadEndOf(q.After)}
		if leader, known := leaders[q.Before.ID]; known {
			change.stats = newLeaderStats(q.Before, leader.Queue)
			t.Messages = &change.stats.Messages
		}
		t.Dropped, t.Warnings = change.losses(q.After.Type)
		return t
	})
	exchanges := each(plan.Exchanges, func(x router.Revised[router.Exchange]) policyTarget {
		return target(x.After.Name, &x.Before.Policies, &x.After.Policies)
	})
	return send(c, newPolicyForecast(c.name(), queues, exchanges))
}

func (h policyHandlers) plan(c *call) (*router.PolicyPlan, error) {
	spec, err := read[struct {
		Delete boolean `json:"delete"`
	}](c)
	if err != nil {
		return nil, err
	} else if spec.Delete {
		return h.router.PlanPolicyDeletion(c.ctx, c.vhost(), c.name(), h.operator)
	}
	p, err := h.read(c)
	if err != nil {
		return nil, err
	}
	if err := checkFederationRights(c, &p); err != nil {
		return nil, err
	}
	return h.router.PlanPolicy(c.ctx, p)
}

// refuseDryRunFlag keeps a caller who expects the flag that an import has from making the change.
func refuseDryRunFlag(c *call) error {
	if c.query.Has("dry_run") {
		return badRequest("this route takes no dry_run: POST to the policy's path with /dry-run added")
	}
	return nil
}

func newPolicyForecast(name string, queues, exchanges []policyTarget) policyForecast {
	slices.SortStableFunc(queues, func(a, b policyTarget) int {
		return cmp.Or(cmp.Compare(b.Dropped, a.Dropped), cmp.Compare(len(b.Warnings), len(a.Warnings)))
	})
	f := policyForecast{
		QueueCount: len(queues), ExchangeCount: len(exchanges),
		Queues: queues[:min(len(queues), maxListedTargets)], Exchanges: exchanges[:min(len(exchanges), maxListedTargets)],
	}
	for _, q := range queues {
		f.Dropped += q.Dropped
		if len(q.Warnings) > 0 {
			f.WarnedCount++
		}
	}
	f.Summary = describeReach(name, queues, exchanges)
	if f.Dropped > 0 {
		f.Summary += " Length limits would drop " + counted(f.Dropped, "message") + " at once."
	}
	return f
}

func describeReach(name string, queues, exchanges []policyTarget) string {
	is := func(policy *string) bool { return policy != nil && *policy == name }
	var sentences []string
	tell := func(opening string, selects func(policyTarget) bool) {
		var counts []string
		for i, targets := range [][]policyTarget{queues, exchanges} {
			if n := len(slices.DeleteFunc(slices.Clone(targets), func(t policyTarget) bool { return !selects(t) })); n > 0 {
				counts = append(counts, counted(uint64(n), []string{"queue", "exchange"}[i]))
			}
		}
		if counts != nil {
			sentences = append(sentences, opening+strings.Join(counts, " and ")+".")
		}
	}
	tell("It would apply to ", func(t policyTarget) bool { return is(t.After) })
	tell("It would no longer apply to ", func(t policyTarget) bool { return is(t.Before) && !is(t.After) })
	tell("Another policy outranks it for ", func(t policyTarget) bool { return !is(t.Before) && !is(t.After) })
	return cmp.Or(strings.Join(sentences, " "), "No queue or exchange that exists would change.")
}
