package admin

import (
	"encoding/json"

	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/linkspec"
)

// This file serves the parameters that define links. A standby's has routes of its own.

// linkState is what Warren shows of a link's parameter beyond RabbitMQ's fields.
type linkState struct {
	Paused bool `json:"paused"`
	// Creator is "" for the operator on a control socket, and for a link that has not been started since its import.
	Creator string `json:"creator"`
}

func isLinkComponent(component string) bool { return linkspec.Component(component).Portable() }

func showLinkParameter(p *router.Parameter) parameter {
	return parameter{
		Vhost: p.Vhost, Component: string(p.Component), Name: p.Name, Value: linkspec.WithoutPasswords(p.Value),
		linkState: &linkState{Paused: p.Paused, Creator: p.Creator.Owner()},
	}
}

// storedLink returns the parameter in the path, or nil.
func storedLink(c *call) *router.Parameter {
	if !isLinkComponent(c.params["component"]) {
		return nil
	}
	return c.view.Parameter(c.vhost(), linkspec.Component(c.params["component"]), c.name())
}

func (h componentHandlers) putLink(c *call) error {
	spec, err := read[struct {
		Value json.RawMessage `json:"value"`
	}](c)
	if err != nil {
		return err
	} else if spec.Value == nil {
		return missing("value")
	}
	p := router.Parameter{
		Vhost: c.vhost(), Component: linkspec.Component(c.params["component"]), Name: c.name(), Value: spec.Value, Creator: c.delegate(),
	}
	if err := p.Check(); err != nil {
		return err
	}
	change := linkChange{next: &p, stored: storedLink(c)}
	if change.stored != nil {
		p.Value, change.keepsPasswords = linkspec.KeepPasswords(p.Value, change.stored.Value)
	}
	if err := change.checkRights(c); err != nil {
		return err
	}
	return c.put(h.router.PutParameter(c.ctx, p))
}

func (h componentHandlers) pause(c *call) error {
	p := storedLink(c)
	if p == nil {
		return errNoParameter(c)
	}
	return c.done(h.router.PauseParameter(c.ctx, p.Vhost, p.Component, p.Name))
}

// start makes the caller the link's creator, and so takes the rights that setting its value again would.
func (h componentHandlers) start(c *call) error {
	p := storedLink(c)
	if p == nil {
		return errNoParameter(c)
	}
	if err := (linkChange{next: p, stored: p}).checkRights(c); err != nil {
		return err
	}
	return c.done(h.router.StartParameter(c.ctx, p, c.delegate()))
}
