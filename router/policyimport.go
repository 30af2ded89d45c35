package router

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/field"
)

// This file turns the policies of a definitions file into those that give every queue the settings that it had where the file was written.

func isMirroringKey(key string) bool { return strings.HasPrefix(key, "ha-") }

// placeholder defines a policy that is there only to hide others. It changes no queue of any type, here or in RabbitMQ 4.
var placeholder = field.Table{{Name: "queue-version", Value: field.Int(2)}}

// An importedPolicy is one policy of a file on its way to the command.
type importedPolicy struct {
	*Policy        // nil if it is left out
	given   Policy // as the file has it
	reached []QueueType
	// emptied says that all its keys were for mirroring.
	emptied bool
	remarks []string
}

func (p *importedPolicy) remark(format string, args ...any) {
	p.remarks = append(p.remarks, fmt.Sprintf(format, args...))
}

// policyOrigin takes a file that names no origin, but has keys for mirroring, as written for RabbitMQ 3.
func (d *Definitions) policyOrigin() Origin {
	if d.Origin == NoOrigin && slices.ContainsFunc(d.Policies, func(p Policy) bool { return p.hasKey(isMirroringKey) }) {
		return RabbitMQ3
	}
	return d.Origin
}

// importedPolicies returns the policies to store for a file, with notes on where they are unlike the file's.
func (v *View) importedPolicies(defs *Definitions) (records []policyRecord, notes []Note) {
	origin := defs.policyOrigin()
	all, byVhost := convert(defs.Policies, withoutMirroring), map[string][]*importedPolicy{}
	for _, p := range all {
		p.reached = kindsWhere(p.appliesTo)
		if origin.passedOver() {
			p.reached = kindsWhere(func(kind QueueType) bool { return origin.applied(&p.given, kind) })
		}
		p.keepLegacy(v.vhost(p.Vhost).policies, origin, defs.Strict)
		byVhost[p.Vhost] = append(byVhost[p.Vhost], p)
	}
	for _, p := range all {
		p.adapt(origin, byVhost[p.given.Vhost])
		if p.Policy != nil {
			records = append(records, *p.record())
		}
		if p.remarks != nil {
			notes = append(notes, Note{Object{policyKind(p.given.Operator), p.given.Vhost, p.given.Name}, strings.Join(p.remarks, "; ")})
		}
	}
	return records, notes
}

func withoutMirroring(given Policy) *importedPolicy {
	given.ApplyTo = cmp.Or(given.ApplyTo, "all")
	p := &importedPolicy{Policy: new(given), given: given}
	var dropped []string
	for _, e := range given.Definition {
		if isMirroringKey(e.Name) {
			p.Definition, dropped = p.Definition.Without(e.Name), append(dropped, e.Name)
		}
	}
	if dropped != nil {
		p.remark("%s left out: every durable queue is replicated", strings.Join(dropped, ", "))
	}
	if len(p.Definition) == 0 && len(given.Definition) > 0 {
		p.Definition, p.emptied = placeholder, true
	}
	return p
}

// keepLegacy takes the stored legacy policy in place of the file's, if the file only repeats it. A node imports its file
// at every start, so also after the upgrade, which must change no queue. An export has the policy as it is shown.
func (p *importedPolicy) keepLegacy(set policySet, origin Origin, strict bool) {
	stored := set.byID.Get(p.id())
	if stored == nil || !stored.legacy {
		return
	}
	switch shown := set.shown(stored); {
	case p.sameAs(stored) && origin != ThisRelease && !strict:
		p.Policy = stored
		if shown.ApplyTo != stored.ApplyTo {
			p.remark("apply-to stays %s, which is what it reached before the upgrade: set the policy again to widen it", shown.ApplyTo)
		}
	case p.sameAs(shown) && !origin.passedOver():
		p.Policy = stored
	}
}

// adapt narrows the policy, or leaves it out. The peers are the file's policies for its vhost.
func (p *importedPolicy) adapt(origin Origin, peers []*importedPolicy) {
	if p.legacy || p.check() != nil { // the import reports what is invalid
		return
	}
	if p.emptied && !slices.ContainsFunc(peers, p.hides) {
		p.Policy = nil
		p.remark("nothing is left of the policy")
		return
	}
	if p.emptied {
		p.remark("it stays, with a key that does nothing, to keep policies of lower priority from what it matches")
	}
	if origin.passedOver() {
		p.Policy = p.narrowed(p.reached, func(yield func(*Policy) bool) {
			for _, peer := range peers {
				if !yield(&peer.given) {
					return
				}
			}
		})
	}
	switch {
	case origin.passedOver() && len(p.reached) == 0:
		p.Policy = nil
		p.remark("left out, since it could apply to nothing on %s", origin)
	case p.ApplyTo != p.given.ApplyTo:
		p.remark("apply-to narrowed from %s to %s, which is what it reached on %s", p.given.ApplyTo, p.ApplyTo, origin)
	case origin != NoOrigin && !p.emptied && p.checkUseful() != nil:
		p.remark("%v", p.checkUseful())
	}
}

// hides tells whether the policy may keep another, which has an effect, from a queue or an exchange. Two patterns cannot be compared,
// so it assumes that they overlap. A legacy policy has been in force without this one, and stays so.
func (p *importedPolicy) hides(other *importedPolicy) bool {
	if other.Policy == nil || other.emptied || other.legacy || other.Operator != p.Operator || !p.outranks(other.Policy) {
		return false
	}
	return slices.ContainsFunc(p.reached, func(kind QueueType) bool {
		return slices.Contains(other.reached, kind) && (kind != anExchange || other.hasKey(actsOnExchanges))
	})
}
