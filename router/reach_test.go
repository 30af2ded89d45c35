package router_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

func TestAPolicyThatCanApplyToNothingIsRefused(t *testing.T) {
	n := newNode(t)
	for _, p := range []router.Policy{
		{ApplyTo: "streams", Definition: table("max-length-bytes", 1, "message-ttl", 1)},
		{ApplyTo: "quorum_queues", Definition: table("max-age", "1D")},
		{ApplyTo: "exchanges", Definition: table("dead-letter-exchange", "x")},
		{ApplyTo: "queues", Definition: table("alternate-exchange", "x")},
		{ApplyTo: "exchanges", Operator: true, Definition: table("max-length", 1)},
		{ApplyTo: "none", Definition: table("max-length", 1)},
	} {
		p.Vhost, p.Name = "/", "p"
		n.fails(errOf(n.PutPolicy(t.Context(), p)), fault.PreconditionFailed, "can apply to nothing")
		n.fails(errOf(n.Import(t.Context(), &router.Definitions{Policies: []router.Policy{p}}, place)), fault.PreconditionFailed, "can apply to nothing")
	}
	equal(t, "commits", n.log.index, 0)
}

func TestAPolicyForStreamsHidesNoneFromOtherQueues(t *testing.T) {
	n := newNode(t)
	n.policy("low", "", "dead-letter-exchange", "x")
	n.must(n.tryPolicy(router.Policy{Name: "high", Priority: 1}, "max-age", "1D"))
	equal(t, "policies", n.queue("q").Policy+" "+n.queue("s", "x-queue-type", "stream").Policy, "low high")
}

func TestAnImportNarrowsApplyTo(t *testing.T) {
	for _, c := range []struct {
		origin     router.Origin
		applyTo    string
		definition []any
		want       string // "" if it is left out
	}{
		{router.RabbitMQ4, "all", []any{"message-ttl", 1}, "all"},
		{router.RabbitMQ4, "all", []any{"message-ttl", 1, "delivery-limit", 1}, "quorum_queues"},
		{router.RabbitMQ4, "all", []any{"alternate-exchange", "x", "delivery-limit", 1}, "quorum_queues,exchanges"},
		{router.RabbitMQ4, "queues", []any{"max-length-bytes", 1, "max-age", "1D"}, "streams"},
		{router.RabbitMQ4, "classic_queues", []any{"message-ttl", 1, "delivery-limit", 1}, ""},
		{router.Warren42d9be6, "classic_queues", []any{"message-ttl", 1, "delivery-limit", 1}, "classic_queues"},
		{router.RabbitMQ3, "queues", []any{"max-length-bytes", 1, "queue-leader-locator", "balanced"}, "quorum_queues,streams"},
		{router.RabbitMQ3, "all", []any{"ha-mode", "all"}, ""},
		{router.RabbitMQBefore3Dot10, "queues", []any{"message-ttl", 1}, "classic_queues"},
		{router.NoOrigin, "", []any{"ha-mode", "all", "message-ttl", 1}, "classic_queues"},
		{router.NoOrigin, "", []any{"message-ttl", 1, "delivery-limit", 1}, "all"},
		{router.ThisRelease, "queues", []any{"message-ttl", 1, "delivery-limit", 1}, "queues"},
	} {
		n, got := newNode(t), ""
		n.load(&router.Definitions{Origin: c.origin, Policies: []router.Policy{{Vhost: "/", Name: "p", ApplyTo: c.applyTo, Definition: table(c.definition...)}}})
		if p := n.View().Policy("/", "p", false); p != nil {
			got = p.ApplyTo
		}
		equal(t, fmt.Sprintf("apply-to of origin %d, %s, %v", c.origin, c.applyTo, c.definition), got, c.want)
	}
}

func (n *node) load(defs *router.Definitions) *router.Plan {
	n.t.Helper()
	plan, err := n.Import(n.t.Context(), defs, place)
	n.must(err)
	return plan
}

