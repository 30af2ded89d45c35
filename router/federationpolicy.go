package router

import (
	"errors"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/pattern"
)

// The keys by which a policy federates exchanges and queues. It may have one of them.
const (
	UpstreamKey        = "federation-upstream"
	UpstreamSetKey     = "federation-upstream-set"
	UpstreamPatternKey = "federation-upstream-pattern"
)

// internalPurpose is the argument that marks what a downstream broker declares here, be that Warren or RabbitMQ.
const internalPurpose = "x-internal-purpose"

func isFederationKey(key string) bool {
	return key == UpstreamKey || key == UpstreamSetKey || key == UpstreamPatternKey
}

// actsOnExchanges tells the keys that change what an exchange does.
func actsOnExchanges(key string) bool { return forExchanges(key) || isFederationKey(key) }

// An UpstreamChoice is the upstreams that a policy names.
type UpstreamChoice struct {
	// Key is UpstreamKey, UpstreamSetKey or UpstreamPatternKey, and Value its name or pattern.
	Key, Value string
}

func upstreamChoiceIn(definition field.Table) (choice UpstreamChoice, found bool) {
	i := slices.IndexFunc(definition, func(e field.Entry) bool { return isFederationKey(e.Name) })
	if i < 0 {
		return UpstreamChoice{}, false
	}
	value, _ := definition[i].Value.Text()
	return UpstreamChoice{definition[i].Name, value}, true
}

// Upstreams returns what the policy federates with.
func (p *Policy) Upstreams() (choice UpstreamChoice, federates bool) {
	return upstreamChoiceIn(p.Definition)
}

// Upstreams returns what the exchange's policy federates it with. An internal exchange is never federated.
// Federation's own are internal, and a policy that matched them would have each link make another.
func (x *Exchange) Upstreams() (choice UpstreamChoice, federated bool) {
	if _, helper := x.Arguments.Get(internalPurpose); helper || x.Internal {
		return UpstreamChoice{}, false
	}
	return upstreamChoiceIn(x.EffectiveDefinition)
}

// Upstreams returns what the queue's policy federates it with.
func (q *Queue) Upstreams() (choice UpstreamChoice, federated bool) {
	if !q.federable() {
		return UpstreamChoice{}, false
	}
	return upstreamChoiceIn(q.EffectiveDefinition)
}

// federable is false for a stream, a queue of Warren's own, and the buffer of a federated exchange.
func (q *Queue) federable() bool {
	_, buffer := q.Arguments.Get(internalPurpose)
	return !buffer && q.Type != Stream && !isOwnQueue(q.Name)
}

func (p *Policy) checkFederation() error {
	choice, found := upstreamChoiceIn(p.Definition)
	switch {
	case !found:
	case p.hasKey(func(key string) bool { return isFederationKey(key) && key != choice.Key }):
		return errors.New("it may have only one of '" + UpstreamKey + "', '" + UpstreamSetKey + "' and '" + UpstreamPatternKey + "'")
	case choice.Key == UpstreamPatternKey:
		if err := pattern.New(choice.Value).Check(); err != nil {
			return fmt.Errorf("in '%s', %w", UpstreamPatternKey, err)
		}
	}
	return nil
}
