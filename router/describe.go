package router

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/tree"
	"github.com/warrenmq/warren/router/linkspec"
)

// A describer turns the difference that a command has made into events. As it compares the views, it
// also finds what went with something else, such as a deleted queue's bindings. Those events are
// Unaudited: the trail has their cause.
type describer struct {
	old     *View
	tx      *txn // with the new view
	command *command
	wants   func(event.Class) bool
	take    func(event.Event)
}

// describe begins with what matters most, since the trail may take only the first events.
func (d describer) describe() {
	if d.command.Import != nil {
		d.emit(event.Administration, event.DefinitionsImported, "", "", event.Number("changes", int64(d.tx.imported)))
	}
	for account := range auth.Diff(d.old.access, d.tx.access) {
		d.user(account.Old, account.New)
		d.permissions(account)
	}
	for p := range tree.DiffFunc(d.old.parameters, d.tx.parameters, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }) {
		// The value is left out, as operators keep anything there.
		d.emit(settingClass(p.Key), either(p.New != nil, event.ParameterSet, event.ParameterCleared), "", p.Key, event.Text("component", "global"))
	}
	var hosts []tree.Difference[string, *vhost]
	for host := range tree.Diff(d.old.vhosts, d.tx.vhosts) {
		host.Old, host.New = cmp.Or(host.Old, &absentVhost), cmp.Or(host.New, &absentVhost)
		hosts = append(hosts, host)
		d.vhost(host.Old, host.New)
		for p := range tree.Diff(host.Old.policies.byID, host.New.policies.byID) {
			d.policy(p.Old, p.New)
		}
		for p := range tree.Diff(host.Old.parameters.byID, host.New.parameters.byID) {
			d.parameter(p.Old, p.New)
		}
	}
	for q := range tree.Diff(d.old.queues, d.tx.queues) {
		d.queue(q.Old, q.New)
	}
	for _, host := range hosts {
		for x := range tree.Diff(host.Old.exchanges, host.New.exchanges) {
			d.exchange(x.Old, x.New)
		}
	}
}

// MigrationPrefix starts the name of all that a migration makes for its own use, at either broker.
const MigrationPrefix = "warren-migrate."

// settingClass is the class of a policy or a parameter. A migration sets and clears its own for each
// queue or batch, which would push all else out of Administration.
func settingClass(name string) event.Class {
	return either(strings.HasPrefix(name, MigrationPrefix), event.Temporary, event.Administration)
}

func either[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func (d describer) emit(class event.Class, kind event.Kind, vhost, name string, details ...field.Entry) {
	if d.wants(class) {
		d.take(event.Event{Kind: kind, Vhost: vhost, Name: name, Details: details, Class: class, Stamp: d.command.Origin.Stamp}.Bounded())
	}
}

// inVhost is the class, unless the event is only a part of its vhost's deletion.
func (d describer) inVhost(vhost string, class event.Class) event.Class {
	return either(d.tx.HasVhost(vhost), class, event.Unaudited)
}

func (d describer) user(old, next *auth.User) {
	const class = event.Administration
	switch {
	case next == nil:
		d.emit(class, event.UserDeleted, "", old.Name)
		return
	case old == nil || old.CreatedIndex != next.CreatedIndex:
		d.emit(class, event.UserCreated, "", next.Name)
		old = &auth.User{Password: next.Password}
	}
	if old.Password != next.Password {
		d.emit(class, either(next.Password.Hash != "", event.UserPasswordChanged, event.UserPasswordCleared), "", next.Name)
	}
	if !slices.Equal(old.Tags, next.Tags) {
		d.emit(class, event.UserTagsSet, "", next.Name, event.List("tags", next.Tags))
	}
	if !maps.Equal(old.Limits, next.Limits) {
		d.emit(class, either(len(next.Limits) > 0, event.UserLimitsSet, event.UserLimitsCleared), "", next.Name, limitDetails(next.Limits)...)
	}
}

func limitDetails(limits auth.Limits) (details field.Table) {
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		details = append(details, event.Number(name, limits[name]))
	}
	return details
}

func (d describer) permissions(account auth.AccountDifference) {
	class := either(account.New != nil, event.Administration, event.Unaudited)
	for _, pair := range account.Permissions {
		p := cmp.Or(pair.New, pair.Old)
		d.emit(d.inVhost(p.Vhost, class), either(pair.New != nil, event.PermissionCreated, event.PermissionDeleted), p.Vhost, p.User,
			event.Text("configure", p.Configure), event.Text("write", p.Write), event.Text("read", p.Read))
	}
	for _, pair := range account.TopicPermissions {
		p := cmp.Or(pair.New, pair.Old)
		d.emit(d.inVhost(p.Vhost, class), either(pair.New != nil, event.TopicPermissionCreated, event.TopicPermissionDeleted), p.Vhost, p.User,
			event.Text("exchange", p.Exchange), event.Text("write", p.Write), event.Text("read", p.Read))
	}
}

