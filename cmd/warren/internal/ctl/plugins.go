package ctl

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
	"github.com/warrenmq/warren/internal/compat"
)

// What is built in is always on, as a plugin that another depends on is in RabbitMQ. Ansible makes
// the list of explicitly enabled plugins equal to its own, so that list is kept, in a global
// parameter, and changes nothing else. None of these commands needs a node, since Dockerfiles run
// them while an image is built: without one the list is empty, and stays so.
const (
	explicitPluginsParameter = "explicit_plugins"
	pluginsTimeout           = 15 * time.Second
)

var pluginCommands = []command{
	changePlugins("enable", func(explicit, named []string) []string { return slices.Concat(explicit, named) }),
	changePlugins("set", func(_, named []string) []string { return named }),
	{
		use: "is_enabled PLUGIN...", short: "Succeed if the plugins are built in, or the node has listeners for them", examples: []string{"rabbitmq_management"}, flags: pluginFlags,
		run: func(c *call) error {
			if err := requireKnown(exitUnavailable, words(c.args)); err != nil {
				return err
			}
			if named := listenerPluginsAmong(words(c.args)); len(named) > 0 {
				if running, _ := c.runningPlugins(); len(without(named, running)) > 0 {
					return fail(exitUnavailable, "the node has no listener for %s", strings.Join(without(named, running), ", "))
				}
			}
			return c.conclude("Plugin %s is enabled", strings.Join(words(c.args), ", "))
		},
	},
	{
		use: "disable [PLUGIN...]", short: "Undo enable. What is built in stays on",
		examples: []string{"rabbitmq_mqtt"}, flags: pluginFlags, run: disablePlugins,
	},
	{
		use: "list [PATTERN]", short: "List the plugins whose work Warren can do", examples: []string{"", "-m exchange"},
		flags: func(flags *pflag.FlagSet) {
			flags.BoolP("minimal", "m", false, "print names only")
			flags.BoolP("enabled", "E", false, "only those that enable or set has named")
			flags.BoolP("implicitly-enabled", "e", false, "only those that are on")
			flags.BoolP("verbose", "v", false, "")
			flags.Lookup("verbose").Hidden = true
		},
		run: listPlugins,
	},
}

func pluginFlags(flags *pflag.FlagSet) { accept(flags, "offline", "online", "all") }

func requireKnown(status int, plugins []string) error {
	if lacking := slices.DeleteFunc(slices.Clone(plugins), compat.HasPlugin); len(lacking) > 0 {
		return fail(status, "Warren has no plugins, and nothing in place of %s", strings.Join(lacking, ", "))
	}
	return nil
}

// explicitPlugins returns the list, and whether a node was there to tell it.
func (c *call) explicitPlugins() (plugins []string, reached bool) {
	ctx, cancel := context.WithTimeout(c.ctx, pluginsTimeout)
	defer cancel()
	parameter, err := management.Get[object](ctx, c.api, path("global-parameters", explicitPluginsParameter))
	_ = json.Unmarshal(parameter["value"], &plugins) // anything else is no list
	return plugins, ignoreNotFound(err) == nil
}

func (c *call) replaceExplicitPlugins(before, after []string) error {
	after = append([]string{}, slices.Compact(slices.Sorted(slices.Values(after)))...)
	if slices.Equal(before, after) {
		return nil
	}
	return c.put(path("global-parameters", explicitPluginsParameter), object{"value": management.JSON(after)})
}

