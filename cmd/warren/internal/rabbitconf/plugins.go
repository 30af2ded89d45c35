package rabbitconf

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/settings"
	"github.com/warrenmq/warren/internal/compat"
)

// readPlugins reads the list of plugins, which never stops the start: one that bears on access does nothing without its keys.
func (t *translation) readPlugins() {
	list := t.variable("ENABLED_PLUGINS")
	if path := t.pathOf("ENABLED_PLUGINS_FILE", "enabled_plugins"); list == nil && exists(path) {
		text, err := settings.ReadText(path)
		list = &entry{Source: Source{Place: path}, value: text}
		if err != nil {
			t.ignore(list, "cannot read it: %v", err)
			return
		}
		t.Files = append(t.Files, path)
	}
	if list == nil {
		return
	}
	t.plugins = map[string]Source{}
	for _, name := range pluginNames(list.value) {
		t.plugins[name] = Source{list.String(), name}
		if !compat.HasPlugin(name) {
			note(&t.Ignored, t.plugins[name], "Warren has nothing in place of this plugin")
		}
	}
	if _, listed := t.plugins["rabbitmq_management"]; !listed && !t.owns("http-addr") {
		t.warn(list, "the console and the API are on without rabbitmq_management: WARREN_HTTP_ADDR=none turns them off")
	}
}

func pluginNames(list string) []string {
	return atom.FindAllString(erlangComment.ReplaceAllString(list, ""), -1)
}

// A PluginsFile is the path of enabled_plugins, which need not exist.
type PluginsFile string

// FindPluginsFile returns the file that a node with this folder and these variables reads at its start.
func FindPluginsFile(dir string, getenv func(string) string) (PluginsFile, error) {
	t := &translation{Options: Options{Dir: dir, Getenv: getenv}}
	t.readVariablesFile()
	if list := t.variable("ENABLED_PLUGINS"); list != nil {
		return "", fmt.Errorf("%s takes the place of enabled_plugins", list.Source)
	}
	return PluginsFile(t.pathOf("ENABLED_PLUGINS_FILE", "enabled_plugins")), nil
}

// Read returns the names in the file. Without a file, a node is as with only rabbitmq_management in it.
func (f PluginsFile) Read() ([]string, error) {
	text, err := settings.ReadText(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return []string{"rabbitmq_management"}, nil
	}
	return pluginNames(text), err
}

// Write replaces what the file holds. It writes in place, since the file may be mounted by itself.
func (f PluginsFile) Write(names []string) error {
	if err := os.MkdirAll(filepath.Dir(string(f)), 0o755); err != nil {
		return err
	}
	return os.WriteFile(string(f), []byte("["+strings.Join(names, ",")+"].\n"), 0o644)
}
