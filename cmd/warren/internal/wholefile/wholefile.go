// Package wholefile writes a file that appears under its name only once it is whole and synced, and
// that only its owner may read. A failure leaves an earlier file of that name as it was.
package wholefile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/warrenmq/warren/internal/disk"
)

// Write makes a file of what fill writes. Unless replace is set it fails with fs.ErrExist if the name
// is taken, whether before fill runs or by the time that it has.
func Write(name string, replace bool, fill func(io.Writer) error) error {
	_, err := WriteBeside(name, replace, func(w io.Writer) (string, error) { return "", fill(w) })
	return err
}

// WriteBeside is Write for content that may turn out to be worth less than an earlier file. If fill returns a
// suffix and the name is taken, the new file gets that suffix instead. It returns the name that it has used.
func WriteBeside(name string, replace bool, fill func(io.Writer) (suffix string, err error)) (string, error) {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return name, writeThrough(name, fill)
	}
	if _, err := os.Lstat(name); err == nil && !replace {
		return name, fs.ErrExist
	}
	given := name
	if target, err := filepath.EvalSymlinks(name); err == nil { // a link stays a link
		name = target
	}
	dir := filepath.Dir(name)
	file, err := os.CreateTemp(dir, filepath.Base(name)+".*.partial")
	if err != nil {
		return given, err
	}
	defer os.Remove(file.Name())
	suffix, err := fill(file)
	if err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return given, err
	}
	err = publish(file.Name(), name, replace && suffix == "")
	if suffix != "" && errors.Is(err, fs.ErrExist) {
		given = name + suffix
		err = publish(file.Name(), given, replace)
	}
	if err != nil {
		return given, err
	}
	return given, disk.OS.SyncDir(dir)
}

// writeThrough is for a pipe or a device, such as /dev/stdout, which a rename would do away with.
func writeThrough(name string, fill func(io.Writer) (string, error)) error {
	file, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fill(file)
	return errors.Join(err, file.Close())
}

func publish(partial, name string, replace bool) error {
	if !replace {
		// A link, unlike a rename, fails if the name is taken. Some file systems have no links.
		if err := os.Link(partial, name); err == nil || errors.Is(err, fs.ErrExist) {
			return err
		}
		if _, err := os.Lstat(name); err == nil {
			return fs.ErrExist
		}
	}
	return os.Rename(partial, name)
}
