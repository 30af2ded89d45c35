package router

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/router/linkspec"
)

// This file words what an import does to an object that it overwrites.

// attributes are the parts of an object that are set, under the names that a sentence gives them.
type attributes map[string]attribute

// An attribute is compared by its value, and only shown is ever told. That leaves out passwords.
type attribute struct{ value, shown string }

const maxShownRunes = 100

func (a attributes) set(name, value string) {
	if value != "" {
		a[name] = attribute{value, value}
	}
}

func (a attributes) setText(name, text string) {
	if text != "" {
		a.set(name, "'"+text+"'")
	}
}

func (a attributes) setTags(tags auth.Tags) {
	for _, tag := range tags {
		a["the tag '"+tag+"'"] = attribute{}
	}
}

func (a attributes) setLimits(limits auth.Limits) {
	for name, limit := range limits {
		a.set("the limit "+name, strconv.FormatInt(limit, 10))
	}
}

func (a attribute) String() string {
	if cut := fmt.Sprintf("%.*s", maxShownRunes, a.shown); len(cut) < len(a.shown) {
		return cut + "…"
	}
	return a.shown
}

func (a attribute) inBrackets() string { return either(a.shown == "", "", " ("+a.String()+")") }

// describeOverwrite tells first what is erased, then what is replaced, and last what is added.
func describeOverwrite(before, after attributes) string {
	var erased, replaced, added []string
	for _, name := range slices.Sorted(maps.Keys(before)) {
		old := before[name]
		switch next, kept := after[name]; {
		case !kept:
			erased = append(erased, "erases "+name+old.inBrackets())
		case next == old:
		case next.String() == old.String():
			replaced = append(replaced, "replaces "+name)
		default:
			replaced = append(replaced, fmt.Sprintf("changes %s from %s to %s", name, old, next))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if _, had := before[name]; !had {
			added = append(added, "adds "+name+after[name].inBrackets())
		}
	}
	return strings.Join(slices.Concat(erased, replaced, added), "; ")
}

// An attributesOf reads one object, which must exist in the view.
type attributesOf func(*View, attributes)

func (read attributesOf) in(v *View) attributes {
	a := attributes{}
	read(v, a)
	return a
}

func userAttributes(name string) attributesOf {
	return func(v *View, a attributes) {
		u := v.access.User(name)
		if u.Password.Hash != "" {
			a["the password"] = attribute{value: u.Password.Algorithm + u.Password.Hash}
		}
		a.setTags(u.Tags)
		a.setLimits(u.Limits)
	}
}

func vhostAttributes(name string) attributesOf {
	return func(v *View, a attributes) {
		host := v.Vhost(name)
		a.setText("the description", host.Description)
		a.set("the default queue type", string(host.DefaultQueueType))
		a.setTags(host.Tags)
		if host.Protected {
			a["the protection from deletion"] = attribute{}
		}
	}
}

func vhostLimitAttributes(name string) attributesOf {
	return func(v *View, a attributes) { a.setLimits(v.Vhost(name).Limits) }
}

func permissionAttributes(user, vhost string) attributesOf {
	return func(v *View, a attributes) {
		p, _ := v.access.Permission(user, vhost)
		a.setText("the right to configure", p.Configure)
		a.setText("the right to write", p.Write)
		a.setText("the right to read", p.Read)
	}
}

func topicPermissionAttributes(user, vhost, exchange string) attributesOf {
	return func(v *View, a attributes) {
		p, _ := v.access.TopicPermission(user, vhost, exchange)
		a.setText("the right to write", p.Write)
		a.setText("the right to read", p.Read)
	}
}

func globalParameterAttributes(name string) attributesOf {
	return func(v *View, a attributes) { a.set("the value", string(v.GlobalParameter(name))) }
}

func policyAttributes(vhost, name string, operator bool) attributesOf {
	return func(v *View, a attributes) {
		p := v.Policy(vhost, name, operator)
		a.set("the pattern", "'"+p.Pattern+"'")
		a.set("apply-to", p.ApplyTo)
		a.set("the priority", strconv.FormatInt(p.Priority, 10))
		for _, e := range p.Definition {
			a.set(e.Name, either(e.Value.String() == "", "''", e.Value.String()))
		}
	}
}

func linkAttributes(r *linkRecord) attributesOf {
	return func(v *View, a attributes) {
		value := v.Parameter(r.Vhost, r.Component, r.Name).Value
		redacted := linkspec.WithoutPasswords(value)
		var values, shown map[string]json.RawMessage
		if json.Unmarshal(value, &values) != nil || json.Unmarshal(redacted, &shown) != nil { // an upstream set is a list
			a["the value"] = attribute{string(value), string(redacted)}
			return
		}
		for key := range values {
			a[key] = attribute{string(values[key]), string(shown[key])}
		}
	}
}
