package router

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/tree"
	"github.com/warrenmq/warren/router/linkspec"
)

// A Parameter is the immutable definition of a link in a vhost: a shovel, an upstream, a set of upstreams or a standby.
type Parameter struct {
	Vhost     string
	Component linkspec.Component
	Name      string
	// Value is for package linkspec to read. It holds passwords: see [linkspec.WithoutPasswords].
	Value json.RawMessage
	// Creator is whose rights the link has in this cluster: whoever last set or started it.
	Creator auth.Delegate
	Paused  bool
	// CreatedIndex tells a parameter from a deleted one of the same name. ChangedIndex rises with every change, also of Paused.
	CreatedIndex, ChangedIndex uint64
}

// A parameterID orders a vhost's parameters by component, and then by name.
type parameterID string

func parameterIDOf(c linkspec.Component, name string) parameterID {
	return parameterID(string(c) + "\x00" + name)
}

func (p *Parameter) id() parameterID { return parameterIDOf(p.Component, p.Name) }

// Object names the parameter in a Plan.
func (p *Parameter) Object() Object { return Object{string(p.Component), p.Vhost, p.Name} }

// String names the parameter, and leaves out its value.
func (p *Parameter) String() string { return p.Object().String() }

// A parameterLoad is how many parameters there are, and the size of their values.
type parameterLoad struct{ count, bytes int }

// A vhost's bounds are below the cluster's, so that one vhost's policymaker cannot use those up.
var (
	maxVhostParameters   = parameterLoad{count: 1000, bytes: 4 << 20}
	maxClusterParameters = parameterLoad{count: 10_000, bytes: 16 << 20}
)

func (p *Parameter) load() parameterLoad {
	if p == nil {
		return parameterLoad{}
	}
	return parameterLoad{1, len(p.Value)}
}

func (l parameterLoad) replacing(old, next parameterLoad) parameterLoad {
	return parameterLoad{l.count - old.count + next.count, l.bytes - old.bytes + next.bytes}
}

// checkGrowth lets a load that is above its limit shrink. Concurrent commands can take it there, as each is checked in its dry run.
func (l parameterLoad) checkGrowth(old, next, limit parameterLoad, place string) error {
	switch grown := l.replacing(old, next); {
	case grown.count > max(l.count, limit.count):
		return fmt.Errorf("%s has %d parameters for links, which is the limit", place, l.count)
	case grown.bytes > max(l.bytes, limit.bytes):
		return fmt.Errorf("the parameters of %s would have more than %d MiB", place, limit.bytes>>20)
	}
	return nil
}

// A parameterSet is the parameters of one vhost.
type parameterSet struct {
	byID tree.Map[parameterID, *Parameter]
	load parameterLoad
}

// Parameter returns a parameter, or nil.
func (v *View) Parameter(vhost string, c linkspec.Component, name string) *Parameter {
	return v.vhost(vhost).parameters.byID.Get(parameterIDOf(c, name))
}

// Parameters returns a vhost's parameters of one component, in order of name.
func (v *View) Parameters(vhost string, c linkspec.Component) iter.Seq[*Parameter] {
	return func(yield func(*Parameter) bool) {
		v.vhost(vhost).parameters.byID.All(func(_ parameterID, p *Parameter) bool { return p.Component != c || yield(p) })
	}
}

// PutParameter sets a parameter's value and creator. Paused counts only for a new one, and the indexes not at all.
// Whether the creator may define such a link is the caller's to check.
func (r *Router) PutParameter(ctx context.Context, p Parameter) (created bool, err error) {
	p.CreatedIndex, p.ChangedIndex = 0, 0
	return r.put(ctx, command{PutLink: (*linkRecord)(&p)})
}

// DeleteParameter removes a parameter, or fails with NotFound.
func (r *Router) DeleteParameter(ctx context.Context, vhost string, c linkspec.Component, name string) error {
	return r.change(ctx, command{DeleteLink: &linkReference{Vhost: vhost, Component: c, Name: name}})
}

// DeleteParameterIfUnchanged is for a link that has done its work. It does nothing if the parameter is gone or has changed.
func (r *Router) DeleteParameterIfUnchanged(ctx context.Context, p *Parameter) error {
	return r.change(ctx, command{DeleteLink: &linkReference{p.Vhost, p.Component, p.Name, p.ChangedIndex}})
}

// PauseParameter stops a parameter's links and keeps their definition, or fails with NotFound.
func (r *Router) PauseParameter(ctx context.Context, vhost string, c linkspec.Component, name string) error {
	return r.change(ctx, command{PauseLink: &pauseLink{Link: linkReference{Vhost: vhost, Component: c, Name: name}}})
}

// StartParameter lets a parameter's links run, with the rights of whoever starts them. It fails with NotFound,
// or with PreconditionFailed if the parameter is no longer the one that they have seen.
func (r *Router) StartParameter(ctx context.Context, seen *Parameter, by auth.Delegate) error {
	link := linkReference{seen.Vhost, seen.Component, seen.Name, seen.ChangedIndex}
	return r.change(ctx, command{PauseLink: &pauseLink{Link: link, StartAs: &by}})
}

func (tx *txn) putLink(r *linkRecord) error {
	if err := tx.validateLink(r); err != nil {
		return err
	}
	next := Parameter(*r)
	if old := tx.Parameter(r.Vhost, r.Component, r.Name); old != nil {
		next.Paused = old.Paused
	}
	tx.storeLink(next)
	return nil
}

