package router

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/warrenmq/warren/internal/field"
)

const (
	// anExchange stands where a queue has its type.
	anExchange QueueType = "exchange"

	alternateExchange = "alternate-exchange"
	targetGroupSize   = "target-group-size"
)

// A policyKey is all that Warren knows about one key of a policy's definition.
// The values that it may have are those of its argument: see argumentOf.
type policyKey struct {
	// types are the queue types to which RabbitMQ 4.2 and 42d9be6 apply a policy with the key. See reach.go.
	types []QueueType
	// overArgument chooses between a queue's argument and the key. overPolicy does so between
	// a policy and an operator policy, and is nil if an operator policy cannot have the key.
	overArgument, overPolicy precedence
}

// A precedence returns the one of two values that counts.
type precedence func(current, incoming field.Value) field.Value

func keep(current, _ field.Value) field.Value      { return current }
func override(_, incoming field.Value) field.Value { return incoming }

// lower takes a negative number as unlimited, and so a current value that is no number.
func lower(current, incoming field.Value) field.Value {
	a, isInteger := current.Int()
	if b, _ := incoming.Int(); !isInteger || a < 0 || 0 <= b && b < a {
		return incoming
	}
	return current
}

func higher(current, incoming field.Value) field.Value {
	if lower(current, incoming) == current {
		return incoming
	}
	return current
}

var (
	anyQueue    = []QueueType{Classic, Quorum, Stream}
	noStream    = []QueueType{Classic, Quorum}
	onlyClassic = []QueueType{Classic}
	onlyQuorum  = []QueueType{Quorum}
	onlyStreams = []QueueType{Stream}
)

var policyKeys = map[string]policyKey{
	"max-length":       {noStream, lower, lower},
	"max-length-bytes": {anyQueue, lower, lower},
	"message-ttl":      {noStream, lower, lower},
	"expires":          {noStream, lower, lower},
	"delivery-limit":   {onlyQuorum, lower, lower},
	"overflow":         {noStream, override, override}, // but see mergeArguments
	"consumer-timeout": {anyQueue, lower, nil},

	"dead-letter-exchange":    {noStream, keep, nil},
	"dead-letter-routing-key": {noStream, keep, nil},
	"dead-letter-strategy":    {onlyQuorum, keep, nil},
	alternateExchange:         {anyQueue, keep, nil},

	targetGroupSize:        {onlyQuorum, keep, higher},
	"queue-leader-locator": {anyQueue, keep, nil},
	"queue-master-locator": {onlyClassic, keep, override},
	"queue-mode":           {onlyClassic, keep, nil},
	"queue-version":        {anyQueue, keep, override},
	"max-in-memory-length": {onlyQuorum, keep, lower},
	"max-in-memory-bytes":  {onlyQuorum, keep, lower},

	"max-age":                       {onlyStreams, override, nil},
	"initial-cluster-size":          {onlyStreams, keep, nil},
	"stream-max-segment-size-bytes": {onlyStreams, override, nil},
	"stream-filter-size-bytes":      {anyQueue, keep, nil},

	"delayed-retry-type":    {noStream, keep, nil},
	"delayed-retry-min":     {noStream, keep, nil},
	"delayed-retry-max":     {noStream, keep, nil},
	"delayed-retry-backoff": {noStream, keep, nil},
	"deduplication-window":  {anyQueue, keep, nil},
	"message-deduplication": {noStream, keep, nil},
	"ordered-by":            {noStream, keep, nil},
	"retain":                {noStream, keep, nil},
	"retain-bytes":          {noStream, lower, lower},

	UpstreamKey:        {anyQueue, keep, nil},
	UpstreamSetKey:     {anyQueue, keep, nil},
	UpstreamPatternKey: {anyQueue, keep, nil},

	// These are the de-duplication plugin's.
	"x-message-deduplication": {anyQueue, override, nil},
	cacheSize:                 {anyQueue, override, nil},
	cacheTTL:                  {anyQueue, override, nil},
	cachePersistence:          {anyQueue, override, nil},
}

// argumentOf names the argument that a key stands for.
func argumentOf(key string) string {
	if forExchanges(key) || strings.HasPrefix(key, "x-") {
		return key
	}
	return "x-" + key
}

// forExchanges tells the keys that mean something to exchanges. They mean nothing to queues.
func forExchanges(key string) bool { return exchangeArguments.find(key) != nil }