// keysAndTypes gives each key a value, and the initials of the queue types whose capabilities in RabbitMQ 4.2.5 allow it.
var keysAndTypes = []struct {
	key, types string
	value      func(i int) any
}{
	{"max-length-bytes", "cqs", func(i int) any { return i }},
	{"message-ttl", "cq", func(i int) any { return i }},
	{"delivery-limit", "q", func(i int) any { return i }},
	{"queue-master-locator", "c", func(int) any { return "random" }},
	// Operator policies cannot have the rest.
	{"max-age", "s", func(i int) any { return fmt.Sprint(i, "D") }},
	{"queue-leader-locator", "cqs", func(int) any { return "balanced" }},
	{"alternate-exchange", "cqs", func(i int) any { return fmt.Sprint("x", i) }},
	// 42d9be6 stored none of the rest.
	{"ha-mode", "c", func(int) any { return "all" }},
	{"federation-upstream-set", "cqs", func(int) any { return "all" }},
}

var initialsOfTargets = map[string]string{"all": "cqse", "queues": "cqs", "classic_queues": "c", "quorum_queues": "q", "streams": "s", "exchanges": "e"}

func randomPolicies(r *rand.Rand, origin router.Origin) (policies []router.Policy) {
	targets := []string{"all", "all", "all", "queues", "queues", "classic_queues", "quorum_queues", "streams", "exchanges"}
	for i := range 1 + r.IntN(5) {
		p := router.Policy{Vhost: "/", Name: fmt.Sprint("p", i), Operator: r.IntN(4) == 0, Priority: r.Int64N(3), ApplyTo: targets[r.IntN(len(targets))]}
		keys := keysAndTypes
		if p.Operator {
			keys = keys[:4]
		} else if origin == router.Warren42d9be6 {
			keys = keys[:7]
		}
		for _, k := range r.Perm(len(keys))[:1+r.IntN(3)] {
			p.Definition = append(p.Definition, table(keys[k].key, keys[k].value(i+1))...)
		}
		policies = append(policies, p)
	}
	return policies
}

// inForce is the model: the policy that the origin chose for a queue of some type, or for an exchange (e).
func inForce(policies []router.Policy, origin router.Origin, initial string, operator bool) (chosen *router.Policy) {
	for _, p := range policies {
		applies := p.Operator == operator && strings.Contains(initialsOfTargets[p.ApplyTo], initial)
		for _, k := range keysAndTypes {
			types := k.types
			if origin == router.RabbitMQ3 && k.key == "queue-leader-locator" {
				types = "qs"
			} else if origin == router.Warren42d9be6 && p.ApplyTo == "classic_queues" && types == "q" {
				types = "c"
			}
			_, has := p.Definition.Get(k.key)
			applies = applies && (!has || initial == "e" || strings.Contains(types, initial))
		}
		if applies && (chosen == nil || p.Priority > chosen.Priority) {
			chosen = &p
		}
	}
	return chosen
}

var queueTypes = []string{"classic", "quorum", "stream"}

// outcome declares a queue of each type and an exchange, and tells what the policies make of them.
func (n *node) outcome(prefix string) (text string) {
	for _, kind := range queueTypes {
		text += fmt.Sprintf("%s %+v\n", kind, n.queue(prefix+kind, "x-queue-type", kind).Settings)
	}
	n.exchange(prefix+"x", "direct")
	x, err := n.View().Exchange("/", prefix+"x")
	n.must(err)
	alternate, _ := x.Alternate()
	return text + alternate
}

