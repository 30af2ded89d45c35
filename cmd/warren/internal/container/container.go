// Package container is what a node does differently in Warren's image, so that the image can take the place
// of RabbitMQ's: it keeps its data on whichever volume is mounted, and it gives up root. Elsewhere it does nothing.
package container

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/moby/sys/mountinfo"
)

const (
	// imageVariable is set by the image.
	imageVariable = "WARREN_IN_IMAGE"
	// imageDataDir is the image's own volume, and its default for data-dir.
	imageDataDir = "/var/lib/warren"
)

func inImage() bool { return os.Getenv(imageVariable) != "" }

// FindsVolume reports whether the setting data-dir leaves the choice of the folder to this package.
func FindsVolume(setting string) bool { return inImage() && filepath.Clean(setting) == imageDataDir }

// DataDir returns the folder that a node with the setting data-dir uses.
func DataDir(setting string) (string, error) {
	if !inImage() {
		return setting, nil
	}
	_, dir, err := locate(setting)
	return dir, err
}

// Enter returns DataDir for a process that is about to write there. If the process is root's, Enter hands the
// folder to another user and becomes that user. It picks one who may read the files in reads.
func Enter(setting string, log *slog.Logger, reads ...string) (string, error) {
	if !inImage() {
		return setting, nil
	}
	v, dir, err := locate(setting)
	if err != nil {
		return "", err
	}
	v.report(dir, log)
	if os.Geteuid() != 0 {
		return dir, nil
	}
	user := chooseUser(dir, v.usualUser(dir), reads)
	// Some shared file systems refuse this and let everybody write. On any other, opening the folder fails.
	handErr := handOver(dir, user)
	if err := become(user); err != nil {
		return "", err
	}
	if handErr != nil {
		log.Warn("cannot give the data folder to the node's user", "data", dir, "uid", user.uid, "error", handErr)
	}
	log.Info("gave up root", "uid", user.uid, "gid", user.gid)
	return dir, nil
}

// DryRun fails where Enter would, and becomes the same user, but changes no file.
func DryRun(setting string, reads ...string) error {
	if !inImage() {
		return nil
	}
	v, dir, err := locate(setting)
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	return become(chooseUser(dir, v.usualUser(dir), reads))
}

// locate returns what is mounted, and the data folder that follows from that and the setting.
func locate(setting string) (v volumes, dir string, err error) {
	v, err = findVolumes()
	if err != nil {
		return v, "", err
	}
	dir, err = v.dataDir(setting)
	return v, dir, err
}

func findVolumes() (volumes, error) {
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return volumes{}, fmt.Errorf("cannot tell which volumes are mounted: %w", err)
	}
	hostname, _ := os.Hostname() // it matters only if one node's own folder is mounted
	const rabbitHome = "/var/lib/rabbitmq"
	base := cmp.Or(os.Getenv("RABBITMQ_MNESIA_BASE"), rabbitHome+"/mnesia")
	node := cmp.Or(os.Getenv("RABBITMQ_NODENAME"), "rabbit@"+hostname)
	return volumes{
		mounts: mounts, warren: imageDataDir, rabbitHome: rabbitHome,
		rabbitNode: filepath.Clean(cmp.Or(os.Getenv("RABBITMQ_MNESIA_DIR"), filepath.Join(base, node))),
	}, nil
}

// An account is a user with its group and any further groups, by number.
type account struct {
	uid, gid int
	groups   []int
}

// usualUser is rabbitmq or warren of the image's /etc/passwd. The first has its number from RabbitMQ's Ubuntu image.
func (v volumes) usualUser(dir string) account {
	if dir == v.besideRabbit() {
		return account{uid: 999, gid: 999}
	}
	return account{uid: 65532, gid: 65532}
}
