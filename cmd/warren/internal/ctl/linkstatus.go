package ctl

import (
	"slices"

	"github.com/spf13/pflag"
)

const noShovel = "there is no shovel '%s' in vhost '%s'"

var linkStatusCommands = []command{
	listLinks(),
	{
		use: "restart_link NAME", short: "Have a link connect again at once",
		more:     "NAME is that of a shovel, an upstream or a standby, or a link's ID. All the links of an upstream are restarted.",
		examples: []string{"-p /orders to-east"}, run: restartLinks,
	},
	listing{
		defaultColumns: "vhost name type state node source destination termination_reason last_changed",
		more:           "source_protocol source_queue destination_protocol destination_queue blocked_status forwarded link_state",
		fields: map[string]string{
			"source": "src_uri", "source_protocol": "src_protocol", "source_queue": "src_queue",
			"destination": "dest_uri", "destination_protocol": "dest_protocol", "destination_queue": "dest_queue",
			"termination_reason": "reason", "last_changed": "timestamp",
		},
		fetch: everywhere("shovels", "the shovels of all nodes"),
	}.command("shovel_status", "List the shovels of all vhosts, in RabbitMQ's words", "", "--formatter json"),
	{
		use: "restart_shovel NAME", short: "Have a shovel connect again at once", examples: []string{"-p /orders to-east"},
		run: func(c *call) error {
			c.say("Restarting shovel '%s' in vhost '%s' ...", c.args[0], c.vhost)
			return ifMissing(c.delete(path("shovels/vhost", c.vhost, c.args[0], "restart")), exitData, noShovel, c.args[0], c.vhost)
		},
	},
	{
		use: "delete_shovel NAME", short: "Stop a shovel and delete its parameter", examples: []string{"-p /orders to-east"},
		flags: func(flags *pflag.FlagSet) { accept(flags, "force") },
		run: func(c *call) error {
			c.say("Deleting shovel '%s' in vhost '%s' ...", c.args[0], c.vhost)
			return ifMissing(c.delete(path("shovels/vhost", c.vhost, c.args[0])), exitData, noShovel, c.args[0], c.vhost)
		},
	},
	federationStatus(),
	{
		use: "restart_federation_link ID", short: "Have a link of a federated exchange or queue connect again at once",
		more: "federation_status lists the IDs.", examples: []string{"5d41402abc4b2a76b9719d911017c592"}, run: restartFederationLink,
	},
}

func listLinks() command {
	cmd := listing{
		defaultColumns: "name kind state node source destination lag_messages reason",
		more:           "id user carried lag_seconds failures last_error last_error_time state_since",
		fields:         map[string]string{"source": "from.description", "destination": "to.description"},
		fetch:          fetchLinks,
	}.command("list_links", "List the shovels, federation links and standbys of a vhost, with their state and lag", "", "--troubled name last_error last_error_time")
	cmd.flags = func(flags *pflag.FlagSet) {
		flags.Bool("troubled", false, "only those that are down, waiting or unknown")
	}
	return cmd
}

func fetchLinks(c *call) ([]object, error) {
	c.announceListing("links")
	links, err := c.list(path("links", c.vhost) + "?troubled=" + c.text("troubled"))
	for _, l := range links {
		l["last_error_time"], l["state_since"] = clock(l["last_error_at"]), clock(l["since"])
	}
	return links, ifMissing(err, exitData, noVhost, c.vhost)
}

func restartLinks(c *call) error {
	links, err := c.list(path("links", c.vhost))
	if err != nil {
		return ifMissing(err, exitData, noVhost, c.vhost)
	}
	links = slices.DeleteFunc(links, func(l object) bool { return cell(l["name"]) != c.args[0] && cell(l["id"]) != c.args[0] })
	if len(links) == 0 {
		return fail(exitData, "there is no link '%s' in vhost '%s'", c.args[0], c.vhost)
	}
	for _, l := range links {
		if err := c.post(path("links", c.vhost, cell(l["id"]), "restart")); err != nil {
			return err
		}
	}
	c.say("Restarted %s in vhost '%s'.", counted(uint64(len(links)), "link"), c.vhost)
	return nil
}

func federationStatus() command {
	cmd := listing{
		defaultColumns: "vhost type exchange queue upstream status error id",
		more:           "upstream_exchange upstream_queue uri node last_changed link_state",
		fields:         map[string]string{"last_changed": "timestamp"},
		fetch: func(c *call) ([]object, error) {
			if c.on("only-down") {
				return everywhere("federation-links/state/down", "the federation links that are down")(c)
			}
			return everywhere("federation-links", "the federation links of all nodes")(c)
		},
	}.command("federation_status", "List the federation links of all vhosts, in RabbitMQ's words", "", "--only-down")
	cmd.flags = func(flags *pflag.FlagSet) {
		flags.Bool("only-down", false, "only those that are neither running nor starting")
	}
	return cmd
}

func restartFederationLink(c *call) error {
	links, err := c.list(path("federation-links"))
	if err != nil {
		return err
	}
	i := slices.IndexFunc(links, func(l object) bool { return cell(l["id"]) == c.args[0] })
	if i < 0 {
		return fail(exitData, "there is no federation link with the ID '%s'", c.args[0])
	}
	c.say("Restarting federation link %s ...", c.args[0])
	return c.post(path("links", cell(links[i]["vhost"]), c.args[0], "restart"))
}
