package router

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
)

// Definitions are things to make together. Package definitions reads and writes them as files.
type Definitions struct {
	Users            []auth.UserChange
	Vhosts           []VhostChange
	VhostLimits      []VhostLimits
	Permissions      []auth.Permission
	TopicPermissions []auth.TopicPermission
	GlobalParameters []GlobalParameter
	Policies         []Policy
	Exchanges        []ExchangeDeclaration
	Queues           []QueueDeclaration
	Bindings         []Binding
	// Ignored is what their file held besides. It is passed on to the Plan.
	Ignored []Note
}

// VhostLimits take the place of all the limits that a vhost has.
type VhostLimits struct {
	Vhost  string
	Limits auth.Limits
}

// A Plan says what an import does, or would do. Its lists are never nil.
type Plan struct {
	Changes   []Change `json:"changes"`
	Unchanged int      `json:"unchanged"`
	// Conflicts are what cannot be made as defined. If there are any, nothing is imported.
	Conflicts []Note `json:"conflicts"`
	Ignored   []Note `json:"ignored"`
}

// An Object is something that definitions define.
type Object struct {
	// Kind is user, vhost, vhost limits, permission, topic permission, global
	// parameter, parameter, policy, operator policy, exchange, queue or binding.
	Kind  string `json:"kind"`
	Vhost string `json:"vhost,omitempty"`
	Name  string `json:"name"`
}

func (o Object) String() string {
	if o.Vhost == "" {
		return o.Kind + " '" + o.Name + "'"
	}
	return resource{o.Kind, o.Vhost, o.Name}.String()
}

// A Change is an object that an import makes or overwrites.
type Change struct {
	Action string `json:"action"` // create or update
	Object
}

// A Note is a remark on an object.
type Note struct {
	Object
	Reason string `json:"reason"`
}

func (n Note) String() string { return n.Object.String() + ": " + n.Reason }

// PlanImport says what Import would do now, and changes nothing. Conflicts are no error.
func (r *Router) PlanImport(ctx context.Context, defs *Definitions) (*Plan, error) {
	c, err := r.importCommand(ctx, defs)
	if err != nil {
		return nil, err
	}
	dry, err := r.dryRun(ctx, c)
	if dry == nil || err != nil && !errors.Is(err, dry.conflict) {
		return nil, err
	}
	return dry.plan.with(defs.Ignored), nil
}

// Import makes all that the definitions hold, in one command, or nothing. It
// overwrites users, vhosts' settings, permissions, policies and parameters, and
// deletes nothing. If there are conflicts it fails with PreconditionFailed, and returns the plan too.
func (r *Router) Import(ctx context.Context, defs *Definitions, place Placer) (*Plan, error) {
	c, err := r.importCommand(ctx, defs)
	if err != nil {
		return nil, err
	}
	dry, _, err := r.perform(ctx, c, func(dry *txn) {
		for i := range c.Import.Queues {
			declare := &c.Import.Queues[i]
			if q := dry.queueNamed(declare.Queue.Vhost, declare.Queue.Name); q.Home == 0 {
				declare.place(spread(place(q.Settings, q.replicated()), i))
			}
		}
	})
	if dry == nil || err != nil && !errors.Is(err, dry.conflict) {
		return nil, err
	}
	return dry.plan.with(defs.Ignored), err
}

// spread rotates the leaders of a file's queues over their replicas. The Placer cannot
// balance them, since it does not see the queues that it placed a moment ago.
func spread(p Placement, turn int) Placement {
	if n := len(p.Replicas); n > 0 {
		p.Replicas = slices.Concat(p.Replicas[turn%n:], p.Replicas[:turn%n])
		p.Home = p.Replicas[0]
	}
	return p
}

func (p Plan) with(ignored []Note) *Plan {
	return &Plan{
		Changes: append([]Change{}, p.Changes...), Unchanged: p.Unchanged,
		Conflicts: append([]Note{}, p.Conflicts...), Ignored: append([]Note{}, ignored...),
	}
}

func (r *Router) importCommand(ctx context.Context, defs *Definitions) (command, error) {
	c := &importDefinitions{
		Vhosts: convert(defs.Vhosts, func(v VhostChange) vhostChange { return vhostChange(v) }),
		VhostLimits: convert(defs.VhostLimits, func(l VhostLimits) auth.LimitsChange {
			return auth.LimitsChange{Name: l.Vhost, Set: l.Limits, ClearAll: true}
		}),
		Permissions:      convert(defs.Permissions, func(p auth.Permission) auth.PermissionRecord { return auth.PermissionRecord(p) }),
		TopicPermissions: convert(defs.TopicPermissions, func(p auth.TopicPermission) auth.TopicPermissionRecord { return auth.TopicPermissionRecord(p) }),
		Parameters:       convert(defs.GlobalParameters, func(p GlobalParameter) parameterRecord { return parameterRecord(p) }),
		Policies:         convert(defs.Policies, func(p Policy) policyRecord { return policyRecord(p) }),
		Exchanges:        convert(defs.Exchanges, func(x ExchangeDeclaration) exchangeRecord { return *newExchangeRecord(x, 0) }),
		Queues:           convert(defs.Queues, func(q QueueDeclaration) declareQueue { return declareQueue{Queue: declarationRecord(q, Owner{})} }),
		Bindings:         convert(defs.Bindings, newBindingRecord),
	}
	if _, err := r.Current(ctx); err != nil { // a password is compared with the one that its user has
		return command{}, err
	}
	for _, u := range defs.Users {
		change, err := r.auth.HashUser(ctx, u)
		if err != nil {
			return command{}, err
		}
		c.Users = append(c.Users, *change)
	}
	return command{Import: c}, nil
}

