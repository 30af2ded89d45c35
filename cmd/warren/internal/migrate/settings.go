package migrate

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

// tableIn returns a field that is a table. RabbitMQ may write an empty one as a list.
func tableIn(o management.Object, name string) (table field.Table) {
	if json.Unmarshal(o[name], &table) != nil {
		return nil
	}
	return table
}

// A profile is a queue's type, with what its broker makes of its arguments and policies.
type profile struct {
	kind     router.QueueType
	settings router.Settings
}

// interpret returns what the broker makes of a queue's arguments and of its policies' merged definition.
func (e *endpoint) interpret(kind router.QueueType, arguments, definition field.Table) router.Settings {
	s := router.EffectiveSettings(kind, arguments, definition)
	if e.isWarren() {
		return s
	}
	// RabbitMQ stores the arguments that it does not know, and Warren would act on some of them.
	s.DeduplicationWindow, s.OrderedBy = 0, router.OrderedBy{}
	if !e.hasExchangeType("x-message-deduplication") { // which shows the plugin
		s.DeduplicateWhileQueued = false
	}
	if kind != router.Quorum || e.isRabbitMQBefore(4, 3) {
		s.Retry = router.Retry{}
	}
	if kind != router.Quorum || s.DeliveryLimitIsDefault && e.isRabbitMQBefore(4, 0) {
		s.DeliveryLimit = router.Unlimited
	}
	if kind == router.Quorum && s.Overflow == router.RejectPublishDLX {
		s.Overflow = router.DropHead
	}
	return s
}

// normalPriority is what a quorum queue gives a message that has none, and the highest of the lower level where there are two.
const normalPriority = 4

// ignoresPriority reports whether a quorum queue of RabbitMQ's keeps a message in line with those that have no priority, where Warren's would not.
// It has one level of priority in RabbitMQ 3, and two until 4.3.
func (e *endpoint) ignoresPriority(kind router.QueueType, priority uint8) bool {
	return kind == router.Quorum && (e.isRabbitMQBefore(4, 0) || e.isRabbitMQBefore(4, 3) && priority <= normalPriority)
}

// compareSettings makes a conflict of each queue that the target would not treat as expected.
func (p *Plan) compareSettings(view *router.View) {
	for _, q := range p.queues {
		target, err := view.Queue(q.vhost, q.name, router.Owner{})
		if err != nil || q.fault != nil || q.unlisted {
			continue
		}
		settings := target.Settings
		if !p.to.isWarren() {
			settings = p.to.interpret(target.Type, target.Arguments, target.EffectiveDefinition)
		}
		if text := p.to.differences(q.expected, profile{target.Type, settings}); text != "" {
			p.conflict(q, fmt.Sprintf("%s (its policy is %s there and %s in %s)",
				text, quoted(q.policy.Name, q.policy.Name != ""), quoted(target.Policy, target.Policy != ""), p.to.product()))
		}
	}
}

// checkSettings fails unless a queue of the target's, as its API describes it, is as expected for q.
func (e *endpoint) checkSettings(q *queue, target management.Object) error {
	kind := router.QueueType(target.Text("type"))
	settings := e.interpret(kind, tableIn(target, "arguments"), tableIn(target, "effective_policy_definition"))
	if text := e.differences(q.expected, profile{kind, settings}); text != "" {
		return errors.New(text)
	}
	return nil
}

// differences says how a queue of the target's is not as expected, or is "".
func (e *endpoint) differences(expected, found profile) string {
	var texts []string
	here := behaviour(found.kind, found.settings)
	for i, there := range behaviour(expected.kind, expected.settings) {
		if there != here[i] {
			texts = append(texts, fmt.Sprintf("%s is %s at the source and %s in %s", there.name, there.value, here[i].value, e.product()))
		}
	}
	// An order that only Warren keeps takes nothing from the applications. One that it would not keep does.
	if by := expected.settings.OrderedBy; by.Source != router.Unordered && by != found.settings.OrderedBy {
		texts = append(texts, fmt.Sprintf("ordered-by is %s at the source and %s in Warren", orderedBy(by), orderedBy(found.settings.OrderedBy)))
	}
	return strings.Join(texts, "; ")
}

func orderedBy(by router.OrderedBy) string {
	return [...]string{
		router.Unordered: none, router.ByRoutingKey: "routing-key", router.ByCorrelationID: "correlation-id", router.ByGroupID: "group-id",
		router.ByHeader: "header:" + by.Header,
	}[by.Source]
}

// A setting is named and shown as a user would give it.
type setting struct{ name, value string }

const none = "none"

var overflowNames = [...]string{router.DropHead: "drop-head", router.RejectPublish: "reject-publish", router.RejectPublishDLX: "reject-publish-dlx"}

// behaviour lists the settings that decide what becomes of a queue's messages. Those of replication and x-retain do not.
func behaviour(kind router.QueueType, s router.Settings) []setting {
	overflow := none
	if s.MaxLength != router.Unlimited || s.MaxLengthBytes != router.Unlimited {
		overflow = overflowNames[s.Overflow]
	}
	retry := none
	if r := s.Retry; r != (router.Retry{}) {
		retry = fmt.Sprintf("%v to %v (failed: %t, returned: %t, exponential: %t)", r.Min, r.Max, r.OnFailed, r.OnReturned, r.Exponential)
	}
	window := none
	if s.DeduplicationWindow > 0 {
		window = s.DeduplicationWindow.String()
	}
	return []setting{
		{"type", string(kind)},
		{"message-ttl", duration(s.MessageTTL)},
		{"expires", duration(s.Expires)},
		{"max-age", duration(s.MaxAge)},
		{"max-length", limit(s.MaxLength)},
		{"max-length-bytes", limit(s.MaxLengthBytes)},
		{"overflow", overflow},
		{"delivery-limit", limit(s.DeliveryLimit)},
		{"dead-letter-exchange", quoted(s.DeadLetterExchange, s.DeadLetter)},
		{"dead-letter-routing-key", quoted(s.DeadLetterKey, s.HasDeadLetterKey)},
		{"dropping dead letters that have no route", strconv.FormatBool(s.DeadLetter && s.DeadLetterAtMostOnce)},
		{"max-priority", strconv.Itoa(int(s.MaxPriority))},
		{"single-active-consumer", strconv.FormatBool(s.SingleActiveConsumer)},
		{"consumer-timeout", duration(s.ConsumerTimeout)},
		{"delayed-retry", retry},
		{"deduplication-window", window},
		{"message-deduplication", strconv.FormatBool(s.DeduplicateWhileQueued)},
	}
}

func duration(d time.Duration) string {
	if d == router.Unlimited {
		return none
	}
	return d.String()
}

func limit(n int64) string {
	if n == router.Unlimited {
		return none
	}
	return strconv.FormatInt(n, 10)
}

func quoted(name string, isSet bool) string {
	if !isSet {
		return none
	}
	return "'" + name + "'"
}
