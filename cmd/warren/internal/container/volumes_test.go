package container

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestDataDir(t *testing.T) {
	anonymous := mountinfo.Info{Mountpoint: "warren", Root: "/var/lib/docker/volumes/" + strings.Repeat("0f", 32) + "/_data"}
	named := func(at string) mountinfo.Info {
		return mountinfo.Info{Mountpoint: at, Root: "/var/lib/docker/volumes/mq/_data", Options: "rw,relatime"}
	}
	type mounts = []mountinfo.Info
	for name, c := range map[string]struct {
		mounts                      mounts
		files, setting              string
		want, wantError, wantWarned string
	}{
		"no volume":           {mounts: mounts{anonymous}, want: "warren"},
		"only the cookie":     {mounts: mounts{anonymous, named("rabbitmq/.erlang.cookie")}, want: "warren"},
		"RabbitMQ's":          {mounts: mounts{anonymous, named("rabbitmq")}, want: "rabbitmq/warren"},
		"no anonymous volume": {mounts: mounts{named("rabbitmq")}, want: "rabbitmq/warren"},
		"mnesia":              {mounts: mounts{anonymous, named("rabbitmq/mnesia")}, want: "rabbitmq/mnesia/warren"},
		"mnesia inside":       {mounts: mounts{named("rabbitmq"), named("rabbitmq/mnesia")}, want: "rabbitmq/mnesia/warren"},
		"one node's folder":   {mounts: mounts{named("rabbitmq/mnesia/rabbit@mq")}, want: "rabbitmq/mnesia/rabbit@mq/warren"},
		"read only":           {mounts: mounts{anonymous, {Mountpoint: "rabbitmq", Options: "ro,relatime"}}, want: "warren"},
		"both":                {mounts: mounts{named("warren"), named("rabbitmq")}, want: "warren"},
		"both, with a disk":   {mounts: mounts{{Mountpoint: "warren", Root: "/", Source: "/dev/sdb"}, named("rabbitmq")}, want: "warren"},
		"both, in a sandbox":  {mounts: mounts{{Mountpoint: "warren", Root: "/", Source: "none"}, named("rabbitmq")}, want: "rabbitmq/warren"},
		"Warren's added": {
			mounts: mounts{named("warren"), named("rabbitmq")}, files: "rabbitmq/warren/identity.json", want: "rabbitmq/warren",
		},
		"RabbitMQ's added": {
			mounts: mounts{anonymous, named("rabbitmq")}, files: "warren/identity.json", want: "warren", wantWarned: "removed with the container",
		},
		"moved to Warren's path":   {mounts: mounts{named("warren")}, files: "warren/warren/identity.copy.json", want: "warren/warren"},
		"moved to RabbitMQ's path": {mounts: mounts{anonymous, named("rabbitmq")}, files: "rabbitmq/identity.json", want: "rabbitmq"},
		"mounted a level higher":   {mounts: mounts{named("rabbitmq")}, files: "rabbitmq/mnesia/warren/identity.json", want: "rabbitmq/mnesia/warren"},
		"data in both": {
			mounts: mounts{named("warren"), named("rabbitmq")}, files: "warren/identity.json rabbitmq/warren/identity.json", wantError: "mount only",
		},
		"used by RabbitMQ": {
			mounts: mounts{named("rabbitmq")}, files: "rabbitmq/mnesia/rabbit@3f2a/node-type.txt", want: "rabbitmq/warren", wantWarned: "warren migrate",
		},
		"the user's choice": {
			mounts: mounts{named("rabbitmq")}, files: "rabbitmq/warren/identity.json", setting: "data", want: "data", wantWarned: "empty data folder",
		},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			at := func(path string) string { return filepath.Join(root, path) }
			v := volumes{warren: at("warren"), rabbitHome: at("rabbitmq"), rabbitNode: at("rabbitmq/mnesia/rabbit@mq")}
			for _, mount := range c.mounts {
				mount.Mountpoint = at(mount.Mountpoint)
				v.mounts = append(v.mounts, &mount)
			}
			for file := range strings.FieldsSeq(c.files) {
				must(t, os.MkdirAll(filepath.Dir(at(file)), 0o700))
				must(t, os.WriteFile(at(file), nil, 0o600))
			}
			setting := v.warren
			if c.setting != "" {
				setting = at(c.setting)
			}

			dir, err := v.dataDir(setting)
			if c.wantError != "" {
				if err == nil || !strings.Contains(err.Error(), c.wantError) {
					t.Fatalf("got %q, %v", dir, err)
				}
				return
			}
			must(t, err)
			if dir != at(c.want) {
				t.Errorf("got %s, want %s", dir, at(c.want))
			}
			var log bytes.Buffer
			v.report(dir, slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn})))
			if !strings.Contains(log.String(), c.wantWarned) || c.wantWarned == "" && log.Len() > 0 {
				t.Errorf("the log has %q, want %q", &log, c.wantWarned)
			}
		})
	}
}
