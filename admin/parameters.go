package admin

import (
	"encoding/json"

	"github.com/warrenmq/warren/router"
)

type globalParameter struct {
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value"`
}

func (p globalParameter) Key() (vhost, name string) { return "", p.Name }

func listGlobalParameters(c *call) error {
	var parameters []globalParameter
	for p := range c.view.GlobalParameters() {
		parameters = append(parameters, globalParameter(p))
	}
	return sendList(c, parameters)
}

func getGlobalParameter(c *call) error {
	value := c.view.GlobalParameter(c.name())
	if value == nil {
		return notFound("global parameter '%s' not found", c.name())
	}
	return send(c, globalParameter{c.name(), value})
}

func putGlobalParameter(c *call) error {
	spec, err := read[globalParameter](c)
	if err != nil {
		return err
	}
	return c.put(c.Router.PutGlobalParameter(c.ctx, router.GlobalParameter{Name: c.name(), Value: spec.Value}))
}

func deleteGlobalParameter(c *call) error {
	return c.done(c.Router.DeleteGlobalParameter(c.ctx, c.name()))
}
