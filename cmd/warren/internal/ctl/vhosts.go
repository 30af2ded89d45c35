package ctl

import (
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
		use: "delete_vhost VHOST", short: "Delete a vhost with its queues and their messages", examples: []string{"/orders"},
		run: func(c *call) error {
			c.say(`Deleting vhost "%s" ...`, c.args[0])
			return ifMissing(c.delete(path("vhosts", c.args[0])), exitData, noVhost, c.args[0])
		},
	},
	{
		use: "enable_vhost_protection_from_deletion VHOST", short: "Make delete_vhost refuse a vhost", examples: []string{"/orders"},
		run: func(c *call) error {
			c.say(`Protecting vhost "%s" from deletion ...`, c.args[0])
			return ifMissing(c.post(path("vhosts", c.args[0], "deletion", "protection")), exitData, noVhost, c.args[0])
		},
	},
	{
		use: "disable_vhost_protection_from_deletion VHOST", short: "Let a vhost be deleted again", examples: []string{"/orders"},
		run: func(c *call) error {
			c.say(`Lifting the protection of vhost "%s" from deletion ...`, c.args[0])
			return ifMissing(c.delete(path("vhosts", c.args[0], "deletion", "protection")), exitData, noVhost, c.args[0])
		},
	},
	listing{
		defaultColumns: "name", more: "description tags default_queue_type tracing protected_from_deletion cluster_state messages messages_ready messages_unacknowledged",
		fetch: everywhere("vhosts", "vhosts"),
	}.command("list_vhosts", "List vhosts", "", "name default_queue_type messages"),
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
