// Package disktest is a disk in memory that is as unkind as package disk allows.
// At a power cut it loses, reorders and tears whatever is not synced. It can also
// fail or hang at any step, and flip bits.
//
// A sync fails as it does on Linux. The writes that it covered stay readable, but count as clean: no later
// sync writes them, though it succeeds. They vanish when the cache is dropped or the power is cut.
package disktest

import (
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"

	"github.com/warrenmq/warren/internal/disk"
)

// ErrStopped is what a Disk answers once its process or machine has stopped.
var ErrStopped = errors.New("the test disk has stopped")

// An Op is a kind of step.
type Op string

// The steps that a hook sees.
const (
	Create  Op = "create"
	Open    Op = "open"
	Rename  Op = "rename"
	Remove  Op = "remove"
	List    Op = "list"
	SyncDir Op = "syncdir"
	Read    Op = "read"
	Write   Op = "write"
	Resize  Op = "resize"
	Sync    Op = "sync"
)

// A Disk is one process's view of the disk: a disk.FS, safe for concurrent use.
// Every directory exists.
type Disk struct {
	*medium
	hook      func(op Op, name string) error
	stepsLeft int // negative for no limit
	stopped   bool
	openFiles int
}

// medium is what outlasts a process.
type medium struct {
	mu      sync.Mutex
	random  *rand.Rand
	names   map[string]*inode
	durable map[string]*inode
	links   []link    // the changes of names since their directories were synced
	shares  []float64 // of the unsynced sectors, that a power cut may keep
}

// A link gives a file a new name, takes an old one away, or both.
type link struct {
	file     *inode
	from, to string
}

func (l link) apply(names map[string]*inode) {
	if l.from != "" && names[l.from] != l.file {
		return // the change that it depends on was lost
	}
	delete(names, l.from)
	if l.to != "" {
		names[l.to] = l.file
	}
}

// New returns an empty disk. The seed decides what power cuts lose.
func New(seed uint64) *Disk {
	return &Disk{stepsLeft: -1, medium: &medium{
		random:  rand.New(rand.NewPCG(seed, 0)),
		names:   make(map[string]*inode),
		durable: make(map[string]*inode),
		shares:  []float64{0, 0.5, 0.9, 1},
	}}
}

// TearNothing makes every power cut and failed sync lose all that is unsynced in files, and not only some of it.
func (d *Disk) TearNothing() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.shares = []float64{0}
}

// Intercept sets a hook, or none, to run before every step. It may block, and if
// it returns an error the step fails. That has no effect on the disk, unless the step is
// a Sync and the error is not ErrStopped.
func (d *Disk) Intercept(hook func(op Op, name string) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hook = hook
}

// StopAfter lets so many more steps change the disk. From the next on, all fail.
func (d *Disk) StopAfter(steps int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stepsLeft = steps
}

// Kill stops d as the death of a process would, and returns the next process's
// view. What was unsynced is still there, and still unsynced.
func (d *Disk) Kill() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stopped = true
	return &Disk{medium: d.medium, stepsLeft: -1}
}

// PowerCut stops d, and returns the disk as it is when the power comes back.
func (d *Disk) PowerCut() *Disk {
	next := d.Kill()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, l := range d.links {
		if d.random.IntN(2) == 0 {
			l.apply(d.durable)
		}
	}
	d.names, d.links = maps.Clone(d.durable), nil
	for _, name := range slices.Sorted(maps.Keys(d.names)) {
		d.names[name].powerCut(d.random, d.someShare())
	}
	return next
}

func (m *medium) someShare() float64 { return m.shares[m.random.IntN(len(m.shares))] }

// FailSync does to a file, if it exists, what a sync that fails does. A hook may call it.
func (d *Disk) FailSync(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if file := d.names[filepath.Clean(name)]; file != nil && !d.stopped {
		file.failSync(d.random, d.someShare())
	}
}

// Evict drops a share of the sectors from the cache, as the system does when it needs memory. With a share
// of 1 it is what a remount does. That shows what failed syncs have left unwritten, and changes nothing else.
func (d *Disk) Evict(share float64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(d.names)) {
		d.names[name].evict(d.random, share)
	}
}

// FlipBit damages a byte of a file, durably. It panics if there is no such byte.
func (d *Disk) FlipBit(name string, offset int64, bit int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	file := d.names[filepath.Clean(name)]
	file.data[offset] ^= 1 << bit
	if offset < int64(len(file.durable)) {
		file.durable[offset] ^= 1 << bit
	}
}

