package definitions

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/linkspec"
)

// A reader turns a file's entries into definitions.
type reader struct {
	into string // the vhost that all goes to, or ""
	from string // with into: the one vhost that the file's entries name
	defs router.Definitions

	serverNamed bool // the file says that its server-named queues are to be imported
}

func (r *reader) ignore(o router.Object, reason string) {
	r.defs.Ignored = append(r.defs.Ignored, router.Note{Object: o, Reason: reason})
}

// outside ignores what belongs to the cluster, if the import is into one vhost.
func (r *reader) outside(kind, vhost, name string) bool {
	if r.into != "" {
		r.ignore(router.Object{Kind: kind, Vhost: vhost, Name: name}, "an import into one vhost takes only what is inside a vhost")
	}
	return r.into != ""
}

// place gives an entry the vhost that it goes to.
func (r *reader) place(vhost *string) error {
	r.from = cmp.Or(r.from, *vhost)
	switch {
	case r.into == "" && *vhost == "":
		return errors.New(`it has no "vhost": import the file of a single vhost into a vhost`)
	case r.into == "":
	case *vhost != "" && *vhost != r.from:
		return fmt.Errorf("the file defines the vhosts '%s' and '%s', so it cannot go into one", r.from, *vhost)
	default:
		*vhost = r.into
	}
	return nil
}

func (r *reader) user(u user) error {
	if r.outside("user", "", u.Name) {
		return nil
	}
	change := auth.UserChange{Name: u.Name, Tags: auth.ParseTags(u.Tags...), Limits: u.Limits, Hash: new(auth.Password)}
	if u.PasswordHash == nil || *u.PasswordHash == "" {
		change.Password = u.Password
	} else {
		hash, err := auth.ParsePassword(u.HashingAlgorithm, *u.PasswordHash)
		if err != nil {
			return fmt.Errorf("user '%s': %s", u.Name, explain(err))
		}
		change.Hash = &hash
	}
	r.defs.Users = append(r.defs.Users, change)
	return nil
}

// UnmarshalJSON reads the metadata of a vhost, which RabbitMQ may write as [] or "undefined" when there is none.
func (m *metadata) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return nil
	}
	return json.Unmarshal(data, (*vhostSettings)(m))
}

func (r *reader) vhost(v vhost) error {
	if r.outside("vhost", "", v.Name) {
		return nil
	}
	if v.Metadata.Tags != nil {
		v.Tags = v.Metadata.Tags
	}
	r.defs.Vhosts = append(r.defs.Vhosts, router.VhostChange{
		Name: v.Name, Description: cmp.Or(v.Metadata.Description, v.Description), Tags: v.Tags,
		DefaultQueueType: (*router.QueueType)(cmp.Or(v.Metadata.DefaultQueueType, v.DefaultQueueType)),
		Protected:        cmp.Or(v.Metadata.Protected, v.Protected),
	})
	return nil
}

func (r *reader) permission(p permission) error {
	if !r.outside("permission", p.Vhost, p.User) {
		r.defs.Permissions = append(r.defs.Permissions, auth.Permission(p))
	}
	return nil
}

func (r *reader) topicPermission(p topicPermission) error {
	if !r.outside("topic permission", p.Vhost, p.User+" on "+p.Exchange) {
		r.defs.TopicPermissions = append(r.defs.TopicPermissions, auth.TopicPermission(p))
	}
	return nil
}

func (r *reader) globalParameter(p globalParameter) error {
	switch {
	case r.outside("global parameter", "", p.Name):
	case p.Name == "internal_cluster_id" || p.Name == "imported_definition_hash_value":
		r.ignore(router.Object{Kind: "global parameter", Name: p.Name}, "it is internal to the cluster that wrote the file")
	default:
		r.defs.GlobalParameters = append(r.defs.GlobalParameters, router.GlobalParameter(p))
	}
	return nil
}

