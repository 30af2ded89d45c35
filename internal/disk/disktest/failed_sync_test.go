package disktest

import (
	"errors"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/internal/disk"
)

// afterFailedSync returns the next process's view of a file that holds "old" on the device and "new" in the cache.
func afterFailedSync(t *testing.T) (*Disk, disk.File) {
	t.Helper()
	d := New(1)
	d.TearNothing()
	written := disk.ReplaceFile(d, "f", []byte("old"))
	file, err := d.Open("f")
	if err := errors.Join(written, err); err != nil {
		t.Fatal(err)
	}
	_, _ = file.WriteAt([]byte("new"), 0)
	d.Intercept(func(Op, string) error { return syscall.EIO })
	if file.Sync() == nil {
		t.Fatal("the sync has not failed")
	}
	d = d.Kill()
	file, err = d.Open("f")
	if err != nil {
		t.Fatal(err)
	}
	return d, file
}

func wantContent(t *testing.T, d *Disk, want string) {
	t.Helper()
	if got, err := disk.ReadFile(d, "f"); string(got) != want || err != nil {
		t.Fatalf("the file holds %q, %v; want %q", got, err, want)
	}
}

func TestAFailedSyncLeavesWritesThatNoLaterSyncCovers(t *testing.T) {
	for name, loseCache := range map[string]func(*Disk) *Disk{
		"power cut": (*Disk).PowerCut,
		"remount":   func(d *Disk) *Disk { d.Evict(1); return d },
	} {
		t.Run(name, func(t *testing.T) {
			d, file := afterFailedSync(t)
			if err := file.Sync(); err != nil {
				t.Fatal(err)
			}
			wantContent(t, d, "new")
			wantContent(t, loseCache(d), "old")

			d, file = afterFailedSync(t)
			if err := errors.Join(disk.Rewrite(file, 0, 100), file.Sync()); err != nil {
				t.Fatal(err)
			}
			wantContent(t, loseCache(d), "new")
		})
	}
}

// The identity, the feature level and the metadata's snapshot are written this way.
func TestReplaceFileNeverShowsWhatAFailedSyncLeft(t *testing.T) {
	d := New(1)
	d.TearNothing()
	if err := disk.ReplaceFile(d, "f", []byte("old")); err != nil {
		t.Fatal(err)
	}
	d.Intercept(func(op Op, _ string) error {
		if op == Sync {
			return syscall.EIO
		}
		return nil
	})
	if disk.ReplaceFile(d, "f", []byte("new")) == nil {
		t.Fatal("the sync has not failed")
	}
	d = d.Kill()
	wantContent(t, d, "old")
	if err := disk.ReplaceFile(d, "f", []byte("new")); err != nil {
		t.Fatal(err)
	}
	wantContent(t, d.PowerCut(), "new")
}