func outcomeOn(origin router.Origin, policies []router.Policy) (text string) {
	for _, kind := range queueTypes {
		var definition field.Table
		if p := inForce(policies, origin, kind[:1], false); p != nil {
			definition = p.Definition
		}
		if operator := inForce(policies, origin, kind[:1], true); operator != nil {
			for _, e := range operator.Definition {
				if value, has := definition.Get(e.Name); !has || e.Value.String() < value.String() { // each has one digit
					definition = definition.With(e.Name, e.Value)
				}
			}
		}
		text += fmt.Sprintf("%s %+v\n", kind, router.EffectiveSettings(router.QueueType(kind), nil, definition))
	}
	if p := inForce(policies, origin, "e", false); p != nil {
		value, _ := p.Definition.Get("alternate-exchange")
		alternate, _ := value.Text()
		text += alternate
	}
	return text
}

func (n *node) exported() *router.Definitions {
	defs, err := n.View().ExportVhost("/")
	n.must(err)
	return defs
}

func TestNoImportChangesAQueuesSettings(t *testing.T) {
	for seed := range uint64(450) {
		origin := []router.Origin{router.RabbitMQ3, router.RabbitMQ4, router.Warren42d9be6}[seed%3]
		policies := randomPolicies(rand.New(rand.NewPCG(seed, 0)), origin)
		what, want := fmt.Sprintf("seed %d, %+v", seed, policies), outcomeOn(origin, policies)
		n, file := newNode(t), &router.Definitions{Origin: origin, Policies: policies}
		n.load(file)
		equal(t, what, n.outcome(""), want)
		equal(t, what+": changes by the file again", len(n.load(file).Changes), 0)
		equal(t, what+": changes by its export", len(n.load(n.exported()).Changes), 0)
		other := newNode(t)
		other.load(n.exported())
		equal(t, what+": from its export", other.outcome(""), want)

		view, err := router.Preview(t.Context(), file, &router.Definitions{Queues: n.exported().Queues})
		n.must(err)
		for q := range view.Queues() {
			equal(t, what+": preview", q.Settings, n.find(q.Name).Settings)
		}
	}
}

func TestTheUpgradeChangesNoQueuesSettings(t *testing.T) {
	for seed := range uint64(200) {
		policies := randomPolicies(rand.New(rand.NewPCG(seed, 1)), router.Warren42d9be6)
		what, want := fmt.Sprintf("seed %d, %+v", seed, policies), outcomeOn(router.Warren42d9be6, policies)
		n := newNode(t)
		n.outcome("")
		for _, p := range policies {
			n.must(n.PutLegacyPolicy(t.Context(), p))
		}
		equal(t, what+": from the log", n.outcome(""), want)
		n.must(n.section.Restore(bytes.NewReader(n.snapshot())))
		n.policy("unrelated", "^other", "max-length", 1)
		equal(t, what+": from a snapshot", n.outcome(""), want)
		equal(t, what+": of new queues", n.outcome("new-"), want)

		// 42d9be6 left out the ha- keys of the file that a node imports at each start, and then forgot them.
		mirrored := append(slices.Clone(policies), router.Policy{Vhost: "/", Name: "ha", Priority: 9, Definition: table("ha-mode", "all")})
		mirrored[0].Definition = mirrored[0].Definition.With("ha-mode", field.String("all"))
		for _, file := range []*router.Definitions{{Policies: policies}, {Origin: router.RabbitMQ3, Policies: mirrored}, n.exported()} {
			equal(t, what+": changes by a file", len(n.load(file).Changes), 0)
		}
		other := newNode(t)
		other.load(n.exported())
		equal(t, what+": from its export", other.outcome(""), want)
	}
}

func TestALegacyPolicyWidensWhenItIsSetAgain(t *testing.T) {
	n, p := newNode(t), router.Policy{Vhost: "/", Name: "p", ApplyTo: "all", Definition: table("delivery-limit", 3, "dead-letter-exchange", "x")}
	n.must(n.PutLegacyPolicy(t.Context(), p))
	equal(t, "policy", n.queue("q").Policy, "")
	equal(t, "apply-to", n.View().Policy("/", "p", false).ApplyTo, "quorum_queues")
	n.must(errOf(n.PutPolicy(t.Context(), p)))
	equal(t, "policy", n.find("q").Policy, "p")
}