func (r *reader) parameter(p parameter) error {
	link := linkspec.Component(p.Component)
	if p.Component != limitsComponent && p.Component != operatorComponent && !slices.Contains(linkspec.Components, link) {
		// The value is not shown, as it may hold passwords.
		r.ignore(router.Object{Kind: "parameter", Vhost: cmp.Or(r.into, p.Vhost), Name: p.Name}, "Warren has no component '"+p.Component+"'")
		return nil
	}
	if slices.Contains(linkspec.Components, link) {
		if err := r.place(&p.Vhost); err != nil {
			return err
		}
		r.defs.Parameters = append(r.defs.Parameters, router.Parameter{Vhost: p.Vhost, Component: link, Name: p.Name, Value: p.Value})
		return nil
	}
	if p.Value == nil {
		return errors.New(`it has no "value"`)
	}
	if p.Component == operatorComponent {
		entry := policy{Vhost: p.Vhost, Name: p.Name}
		if err := json.Unmarshal(p.Value, &entry.policyValue); err != nil {
			return err
		}
		return r.policy(entry, true)
	}
	var limits auth.Limits
	if err := cmp.Or(r.place(&p.Vhost), json.Unmarshal(p.Value, &limits)); err != nil {
		return err
	}
	r.defs.VhostLimits = append(r.defs.VhostLimits, router.VhostLimits{Vhost: p.Vhost, Limits: limits})
	return nil
}

func (r *reader) policy(p policy, operator bool) error {
	if err := r.place(&p.Vhost); err != nil {
		return err
	}
	if p.Pattern == nil { // "" would match everything
		return errors.New(`it has no "pattern"`)
	}
	r.defs.Policies = append(r.defs.Policies, router.Policy{
		Vhost: p.Vhost, Name: p.Name, Operator: operator,
		Pattern: *p.Pattern, ApplyTo: p.ApplyTo, Priority: p.Priority, Definition: p.Definition,
	})
	return nil
}

// durable is true unless a file says otherwise, as in RabbitMQ.
func durable(given *bool) bool { return given == nil || *given }

const reserved = "only the server makes what is named amq.*"

func (r *reader) leavesOut(queue string) bool {
	return router.Reserved(queue) && (!r.serverNamed || !router.ServerNamed(queue))
}

func (r *reader) queue(q queue) error {
	if err := r.place(&q.Vhost); err != nil {
		return err
	}
	if r.leavesOut(q.Name) {
		r.ignore(router.Object{Kind: "queue", Vhost: q.Vhost, Name: q.Name}, reserved)
		return nil
	}
	if _, typed := q.Arguments.Get("x-queue-type"); !typed && q.Type != "" {
		q.Arguments = q.Arguments.With("x-queue-type", field.String(q.Type))
	}
	r.defs.Queues = append(r.defs.Queues, router.QueueDeclaration{
		Vhost: q.Vhost, Name: q.Name, Durable: durable(q.Durable), AutoDelete: q.AutoDelete, Arguments: q.Arguments,
	})
	return nil
}

func (r *reader) exchange(x exchange) error {
	if err := r.place(&x.Vhost); err != nil {
		return err
	}
	if x.Name == "" || router.Reserved(x.Name) {
		r.ignore(router.Object{Kind: "exchange", Vhost: x.Vhost, Name: cmp.Or(x.Name, "amq.default")}, reserved)
		return nil
	}
	r.defs.Exchanges = append(r.defs.Exchanges, router.ExchangeDeclaration{
		Vhost: x.Vhost, Name: x.Name, Type: x.Type,
		Durable: durable(x.Durable), AutoDelete: x.AutoDelete, Internal: x.Internal, Arguments: x.Arguments,
	})
	return nil
}

func (r *reader) binding(entry binding) error {
	if err := r.place(&entry.Vhost); err != nil {
		return err
	}
	b := router.Binding{
		Vhost: entry.Vhost, Source: entry.Source, Destination: entry.Destination, ToExchange: entry.DestinationType == "exchange",
		Key: entry.RoutingKey, Arguments: entry.Arguments,
	}
	switch {
	case !b.ToExchange && entry.DestinationType != "queue":
		return errors.New(`"destination_type" must be "queue" or "exchange"`)
	case !b.ToExchange && r.leavesOut(b.Destination):
		r.ignore(b.Object(), "its queue is not imported")
	case !b.ToExchange && b.Source == "" && b.Key == b.Destination:
		r.ignore(b.Object(), "every queue is bound to the default exchange")
	case b.Source == "amq.rabbitmq.log":
		r.ignore(b.Object(), "Warren does not publish its log")
	default:
		r.defs.Bindings = append(r.defs.Bindings, b)
	}
	return nil
}
