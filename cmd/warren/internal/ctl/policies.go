package ctl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/spf13/pflag"
	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
)

var policyCommands = slices.Concat(
	policyKind{route: "policies", one: "policy", many: "policies", verb: "policy", listVerb: "policies", applyTo: "all"}.commands(),
	policyKind{
		route: "operator-policies", one: "operator policy", many: "operator policies", suffix: " override", listed: "operator policy overrides",
		verb: "operator_policy", listVerb: "operator_policies", applyTo: "queues",
	}.commands(),
)

// A policyKind is what tells the commands of policies from those of operator policies.
type policyKind struct {
	route, one, many, verb, listVerb, applyTo string
	suffix, listed                            string // where RabbitMQ's lines call them otherwise
}

func (k policyKind) commands() []command {
	const definition = `{"max-length": 100000}`
	return []command{
		{
			use: "set_" + k.verb + " NAME PATTERN DEFINITION", short: "Add or replace a vhost's " + k.one,
			examples: []string{`-p /orders bounded "^orders\." '` + definition + `' --apply-to queues --priority 10`},
			flags: func(flags *pflag.FlagSet) {
				flags.String("apply-to", k.applyTo, "`kind` that it covers: all, queues, quorum_queues, classic_queues, streams or exchanges")
				flags.Int("priority", 0, "of all that match, the one with the highest `number` applies")
				policyDryRunFlag(flags)
			},
			run: func(c *call) error {
				keys, err := jsonArgument[object](c, 2, definition)
				if err != nil {
					return err
				}
				policy := object{
					"pattern": management.JSON(c.args[1]), "definition": management.JSON(keys),
					"apply-to": management.JSON(c.text("apply-to")), "priority": json.RawMessage(c.text("priority")),
				}
				if c.on("dry-run") {
					return c.explainMissingVhost(k.dryRun(c, policy))
				}
				c.say(`Setting %s "%s" for pattern "%s" to "%s" with priority "%s" for vhost "%s" ...`,
					k.one+k.suffix, c.args[0], c.args[1], c.args[2], c.text("priority"), c.vhost)
				return c.explainMissingVhost(c.put(path(k.route, c.vhost, c.args[0]), policy))
			},
		},
		{
			use: "clear_" + k.verb + " POLICY", short: "Remove a vhost's " + k.one, examples: []string{"-p /orders bounded"},
			flags: policyDryRunFlag,
			run: func(c *call) error {
				if c.on("dry-run") {
					return c.explainMissingVhostAs(exitUnavailable, k.dryRun(c, object{"delete": management.JSON(true)}))
				}
				c.say(`Clearing %s "%s" on vhost "%s" ...`, k.one, c.args[0], c.vhost)
				err := c.explainMissingVhostAs(exitUnavailable, c.delete(path(k.route, c.vhost, c.args[0])))
				return ifMissing(err, exitUnavailable, `The %s "%s" does not exist`, k.one, c.args[0])
			},
		},
		listing{defaultColumns: "vhost name pattern apply-to definition priority", fetch: func(c *call) ([]object, error) {
			policies, err := inVhost(k.route, cmp.Or(k.listed, k.many))(c)
			if err == nil && len(policies) == 0 && c.linked && c.formatter == "" {
				terminal.Line(c.out, "") // as rabbitmqctl does, where the header would be
			}
			for _, policy := range policies {
				policy["definition"] = management.JSON(cell(policy["definition"])) // rabbitmqctl's JSON has it as a string
			}
			return policies, err
		}}.command("list_"+k.listVerb, "List a vhost's "+k.many, "-p /orders"),
	}
}

var matchingPolicies = command{
	use: "list_policies_that_match NAME", short: "List the policies that could apply to a queue or an exchange: the first is in force",
	examples: []string{"-p /orders orders.payment", "events --object-type exchange"},
	flags: func(flags *pflag.FlagSet) {
		flags.String("object-type", "queue", "`kind` of thing that NAME is: queue or exchange")
	},
	run: func(c *call) error {
		kind := c.text("object-type")
		if kind != "queue" && kind != "exchange" {
			return usageError(c.cmd, fmt.Errorf("--object-type must be queue or exchange, not %q", kind))
		}
		c.say("Listing policies that match %s '%s' in vhost '%s' ...", kind, c.args[0], c.vhost)
		name := c.args[0]
		if kind == "exchange" {
			name = cmp.Or(name, "amq.default")
		}
		policies, err := c.list(path(kind+"s", c.vhost, name, "policies"))
		if err != nil {
			return ifMissing(err, exitData, "%s '%s' was not found in vhost '%s'", kind, c.args[0], c.vhost)
		}
		columns := []string{"vhost", "name", "pattern", "apply-to", "definition", "priority"}
		if !c.linked || c.formatter != "json" {
			return c.table(columns, policies)
		}
		for _, policy := range policies {
			policy["definition"] = pairsJSON(gjson.ParseBytes(policy["definition"]))
		}
		return printValue(c, object{"result": management.JSON("ok"), "policies": jsonRows(columns, policies)})
	},
}

var parameterCommands = []command{
	{
		use: "set_global_parameter NAME VALUE", short: "Keep a JSON value for the whole cluster", examples: []string{`cluster_tags '{"region": "eu"}'`},
		run: func(c *call) error {
			value, err := jsonArgument[json.RawMessage](c, 1, `"text"`)
			if err != nil {
				return err
			}
			c.say(`Setting global runtime parameter "%s" to "%s" ...`, c.args[0], c.args[1])
			return c.put(path("global-parameters", c.args[0]), object{"name": management.JSON(c.args[0]), "value": value})
		},
	},
	{
		use: "clear_global_parameter NAME", short: "Remove a global parameter", examples: []string{"cluster_tags"},
		run: func(c *call) error {
			c.say(`Clearing global runtime parameter "%s" ...`, c.args[0])
			return ifMissing(c.delete(path("global-parameters", c.args[0])), exitUnavailable, "Parameter does not exist")
		},
	},
	listing{defaultColumns: "name value", fetch: everywhere("global-parameters", "global runtime parameters")}.
		command("list_global_parameters", "List global parameters"),
	{
		use: "set_cluster_name NAME", short: "Name the cluster", examples: []string{"orders-eu"},
		run: func(c *call) error {
			c.say("Setting cluster name to %s ...", c.args[0])
			return c.put(path("cluster-name"), object{"name": management.JSON(c.args[0])})
		},
	},
}
