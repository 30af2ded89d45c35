package ctl

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/cmd/warren/internal/rabbitconf"
	"github.com/warrenmq/warren/cmd/warren/internal/settings"
	"github.com/warrenmq/warren/internal/compat"
)

// The plugins for MQTT and STOMP stand for listeners, which a node opens only as it starts. So the
// commands change enabled_plugins, as RabbitMQ's do, and fail if a node that runs is not yet as asked.

func isListenerPlugin(name string) bool { return slices.Contains(compat.ListenerPlugins, name) }

func listenerPluginsAmong(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !isListenerPlugin(name) })
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}

func runningPlugins(listeners []management.Listener) []string {
	return compat.RunningPlugins(linesOf(listeners, func(l management.Listener) string { return l.Protocol }))
}

// runningPlugins returns those of the node, or those that are built in if none answers.
func (c *call) runningPlugins() (plugins []string, reached bool) {
	brief := *c
	var cancel context.CancelFunc
	brief.ctx, cancel = context.WithTimeout(c.ctx, pluginsTimeout)
	defer cancel()
	overview, _, err := brief.describe()
	if err != nil {
		return compat.Plugins, false
	}
	return runningPlugins(overview.Listeners), true
}

// pluginsFile returns the enabled_plugins that the node will read, and the names in it.
func (c *call) pluginsFile() (rabbitconf.PluginsFile, []string, error) {
	if c.api.User() != nil || c.aboutAnother() {
		return "", nil, errors.New("its enabled_plugins can be changed only on its own machine")
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.AddFlagSet(c.locating)
	named := flags.String("rabbitmq-dir", "", "")
	if err := errors.Join(settings.FromVariables(flags), settings.FromFile(flags, c.serveFlags)); err != nil {
		return "", nil, err
	}
	dir, read := rabbitconf.Folder(*named, settings.RabbitFile(flags))
	if !read {
		return "", nil, errors.New("with rabbitmq-dir none it reads no enabled_plugins")
	}
	file, err := rabbitconf.FindPluginsFile(dir, os.Getenv)
	if err != nil {
		return "", nil, err
	}
	names, err := file.Read()
	return file, names, err
}

// switchListeners has the node open the listeners of some plugins, and close those of others, from its next start.
func (c *call) switchListeners(on, off []string) error {
	if len(on)+len(off) == 0 {
		return nil
	}
	running, reached := c.runningPlugins()
	file, listed, err := c.pluginsFile()
	toOpen, toClose := without(on, running), without(off, without(off, running))
	if bySettings := without(toClose, listed); len(bySettings) > 0 {
		return fail(exitUnavailable, "the node's settings open the listeners of %s: change those, and restart it", strings.Join(bySettings, ", "))
	}
	wanted := slices.Concat(without(listed, off), without(toOpen, listed))
	changed := !slices.Equal(wanted, listed)
	if changed && err == nil {
		err = file.Write(wanted)
	}
	if changed && err != nil {
		return fail(exitUnavailable, "cannot change the node's plugins: %w. Settings such as WARREN_MQTT_ADDR=:1883 open listeners too", err)
	}
	if changed {
		c.say("Written to %s, which a node reads as it starts: %s", file, strings.Join(wanted, ", "))
	}
	if pending := slices.Concat(toOpen, toClose); reached && len(pending) > 0 && !c.on("offline") {
		return fail(exitUnavailable, "a node opens and closes listeners only as it starts: restart it for %s", strings.Join(pending, ", "))
	}
	return nil
}
