//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// namespaceVariable is set for the copy of this program that runs in the namespace.
	namespaceVariable = "CHAOS_IN_NAMESPACE"
	roomyDisk         = "size=4g"
)

// enterNamespace runs this program again where any user may mount a tmpfs, and exits as that does. It
// returns nil in that copy.
func enterNamespace() error {
	if os.Getenv(namespaceVariable) != "" {
		return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	}
	runtime.LockOSThread() // Pdeathsig watches this thread
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdout, os.Stderr, append(os.Environ(), namespaceVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		return err
	}
	os.Exit(cmd.ProcessState.ExitCode())
	return nil
}

func (n *node) disk() string { return filepath.Dir(n.DataDir) }

// mountDisk gives a node a disk of its own, which can be filled.
func (r *round) mountDisk(n *node) {
	r.must(os.Mkdir(n.disk(), 0o700))
	r.must(unix.Mount("chaos", n.disk(), "tmpfs", 0, roomyDisk))
	r.Cleanup(func() {
		if len(r.violations) > 0 {
			_ = os.Remove(filepath.Join(n.DataDir, "control.sock")) // a killed node leaves it, and it cannot be copied
			r.must(os.CopyFS(n.disk()+".copy", os.DirFS(n.disk())))
		}
		r.must(unix.Unmount(n.disk(), unix.MNT_DETACH))
	})
}

// fillDisk shrinks the node's disk to what is on it. The node may stop, but must be able to start there.
func (r *round) fillDisk(n *node, random *rand.Rand) (undo func()) {
	n.Await("it is healthy", n.Healthy) // so that it has had room to make its folder
	r.await("the disk shrinks", func() error {
		var stat unix.Statfs_t
		if err := unix.Statfs(n.disk(), &stat); err != nil {
			return err
		}
		return unix.Mount("", n.disk(), "", unix.MS_REMOUNT, fmt.Sprint("nr_blocks=", stat.Blocks-stat.Bfree))
	})
	if random.IntN(2) == 0 {
		time.Sleep(upTo(random, time.Second))
		n.end()
		r.launch(n)
		n.Await("it starts on a full disk", func() error { _, err := n.Replicas(); return err })
	}
	return func() {
		r.must(unix.Mount("", n.disk(), "", unix.MS_REMOUNT, roomyDisk))
		// A node that has just failed a write may still be on its way out, so none is taken to have survived.
		n.end()
		r.launch(n)
	}
}

// failWrites makes every write fail that reaches past the start of a file. The node's own log still has room.
func (r *round) failWrites(n *node) {
	limit := uint64(len(n.Stderr()) + 8<<10)
	r.must(unix.Prlimit(n.Pid(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: limit, Max: limit}, nil))
}

// flipBits flips a few bits in the files of a node that is down.
func (r *round) flipBits(n *node, random *rand.Rand) {
	// No peer can tell a node who it is, so one of the two copies of its identity must stay whole.
	spared := []string{"identity.json", "identity.copy.json"}[r.seed/2%2]
	var paths []string
	r.must(filepath.WalkDir(n.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && entry.Name() != spared {
			paths = append(paths, path)
		}
		return err
	}))
	for flips, tries := 1+random.IntN(3), 0; flips > 0 && tries < 100; tries++ {
		path := paths[random.IntN(len(paths))]
		offset, err := flipBit(path, random)
		if !errors.Is(err, errBlank) {
			r.must(err)
			r.Logf("    flipped a bit of %s at %d", path, offset)
			flips--
		}
	}
}

var errBlank = errors.New("the file holds next to nothing")

// flipBit picks a byte that is not zero, since files are made long before they are filled.
func flipBit(path string, random *rand.Rand) (offset int64, err error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	pick := func() int64 { return random.Int64N(info.Size()) }
	if filepath.Base(path) == "raft.db" && info.Size() > 0 {
		data, err := os.ReadFile(path)
		if err != nil {
			return 0, err
		}
		offsets := checksummedOffsets(data)
		pick = func() int64 { return int64(offsets[random.IntN(len(offsets))]) }
	}
	b := []byte{0}
	for tries := min(info.Size(), 1000); tries > 0; tries-- {
		offset = pick()
		if _, err := file.ReadAt(b, offset); err != nil {
			return 0, err
		}
		if b[0] != 0 {
			b[0] ^= 1 << random.IntN(8)
			_, err = file.WriteAt(b, offset)
			return offset, err
		}
	}
	return 0, errBlank
}

// checksummedOffsets returns places in a raft.db that lie in its two meta pages, in an entry or in the
// stable record. Damage to the rest, which is Bolt's tree and its list of free pages, can make Bolt loop
// until the machine's memory is used up. The node's check at its start finds any of these flips that matters.
func checksummedOffsets(data []byte) (offsets []int) {
	const pageBytes, metaBytes = 4096, 80
	// So many bytes from each of these names of fields on belong to the same record.
	const recordBytes = 24
	for start := range data {
		length := 0
		switch rest := data[start:]; {
		case start == 0 || start == pageBytes:
			length = metaBytes
		case bytes.HasPrefix(rest, []byte("Extensions")) || bytes.HasPrefix(rest, []byte("Revision")):
			length = recordBytes
		}
		for offset := start; offset < min(start+length, len(data)); offset++ {
			offsets = append(offsets, offset)
		}
	}
	return offsets
}
