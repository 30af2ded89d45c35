package ctl

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/internal/bom"
	"github.com/warrenmq/warren/router/linkspec"
)

// componentCommands reach a vhost's parameters: its links, and the limits and policies that RabbitMQ keeps as parameters too.
var componentCommands = []command{
	{
		use: "set_parameter COMPONENT NAME VALUE", short: "Set a shovel, a federation-upstream or another parameter of a vhost",
		more: "COMPONENT is shovel, federation-upstream, federation-upstream-set, vhost-limits, operator_policy or policy.\n" +
			"With - for VALUE it reads standard input, which keeps a password out of the list of processes.",
		examples: []string{
			`shovel to-eu '{"src-uri": "amqp://", "src-queue": "orders", "dest-uri": "amqps://app:secret@eu.example.com", "dest-queue": "orders"}'`,
			`federation-upstream eu - < upstream.json`, `-p /orders vhost-limits limits '{"max-queues": 200}'`,
		},
		run: setParameter,
	},
	{
		use: "clear_parameter COMPONENT NAME", short: "Remove what set_parameter has set", examples: []string{"shovel to-eu", "-p /orders vhost-limits limits"},
		run: func(c *call) error {
			c.say(`Clearing runtime parameter "%s" for component "%s" on vhost "%s" ...`, c.args[1], c.args[0], c.vhost)
			return ifMissing(c.delete(path("parameters", c.args[0], c.vhost, c.args[1])), exitUnavailable, "Parameter does not exist")
		},
	},
	listing{defaultColumns: "component name value", fetch: func(c *call) ([]object, error) {
		c.announceListing("runtime parameters")
		return c.parametersIn([]string{"federation-upstream", "federation-upstream-set", "operator_policy", "shovel", "vhost-limits"}, c.vhost)
	}}.command("list_parameters", "List a vhost's links without their passwords, its operator policies and its limits", "-p /orders"),
	{
		use: "pause_link [NAME]", short: "Stop a shovel or an upstream's links, and keep the definition",
		examples: []string{"-p /orders to-eu", "--all"}, flags: linkChoiceFlags, run: func(c *call) error { return setPaused(c, true) },
	},
	{
		use: "start_link [NAME]", short: "Start a shovel or an upstream that is paused, as an import leaves it",
		more:     "The link then has your rights in this cluster. First stop it wherever else it runs.",
		examples: []string{"-p /orders to-eu", "--all"}, flags: linkChoiceFlags, run: func(c *call) error { return setPaused(c, false) },
	},
}

func setParameter(c *call) error {
	component, name, value := c.args[0], c.args[1], []byte(c.args[2])
	if c.args[2] == "-" {
		var err error
		if value, err = io.ReadAll(io.LimitReader(bom.NewReader(c.cmd.InOrStdin()), maxParameterBytes)); err != nil {
			return &Failure{err, exitData}
		}
	}
	if err := json.Unmarshal(value, new(json.RawMessage)); err != nil {
		return fail(c.statusOr(exitData, exitUnavailable), `the value must be JSON such as '{"max-queues": 200}', in quotes that the shell keeps whole: %w`, err)
	}
	shown := showValue(linkspec.Component(component), c.vhost, value)
	c.say(`Setting runtime parameter "%s" for component "%s" to "%s" in vhost "%s" ...`, name, component, shown, c.vhost)
	return c.explainMissingVhost(c.put(path("parameters", component, c.vhost, name), object{"value": value}))
}

// maxParameterBytes is more than a node takes, which then names its own limit.
const maxParameterBytes = 4 << 20

// showValue returns a value without passwords. In one that is not valid they could be anywhere.
func showValue(component linkspec.Component, vhost string, value []byte) string {
	if text := strings.TrimSpace(string(value)); !strings.Contains(text, "@") && !strings.Contains(text, "://") {
		return text
	}
	if _, err := linkspec.Check(component, vhost, value); err != nil || !component.Portable() {
		return "..."
	}
	return string(linkspec.WithoutPasswords(value))
}

// parametersIn lists the parameters of some components in one vhost, or with none named in all.
func (c *call) parametersIn(components []string, vhost ...string) (all []object, err error) {
	for _, component := range components {
		parameters, err := c.list(path("parameters", append([]string{component}, vhost...)...))
		if err != nil {
			return nil, ifMissing(err, exitData, noVhost, c.vhost)
		}
		all = append(all, parameters...)
	}
	return all, nil
}

func linkChoiceFlags(flags *pflag.FlagSet) {
	flags.Bool("all", false, "every shovel and upstream: of the vhost if -p is given, and else of the cluster")
	flags.String("component", "", "`kind` of link, where a name is in use for both: shovel or federation-upstream")
}

// chosenLinks returns the parameters that the arguments of pause_link or start_link name.
func chosenLinks(c *call) ([]object, error) {
	components := []string{string(linkspec.ShovelComponent), string(linkspec.UpstreamComponent)}
	switch component := c.text("component"); {
	case c.on("all") == (len(c.args) > 0):
		return nil, usageError(c.cmd, errors.New("give either a link's name or --all"))
	case slices.Contains(components, component):
		components = []string{component}
	case component != "":
		return nil, usageError(c.cmd, fmt.Errorf("--component must be shovel or federation-upstream, not %q", component))
	}
	if c.on("all") && !c.given("vhost") {
		return c.parametersIn(components)
	}
	links, err := c.parametersIn(components, c.vhost)
	if err != nil || c.on("all") {
		return links, err
	}
	switch links = slices.DeleteFunc(links, func(link object) bool { return link.Text("name") != c.args[0] }); len(links) {
	case 0:
		return nil, fail(exitData, "there is no %s '%s' in vhost '%s'", strings.Join(components, " or "), c.args[0], c.vhost)
	case 1:
		return links, nil
	}
	return nil, usageError(c.cmd, fmt.Errorf("both a shovel and an upstream are named '%s': give --component", c.args[0]))
}

// setPaused goes on after a link that is refused. With --all it leaves alone a link that is as it should be, and so its creator.
func setPaused(c *call, paused bool) error {
	if err := c.api.RequireWarren(c.ctx); err != nil {
		return err
	}
	links, err := chosenLinks(c)
	if err != nil {
		return err
	}
	method, done := http.MethodDelete, "Started"
	if paused {
		method, done = http.MethodPut, "Paused"
	}
	if c.on("all") {
		links = slices.DeleteFunc(links, func(link object) bool { return (string(link["paused"]) == "true") == paused })
	}
	if len(links) == 0 {
		c.say("There is no link to be %s.", strings.ToLower(done))
	}
	var errs []error
	for _, o := range links {
		link := management.Identify("parameters", o)
		if err := c.api.Call(c.ctx, method, path("parameters", link.Kind, link.Vhost, link.Name, "paused")); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", link, err))
		} else {
			c.say("%s %s", done, link)
		}
	}
	return errors.Join(errs...)
}
