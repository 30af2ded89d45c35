package admin

import (
	"cmp"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

// policyHandlers serve either policies or operator policies.
type policyHandlers struct {
	stats    clusterStats
	router   *router.Router
	operator bool
}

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

func (h policyHandlers) list(c *call) error {
	var policies []policy
	for _, vhost := range c.vhosts(contentsScope) {
		for p := range c.view.Policies(vhost.Name, h.operator) {
			policies = append(policies, newPolicy(p))
		}
	}
	return sendList(c, policies)
}

func (h policyHandlers) get(c *call) error {
	p := c.view.Policy(c.vhost(), c.name(), h.operator)
	if p == nil {
		return notFound("no policy '%s' in vhost '%s'", c.name(), c.vhost())
	}
	return send(c, newPolicy(p))
}

func (h policyHandlers) read(c *call) (router.Policy, error) {
	spec, err := read[policy](c)
	if err != nil {
		return router.Policy{}, err
	}
	if spec.Pattern == nil { // an empty one would match everything
		return router.Policy{}, missing("pattern")
	}
	return router.Policy{
		Vhost: c.vhost(), Name: c.name(), Operator: h.operator,
		Pattern: *spec.Pattern, ApplyTo: spec.ApplyTo, Priority: int64(spec.Priority), Definition: spec.Definition,
	}, nil
}

func (h policyHandlers) put(c *call) error {
	p, err := h.read(c)
	if err := cmp.Or(refuseDryRunFlag(c), err); err != nil {
		return err
	}
	return storePolicy(c, h.router, p)
}

func storePolicy(c *call, r *router.Router, p router.Policy) error {
	if err := checkFederationRights(c, &p); err != nil {
		return err
	}
	return c.put(r.PutPolicy(c.ctx, p))
}

func (h policyHandlers) delete(c *call) error {
	if err := refuseDryRunFlag(c); err != nil {
		return err
	}
	return c.done(h.router.DeletePolicy(c.ctx, c.vhost(), c.name(), h.operator))
}

func listPoliciesOfQueue(c *call) error {
	q, err := findQueue(c)
	if err != nil {
		return err
	}
	return send(c, each(c.view.PoliciesForQueue(q), newPolicy))
}

func listPoliciesOfExchange(c *call) error {
	x, err := findExchange(c)
	if err != nil {
		return err
	}
	return send(c, each(c.view.PoliciesForExchange(x), newPolicy))
}
