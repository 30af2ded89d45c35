package container

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// subfolder holds Warren's data on a volume that was meant for RabbitMQ's.
const subfolder = "warren"

// volumes says what is mounted, and where the two brokers would keep their data.
type volumes struct {
	mounts     []*mountinfo.Info
	warren     string // the image's own volume
	rabbitHome string
	rabbitNode string // the folder of one RabbitMQ node, usually rabbitHome/mnesia/rabbit@HOST
}

// dataDir chooses the data folder, unless the user has. Data that exists decides, wherever it is. A new node
// takes a volume that the user mounted, Warren's before RabbitMQ's, since any other goes with the container.
func (v volumes) dataDir(setting string) (string, error) {
	if filepath.Clean(setting) != v.warren {
		return setting, nil
	}
	switch used := v.usedFolders(); {
	case len(used) > 1:
		return "", fmt.Errorf("there is a node's data in each of %s: mount only the volume with the one to use", strings.Join(used, " and "))
	case len(used) == 1:
		return used[0], nil
	case v.rabbitVolumeComesFirst():
		return v.besideRabbit(), nil
	}
	return v.warren, nil
}

// usedFolders looks wherever a node's data may be, also if its volume is now mounted at another of the usual paths.
func (v volumes) usedFolders() (used []string) {
	bases := []string{v.warren, v.rabbitHome, filepath.Join(v.rabbitHome, "mnesia")}
	if volume := v.volumeOf(v.rabbitNode); volume != nil {
		bases = append(bases, volume.Mountpoint)
	}
	for _, base := range bases {
		for _, dir := range []string{base, filepath.Join(base, subfolder), filepath.Join(base, "mnesia", subfolder)} {
			// One volume may be mounted twice.
			if holdsData(dir) && !slices.ContainsFunc(used, func(other string) bool { return sameFile(dir, other) }) {
				used = append(used, dir)
			}
		}
	}
	return used
}

// holdsData reports whether a node has run on dir. A folder of Warren's name that is closed to this user counts.
func holdsData(dir string) bool {
	if _, err := os.Stat(dir); err != nil {
		return false
	}
	return slices.ContainsFunc([]string{"identity.json", "identity.copy.json", "metadata"}, func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil || errors.Is(err, fs.ErrPermission) && filepath.Base(dir) == subfolder
	})
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// volumeOf returns the innermost mount that holds path, or nil if that is the container's own file system.
func (v volumes) volumeOf(path string) *mountinfo.Info {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		for _, mount := range slices.Backward(v.mounts) { // a later mount hides an earlier one
			if mount.Mountpoint == path {
				return mount
			}
		}
	}
	return nil
}

// besideRabbit is Warren's folder on the volume that RabbitMQ would write to, or "" if there is none.
func (v volumes) besideRabbit() string {
	volume := v.volumeOf(v.rabbitNode)
	if volume == nil || slices.Contains(strings.Split(volume.Options, ","), "ro") {
		return ""
	}
	return filepath.Join(volume.Mountpoint, subfolder)
}

func (v volumes) rabbitVolumeComesFirst() bool {
	return v.besideRabbit() != "" && !mountedByUser(v.volumeOf(v.warren))
}

// anonymousVolume matches the paths of the volumes that Docker, Podman and containerd make for an image's VOLUME.
var anonymousVolume = regexp.MustCompile(`/[0-9a-f]{64}/_data$|/volumes/[0-9a-f]{64}$`)

// mountedByUser is false if in doubt, as in a sandbox that hides where a mount comes from.
func mountedByUser(mount *mountinfo.Info) bool {
	switch {
	case mount == nil:
		return false
	case mount.Root == "/":
		return strings.HasPrefix(mount.Source, "/dev/")
	}
	return !anonymousVolume.MatchString(mount.Root)
}

// report tells of data that the user may expect the node to have, and of a volume that it does not use.
func (v volumes) report(dir string, log *slog.Logger) {
	isNew := !holdsData(dir)
	if others := v.usedFolders(); isNew && len(others) > 0 {
		log.Warn("starting with an empty data folder, as data-dir says, though another holds a node's data", "data", dir, "other", others[0])
	}
	if dir == v.warren && v.rabbitVolumeComesFirst() {
		log.Warn("the data stays on a volume that may be removed with the container; to keep it, stop the node and move it",
			"data", dir, "to", v.besideRabbit())
	}
	// An unreadable folder matches nothing.
	if nodes, _ := filepath.Glob(filepath.Join(filepath.Dir(v.rabbitNode), "*@*")); len(nodes) > 0 {
		say := log.Info
		if isNew {
			say = log.Warn
		}
		say("RabbitMQ's files are left alone, and Warren cannot read them: to bring over their users, queues and messages, "+
			"run RabbitMQ on them and use warren migrate", "files", filepath.Dir(v.rabbitNode))
	}
}
