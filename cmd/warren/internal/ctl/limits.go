package ctl

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
)

var (
	vhostLimits = limits{"vhost", []string{auth.MaxConnections, auth.MaxQueues}}
	userLimits  = limits{"user", []string{auth.MaxConnections, auth.MaxChannels}}
)

var limitCommands = []command{
	{
		use: "set_vhost_limits LIMITS", short: "Replace a vhost's max-connections and max-queues; a negative one is no limit",
		examples: []string{`-p /orders '{"max-connections": 500, "max-queues": 200}'`},
		run: func(c *call) error {
			c.say(`Setting vhost limits to "%s" for vhost "%s" ...`, c.args[0], c.vhost)
			unset, err := vhostLimits.set(c, c.vhost, 0)
			if err == nil {
				err = vhostLimits.clear(c, c.vhost, unset)
			}
			return c.explainMissingVhost(err)
		},
	},
	{
		use: "clear_vhost_limits", short: "Remove a vhost's limits", examples: []string{"-p /orders"},
		run: func(c *call) error {
			c.say(`Clearing vhost "%s" limits ...`, c.vhost)
			if err := c.check(path("vhosts", c.vhost)); err != nil {
				return ifMissing(err, exitData, noVhost, c.vhost)
			}
			return vhostLimits.clear(c, c.vhost, vhostLimits.names)
		},
	},
	{
		use: "list_vhost_limits", short: "Show a vhost's limits", examples: []string{"-p /orders", "--global"},
		flags: func(flags *pflag.FlagSet) { flags.Bool("global", false, "list those of every vhost") },
		run:   func(c *call) error { return c.explainMissingVhost(vhostLimits.list(c, c.vhost)) },
	},
	{
		use: "set_user_limits USER LIMITS", short: "Set a user's max-connections or max-channels; a negative one is no limit",
		examples: []string{`app '{"max-connections": 50}'`},
		run: func(c *call) error {
			c.say(`Setting user limits to "%s" for user "%s" ...`, c.args[1], c.args[0])
			_, err := userLimits.set(c, c.args[0], 1)
			return c.withRabbitStatus(c.explainMissingUser(err, c.args[0]))
		},
	},
	{
		use: "clear_user_limits USER LIMIT", short: "Remove one of a user's limits, or all", examples: []string{"app max-connections", "app all"},
		run: func(c *call) error {
			names, which := c.args[1:], `"`+c.args[1]+`" limit`
			if names[0] == "all" {
				names, which = userLimits.names, "all limits"
			} else if err := userLimits.check(c, names[0]); err != nil {
				return err
			}
			c.say(`Clearing %s for user "%s" ...`, which, c.args[0])
			if err := c.check(path("users", c.args[0])); err != nil {
				return ifMissing(err, c.statusOr(exitNoUser, exitUnavailable), noUser, c.args[0])
			}
			return userLimits.clear(c, c.args[0], names)
		},
	},
	{
		use: "list_user_limits", short: "Show a user's limits", examples: []string{"--user app", "--global"},
		flags: func(flags *pflag.FlagSet) {
			flags.String("user", "guest", "`name` of the user")
			flags.Bool("global", false, "list those of every user")
		},
		run: func(c *call) error {
			return c.withRabbitStatus(c.explainMissingUser(userLimits.list(c, c.text("user")), c.text("user")))
		},
	},
}

// limits are those that a vhost or a user can have. The API takes them one at a time.
type limits struct {
	holder string
	names  []string
}

func (l limits) route() string { return l.holder + "-limits" }

func (l limits) check(c *call, name string) error {
	if !slices.Contains(l.names, name) {
		return fail(c.statusOr(exitData, exitUnavailable), "a %s has no limit %q, only %s", l.holder, name, strings.Join(l.names, " and "))
	}
	return nil
}

// set sets the limits in an argument, having checked them all, and returns those that it leaves out.
func (l limits) set(c *call, holder string, position int) (unset []string, err error) {
	values, err := jsonArgument[map[string]int64](c, position, `{"max-connections": 100}`)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if err := l.check(c, name); err != nil {
			return nil, err
		}
	}
	for _, name := range l.names {
		if value, ok := values[name]; !ok {
			unset = append(unset, name)
		} else if err := c.put(path(l.route(), holder, name), object{"value": management.JSON(value)}); err != nil {
			return nil, err
		}
	}
	return unset, nil
}

func (l limits) clear(c *call, holder string, names []string) error {
	for _, name := range names {
		if err := ignoreNotFound(c.delete(path(l.route(), holder, name))); err != nil {
			return err
		}
	}
	return nil
}

func (l limits) list(c *call, holder string) error {
	if c.on("global") {
		return listing{
			defaultColumns: l.holder + " limits", fields: map[string]string{"limits": "value"},
			fetch: everywhere(l.route(), "limits for all "+l.holder+"s"),
		}.run(c)
	}
	c.say(`Listing limits for %s "%s" ...`, l.holder, holder)
	found, err := c.list(path(l.route(), holder))
	if err != nil {
		return err
	}
	values := json.RawMessage("{}")
	if len(found) > 0 {
		values = found[0]["value"]
	}
	text := cell(values)
	switch {
	case c.linked && c.formatter == "json": // RabbitMQ has a vhost's in one of these fields, and a user's in the other
		return c.printOK(object{"value": management.JSON(text), "message": management.JSON(text)})
	case c.linked && len(found) == 0 && l.holder == "vhost":
		text = ""
	}
	terminal.Line(c.out, text)
	return nil
}
