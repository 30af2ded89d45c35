package router

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
)

// A GlobalParameter is a value that operators keep for the whole cluster, such as cluster_name.
type GlobalParameter struct {
	Name  string
	Value json.RawMessage
}

// Portable returns the parameter in a form that JSON decoders can read within a larger document. Release
// 42d9be6 stored values of any depth. One that nests deeper than is accepted now becomes a string of its text.
func (p GlobalParameter) Portable() GlobalParameter {
	if tooDeep(p.Value) {
		compact, _ := json.Marshal(p.Value)        // it is JSON already
		p.Value, _ = json.Marshal(string(compact)) // it never fails for a string
	}
	return p
}

// importedParameters returns the parameters to store for a file. An export of 42d9be6 may hold
// one that is too deep, which gets the form in which this release would have exported it.
func importedParameters(defs *Definitions) (records []parameterRecord, notes []Note) {
	for _, p := range defs.GlobalParameters {
		if defs.Origin == Warren42d9be6 && tooDeep(p.Value) {
			p = p.Portable()
			reason := fmt.Sprintf("its value is nested more than %d deep, and is kept as a string of its JSON text", field.MaxDepth)
			notes = append(notes, Note{Object{Kind: "global parameter", Name: p.Name}, reason})
		}
		records = append(records, parameterRecord(p))
	}
	return records, notes
}

func tooDeep(value json.RawMessage) bool { return field.MeasureJSON(value).Depth > field.MaxDepth }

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
	old := tx.parameters.Get(p.Name)
	if bytes.Equal(old, p.Value) {
		return nil
	}
	if tx.isDryRun() && tooDeep(p.Value) { // a log of 42d9be6 may hold such a value
		return fault.Errorf(fault.PreconditionFailed, "the value of global parameter '%s' is nested more than %d deep", p.Name, field.MaxDepth)
	}
	tx.parameters, tx.modified, tx.created = tx.parameters.With(p.Name, p.Value), true, old == nil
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
