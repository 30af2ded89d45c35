//go:build !race

// These tests make Bolt read out of bounds. The race detector turns on pointer checks that end the
// process at such a read, where any other build gets a panic or bytes that fail their checksum.

package boltstore

import (
	"bytes"
	"encoding/binary"
	"os"
	"testing"

	"github.com/warrenmq/warren/internal/disk"
)

func TestNoDamagedByteChangesWhatIsRead(t *testing.T) {
	s := usedStore(t, disk.OS)
	check(t, s.StoreLogs(entries(45, 47, 3)), s.Close())
	want := s.content.Load()
	data, err := os.ReadFile(s.files.path(databaseFile))
	check(t, err)
	file, err := os.OpenFile(s.files.path(databaseFile), os.O_WRONLY, 0)
	check(t, err)
	defer file.Close()
	f := files{dir: s.config.Dir, disk: disk.NewReserve(cachedDisk{disk.OS}, s.config.Dir)}
	lost, undone := 0, 0
	for offset := range len(bytes.TrimRight(data, "\x00")) {
		if offset%pageBytes > 100 && offset%23 != 0 { // the start of a page decides the most
			continue
		}
		_, err := file.WriteAt([]byte{data[offset] ^ 1<<(offset%7)}, int64(offset))
		check(t, err)
		switch got, corrected, err := f.read(want.sequence); {
		case isDamage(err):
			lost++
		case err != nil || got.last() != want.last() || !got.equal(withoutEntriesBefore(want, got.first())):
			t.Fatalf("a flip at %d: read something else: %v", offset, err)
		case corrected:
			undone++
		}
		_, err = file.WriteAt(data[offset:][:1], int64(offset))
		check(t, err)
	}
	if lost == 0 || undone == 0 {
		t.Errorf("%d flips were beyond parity, and %d within", lost, undone)
	}
}

// Each eight bytes near the start of each page are in turn given that page's number. Some are the
// children of a branch.
func TestAPageThatIsItsOwnChildIsDamage(t *testing.T) {
	s := usedStore(t, disk.OS)
	check(t, s.Close())
	data, err := os.ReadFile(s.files.path(databaseFile))
	check(t, err)
	found := map[string]bool{}
	for page := 2; page < len(data)/pageBytes; page++ {
		for offset := 16; offset < 96; offset += 8 {
			looped := bytes.Clone(data)
			binary.NativeEndian.PutUint64(looped[page*pageBytes+offset:], uint64(page))
			if err := s.files.checkTree(looped); isDamage(err) {
				found[err.Error()] = true
			} else {
				check(t, err)
			}
		}
	}
	if !found["the pages of raft.db form a cycle"] || !found["the keys of raft.db are out of order"] {
		t.Errorf("found only %v", found)
	}
}

// withoutEntriesBefore drops only entries that the snapshot stands for, whose loss does no harm.
func withoutEntriesBefore(c *content, index uint64) *content {
	shorter := *c
	shorter.keep(min(index, c.snapshotIndex()+1), c.last()+1)
	return &shorter
}

// A cachedDisk spares thousands of reads their way to the device.
type cachedDisk struct{ disk.FS }

type cachedFile struct{ disk.File }

func (d cachedDisk) Open(name string) (disk.File, error) {
	file, err := d.FS.Open(name)
	return cachedFile{file}, err
}

func (cachedFile) Uncache() {}
