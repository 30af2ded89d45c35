package ctl

import (
	"net/http"
	"strings"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

var vhostCommands = []command{
	{
		use: "add_vhost NAME", short: "Add a vhost, unless it exists",
		examples: []string{"/orders", `/orders --default-queue-type quorum --description "Order service" --tags production,eu`},
		flags:    vhostFlags,
		run: func(c *call) error {
			c.say(`Adding vhost "%s" ...`, c.args[0])
			vhost, err := c.get(path("vhosts", c.args[0]))
			if ignoreNotFound(err) != nil {
				return err
			}
			return putVhost(c, vhost)
		},
	},
	{
		use: "update_vhost_metadata VHOST", short: "Change a vhost's description, tags or default queue type",
		examples: []string{"/orders --default-queue-type quorum"},
		flags:    vhostFlags,
		run: func(c *call) error {
			c.say(`Updating metadata of vhost "%s" ...`, c.args[0])
			vhost, err := c.get(path("vhosts", c.args[0]))
			if err != nil {
				return ifMissing(err, exitData, noVhost, c.args[0])
			}
			return putVhost(c, vhost)
		},
	},
	{
		use: "delete_vhost VHOST", short: "Delete a vhost with its queues and their messages, prepared and retained ones too", examples: []string{"/orders"},
		run: func(c *call) error {
			c.say(`Deleting vhost "%s" ...`, c.args[0])
			err := c.delete(path("vhosts", c.args[0]))
			if management.Status(err) == http.StatusPreconditionFailed {
				return &Failure{err, c.statusOr(exitUnavailable, exitData)}
			}
			return ifMissing(err, exitData, noVhost, c.args[0])
		},
	},
	protectVhost("enable_vhost_deletion_protection"), protectVhost("enable_vhost_protection_from_deletion"),
	unprotectVhost("disable_vhost_deletion_protection"), unprotectVhost("disable_vhost_protection_from_deletion"),
	{
		use: "set_vhost_tags VHOST [WORD...]", short: "Replace the words that a vhost is filed under", examples: []string{"/orders production eu"},
		run: func(c *call) error {
			tags := words(c.args[1:])
			c.say(`Setting tags for virtual host "%s" to [%s] ...`, c.args[0], strings.Join(tags, ", "))
			if err := c.check(path("vhosts", c.args[0])); err != nil {
				return ifMissing(err, exitData, noVhost, c.args[0])
			}
			return c.put(path("vhosts", c.args[0]), object{"tags": management.JSON(tags)})
		},
	},
	{
		use: "restart_vhost", short: "Succeed if a vhost exists: it runs wherever a node does", examples: []string{"-p /orders"},
		run: func(c *call) error {
			node, err := c.subject()
			if err != nil {
				return err
			}
			c.say("Trying to restart vhost '%s' on node '%s' ...", c.vhost, node)
			if err := c.post(path("vhosts", c.vhost, "start", node)); err != nil {
				return c.explainMissingVhost(err)
			}
			return c.conclude("Vhost '%s' is already running on node '%s'", c.vhost, node)
		},
	},
	{
		use: "trace_off", short: "Succeed if a vhost exists: Warren never traces", examples: []string{"-p /orders"},
		run: func(c *call) error {
			c.say(`Stopping tracing for vhost "%s" ...`, c.vhost)
			if err := c.check(path("vhosts", c.vhost)); err != nil {
				return ifMissing(err, exitData, noVhost, c.vhost)
			}
			return c.conclude("Trace disabled for vhost %s", c.vhost)
		},
	},
	listing{
		defaultColumns: "name", more: "description tags default_queue_type tracing protected_from_deletion cluster_state metadata messages messages_ready messages_unacknowledged messages_parked",
		fetch: everywhere("vhosts", "vhosts"),
	}.command("list_vhosts", "List vhosts", "", "name default_queue_type messages"),
}

func protectVhost(name string) command {
	return command{use: name + " VHOST", short: "Make delete_vhost refuse a vhost", examples: []string{"/orders"}, run: func(c *call) error {
		c.say(`Protecting virtual host "%s" from removal by updating its metadata...`, c.args[0])
		return ifMissing(c.post(path("vhosts", c.args[0], "deletion", "protection")), exitData, noVhost, c.args[0])
	}}
}

func unprotectVhost(name string) command {
	return command{use: name + " VHOST", short: "Let a vhost be deleted again", examples: []string{"/orders"}, run: func(c *call) error {
		c.say(`Removing deletion protection from virtual host "%s" by updating its metadata...`, c.args[0])
		return ifMissing(c.delete(path("vhosts", c.args[0], "deletion", "protection")), exitData, noVhost, c.args[0])
	}}
}

func vhostFlags(flags *pflag.FlagSet) {
	flags.String("description", "", "what the vhost is for")
	flags.String("tags", "", "`words` to file it under, separated by commas")
	flags.String("default-queue-type", "", "`type` of a queue that is declared without one: classic, quorum or stream")
}

// putVhost writes the settings that flags give, and keeps the others as they were.
func putVhost(c *call, before object) error {
	vhost := object{}
	for flag, field := range map[string]string{"description": "description", "tags": "tags", "default-queue-type": "default_queue_type"} {
		if c.given(flag) {
			vhost[field] = management.JSON(c.text(flag))
		} else if value, ok := before[field]; ok {
			vhost[field] = value
		}
	}
	return c.put(path("vhosts", c.args[0]), vhost)
}
