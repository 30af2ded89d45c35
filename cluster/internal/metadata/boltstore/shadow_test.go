package boltstore

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/disk/disktest"
)

var errStopped = errors.New("the process has stopped")

// A shadowDisk brings simulated power cuts to a real folder, which Bolt needs. It takes each step both
// there and on a simulated disk, and after a power cut fills the folder with what the simulated disk kept.
//
// What Bolt has written by itself is copied over before each step, as synced, since Bolt syncs each commit.
type shadowDisk struct {
	disk.FS
	t         testing.TB
	dir       string
	simulated *disktest.Disk
	stepsLeft int // negative for no limit
}

// newShadowDisk takes the files that are in the folder for durable.
func newShadowDisk(t testing.TB, dir string, seed uint64) *shadowDisk {
	d := &shadowDisk{FS: disk.OS, t: t, dir: dir, simulated: disktest.New(seed), stepsLeft: -1}
	copyFiles(t, disk.OS, d.simulated, dir)
	d.simulated = d.simulated.Clone()
	return d
}

func copyFiles(t testing.TB, from, to disk.FS, dir string) {
	names, err := from.List(dir)
	check(t, err)
	for _, name := range names {
		data, err := disk.ReadFile(from, filepath.Join(dir, name))
		check(t, err)
		file, err := to.Create(filepath.Join(dir, name))
		check(t, err)
		_, err = file.WriteAt(data, 0)
		check(t, err, file.Close())
	}
}

// restart follows the death of the process or, with a power cut, of the machine.
func (d *shadowDisk) restart(powerCut bool) {
	d.copyBoltWrites()
	d.stepsLeft = -1
	if powerCut {
		d.simulated = d.simulated.PowerCut()
		check(d.t, os.RemoveAll(d.dir), os.Mkdir(d.dir, 0o700))
		copyFiles(d.t, d.simulated, disk.OS, d.dir)
	}
}

func (d *shadowDisk) copyBoltWrites() {
	path := filepath.Join(d.dir, databaseFile)
	written, err := os.ReadFile(path)
	if known, _ := disk.ReadFile(d.simulated, path); err != nil || bytes.Equal(written, known) {
		return
	}
	file, err := d.simulated.Open(path)
	check(d.t, err)
	_, err = file.WriteAt(written, 0)
	check(d.t, err, file.Sync())
}

// step takes a step that changes the disk, unless the process has stopped.
func (d *shadowDisk) step(both func() error) error {
	if d.stepsLeft == 0 {
		return errStopped
	}
	d.stepsLeft--
	d.copyBoltWrites()
	return both()
}

func (d *shadowDisk) Rename(from, to string) error {
	return d.step(func() error { return errors.Join(d.FS.Rename(from, to), d.simulated.Rename(from, to)) })
}

func (d *shadowDisk) Remove(name string) error {
	return d.step(func() error { return errors.Join(d.FS.Remove(name), d.simulated.Remove(name)) })
}

func (d *shadowDisk) SyncDir(dir string) error {
	return d.step(func() error { return d.simulated.SyncDir(dir) })
}

func (d *shadowDisk) Create(name string) (disk.File, error) {
	if err := d.step(func() error { return nil }); err != nil {
		return nil, err
	}
	return d.open(name, disk.FS.Create)
}

func (d *shadowDisk) Open(name string) (disk.File, error) { return d.open(name, disk.FS.Open) }

func (d *shadowDisk) open(name string, open func(disk.FS, string) (disk.File, error)) (disk.File, error) {
	file, err := open(d.FS, name)
	if err != nil {
		return nil, err
	}
	simulated, err := open(d.simulated, name)
	return shadowFile{file, simulated, d}, err
}

type shadowFile struct {
	disk.File
	simulated disk.File
	disk      *shadowDisk
}

func (f shadowFile) WriteAt(b []byte, offset int64) (int, error) {
	return len(b), f.disk.step(func() error {
		_, err := f.File.WriteAt(b, offset)
		_, simulatedErr := f.simulated.WriteAt(b, offset)
		return errors.Join(err, simulatedErr)
	})
}

func (f shadowFile) Truncate(size int64) error {
	return f.disk.step(func() error { return errors.Join(f.File.Truncate(size), f.simulated.Truncate(size)) })
}

func (f shadowFile) Sync() error { return f.disk.step(f.simulated.Sync) }

// atEveryStep stops an Open at each of its steps in turn, by a kill and by several power cuts, and hands
// the folder to verify. fill gives each folder its first content.
func atEveryStep(t *testing.T, fill func(dir string), verify func(d *shadowDisk)) {
	for steps, finished := 0, false; !finished; steps++ {
		for seed := range uint64(6) {
			dir := t.TempDir()
			fill(dir)
			d := newShadowDisk(t, dir, seed+100*uint64(steps))
			d.stepsLeft = steps
			s, err := Open(memberConfig(dir, d))
			finished = err == nil
			if finished {
				check(t, s.Close())
			} else if !errors.Is(err, errStopped) {
				t.Fatal(err)
			}
			t.Logf("stopped after %d steps, with seed %d", steps, seed)
			d.restart(seed > 0)
			verify(d)
		}
	}
}