// importLink leaves a parameter that has the file's value as it is, running or not: a node imports its file at every start.
// Any other is paused, since the broker that the file came from may still run it.
func (tx *txn) importLink(r *linkRecord) error {
	if err := tx.validateLink(r); err != nil {
		return err
	}
	if old := tx.Parameter(r.Vhost, r.Component, r.Name); old == nil || !bytes.Equal(old.Value, r.Value) {
		tx.storeLink(Parameter{Vhost: r.Vhost, Component: r.Component, Name: r.Name, Value: r.Value, Paused: r.Component.Pausable()})
	}
	if p := tx.Parameter(r.Vhost, r.Component, r.Name); p.Paused && tx.isDryRun() {
		tx.plan.Paused = append(tx.plan.Paused, p.Object())
	}
	return nil
}

// validateLink also rewrites the value in one form, so that one that comes back from an export compares equal.
func (tx *txn) validateLink(r *linkRecord) error {
	if err := tx.checkVhost(r.Vhost); err != nil || !tx.isDryRun() {
		return err
	}
	p := (*Parameter)(r)
	if err := p.Check(); err != nil {
		return err
	}
	var err error
	if p.Value, err = linkspec.Canonical(p.Value); err != nil {
		return p.invalid(err)
	}
	old := tx.Parameter(p.Vhost, p.Component, p.Name).load()
	if err := cmp.Or(
		tx.vhost(p.Vhost).parameters.load.checkGrowth(old, p.load(), maxVhostParameters, "the vhost"),
		tx.parameterLoad.checkGrowth(old, p.load(), maxClusterParameters, "the cluster"),
	); err != nil {
		return fault.Errorf(fault.PreconditionFailed, "cannot store %s: %v", p, err)
	}
	return nil
}

// Check refuses a name or a value that is not valid.
func (p *Parameter) Check() error {
	if err := p.flaw(); err != nil {
		return p.invalid(err)
	}
	return nil
}

func (p *Parameter) flaw() error {
	if p.Component == linkspec.UpstreamSetComponent && p.Name == linkspec.AllUpstreams {
		return fmt.Errorf("the set '%s' is built in, and has every upstream", p.Name)
	}
	_, err := linkspec.Check(p.Component, p.Vhost, p.Value)
	return cmp.Or(checkName("parameter", p.Name), err)
}

func (p *Parameter) invalid(cause error) error {
	return fault.Errorf(fault.PreconditionFailed, "invalid %s: %v", p, cause)
}

// storeLink gives the parameter its indexes, unless it changes nothing.
func (tx *txn) storeLink(next Parameter) {
	next.CreatedIndex, next.ChangedIndex = tx.index, tx.index
	old := tx.Parameter(next.Vhost, next.Component, next.Name)
	if old != nil {
		if old.Paused == next.Paused && old.Creator.Equal(next.Creator) && bytes.Equal(old.Value, next.Value) {
			return
		}
		next.CreatedIndex = old.CreatedIndex
	}
	tx.replaceLink(old, &next)
	tx.created = old == nil
}

// replaceLink takes nil for a parameter that is new, or for one that is deleted.
func (tx *txn) replaceLink(old, next *Parameter) {
	tx.followParameter(old, next)
	p := cmp.Or(next, old)
	set := &tx.edit(p.Vhost).parameters
	if next != nil {
		set.byID = set.byID.With(p.id(), next)
	} else {
		set.byID = set.byID.Without(p.id())
	}
	set.load, tx.parameterLoad = set.load.replacing(old.load(), next.load()), tx.parameterLoad.replacing(old.load(), next.load())
}

func (r *linkReference) resource() resource { return resource{string(r.Component), r.Vhost, r.Name} }

func (tx *txn) deleteLink(r *linkReference) error {
	switch p := tx.Parameter(r.Vhost, r.Component, r.Name); {
	case p == nil && r.Seen == 0:
		return errNotFound(r.resource())
	case p != nil && (r.Seen == 0 || r.Seen == p.ChangedIndex):
		tx.replaceLink(p, nil)
	}
	return nil
}

func (tx *txn) pauseLink(c *pauseLink) error {
	old := tx.Parameter(c.Link.Vhost, c.Link.Component, c.Link.Name)
	switch {
	case old == nil:
		return errNotFound(c.Link.resource())
	case tx.isDryRun() && !old.Component.Pausable():
		return fault.Errorf(fault.PreconditionFailed, "%s runs nothing by itself: pause or start its upstreams", old)
	case c.Link.Seen != 0 && c.Link.Seen != old.ChangedIndex:
		return fault.Errorf(fault.PreconditionFailed, "%s has just been changed: look at it, and start it again", old)
	}
	next := *old
	next.Paused = c.StartAs == nil
	setIfGiven(&next.Creator, c.StartAs)
	tx.storeLink(next)
	return nil
}

func (tx *txn) restoreLink(p *Parameter) error {
	if err := tx.checkVhost(p.Vhost); err != nil {
		return err
	}
	tx.replaceLink(tx.Parameter(p.Vhost, p.Component, p.Name), p)
	return nil
}

// importedLinks returns the parameters to store for a file. One that is not valid is left out with a note. It does not
// fail the import, because release 42d9be6 ignored every link, and a node must still start with the file that it had there.
func importedLinks(defs *Definitions) (records []linkRecord, notes []Note) {
	for _, p := range defs.Parameters {
		if !p.Component.Portable() {
			notes = append(notes, Note{p.Object(), "it belongs to the cluster that it was made in"})
		} else if err := p.flaw(); err != nil {
			notes = append(notes, Note{p.Object(), err.Error()})
		} else {
			records = append(records, linkRecord{Vhost: p.Vhost, Component: p.Component, Name: p.Name, Value: p.Value})
		}
	}
	return records, notes
}