func convert[From, To any](list []From, each func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = each(item)
	}
	return converted
}

// An importer takes the steps of an import. It goes on after a conflict, to find them all.
type importer struct {
	*txn
	anyModified bool
	// abort ends the import. It is an error that is no conflict, such as errStale.
	abort error
}

// step runs what one object needs. A step that fails changes nothing, so the next can run.
func (im *importer) step(object func() Object, run func() error) {
	if im.abort != nil {
		return
	}
	im.modified, im.created = false, false
	err := run()
	im.anyModified = im.anyModified || im.modified
	switch refusal, refused := errors.AsType[*fault.Error](err); {
	case refused:
		im.plan.Conflicts = append(im.plan.Conflicts, Note{object(), refusal.Cause})
	case err != nil:
		im.abort = err
	case !im.isDryRun():
	case im.created:
		im.plan.Changes = append(im.plan.Changes, Change{"create", object()})
	case im.modified:
		im.plan.Changes = append(im.plan.Changes, Change{"update", object()})
	default:
		im.plan.Unchanged++
	}
}

func object(kind, vhost, name string) func() Object {
	return func() Object { return Object{kind, vhost, name} }
}

func (tx *txn) importDefinitions(c *importDefinitions) error {
	im := &importer{txn: tx}
	im.importAccess(c)
	im.importPolicies(c.Policies)
	im.importTopology(c)
	tx.modified = im.anyModified
	if im.abort != nil || len(tx.plan.Conflicts) == 0 {
		return im.abort
	}
	tx.conflict = errConflicts(tx.plan.Conflicts)
	return tx.conflict
}

func (im *importer) importAccess(c *importDefinitions) {
	for _, u := range c.Users {
		im.step(object("user", "", u.Name), func() error { return im.applyAuth(&auth.Command{PutUser: &u}) })
	}
	for _, v := range c.Vhosts {
		im.step(object("vhost", "", v.Name), func() error { return im.putVhost(&v) })
	}
	for _, l := range c.VhostLimits {
		im.step(object("vhost limits", l.Name, "limits"), func() error {
			old := im.Vhost(l.Name)
			err := im.changeVhostLimits(&l)
			im.created = im.modified && old.Limits == nil
			return err
		})
	}
	for _, p := range c.Permissions {
		im.step(object("permission", p.Vhost, p.User), func() error { return im.applyAuth(&auth.Command{PutPermission: &p}) })
	}
	for _, p := range c.TopicPermissions {
		im.step(object("topic permission", p.Vhost, p.User+" on "+p.Exchange), func() error {
			return im.applyAuth(&auth.Command{PutTopicPermission: &p})
		})
	}
	for i, p := range c.Parameters {
		im.step(object("global parameter", "", p.Name), func() error { return im.putParameter(&c.Parameters[i]) })
	}
}

// importPolicies visits each vhost's queues once, however many policies change.
func (im *importer) importPolicies(policies []policyRecord) {
	before := make(map[string]policySet)
	for _, p := range policies {
		if _, seen := before[p.Vhost]; !seen {
			before[p.Vhost] = im.vhost(p.Vhost).policies
		}
		im.step(object(policyKind(p.Operator), p.Vhost, p.Name), func() error { return im.storePolicy(Policy(p)) })
	}
	for _, vhost := range slices.Sorted(maps.Keys(before)) {
		if err := im.enforcePolicies(vhost, before[vhost]); err != nil {
			im.step(object("vhost", "", vhost), func() error { return err })
		}
	}
}

func (im *importer) importTopology(c *importDefinitions) {
	for i, x := range c.Exchanges {
		im.step(object("exchange", x.Vhost, x.Name), func() error { return im.declareExchange(&c.Exchanges[i]) })
	}
	// A limit can be set below what exists, and an export of that must import. So it binds only queues from elsewhere.
	limitedHere := make(map[string]bool)
	for _, l := range c.VhostLimits {
		limitedHere[l.Name] = true
	}
	for i, q := range c.Queues {
		im.step(object("queue", q.Queue.Vhost, q.Queue.Name), func() error {
			if err := checkQueueName(q.Queue.Name); err != nil && im.isDryRun() {
				return err
			}
			return im.declareQueue(&c.Queues[i], !limitedHere[q.Queue.Vhost])
		})
	}
	for i := range c.Bindings {
		b := c.Bindings[i].binding()
		im.step(b.Object, func() error {
			err := im.bind(&c.Bindings[i], Owner{})
			im.created = im.modified
			return err
		})
	}
}

// Object names the binding in a Plan.
func (b *Binding) Object() Object {
	kind := "queue"
	if b.ToExchange {
		kind = "exchange"
	}
	name := fmt.Sprintf("%s -> %s %s [%s]", b.Source, kind, b.Destination, b.Key)
	if len(b.Arguments) > 0 {
		name += " " + b.Arguments.String()
	}
	return Object{"binding", b.Vhost, name}
}

func errConflicts(conflicts []Note) error {
	const shown = 5
	texts := convert(conflicts[:min(len(conflicts), shown)], Note.String)
	if len(conflicts) > shown {
		texts = append(texts, fmt.Sprintf("and %d more, which a dry run lists", len(conflicts)-shown))
	}
	return fault.Errorf(fault.PreconditionFailed, "nothing was imported: %s", strings.Join(texts, "; "))
}
