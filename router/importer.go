package router

import (
	"errors"
	"maps"
	"slices"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
)

// An importer takes the steps of an import. It goes on after a conflict, to find them all.
type importer struct {
	*txn
	differed bool // the current step has noted a Difference
	// routesOtherwise tells, in a dry run, the kept exchanges to which the file gives another type.
	routesOtherwise map[resource]bool
	// abort ends the import. It is an error that is no conflict, such as errStale.
	abort error
}

// step runs what one object needs. A step that fails changes nothing, so the next can run.
func (im *importer) step(object func() Object, run func() error) { im.overwrite(object, nil, run) }

// overwrite is step for an object whose attributes the file replaces.
func (im *importer) overwrite(object func() Object, read attributesOf, run func() error) {
	if im.abort != nil {
		return
	}
	var before *View
	if read != nil && im.isDryRun() {
		before = new(im.View)
	}
	im.modified, im.created, im.differed = false, false, false
	err := run()
	if im.modified {
		im.imported++
	}
	switch refusal, refused := errors.AsType[*fault.Error](err); {
	case refused:
		im.plan.Conflicts = append(im.plan.Conflicts, Note{object(), refusal.Cause})
	case err != nil:
		im.abort = err
	case !im.isDryRun() || im.differed:
	case im.created && im.modified:
		im.plan.Changes = append(im.plan.Changes, Change{Action: "create", Object: object()})
	case im.modified:
		change := Change{Action: "update", Object: object()}
		if before != nil {
			change.Effect = describeOverwrite(read.in(before), read.in(&im.View))
		}
		im.plan.Changes = append(im.plan.Changes, change)
	default:
		im.plan.Unchanged++
	}
}

func object(kind, vhost, name string) func() Object {
	return func() Object { return Object{kind, vhost, name} }
}

func (tx *txn) importDefinitions(c *importDefinitions) error {
	im := &importer{txn: tx, routesOtherwise: map[resource]bool{}}
	im.importAccess(c)
	im.importPolicies(c.Policies, c.byHand)
	im.importTopology(c)
	for i := range c.Links {
		im.overwrite((*Parameter)(&c.Links[i]).Object, linkAttributes(&c.Links[i]), func() error { return im.importLink(&c.Links[i]) })
	}
	tx.modified = tx.imported > 0
	if im.abort != nil || len(tx.plan.Conflicts) == 0 {
		return im.abort
	}
	tx.conflict = errConflicts(tx.plan.Conflicts)
	return tx.conflict
}

func (im *importer) importAccess(c *importDefinitions) {
	for _, u := range c.Users {
		im.overwrite(object("user", "", u.Name), userAttributes(u.Name), func() error {
			if !im.access.DemotesLastAdministrator(&u) {
				return im.applyAuth(&auth.Command{PutUser: &u})
			}
			const reason = "kept as it is: it is the last administrator, and the file would take its tag or its password"
			im.differs(Difference{Note: Note{Object{Kind: "user", Name: u.Name}, reason}})
			return nil
		})
	}
	for _, v := range c.Vhosts {
		im.overwrite(object("vhost", "", v.Name), vhostAttributes(v.Name), func() error { return im.putVhost(&v) })
	}
	for _, l := range c.VhostLimits {
		im.overwrite(object("vhost limits", l.Name, "limits"), vhostLimitAttributes(l.Name), func() error { return im.changeVhostLimits(&l) })
	}
	for _, p := range c.Permissions {
		im.overwrite(object("permission", p.Vhost, p.User), permissionAttributes(p.User, p.Vhost), func() error {
			return im.applyAuth(&auth.Command{PutPermission: &p})
		})
	}
	for _, p := range c.TopicPermissions {
		im.overwrite(object("topic permission", p.Vhost, p.User+" on "+p.Exchange), topicPermissionAttributes(p.User, p.Vhost, p.Exchange), func() error {
			return im.applyAuth(&auth.Command{PutTopicPermission: &p})
		})
	}
	for i, p := range c.Parameters {
		im.overwrite(object("global parameter", "", p.Name), globalParameterAttributes(p.Name), func() error {
			return im.putParameter(&c.Parameters[i])
		})
	}
}

// importPolicies visits each vhost's queues once, however many policies change.
func (im *importer) importPolicies(policies []policyRecord, byHand bool) {
	before := make(map[string]policySet)
	for _, p := range policies {
		if _, seen := before[p.Vhost]; !seen {
			before[p.Vhost] = im.vhost(p.Vhost).policies
		}
		im.overwrite(object(policyKind(p.Operator), p.Vhost, p.Name), policyAttributes(p.Vhost, p.Name, p.Operator), func() error {
			return im.storePolicy(*p.policy(), byHand)
		})
	}
	for _, vhost := range slices.Sorted(maps.Keys(before)) {
		if err := im.enforcePolicies(vhost, before[vhost]); err != nil {
			im.step(object("vhost", "", vhost), func() error { return err })
		}
	}
}

func (im *importer) importTopology(c *importDefinitions) {
	for i, x := range c.Exchanges {
		im.step(object("exchange", x.Vhost, x.Name), func() error {
			if existing := im.vhost(x.Vhost).exchanges.Get(x.Name); existing != nil && x.Name != "" && c.KeepExisting {
				return im.keepExchange(existing, new(x.declaration()))
			}
			return im.declareExchange(&c.Exchanges[i])
		})
	}
	// A limit can be set below what exists, and an export of that must import. So it binds only queues from elsewhere.
	limitedHere := make(map[string]bool)
	for _, l := range c.VhostLimits {
		limitedHere[l.Name] = true
	}
	for i, q := range c.Queues {
		im.step(object("queue", q.Queue.Vhost, q.Queue.Name), func() error {
			if err := checkQueueName(q.Queue.Name); err != nil && im.isDryRun() && !ServerNamed(q.Queue.Name) {
				return err
			}
			if existing := im.queueNamed(q.Queue.Vhost, q.Queue.Name); existing != nil && c.KeepExisting {
				return im.keepQueue(existing, new(q.Queue.declaration()))
			}
			return im.declareQueue(&c.Queues[i], !limitedHere[q.Queue.Vhost])
		})
	}
	for i := range c.Bindings {
		b := c.Bindings[i].binding()
		im.step(b.Object, func() error { return im.importBinding(&c.Bindings[i]) })
	}
}

// importBinding leaves out a binding that was written for another type of exchange than the one that is kept, if that refuses it.
func (im *importer) importBinding(r *bindingRecord) error {
	if r.LeftOut && !im.isDryRun() {
		return nil
	}
	err := im.bind(r, Owner{})
	im.created = im.modified
	r.LeftOut = fault.Is(err, fault.PreconditionFailed) && im.routesOtherwise[resource{"exchange", r.Vhost, r.Source}]
	if r.LeftOut {
		b := r.binding()
		im.differs(Difference{Note: Note{b.Object(), "left out, since the exchange that is kept cannot take it: " + err.Error()}})
		return nil
	}
	return err
}
