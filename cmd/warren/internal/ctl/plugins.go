package ctl

import (
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
)

// builtIn lists the plugins whose job Warren always does. None of these commands
// needs a node, since Dockerfiles run them while an image is built.
var builtIn = []string{
	"rabbitmq_auth_mechanism_ssl", "rabbitmq_consistent_hash_exchange", "rabbitmq_delayed_message_exchange",
	"rabbitmq_management", "rabbitmq_management_agent", "rabbitmq_message_deduplication",
	"rabbitmq_peer_discovery_common", "rabbitmq_peer_discovery_k8s", "rabbitmq_prometheus", "rabbitmq_web_dispatch",
}

var pluginCommands = []command{
	requirePlugins("enable [PLUGIN...]"), requirePlugins("set [PLUGIN...]"), requirePlugins("is_enabled PLUGIN..."),
	{
		use: "disable [PLUGIN...]", short: "Succeed if Warren lacks the plugins: what is built in stays on",
		examples: []string{"rabbitmq_mqtt"}, flags: pluginFlags,
		run: func(c *call) error {
			if kept := slices.DeleteFunc(words(c.args), func(name string) bool { return !slices.Contains(builtIn, name) }); len(kept) > 0 {
				return fail(exitUnavailable, "what is built in cannot be turned off: %s", strings.Join(kept, ", "))
			}
			c.say("Plugin configuration unchanged.")
			return nil
		},
	},
	{
		use: "list [PATTERN]", short: "List the plugins that are built in", examples: []string{"", "-m exchange"},
		flags: func(flags *pflag.FlagSet) {
			flags.BoolP("minimal", "m", false, "print names only")
			flags.BoolP("enabled", "E", false, "only those that are on, as all are")
			flags.BoolP("implicitly-enabled", "e", false, "the same")
		},
		run: listPlugins,
	},
}

func pluginFlags(flags *pflag.FlagSet) { accept(flags, "offline", "online", "all") }

func requirePlugins(use string) command {
	return command{
		use: use, short: "Succeed if Warren has the plugins built in",
		examples: []string{"--offline rabbitmq_management rabbitmq_prometheus"}, flags: pluginFlags,
		run: func(c *call) error {
			if lacking := slices.DeleteFunc(words(c.args), func(name string) bool { return slices.Contains(builtIn, name) }); len(lacking) > 0 {
				return fail(exitUnavailable, "Warren has no plugins, and nothing in place of %s", strings.Join(lacking, ", "))
			}
			c.say("Built in, and always on: %s", strings.Join(words(c.args), ", "))
			return nil
		},
	}
}

func listPlugins(c *call) error {
	pattern, err := regexp.Compile(strings.Join(c.args, ""))
	if err != nil {
		return usageError(c.cmd, err)
	}
	plugins := slices.DeleteFunc(slices.Clone(builtIn), func(name string) bool { return !pattern.MatchString(name) })
	if c.formatter == "json" {
		return c.printJSON(management.JSON(plugins))
	}
	for _, name := range plugins {
		if !c.on("minimal") {
			name = "[E*] " + name
		}
		terminal.Line(c.out, name)
	}
	return nil
}
