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

// DeleteGlobalParameter removes a global parameter, or fails with 404.
func (r *Router) DeleteGlobalParameter(ctx context.Context, name string) error {
	return r.change(ctx, command{DeleteParameter: &named{Name: name}})
}

func (d *draft) putParameter(p *parameterRecord) error {
	if err := checkName("global parameter", p.Name); err != nil {
		return err
	}
	// Encoders differ in spacing and in what they escape. One form lets a value that comes back from an export compare equal.
	value, err := json.Marshal(p.Value)
	if err != nil || len(p.Value) == 0 {
		return fault.Errorf(fault.PreconditionFailed, "global parameter '%s' needs a value in JSON", p.Name)
	}
	if old := d.parameters.Get(p.Name); !bytes.Equal(old, value) {
		d.parameters, d.modified, d.created = d.parameters.With(p.Name, value), true, old == nil
	}
	return nil
}

func (d *draft) deleteParameter(name string) error {
	if d.parameters.Get(name) == nil {
		return fault.Errorf(fault.NotFound, "global parameter '%s' not found", name)
	}
	d.parameters, d.modified = d.parameters.Without(name), true
	return nil
}
