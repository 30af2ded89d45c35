package ctl

import "github.com/warrenmq/warren/cmd/warren/internal/management"

var permissionCommands = []command{
	{
		use: "set_permissions USER CONFIGURE WRITE READ", short: "Let a user into a vhost",
		more:     "The three patterns match the names of the queues and exchanges that it may declare, write to and read from.",
		examples: []string{`-p /orders app ".*" ".*" ".*"`, `-p /orders audit "^$" "^$" "^orders\."`},
		run: func(c *call) error {
			c.say(`Setting permissions for user "%s" in vhost "%s" ...`, c.args[0], c.vhost)
			return c.explainMissingVhostAs(exitUnavailable, c.explainMissingUser(setPermissions(c, c.vhost), c.args[0]))
		},
	},
	{
		use: "set_permissions_globally USER CONFIGURE WRITE READ", short: "Let a user into every vhost that exists",
		examples: []string{`alice ".*" ".*" ".*"`},
		run: func(c *call) error {
			c.say(`Setting permissions for user "%s" in all virtual hosts ...`, c.args[0])
			vhosts, err := c.list(path("vhosts") + "?columns=name")
			for i := 0; i < len(vhosts) && err == nil; i++ {
				err = setPermissions(c, vhosts[i].Text("name"))
			}
			return c.explainMissingUser(err, c.args[0])
		},
	},
	{
		use: "clear_permissions USER", short: "Shut a user out of a vhost", examples: []string{"-p /orders app"},
		run: func(c *call) error {
			c.say(`Clearing permissions for user "%s" in vhost "%s" ...`, c.args[0], c.vhost)
			return clearPermissions(c, path("permissions", c.vhost, c.args[0]))
		},
	},
	listing{defaultColumns: "user configure write read", fetch: inVhost("vhosts/*/permissions", "permissions")}.
		command("list_permissions", "List who may use a vhost", "-p /orders"),
	listing{defaultColumns: "vhost configure write read", fetch: ofUser("permissions", "permissions")}.
		command("list_user_permissions USER", "List the vhosts that a user may use", "app"),
	{
		use: "set_topic_permissions USER EXCHANGE WRITE READ", short: "Limit the routing keys that a user may use with a topic exchange",
		examples: []string{`-p /orders app amq.topic "^order\." ".*"`},
		run: func(c *call) error {
			c.say(`Setting topic permissions on "%s" for user "%s" in vhost "%s" ...`, c.args[1], c.args[0], c.vhost)
			permission := object{"exchange": management.JSON(c.args[1]), "write": management.JSON(c.args[2]), "read": management.JSON(c.args[3])}
			return c.explainMissingVhostAs(exitUnavailable, c.explainMissingUser(c.put(path("topic-permissions", c.vhost, c.args[0]), permission), c.args[0]))
		},
	},
	{
		use: "clear_topic_permissions USER [EXCHANGE]", short: "Lift a user's limits on routing keys, for one exchange or for all",
		examples: []string{"-p /orders app amq.topic"},
		run: func(c *call) error {
			on := ""
			if len(c.args) > 1 {
				on = ` on "` + c.args[1] + `"`
			}
			c.say(`Clearing topic permissions%s for user "%s" in vhost "%s" ...`, on, c.args[0], c.vhost)
			return clearPermissions(c, path("topic-permissions", append([]string{c.vhost}, c.args...)...))
		},
	},
	listing{defaultColumns: "user exchange write read", fetch: inVhost("vhosts/*/topic-permissions", "topic permissions")}.
		command("list_topic_permissions", "List a vhost's topic permissions", "-p /orders"),
	listing{defaultColumns: "vhost exchange write read", fetch: ofUser("topic-permissions", "topic permissions"), headless: true}.
		command("list_user_topic_permissions USER", "List a user's topic permissions", "app"),
}

func setPermissions(c *call, vhost string) error {
	return c.put(path("permissions", vhost, c.args[0]), object{
		"configure": management.JSON(c.args[1]), "write": management.JSON(c.args[2]), "read": management.JSON(c.args[3]),
	})
}

// clearPermissions fails for a mistyped user or vhost, except as rabbitmqctl, which does not.
func clearPermissions(c *call, path string) error {
	err := c.delete(path)
	if !c.linked {
		err = c.explainMissingVhost(c.explainMissingUser(err, c.args[0]))
	}
	return ignoreNotFound(err)
}

func ofUser(route, what string) func(*call) ([]object, error) {
	return func(c *call) ([]object, error) {
		c.say(`Listing %s for user "%s" ...`, what, c.args[0])
		objects, err := c.list(path("users", c.args[0], route))
		return objects, ifMissing(err, c.statusOr(exitNoUser, exitUnavailable), noUser, c.args[0])
	}
}
