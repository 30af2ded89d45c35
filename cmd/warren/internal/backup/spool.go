package backup

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v4/disk"
)

// OpenStream is Open for a backup that comes through a pipe. Nothing may be restored before all of it
// has been checked, so it is first copied to a file in dir, which lasts until Close.
func OpenStream(name string, in io.Reader, dir string) (*Archive, error) {
	if file, ok := in.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return open(name, file, info.Size(), func() error { return nil })
		}
	}
	file, err := os.CreateTemp(dir, "warren-restore-*")
	if err != nil {
		return nil, fmt.Errorf("%s must be copied to a file first, and TMPDIR can name a folder for that: %w", name, err)
	}
	// Without a name the file ends with the process, even after a kill. Windows lets go of it only once it is closed.
	_ = os.Remove(file.Name())
	release := func() error {
		defer os.Remove(file.Name())
		return file.Close()
	}
	size, err := spool(file, in, dir)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", name, err), release())
	}
	return open(name, file, size, release)
}

// spool takes at most half of the free space. The disk may be a node's, which needs as much again for the messages.
func spool(file io.Writer, in io.Reader, dir string) (size int64, err error) {
	space, err := disk.Usage(dir)
	if err != nil {
		return 0, err
	}
	most := int64(space.Free / 2)
	size, err = io.Copy(file, io.LimitReader(in, most+1))
	switch {
	case err != nil:
		return 0, err
	case size > most:
		return 0, fmt.Errorf("it is larger than %s, which is half of the free space in %s: restore it from a file, or name another folder in TMPDIR",
			humanize.IBytes(uint64(most)), dir)
	case size == 0:
		return 0, errors.New("it is empty (docker exec and kubectl exec pass it on only with -i)")
	}
	return size, nil
}
