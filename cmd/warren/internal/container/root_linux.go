package container

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/warrenmq/warren/internal/disk"
)

// chooseUser takes the first who is not root of: the owner of a private file among reads, such as a TLS key,
// the data folder's owner, that of the folder above, and usual. The groups are those that open others of the files.
func chooseUser(dir string, usual account, reads []string) account {
	var candidates []account
	var groups []int
	for _, file := range reads {
		for _, info := range closedToOthers(file) {
			if owner := ownerOf(info); owner.uid != 0 {
				candidates = append(candidates, owner)
			}
			if info.Mode()&0o050 != 0 {
				groups = append(groups, ownerOf(info).gid)
			}
		}
	}
	for _, folder := range []string{dir, filepath.Dir(dir)} {
		if info, err := os.Stat(folder); err == nil && ownerOf(info).uid != 0 {
			candidates = append(candidates, ownerOf(info))
		}
	}
	user := append(candidates, usual)[0]
	if user.gid == 0 {
		user.gid = usual.gid
	}
	user.groups = groups
	return user
}

// closedToOthers returns those of a file and the folders above it that keep other users from reading it.
func closedToOthers(file string) (closed []fs.FileInfo) {
	if file == "" {
		return nil
	}
	path, err := filepath.EvalSymlinks(file)
	if err != nil {
		return nil // whoever reads it reports that
	}
	for needed := fs.FileMode(0o004); path != filepath.Dir(path); path, needed = filepath.Dir(path), 0o001 {
		if info, err := os.Stat(path); err == nil && info.Mode()&needed == 0 {
			closed = append(closed, info)
		}
	}
	return closed
}

func ownerOf(info fs.FileInfo) account {
	stat := info.Sys().(*syscall.Stat_t)
	return account{uid: int(stat.Uid), gid: int(stat.Gid)}
}

// handOver makes user the owner of the data folder, and of a node's files in it. It follows no link, as the
// node's user could have put one there.
func handOver(dir string, user account) error {
	if err := disk.OS.MkdirAll(dir); err != nil {
		return err
	}
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	ours := holdsData(dir)
	return fs.WalkDir(root.FS(), ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := root.Lstat(path)
		if err == nil && ownerOf(info).uid != user.uid {
			err = root.Lchown(path, user.uid, user.gid)
		}
		if err == nil && !ours {
			return fs.SkipAll
		}
		return err
	})
}

// become changes the user of every thread for good, which also takes away all capabilities.
func become(user account) error {
	if err := setIDs(user); err != nil {
		return fmt.Errorf("a node does not run as root, and this container may not change its user (%w): "+
			`start it with user: "%d:%d" in Compose, --user in Docker or runAsUser in Kubernetes`, err, user.uid, user.gid)
	}
	return nil
}

// setIDs keeps the groups that the container was given, but for root's.
func setIDs(user account) error {
	given, err := os.Getgroups()
	if err != nil {
		return err
	}
	groups := slices.DeleteFunc(append(given, user.groups...), func(gid int) bool { return gid == 0 })
	if err := syscall.Setgroups(groups); err != nil {
		return err
	}
	if err := syscall.Setgid(user.gid); err != nil {
		return err
	}
	return syscall.Setuid(user.uid)
}