// policyValues describes the values that a known key may have, and returns the test for them.
func policyValues(key string) (Form, func(field.Value) bool) {
	var values domain[Settings]
	switch {
	case forExchanges(key):
		values := exchangeArguments.find(key).values
		return values.Form, values.allows
	case key == UpstreamPatternKey:
		return Form{Type: "string", Allowed: "a regular expression"}, func(v field.Value) bool {
			_, isText := v.Text()
			return isText
		}
	case isFederationKey(key):
		values = shortString[Settings](noEffect)
	case key == targetGroupSize:
		values = integer[Settings](1, math.MaxInt32, noEffect)
	case key == "delivery-limit": // RabbitMQ checks this key and the next, but not their arguments
		values = integer[Settings](math.MinInt64, noLimit, noEffect)
	case key == "consumer-timeout":
		values = milliseconds[Settings](0, noLimit, noEffect)
	default:
		values = queueArguments.find(argumentOf(key)).values
	}
	return values.Form, values.allows
}

// kindsWith lists the kinds to which a key means something.
func kindsWith(key string) []QueueType {
	switch {
	case forExchanges(key):
		return []QueueType{anExchange}
	case isFederationKey(key):
		return []QueueType{Classic, Quorum, anExchange}
	case onlyForStreams(key):
		return onlyStreams
	case notForStreams(key):
		return noStream
	}
	return anyQueue
}

// checkKeys refuses a target, a key or a value that this release does not know.
func (p *Policy) checkKeys() error {
	if err := checkTargets(p.ApplyTo); err != nil {
		return err
	}
	for _, e := range p.Definition {
		key, known := policyKeys[e.Name]
		switch {
		case !known && isMirroringKey(e.Name):
			return fmt.Errorf("%s is not a recognised policy setting: every durable queue is replicated without one", quote(e.Name))
		case !known:
			return fmt.Errorf("%s is not a recognised policy setting", quote(e.Name))
		case p.Operator && key.overPolicy == nil:
			return fmt.Errorf("an operator policy cannot set '%s'", e.Name)
		}
		if form, allows := policyValues(e.Name); !allows(e.Value) {
			return fmt.Errorf("'%s' must be %s, not %s", e.Name, form.Allowed, describe(e.Value))
		}
	}
	return nil
}

func (p *Policy) checkDefinition() error {
	if err := cmp.Or(p.checkKeys(), p.checkFederation()); err != nil {
		return err
	}
	if len(p.Definition) == 0 {
		return errors.New("its definition is empty")
	}
	switch retry := settingsOf(Quorum, mergeArguments(Quorum, nil, p.Definition)).Retry; {
	case retry != Retry{} && retry.Min == 0:
		return errors.New("'delayed-retry-type' needs 'delayed-retry-min'")
	case retry.Max < retry.Min:
		return errors.New("'delayed-retry-max' must be at least 'delayed-retry-min'")
	}
	return nil
}

// mergeValue returns a table with one more value, or with the one of two that counts.
func mergeValue(t field.Table, name string, value field.Value, choose precedence) field.Table {
	if current, found := t.Get(name); found && choose != nil {
		value = choose(current, value)
	}
	return t.With(name, value)
}

func mergeOperatorPolicy(policy, operator field.Table) field.Table {
	for _, e := range operator {
		policy = mergeValue(policy, e.Name, e.Value, policyKeys[e.Name].overPolicy)
	}
	return policy
}

func mergeArguments(kind QueueType, arguments, definition field.Table) field.Table {
	for _, e := range definition {
		choose := policyKeys[e.Name].overArgument
		if e.Name == "overflow" && kind == Classic {
			choose = keep
		}
		arguments = mergeValue(arguments, argumentOf(e.Name), e.Value, choose)
	}
	return arguments
}

// effectiveSettings returns what a queue makes of its arguments and its policies. Each
// was checked alone, and neither can be refused now, so values that contradict each other are adjusted.
func effectiveSettings(kind QueueType, arguments, definition field.Table) Settings {
	s := settingsOf(kind, mergeArguments(kind, arguments, definition))
	if value, found := definition.Get(targetGroupSize); found {
		target, _ := value.Int()
		s.GroupSize = max(s.GroupSize, int(target))
	}
	if !s.DeadLetter {
		s.HasDeadLetterKey, s.DeadLetterKey = false, ""
	}
	s.Retry.Max = max(s.Retry.Max, s.Retry.Min)
	return s
}
