package router

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/field"
)

// This file decides a policy's reach: the types of queue that it applies to, and whether it applies to exchanges.

var everyKind = []QueueType{Classic, Quorum, Stream, anExchange}

// policyTargets are the words of apply-to. It may list several, with commas between them.
var policyTargets = map[string][]QueueType{
	"all":            everyKind,
	"queues":         anyQueue,
	"classic_queues": {Classic},
	"quorum_queues":  {Quorum},
	"streams":        {Stream},
	"exchanges":      {anExchange},
	noTarget:         {},
}

// noTarget is shown for a legacy policy that reaches nothing.
const noTarget = "none"

var targetOf = map[QueueType]string{Classic: "classic_queues", Quorum: "quorum_queues", Stream: "streams", anExchange: "exchanges"}

func checkTargets(applyTo string) error {
	for word := range strings.SplitSeq(cmp.Or(applyTo, "all"), ",") {
		if policyTargets[word] == nil || len(applyTo) > maxShortString {
			return fmt.Errorf("apply-to is %s: expected all, queues, classic_queues, quorum_queues, streams or exchanges", quote(applyTo))
		}
	}
	return nil
}

// names tells whether apply-to includes a kind. No operator policy is for exchanges.
func (p *Policy) names(kind QueueType) bool {
	for word := range strings.SplitSeq(p.ApplyTo, ",") {
		if slices.Contains(policyTargets[word], kind) {
			return kind != anExchange || !p.Operator
		}
	}
	return false
}

func (p *Policy) hasKey(such func(key string) bool) bool {
	return slices.ContainsFunc(p.Definition, func(e field.Entry) bool { return such(e.Name) })
}

func onlyForStreams(key string) bool { return slices.Equal(policyKeys[key].types, onlyStreams) }
func notForStreams(key string) bool  { return !slices.Contains(policyKeys[key].types, Stream) }

// appliesTo is the rule of this release. Classic and quorum queues have the same features, so a policy applies to those that
// it names, unless all of it is for streams. A stream is spared a policy that was plainly written for other queues.
func (p *Policy) appliesTo(kind QueueType) bool {
	switch {
	case p.legacy:
		return Warren42d9be6.applied(p, kind)
	case !p.names(kind):
		return false
	case kind == Stream:
		return p.hasKey(onlyForStreams) || !p.hasKey(notForStreams)
	}
	return kind == anExchange || p.hasKey(func(key string) bool { return !onlyForStreams(key) })
}

func kindsWhere(holds func(QueueType) bool) []QueueType {
	return slices.DeleteFunc(slices.Clone(everyKind), func(kind QueueType) bool { return !holds(kind) })
}

// checkUseful refuses a policy none of whose keys means anything to what it applies to.
func (p *Policy) checkUseful() error {
	for _, kind := range kindsWhere(p.appliesTo) {
		if p.hasKey(func(key string) bool { return slices.Contains(kindsWith(key), kind) }) {
			return nil
		}
	}
	if p.Operator && p.ApplyTo == "exchanges" {
		return fmt.Errorf("it can apply to nothing: apply-to is %s, and an operator policy is for queues", quote(p.ApplyTo))
	}
	key := p.Definition[0].Name
	if i := slices.IndexFunc(p.Definition, func(e field.Entry) bool { return notForStreams(e.Name) }); i >= 0 {
		key = p.Definition[i].Name
	}
	return fmt.Errorf("it can apply to nothing: apply-to is %s, and '%s' is for %s", quote(p.ApplyTo), key, listTargets(kindsWith(key), " and "))
}

func listTargets(kinds []QueueType, separator string) string {
	return strings.Join(convert(kinds, func(kind QueueType) string { return targetOf[kind] }), separator)
}

// An Origin is the program that wrote some definitions. Earlier ones passed over a policy
// whole if it had a key that a queue's type lacked, and each had its own idea of which keys those were.
type Origin uint8

// The origins.
const (
	NoOrigin Origin = iota // written by hand, and taken to be for this release
	ThisRelease
	Warren42d9be6
	RabbitMQ4
	RabbitMQ3 // from 3.10 on
	RabbitMQBefore3Dot10
)

func (o Origin) passedOver() bool { return o >= Warren42d9be6 }

func (o Origin) String() string {
	if o == Warren42d9be6 {
		return "Warren 42d9be6"
	}
	return "RabbitMQ"
}

// applied tells whether a policy applied to a kind, on an origin that passed over policies.
func (o Origin) applied(p *Policy, kind QueueType) bool {
	return p.names(kind) && (kind == anExchange || !p.hasKey(func(key string) bool { return o.lacked(kind, key, p.ApplyTo) }))
}

func (o Origin) lacked(kind QueueType, key, applyTo string) bool {
	known, isKnown := policyKeys[key]
	switch {
	case !isKnown:
		return isMirroringKey(key) && kind != Classic
	case o == Warren42d9be6 && applyTo == "classic_queues" && slices.Contains(known.types, Quorum):
		return false
	case o >= RabbitMQ3 && kind == Classic && key == "queue-leader-locator":
		return true
	case o == RabbitMQBefore3Dot10 && kind == Quorum && key == "message-ttl":
		return true
	}
	return !slices.Contains(known.types, kind)
}

// narrowed returns the policy with an apply-to under which this release's rule gives it the reach that it had. The others
// are the policies of its vhost. It prefers a word that RabbitMQ knows, so it lets go of exchanges that it does nothing to.
func (p Policy) narrowed(reached []QueueType, others iter.Seq[*Policy]) *Policy {
	p.legacy = false
	if slices.Equal(kindsWhere(p.appliesTo), reached) {
		return &p
	}
	if last := len(reached) - 1; last > 0 && reached[last] == anExchange && !p.mattersToExchanges(others) {
		reached = reached[:last]
	}
	p.ApplyTo = cmp.Or(listTargets(reached, ","), noTarget)
	return &p
}

// mattersToExchanges tells whether the policy has a key for exchanges, or may hide another that has one.
func (p *Policy) mattersToExchanges(others iter.Seq[*Policy]) bool {
	for other := range others {
		if p.outranks(other) && other.names(anExchange) && other.hasKey(actsOnExchanges) {
			return true
		}
	}
	return p.hasKey(actsOnExchanges)
}

// shown returns a stored policy as users see it. A legacy one shows what it reaches, so that
// to set it again as it is shown, or to import an export of it, changes no queue.
func (s policySet) shown(p *Policy) *Policy {
	if p == nil || !p.legacy {
		return p
	}
	return p.narrowed(kindsWhere(p.appliesTo), s.byID.Values())
}
