package admin

import (
	"cmp"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

type policy struct {
	Name       string      `json:"name"`
	Vhost      string      `json:"vhost"`
	Pattern    *string     `json:"pattern"`
	ApplyTo    string      `json:"apply-to"`
	Priority   integer     `json:"priority"`
	Definition field.Table `json:"definition"`
}

func (p policy) Key() (vhost, name string) { return p.Vhost, p.Name }

func newPolicy(p *router.Policy) policy {
	return policy{p.Name, p.Vhost, &p.Pattern, cmp.Or(p.ApplyTo, "all"), integer(p.Priority), p.Definition}
}

// A policyKind has the handlers for policies, or for operator policies.
type policyKind struct{ operator bool }

func (k policyKind) list(c *call) error {
	var policies []policy
	for _, vhost := range c.vhosts(inside) {
		for p := range c.view.Policies(vhost.Name, k.operator) {
			policies = append(policies, newPolicy(p))
		}
	}
	return sendList(c, policies)
}

func (k policyKind) get(c *call) error {
	p := c.view.Policy(c.vhost(), c.name(), k.operator)
	if p == nil {
		return notFound("no policy '%s' in vhost '%s'", c.name(), c.vhost())
	}
	return send(c, newPolicy(p))
}

func (k policyKind) put(c *call) error {
	spec, err := read[policy](c)
	if err != nil {
		return err
	}
	if spec.Pattern == nil { // an empty one would match everything
		return missing("pattern")
	}
	return c.put(c.Router.PutPolicy(c.ctx, router.Policy{
		Vhost: c.vhost(), Name: c.name(), Operator: k.operator,
		Pattern: *spec.Pattern, ApplyTo: spec.ApplyTo, Priority: int64(spec.Priority), Definition: spec.Definition,
	}))
}

func (k policyKind) delete(c *call) error {
	return c.done(c.Router.DeletePolicy(c.ctx, c.vhost(), c.name(), k.operator))
}
