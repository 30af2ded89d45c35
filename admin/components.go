package admin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/linkspec"
)

// componentHandlers serve RabbitMQ's parameters of a vhost. It keeps links, policies and limits as such, each kind
// under a component. All other components belong to plugins, and have no parameters here.
type componentHandlers struct {
	router *router.Router
}

const (
	policyComponent         = "policy"
	operatorPolicyComponent = "operator_policy"
	limitsComponent         = "vhost-limits"
	limitsParameter         = "limits" // the only one of its component
)

type parameter struct {
	Vhost     string          `json:"vhost"`
	Component string          `json:"component"`
	Name      string          `json:"name"`
	Value     json.RawMessage `json:"value"`
	*linkState
}

func (p parameter) Key() (vhost, name string) { return p.Vhost, p.Name }

type policyValue struct {
	Pattern    *string     `json:"pattern"`
	Definition field.Table `json:"definition"`
	Priority   integer     `json:"priority"`
	ApplyTo    string      `json:"apply-to"`
}

func parametersOf(view *router.View, vhost *router.Vhost, component string) (parameters []parameter, err error) {
	switch component {
	case limitsComponent:
		if len(vhost.Limits) > 0 {
			value, err := json.Marshal(vhost.Limits)
			return []parameter{{vhost.Name, component, limitsParameter, value, nil}}, err
		}
	case policyComponent, operatorPolicyComponent:
		for p := range view.Policies(vhost.Name, component == operatorPolicyComponent) {
			value, err := json.Marshal(policyValue{&p.Pattern, p.Definition, integer(p.Priority), cmp.Or(p.ApplyTo, "all")})
			if err != nil {
				return nil, err
			}
			parameters = append(parameters, parameter{vhost.Name, component, p.Name, value, nil})
		}
	}
	if isLinkComponent(component) {
		for p := range view.Parameters(vhost.Name, linkspec.Component(component)) {
			parameters = append(parameters, showLinkParameter(p))
		}
	}
	return parameters, nil
}

// list leaves out policies unless the path names them, as RabbitMQ does.
func (h componentHandlers) list(c *call) error {
	components := []string{
		string(linkspec.UpstreamComponent), string(linkspec.UpstreamSetComponent), operatorPolicyComponent, string(linkspec.ShovelComponent), limitsComponent,
	}
	if named := c.param("component"); named != nil {
		components = []string{*named}
	}
	var all []parameter
	for _, vhost := range c.vhosts(contentsScope) {
		for _, component := range components {
			parameters, err := parametersOf(c.view, vhost, component)
			if err != nil {
				return err
			}
			all = append(all, parameters...)
		}
	}
	return sendList(c, all)
}

func findParameter(c *call) (parameter, error) {
	if p := storedLink(c); p != nil {
		return showLinkParameter(p), nil
	}
	parameters, err := parametersOf(c.view, c.view.Vhost(c.vhost()), c.params["component"])
	if i := slices.IndexFunc(parameters, func(p parameter) bool { return p.Name == c.name() }); i >= 0 {
		return parameters[i], nil
	}
	return parameter{}, cmp.Or(err, errNoParameter(c))
}

func errNoParameter(c *call) error {
	return notFound("no parameter '%s' of component '%s' in vhost '%s'", c.name(), c.params["component"], c.vhost())
}

func (h componentHandlers) get(c *call) error {
	p, err := findParameter(c)
	if err != nil {
		return err
	}
	return send(c, p)
}

// checkComponent keeps a policymaker from changing here what the routes for limits and operator policies deny it.
func checkComponent(c *call) error {
	component := c.params["component"]
	if (component == limitsComponent || component == operatorPolicyComponent) && !c.user.Is(auth.Administrator) {
		return missingTag(c.user, auth.Administrator)
	}
	return nil
}

func (h componentHandlers) put(c *call) error {
	if err := checkComponent(c); err != nil {
		return err
	}
	switch c.params["component"] {
	case limitsComponent:
		return h.putLimits(c)
	case policyComponent, operatorPolicyComponent:
		return h.putPolicy(c)
	}
	if isLinkComponent(c.params["component"]) {
		return h.putLink(c)
	}
	return notSupported(fmt.Sprintf("parameters of the component %.60q: it has shovel, federation-upstream, federation-upstream-set, "+
		"policy, operator_policy and vhost-limits", c.params["component"]))(c)
}

func (h componentHandlers) putPolicy(c *call) error {
	spec, err := read[struct {
		Value policyValue `json:"value"`
	}](c)
	if err != nil {
		return err
	}
	p := spec.Value
	if p.Pattern == nil {
		return missing("value.pattern")
	}
	return storePolicy(c, h.router, router.Policy{
		Vhost: c.vhost(), Name: c.name(), Operator: c.params["component"] == operatorPolicyComponent,
		Pattern: *p.Pattern, ApplyTo: p.ApplyTo, Priority: int64(p.Priority), Definition: p.Definition,
	})
}

// putLimits replaces all of a vhost's limits.
func (h componentHandlers) putLimits(c *call) error {
	all, err := readLimits(c)
	if err != nil {
		return err
	} else if c.name() != limitsParameter {
		return badRequest("the only parameter of component '%s' is '%s'", limitsComponent, limitsParameter)
	}
	return c.put(len(c.view.Vhost(c.vhost()).Limits) == 0, h.router.ReplaceVhostLimits(c.ctx, c.vhost(), all))
}

func (h componentHandlers) delete(c *call) error {
	if err := checkComponent(c); err != nil {
		return err
	}
	p, err := findParameter(c)
	if err != nil {
		return err
	}
	if isLinkComponent(p.Component) {
		return c.done(h.router.DeleteParameter(c.ctx, p.Vhost, linkspec.Component(p.Component), p.Name))
	}
	if p.Component == limitsComponent {
		return c.done(h.router.ClearVhostLimits(c.ctx, p.Vhost))
	}
	return c.done(h.router.DeletePolicy(c.ctx, p.Vhost, p.Name, p.Component == operatorPolicyComponent))
}
