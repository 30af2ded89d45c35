package migrate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

// This file makes the policies that give each queue in RabbitMQ what it had in Warren. A copy of Warren's is not enough:
// RabbitMQ passes over a whole policy that has a key which the queue's type lacks, and that type may be another than it was.

var (
	// rabbitMQKeys are the policy keys that RabbitMQ has without plugins. It refuses a policy with any other.
	rabbitMQKeys = []string{
		"max-length", "max-length-bytes", "message-ttl", "expires", "delivery-limit", "overflow", "consumer-timeout",
		"dead-letter-exchange", "dead-letter-routing-key", "dead-letter-strategy", "alternate-exchange",
		"target-group-size", "queue-leader-locator", "queue-master-locator", "queue-mode", "queue-version", "max-in-memory-length", "max-in-memory-bytes",
		"max-age", "initial-cluster-size", "stream-max-segment-size-bytes", "stream-filter-size-bytes",
	}
	deduplicationKeys = []string{"x-message-deduplication", "x-cache-size", "x-cache-ttl", "x-cache-persistence"}

	applyTo = map[router.QueueType]string{router.Classic: "classic_queues", router.Quorum: "quorum_queues", router.Stream: "streams"}

	// placeholder defines a policy that is there only to hide others.
	placeholder = field.Table{{Name: "queue-version", Value: field.Int(2)}}
)

// namesPerPolicy keeps a pattern of the longest names within the limits of both brokers.
const namesPerPolicy = 30

func (t *translation) takes(e field.Entry) bool {
	if n, _ := e.Value.Int(); e.Name == deliveryLimitKey && n < 0 && t.to.isRabbitMQBefore(4, 0) {
		return false // which has no limit anyway
	}
	return slices.Contains(rabbitMQKeys, e.Name) || slices.Contains(deduplicationKeys, e.Name) && t.to.hasExchangeType("x-message-deduplication")
}

func (q *queue) policyOf(operator bool) policy {
	if operator {
		return q.operatorPolicy
	}
	return q.policy
}

// policyFor returns the definition that a queue's policy, or its operator policy, should have in RabbitMQ.
func (t *translation) policyFor(q *queue, kind router.QueueType, operator bool) field.Table {
	definition := slices.DeleteFunc(slices.Clone(q.policyOf(operator).Definition), func(e field.Entry) bool {
		return !t.takes(e) || !router.RabbitMQApplies(e.Name, kind)
	})
	// Past its default limit, RabbitMQ would drop messages that the queue used to keep. An argument would upset its declarations.
	if operator && kind == router.Quorum && q.kind() == router.Classic && q.settings.DeliveryLimit == router.Unlimited && !t.to.isRabbitMQBefore(4, 0) {
		definition = definition.With(deliveryLimitKey, field.Int(router.Unlimited))
	}
	return definition
}

func (t *translation) translatePolicies(ctx context.Context) error {
	policies, err := readPolicies(t.definitions)
	if err != nil {
		return err
	}
	t.definitions.Drop(func(list string, o management.Object) bool {
		return list == "policies" || o.Text("component") == operatorComponent
	})
	type scope struct {
		vhost    string
		operator bool
	}
	priorities := map[scope][]int64{}
	for name, p := range policies {
		s := scope{name.vhost, name.operator}
		priorities[s] = append(priorities[s], p.Priority)
	}
	for _, name := range slices.SortedFunc(maps.Keys(policies), policyName.compare) {
		t.copyPolicy(name, policies[name], len(priorities[scope{name.vhost, name.operator}]) > 1)
	}
	view, err := previewTopology(ctx, t.definitions)
	if err != nil {
		return err
	}
	for _, queues := range byVhost(t.queues) {
		for _, operator := range []bool{false, true} {
			highest := slices.Max(append(priorities[scope{queues[0].vhost, operator}], -1))
			t.correctPolicies(view, queues, operator, highest+1)
		}
	}
	return nil
}

func (n policyName) compare(other policyName) int {
	return cmp.Compare(n.object().String(), other.object().String())
}

func (n policyName) object() router.Object {
	if n.operator {
		return router.Object{Kind: "operator policy", Vhost: n.vhost, Name: n.name}
	}
	return router.Object{Kind: "policy", Vhost: n.vhost, Name: n.name}
}

// copyPolicy makes one policy for each word of apply-to, since RabbitMQ takes no list.
func (t *translation) copyPolicy(name policyName, p policy, mayHideOthers bool) {
	var lacked []string
	p.Definition = slices.DeleteFunc(slices.Clone(p.Definition), func(e field.Entry) bool {
		if !t.takes(e) {
			lacked = append(lacked, e.Name)
		}
		return !t.takes(e)
	})
	if lacked != nil {
		t.drop(name.object(), "it goes without %s", strings.Join(lacked, ", "))
	}
	if len(p.Definition) == 0 && !mayHideOthers || p.ApplyTo == "none" {
		return
	}
	for i, word := range strings.Split(p.ApplyTo, ",") {
		if p.ApplyTo = word; i > 0 {
			p.Name = fmt.Sprintf("%s (%s)", name.name, word)
		}
		t.addPolicy(name.vhost, name.operator, p.orPlaceholder())
	}
}

func (p policy) orPlaceholder() policy {
	if len(p.Definition) == 0 {
		p.Definition = placeholder
	}
	return p
}

// correctPolicies adds policies that name the queues of one vhost to which the copies would give something else than they had.
func (t *translation) correctPolicies(view *router.View, queues []*queue, operator bool, priority int64) {
	vhost, groups := queues[0].vhost, map[string][]*queue{}
	for _, q := range queues {
		target, err := view.Queue(vhost, q.name, router.Owner{})
		if err != nil {
			continue
		}
		name, wanted := target.Policy, t.policyFor(q, target.Type, operator)
		if operator {
			name = target.OperatorPolicy
		}
		var given field.Table
		if p := view.Policy(vhost, name, operator); p != nil {
			given = p.Definition
		}
		if given.Without(placeholder[0].Name).Equal(wanted.Without(placeholder[0].Name)) {
			continue
		}
		group := cmp.Or(q.policyOf(operator).Name, "no policy")
		if limit, _ := wanted.Get(deliveryLimitKey); operator && limit == field.Int(router.Unlimited) {
			group = strings.TrimPrefix(q.operatorPolicy.Name+", no delivery limit", ", ")
		}
		group += " for " + string(target.Type) + " queues"
		groups[group] = append(groups[group], q)
	}
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		first := groups[group][0]
		p := policy{ApplyTo: applyTo[first.expected.kind], Priority: priority, Definition: t.policyFor(first, first.expected.kind, operator)}.orPlaceholder()
		for i, chunk := range slices.Collect(slices.Chunk(groups[group], namesPerPolicy)) {
			p.Name, p.Pattern = fmt.Sprintf("%s %d", group, i+1), patternFor(chunk)
			t.addPolicy(vhost, operator, p)
		}
		t.note("%s is added, to give %s the settings that Warren gives them",
			policyName{vhost, group + " N", operator}.object(), count(len(groups[group]), "queue"))
	}
}

func patternFor(queues []*queue) string {
	names := make([]string, len(queues))
	for i, q := range queues {
		names[i] = regexp.QuoteMeta(q.name)
	}
	return "^(" + strings.Join(names, "|") + ")$"
}
