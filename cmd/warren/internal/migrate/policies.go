package migrate

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

const operatorComponent = "operator_policy"

// A policy is a policy or an operator policy of the source's. The zero value is none.
type policy struct {
	Name       string      `json:"-"`
	Pattern    string      `json:"pattern"`
	ApplyTo    string      `json:"apply-to"`
	Priority   int64       `json:"priority"`
	Definition field.Table `json:"definition"`
}

type policyName struct {
	vhost, name string
	operator    bool
}

func readPolicies(d management.Definitions) (map[policyName]policy, error) {
	policies := map[policyName]policy{}
	for _, o := range slices.Concat(d.Lists["policies"], d.Lists["parameters"]) {
		name, text := policyName{vhost: o.Text("vhost"), name: o.Text("name")}, management.JSON(o)
		switch o.Text("component") {
		case "":
		case operatorComponent:
			name.operator, text = true, o["value"]
		default:
			continue
		}
		p := policy{Name: name.name}
		if err := json.Unmarshal(text, &p); err != nil {
			return nil, fmt.Errorf("the source's policy '%s' in vhost '%s': %w", name.name, name.vhost, err)
		}
		policies[name] = p
	}
	return policies, nil
}

// describeQueues returns what the source says of its queues. Which policies reach a queue depends on the
// source's release, so that is asked and not worked out. RabbitMQ names an operator policy only in its statistics.
func (p *Plan) describeQueues(ctx context.Context, policies map[policyName]policy) (found map[queueName]management.Object, err error) {
	for start := time.Now(); ; time.Sleep(poll) {
		found, err = p.from.queues(ctx, withStatistics)
		if err != nil || p.from.isWarren() {
			return found, err
		}
		if showOperatorPolicies(found, policies) || time.Since(start) > statisticsLag {
			break
		}
	}
	current, err := p.from.queues(ctx, withoutStatistics)
	for name, q := range current {
		if found[name] != nil {
			found[name]["policy"] = q["policy"]
		}
	}
	return found, err
}

// showOperatorPolicies reports whether the queues' statistics seem to be younger than the operator policies.
func showOperatorPolicies(queues map[queueName]management.Object, policies map[policyName]policy) bool {
	for policy := range policies {
		if !policy.operator {
			continue
		}
		var anyQueue, reachesAny bool
		for name, q := range queues {
			if name.vhost != policy.vhost {
				continue
			}
			if q["effective_policy_definition"] == nil {
				return false
			}
			anyQueue, reachesAny = true, reachesAny || q.Text("operator_policy") == policy.name
		}
		if anyQueue && !reachesAny {
			return false
		}
	}
	return true
}

// findPolicies sees through a safeguard that a killed run has left.
func (q *queue) findPolicies(policies map[policyName]policy) {
	var name string
	name, q.safeguard.hasPolicy = strings.CutPrefix(q.source.Text("policy"), q.safeguardPrefix())
	q.policy = policies[policyName{q.vhost, name, false}]
	q.policy.Name = name
	q.operatorPolicy = policies[policyName{q.vhost, q.source.Text("operator_policy"), true}]
}

func (q *queue) definition() field.Table {
	return merge(q.policy.Definition, q.operatorPolicy.Definition)
}

// merge joins the definitions of a policy and an operator policy: the lower of two limits counts, and otherwise the operator's value.
func merge(definition, operators field.Table) field.Table {
	merged := slices.Clone(definition)
	for _, e := range operators {
		current, _ := merged.Get(e.Name)
		own, hasOwn := current.Int()
		if limit, _ := e.Value.Int(); !hasOwn || own < 0 || limit >= 0 && limit < own {
			merged = merged.With(e.Name, e.Value)
		}
	}
	return merged
}

// liftDefaultDeliveryLimit gives the quorum queues of a RabbitMQ 3 no delivery limit in Warren unless they had one.
// It takes an operator policy, since that is merged with a queue's own policy, and a real limit wins over it.
func (p *Plan) liftDefaultDeliveryLimit() {
	if !p.from.isRabbitMQBefore(4, 0) {
		return
	}
	added := map[policyName]bool{}
	for _, q := range p.queues {
		if q.kind() != router.Quorum || q.settings.DeliveryLimit != router.Unlimited {
			continue
		}
		lifting := policy{Name: "no-default-delivery-limit", Pattern: ".*", Priority: math.MinInt32}
		if q.operatorPolicy.Name != "" {
			// Only one operator policy applies, so this one gets a twin. A tie goes to the name that sorts first.
			lifting = q.operatorPolicy
			lifting.Name = "(quorum) " + lifting.Name
		}
		if name := (policyName{q.vhost, lifting.Name, true}); !added[name] {
			added[name] = true
			p.addLiftingPolicy(q.vhost, lifting)
		}
	}
}

func (p *Plan) addLiftingPolicy(vhost string, lifting policy) {
	lifting.ApplyTo = "quorum_queues"
	lifting.Definition = slices.Clone(lifting.Definition).With(deliveryLimitKey, field.Int(router.Unlimited))
	p.addPolicy(vhost, true, lifting)
	p.note("operator policy '%s' in vhost '%s' is added, as quorum queues have no default delivery limit at the source", lifting.Name, vhost)
}

// addPolicy adds a policy or an operator policy to the definitions.
func (p *Plan) addPolicy(vhost string, operator bool, added policy) {
	value, _ := json.Marshal(added) // all of its fields encode
	list, o := "parameters", management.Object{"component": management.JSON(operatorComponent), "value": value}
	if !operator {
		list, o = "policies", nil
		_ = json.Unmarshal(value, &o) // it is an object
	}
	o["vhost"], o["name"] = management.JSON(vhost), management.JSON(added.Name)
	p.definitions.Lists[list] = append(p.definitions.Lists[list], o)
}
