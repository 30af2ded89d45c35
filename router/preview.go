package router

import (
	"context"
	"errors"
	"slices"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/field"
)

// Preview returns the vhosts, policies, exchanges, queues and bindings that a new cluster
// would have after it imported some files in turn. What conflicts is left out.
func Preview(ctx context.Context, files ...*Definitions) (*View, error) {
	view := firstView()
	for _, defs := range files {
		c, _ := view.importCommand(defs)
		c.Permissions, c.TopicPermissions = nil, nil
		dry := &txn{View: *view, level: firstLevel, features: everyFeature{}, matcher: newMatcher(nil)}
		dry.matcher.ctx = ctx
		if err := dry.importDefinitions(c); err != nil && !errors.Is(err, dry.conflict) {
			return nil, err
		}
		view = &dry.View
	}
	return view, ctx.Err()
}

type everyFeature struct{}

func (everyFeature) Require(cluster.Feature) error { return nil }

// EffectiveSettings returns what a queue of some type makes of its arguments and of its policies' merged definition.
// It passes over the keys that Warren does not know.
func EffectiveSettings(kind QueueType, arguments, definition field.Table) Settings {
	for _, e := range definition {
		if _, known := policyKeys[e.Name]; !known {
			definition = definition.Without(e.Name)
		}
	}
	return effectiveSettings(kind, arguments, definition)
}

// RabbitMQApplies reports whether RabbitMQ 4.2 applies a policy that has a key to a type of queue.
func RabbitMQApplies(key string, kind QueueType) bool {
	return slices.Contains(policyKeys[key].types, kind)
}