func changePlugins(verb string, change func(explicit, named []string) []string) command {
	return command{
		use: verb + " [PLUGIN...]", short: "Succeed if Warren has the plugins. Those for MQTT and STOMP need a restart",
		examples: []string{"--offline rabbitmq_management rabbitmq_mqtt"}, flags: pluginFlags,
		run: func(c *call) error {
			named := words(c.args)
			if c.on("all") {
				named = compat.Plugins
			}
			if err := requireKnown(exitSoftware, named); err != nil {
				return err
			}
			on := listenerPluginsAmong(named)
			if builtIn := without(named, on); len(builtIn) > 0 {
				c.say("Built in, and always on: %s", strings.Join(builtIn, ", "))
			}
			_, listed, _ := c.pluginsFile() // without one, there is nothing to take out of it
			if err := c.switchListeners(on, without(listenerPluginsAmong(listed), change(listed, named))); err != nil {
				return err
			}
			if explicit, reached := c.explicitPlugins(); reached {
				return c.replaceExplicitPlugins(explicit, change(explicit, named))
			}
			return nil
		},
	}
}

func disablePlugins(c *call) error {
	explicit, _ := c.explicitPlugins()
	named := slices.DeleteFunc(words(c.args), func(name string) bool { return !compat.HasPlugin(name) })
	if c.on("all") {
		_, listed, _ := c.pluginsFile() // without one, there is nothing to take out of it
		named = slices.Concat(explicit, listenerPluginsAmong(listed))
	}
	builtIn := without(named, compat.ListenerPlugins)
	if kept := without(builtIn, explicit); len(kept) > 0 {
		return fail(exitUnavailable, "what is built in cannot be turned off: %s", strings.Join(kept, ", "))
	}
	if len(named) == 0 {
		c.say("Plugin configuration unchanged.")
		return nil
	}
	if err := cmp.Or(c.replaceExplicitPlugins(explicit, without(explicit, named)), c.switchListeners(nil, listenerPluginsAmong(named))); err != nil || len(builtIn) == 0 {
		return err
	}
	return c.conclude("No longer explicitly enabled, but built in and still on: %s", strings.Join(builtIn, ", "))
}

type plugin struct {
	Name           string `json:"name"`
	Enabled        string `json:"enabled"`
	Running        bool   `json:"running"`
	Version        string `json:"version"`
	RunningVersion string `json:"running_version"`
}

func listPlugins(c *call) error {
	text := ".*"
	if len(c.args) > 0 {
		text = c.args[0]
	}
	pattern, err := regexp.Compile(text)
	if err != nil {
		return usageError(c.cmd, err)
	}
	explicit, _ := c.explicitPlugins()
	running, _ := c.runningPlugins()
	_, listed, _ := c.pluginsFile() // without one, none is listed
	plugins := []plugin{}
	for _, name := range slices.Sorted(slices.Values(slices.Concat(compat.Plugins, compat.ListenerPlugins))) {
		p := plugin{Name: name, Enabled: "not_enabled", Running: slices.Contains(running, name), Version: compat.RabbitMQVersion}
		if p.Running {
			p.Enabled, p.RunningVersion = "implicit", compat.RabbitMQVersion
		}
		if p.Running && slices.Contains(explicit, name) || isListenerPlugin(name) && slices.Contains(listed, name) {
			p.Enabled = "enabled"
		}
		selected := p.Enabled == "enabled" || !c.on("enabled")
		if c.on("implicitly-enabled") {
			selected = p.Enabled != "not_enabled"
		}
		if selected && pattern.MatchString(name) {
			plugins = append(plugins, p)
		}
	}
	if c.formatter == "json" {
		return printValue(c, struct {
			Status  string   `json:"status"`
			Format  string   `json:"format"`
			Plugins []plugin `json:"plugins"`
		}{"running", "normal", plugins})
	}
	c.say(`Listing plugins with pattern "%s" ...`, text)
	if !c.on("minimal") {
		c.say(" Configured: E = explicitly enabled; e = implicitly enabled")
		c.say(" | Status: * = running")
		c.say(" |/")
	}
	for _, p := range plugins {
		line := p.Name
		if !c.on("minimal") {
			status := " "
			if p.Running {
				status = "*"
			}
			line = fmt.Sprintf("[%1s%s] %s %s", map[string]string{"enabled": "E", "implicit": "e"}[p.Enabled], status, p.Name, p.Version)
		}
		terminal.Line(c.out, line)
	}
	return nil
}