func (d describer) vhost(before, after *vhost) {
	const class = event.Administration
	old, next := before.Vhost, after.Vhost
	switch {
	case old == next:
		return
	case next == nil:
		d.emit(class, event.VhostDeleted, old.Name, old.Name, event.Number("queues", int64(before.queues.Len())))
		return
	case old == nil || !old.sameSettings(next):
		d.emit(class, either(old == nil, event.VhostCreated, event.VhostUpdated), next.Name, next.Name,
			event.List("tags", next.Tags), event.Text("default_queue_type", string(cmp.Or(next.DefaultQueueType, Classic))),
			event.Flag("protected_from_deletion", next.Protected), event.Text("description", next.Description))
	}
	if !maps.Equal(cmp.Or(old, new(Vhost)).Limits, next.Limits) {
		d.emit(class, either(len(next.Limits) > 0, event.VhostLimitsSet, event.VhostLimitsCleared), next.Name, "limits", limitDetails(next.Limits)...)
	}
}

func (d describer) policy(old, next *Policy) {
	p, kind := next, event.PolicySet
	if next == nil {
		p, kind = old, either(old.Operator, event.OperatorPolicyCleared, event.PolicyCleared)
	}
	d.emit(d.inVhost(p.Vhost, settingClass(p.Name)), kind, p.Vhost, p.Name,
		event.Flag("operator_policy", p.Operator), event.Text("apply-to", p.ApplyTo), event.Number("priority", p.Priority),
		event.Text("pattern", p.Pattern), event.Table("definition", p.Definition))
}

// parameter leaves out a standby's value, in which package linkspec does not look for passwords.
func (d describer) parameter(old, next *Parameter) {
	p := cmp.Or(next, old)
	class, details := d.inVhost(p.Vhost, settingClass(p.Name)), field.Table{event.Text("component", string(p.Component))}
	if next == nil {
		d.emit(class, event.ParameterCleared, p.Vhost, p.Name, details...)
		return
	}
	details = append(details, event.Flag("paused", p.Paused))
	if value := new(field.Value); p.Component.Portable() && d.wants(class) && value.UnmarshalJSON(linkspec.WithoutPasswords(p.Value)) == nil {
		details = append(details, field.Entry{Name: "value", Value: *value})
	}
	d.emit(class, event.ParameterSet, p.Vhost, p.Name, details...)
}

func (d describer) queue(old, next *Queue) {
	via := d.command.Origin.Stamp.Actor.Via
	switch {
	case old == nil:
		if class := either(next.lasts(), event.Declaration, event.Unaudited); d.wants(class) && !isOwnQueue(next.Name) {
			d.emit(class, event.QueueCreated, next.Vhost, next.Name, next.details()...)
		}
	case next == nil || next.Deleted() && !old.Deleted():
		class := d.inVhost(old.Vhost, old.deletionClass(via, d.command.Messages))
		// Nobody has heard of a queue of Warren's own, so its end matters only if a client brought it about.
		if d.wants(class) && (!isOwnQueue(old.Name) || via != event.Broker && d.tx.HasVhost(old.Vhost)) {
			d.emit(class, event.QueueDeleted, old.Vhost, old.Name, old.DeletedEvent(via, d.command.Messages).Details...)
		}
	case !d.wants(event.Unaudited):
	case old.Policy == next.Policy && old.OperatorPolicy == next.OperatorPolicy && old.EffectiveDefinition.Equal(next.EffectiveDefinition):
	case next.Policy == "" && next.OperatorPolicy == "":
		d.emit(event.Unaudited, event.QueuePolicyCleared, next.Vhost, next.Name)
	default:
		d.emit(event.Unaudited, event.QueuePolicyUpdated, next.Vhost, next.Name, event.Text("policy", next.Policy),
			event.Text("operator_policy", next.OperatorPolicy), event.Table("definition", next.EffectiveDefinition))
	}
}

func (d describer) exchange(old, next *Exchange) {
	var before, after bindingSet
	if old != nil {
		before = old.bindings
	}
	if next != nil {
		after = next.bindings
	}
	if old == nil {
		class := either(next.Name == "" || Reserved(next.Name) || next.AutoDelete, event.Unaudited, event.Declaration)
		d.emitExchange(class, event.ExchangeCreated, next)
	}
	for b := range tree.Diff(before, after) {
		d.binding(b.Old, b.New)
	}
	if next == nil {
		class := event.Unaudited
		if named := d.command.DeleteExchange; named != nil && named.Name == old.Name {
			class = either(old.AutoDelete, event.Temporary, event.Removal)
		}
		d.emitExchange(class, event.ExchangeDeleted, old)
	}
}

func (d describer) emitExchange(class event.Class, kind event.Kind, x *Exchange) {
	if d.wants(class) {
		d.emit(class, kind, x.Vhost, x.Name, event.Text("type", x.Type), event.Flag("durable", x.Durable),
			event.Flag("auto_delete", x.AutoDelete), event.Flag("internal", x.Internal), event.Table("arguments", x.Arguments))
	}
}

func (d describer) binding(old, next *Binding) {
	b, class := cmp.Or(next, old), event.Unaudited
	if next != nil || d.command.Unbind != nil {
		if q := d.tx.queueNamed(b.Vhost, b.Destination); b.ToExchange || q != nil && q.lasts() {
			class = event.Declaration
		}
	}
	if d.wants(class) {
		d.emit(class, either(next != nil, event.BindingCreated, event.BindingDeleted), b.Vhost, b.Destination,
			event.Text("source_name", b.Source), event.Text("source_kind", "exchange"),
			event.Text("destination_kind", either(b.ToExchange, "exchange", "queue")),
			event.Text("routing_key", b.Key), event.Table("arguments", b.Arguments))
	}
}
