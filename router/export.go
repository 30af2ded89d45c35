package router

import (
	"slices"

	"github.com/warrenmq/warren/internal/field"
)

// Export returns the definitions of the whole cluster. See ExportVhost for what is left out.
func (v *View) Export() *Definitions { return v.export(declarable) }

// ExportForBackup is Export with the durable queues that the server named, which outlive their clients like any other.
func (v *View) ExportForBackup() *Definitions {
	return v.export(func(q *Queue) bool { return !q.Exclusive && (q.Durable || !Reserved(q.Name)) })
}

// declarable reports whether any client could declare the queue again.
func declarable(q *Queue) bool { return !q.Exclusive && !Reserved(q.Name) }

func (v *View) export(exported func(*Queue) bool) *Definitions {
	defs := &Definitions{
		Origin:      ThisRelease,
		Permissions: slices.Collect(v.access.Permissions()), TopicPermissions: slices.Collect(v.access.TopicPermissions()),
		GlobalParameters: slices.Collect(v.GlobalParameters()),
	}
	for u := range v.access.Users() {
		defs.Users = append(defs.Users, userChange(u))
	}
	for host := range v.vhosts.Values() {
		defs.Vhosts = append(defs.Vhosts, host.change())
		v.exportContents(host, exported, defs)
	}
	return defs
}

// ExportVhost returns what a vhost holds, or fails with NotFound. It leaves out the built-in
// exchanges, and the queues that are exclusive or that the server named, with their bindings.
func (v *View) ExportVhost(name string) (*Definitions, error) {
	if err := v.checkVhost(name); err != nil {
		return nil, err
	}
	defs := &Definitions{Origin: ThisRelease}
	v.exportContents(v.vhost(name), declarable, defs)
	return defs, nil
}

func (v *View) exportContents(host *vhost, exported func(*Queue) bool, defs *Definitions) {
	if host.Limits != nil {
		defs.VhostLimits = append(defs.VhostLimits, VhostLimits{host.Name, host.Limits})
	}
	for p := range host.parameters.byID.Values() {
		if p.Component.Portable() {
			defs.Parameters = append(defs.Parameters, Parameter{Vhost: p.Vhost, Component: p.Component, Name: p.Name, Value: p.Value})
		}
	}
	for p := range host.policies.byID.Values() {
		defs.Policies = append(defs.Policies, *host.policies.shown(p))
	}
	for q := range v.QueuesIn(host.Name) {
		if declaration := q.QueueDeclaration; exported(q) {
			declaration.Arguments = q.Arguments.With(queueTypeArgument, field.String(string(q.Type)))
			defs.Queues = append(defs.Queues, declaration)
		}
	}
	for x := range host.exchanges.Values() {
		if x.Name != "" && !Reserved(x.Name) {
			defs.Exchanges = append(defs.Exchanges, x.ExchangeDeclaration)
		}
		for b := range x.Bindings() {
			if b.ToExchange || exported(v.queueNamed(host.Name, b.Destination)) {
				defs.Bindings = append(defs.Bindings, *b)
			}
		}
	}
}