// Garble damages a stretch of a file, durably: no byte of it stays as it was.
func (d *Disk) Garble(name string, offset int64, length int) {
	for i := range int64(length) {
		d.FlipBit(name, offset+i, int(i*i/3%8))
	}
}

// Bytes returns the total size of the files.
func (d *Disk) Bytes() (total int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, file := range d.names {
		total += int64(len(file.data))
	}
	return total
}

// OpenFiles returns how many files are open through d.
func (d *Disk) OpenFiles() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.openFiles
}

// step runs do under the lock, unless the hook or a stop forbids it.
func (d *Disk) step(op Op, name string, do func() error) error {
	return d.stepOrElse(op, name, do, func() {})
}

// stepOrElse is step, and runs failed under the lock if it is the hook that forbids the step.
func (d *Disk) stepOrElse(op Op, name string, do func() error, failed func()) error {
	d.mu.Lock()
	hook := d.hook
	d.mu.Unlock()
	var err error
	if hook != nil {
		err = hook(op, name)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if op != Open && op != Read && op != List && d.stepsLeft >= 0 {
		d.stopped = d.stopped || d.stepsLeft == 0
		d.stepsLeft--
	}
	switch {
	case d.stopped:
		err = ErrStopped
	case err == nil:
		err = do()
	case !errors.Is(err, ErrStopped):
		failed()
	}
	if err != nil {
		return &fs.PathError{Op: string(op), Path: name, Err: err}
	}
	return nil
}

func (d *Disk) link(l link) {
	l.apply(d.names)
	d.links = append(d.links, l)
}

// MkdirAll implements disk.FS.
func (d *Disk) MkdirAll(dir string) error { return d.step(Create, dir, func() error { return nil }) }

// Create implements disk.FS.
func (d *Disk) Create(name string) (f disk.File, err error) {
	name = filepath.Clean(name)
	err = d.step(Create, name, func() error {
		if d.names[name] == nil {
			d.link(link{file: new(inode), to: name})
		}
		d.names[name].change(change{resize: true})
		f = d.open(name)
		return nil
	})
	return f, err
}

// Open implements disk.FS.
func (d *Disk) Open(name string) (f disk.File, err error) {
	name = filepath.Clean(name)
	err = d.step(Open, name, func() error {
		if d.names[name] == nil {
			return fs.ErrNotExist
		}
		f = d.open(name)
		return nil
	})
	return f, err
}

func (d *Disk) open(name string) *file {
	d.openFiles++
	return &file{disk: d, name: name, inode: d.names[name]}
}

// Rename implements disk.FS.
func (d *Disk) Rename(from, to string) error {
	return d.unlink(Rename, filepath.Clean(from), filepath.Clean(to))
}

// Remove implements disk.FS.
func (d *Disk) Remove(name string) error { return d.unlink(Remove, filepath.Clean(name), "") }

func (d *Disk) unlink(op Op, from, to string) error {
	return d.step(op, from, func() error {
		if d.names[from] == nil {
			return fs.ErrNotExist
		}
		d.link(link{file: d.names[from], from: from, to: to})
		return nil
	})
}

// List implements disk.FS, but lists no directories.
func (d *Disk) List(dir string) (names []string, err error) {
	err = d.step(List, dir, func() error {
		for name := range d.names {
			if filepath.Dir(name) == filepath.Clean(dir) {
				names = append(names, filepath.Base(name))
			}
		}
		return nil
	})
	slices.Sort(names)
	return names, err
}

// SyncDir implements disk.FS.
func (d *Disk) SyncDir(dir string) error {
	return d.step(SyncDir, dir, func() error {
		var others []link
		for _, l := range d.links {
			if filepath.Dir(max(l.from, l.to)) == filepath.Clean(dir) {
				l.apply(d.durable)
			} else {
				others = append(others, l)
			}
		}
		d.links = others
		return nil
	})
}

// Clone returns another disk with the same files, all of them durable.
func (d *Disk) Clone() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	clone := New(d.random.Uint64())
	for name, file := range d.names {
		clone.names[name] = &inode{data: slices.Clone(file.data), durable: slices.Clone(file.data)}
	}
	clone.durable = maps.Clone(clone.names)
	return clone
}
