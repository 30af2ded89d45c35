package router

import (
	"context"
	"errors"
	"fmt"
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
	// Parameters count with their values alone. An import pauses those that it makes or changes.
	Parameters []Parameter
	Policies   []Policy
	Exchanges  []ExchangeDeclaration
	Queues     []QueueDeclaration
	Bindings   []Binding
	// Ignored is what their file held besides. It is passed on to the Plan.
	Ignored []Note
	// Origin decides how far the policies reach: as far as they did there.
	Origin Origin
	// Strict makes a conflict of a queue or an exchange that exists with other settings.
	// It is for a caller who goes on to fill the queues, and so must get them as defined.
	Strict bool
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
	Conflicts   []Note       `json:"conflicts"`
	Differences []Difference `json:"differences"`
	Ignored     []Note       `json:"ignored"`
	// Paused are the file's links that do not run after the import, until someone starts them.
	Paused []Object `json:"paused"`
}

// An Object is something that definitions define.
type Object struct {
	// Kind is user, vhost, vhost limits, permission, topic permission, global
	// parameter, parameter, policy, operator policy, exchange, queue, binding, or the component of a link.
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
	// Effect says what an update erases, replaces and adds. It holds no password.
	Effect string `json:"effect,omitempty"`
}

// WithEffect names the object, and what an update does to it.
func (c Change) WithEffect() string { return c.String() + either(c.Effect == "", "", ": "+c.Effect) }

// A Note is a remark on an object.
type Note struct {
	Object
	Reason string `json:"reason"`
}

func (n Note) String() string { return n.Object.String() + ": " + n.Reason }

// PlanImport says what Import would do now, and changes nothing. Conflicts are no error.
func (r *Router) PlanImport(ctx context.Context, defs *Definitions) (*Plan, error) {
	c, ignored, err := r.prepareImport(ctx, defs)
	if err != nil {
		return nil, err
	}
	dry, err := r.dryRun(ctx, c)
	if dry == nil || err != nil && !errors.Is(err, dry.conflict) {
		return nil, err
	}
	return dry.plan.with(ignored), nil
}

// Import makes all that the definitions hold, in one command, or nothing. It
// overwrites users, vhosts' settings, permissions, policies and parameters, and
// deletes nothing. A queue or an exchange that exists is kept, and the plan tells
// how it differs. If there are conflicts it fails with PreconditionFailed, and returns the plan too.
func (r *Router) Import(ctx context.Context, defs *Definitions, place Placer) (*Plan, error) {
	c, ignored, err := r.prepareImport(ctx, defs)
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
		// Applying the command builds the topology again. For a large file, the two together would double its memory.
		dry.View = View{}
	})
	if dry == nil || err != nil && !errors.Is(err, dry.conflict) {
		return nil, err
	}
	return dry.plan.with(ignored), err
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
		Conflicts: append([]Note{}, p.Conflicts...), Differences: append([]Difference{}, p.Differences...), Ignored: append([]Note{}, ignored...),
		Paused: append([]Object{}, p.Paused...),
	}
}

// importCommand returns the command without its users, and all that it ignores.
func (v *View) importCommand(defs *Definitions) (*importDefinitions, []Note) {
	policies, policyNotes := v.importedPolicies(defs)
	parameters, parameterNotes := importedParameters(defs)
	links, linkNotes := importedLinks(defs)
	return &importDefinitions{
		KeepExisting: !defs.Strict, byHand: defs.policyOrigin() == NoOrigin,
		Vhosts: convert(defs.Vhosts, func(v VhostChange) vhostChange { return vhostChange(v) }),
		VhostLimits: convert(defs.VhostLimits, func(l VhostLimits) auth.LimitsChange {
			return auth.LimitsChange{Name: l.Vhost, Set: l.Limits, ClearAll: true}
		}),
		Permissions:      convert(defs.Permissions, func(p auth.Permission) auth.PermissionRecord { return auth.PermissionRecord(p) }),
		TopicPermissions: convert(defs.TopicPermissions, func(p auth.TopicPermission) auth.TopicPermissionRecord { return auth.TopicPermissionRecord(p) }),
		Parameters:       parameters,
		Links:            links,
		Policies:         policies,
		Exchanges:        convert(defs.Exchanges, func(x ExchangeDeclaration) exchangeRecord { return *newExchangeRecord(x, 0) }),
		Queues:           convert(defs.Queues, func(q QueueDeclaration) declareQueue { return declareQueue{Queue: declarationRecord(q, Owner{})} }),
		Bindings:         convert(defs.Bindings, newBindingRecord),
	}, slices.Concat(defs.Ignored, parameterNotes, linkNotes, policyNotes)
}

func (r *Router) prepareImport(ctx context.Context, defs *Definitions) (command, []Note, error) {
	view, err := r.Current(ctx) // policies and passwords are compared with those that exist
	if err != nil {
		return command{}, nil, err
	}
	c, ignored := view.importCommand(defs)
	for i, host := range defs.Vhosts {
		c.Vhosts[i] = vhostChange(r.withDefaultQueueType(host))
	}
	for _, u := range defs.Users {
		change, err := r.auth.HashUser(ctx, u)
		if err != nil {
			return command{}, nil, err
		}
		c.Users = append(c.Users, *change)
	}
	auth.AdministratorsFirst(c.Users)
	return command{Import: c}, ignored, nil
}

func convert[From, To any](list []From, each func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = each(item)
	}
	return converted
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
