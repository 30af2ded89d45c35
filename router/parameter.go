package router

import (
	"bytes"
	"context"
	"encoding/json"
	"iter"

	"github.com/warrenmq/warren/internal/fault"
)

// A GlobalParameter is a value that operators keep for the whole cluster, such as cluster_name.
type GlobalParameter struct {
	Name  string
	Value json.RawMessage
}

// GlobalParameter returns the value of a global parameter, or nil.
func (v *View) GlobalParameter(name string) json.RawMessage { return v.parameters.Get(name) }

// GlobalParameters returns the global parameters in order of name.
func (v *View) GlobalParameters() iter.Seq[GlobalParameter] {
	return func(yield func(GlobalParameter) bool) {
		v.parameters.All(func(name string, value json.RawMessage) bool { return yield(GlobalParameter{name, value}) })
	}
}

// PutGlobalParameter sets a global parameter.
func (r *Router) PutGlobalParameter(ctx context.Context, p GlobalParameter) (created bool, err error) {
	return r.put(ctx, command{PutParameter: (*parameterRecord)(&p)})
}

// DeleteGlobalParameter removes a global parameter, or fails with NotFound.
func (r *Router) DeleteGlobalParameter(ctx context.Context, name string) error {
	return r.change(ctx, command{DeleteParameter: &named{Name: name}})
}

func (tx *txn) putParameter(p *parameterRecord) error {
	if tx.mustValidate() {
		if err := p.normalize(); err != nil {
			return err
		}
	}
	if old := tx.parameters.Get(p.Name); !bytes.Equal(old, p.Value) {
		tx.parameters, tx.modified, tx.created = tx.parameters.With(p.Name, p.Value), true, old == nil
	}
	return nil
}

// normalize validates the parameter, and rewrites its value in one form. Encoders differ in spacing
// and in what they escape, and a value that comes back from an export must compare equal.
func (p *parameterRecord) normalize() error {
	if err := checkName("global parameter", p.Name); err != nil {
		return err
	}
	value, err := json.Marshal(p.Value)
	if err != nil || len(p.Value) == 0 {
		return fault.Errorf(fault.PreconditionFailed, "global parameter '%s' needs a value in JSON", p.Name)
	}
	p.Value = value
	return nil
}

func (tx *txn) deleteParameter(name string) error {
	if tx.parameters.Get(name) == nil {
		return fault.Errorf(fault.NotFound, "global parameter '%s' not found", name)
	}
	tx.parameters, tx.modified = tx.parameters.Without(name), true
	return nil
}
