package admin

import (
	"encoding/json"

	"github.com/warrenmq/warren/router"
)

// parameterHandlers serve global parameters.
type parameterHandlers struct {
	router *router.Router
}

type globalParameter struct {
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value"`
}

func (p globalParameter) Key() (vhost, name string) { return "", p.Name }

func (h parameterHandlers) list(c *call) error {
	var parameters []globalParameter
	for p := range c.view.GlobalParameters() {
		parameters = append(parameters, globalParameter(p.Portable()))
	}
	return sendList(c, parameters)
}

func (h parameterHandlers) get(c *call) error {
	value := c.view.GlobalParameter(c.name())
	if value == nil {
		return notFound("global parameter '%s' not found", c.name())
	}
	return send(c, globalParameter(router.GlobalParameter{Name: c.name(), Value: value}.Portable()))
}

func (h parameterHandlers) put(c *call) error {
	spec, err := read[globalParameter](c)
	if err != nil {
		return err
	}
	return c.put(h.router.PutGlobalParameter(c.ctx, router.GlobalParameter{Name: c.name(), Value: spec.Value}))
}

func (h parameterHandlers) delete(c *call) error {
	return c.done(h.router.DeleteGlobalParameter(c.ctx, c.name()))
}
