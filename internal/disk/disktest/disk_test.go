package disktest_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/disk/disktest"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func write(f disk.File, text string, offset int64) error {
	_, err := f.WriteAt([]byte(text), offset)
	return err
}

func content(t *testing.T, d disk.FS, name string) string {
	t.Helper()
	f, err := d.Open(name)
	check(t, err)
	size, err := f.Size()
	check(t, err)
	b, err := io.ReadAll(io.NewSectionReader(f, 0, size+1))
	check(t, err, f.Close())
	return string(b)
}

func TestBehavesLikeTheRealDisk(t *testing.T) {
	for name, d := range map[string]disk.FS{"real": disk.OS, "test": disktest.New(1)} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "x", "y")
			a, b := filepath.Join(dir, "a"), filepath.Join(dir, "b")
			check(t, d.MkdirAll(dir), d.MkdirAll(dir))
			f, err := d.Create(a)
			check(t, err)
			check(t, write(f, "hello", 1), f.Truncate(4), f.Allocate(6), f.Allocate(2), f.Sync(), f.Close())
			check(t, d.Rename(a, b), d.SyncDir(dir))
			if got := content(t, d, b); got != "\x00hel\x00\x00" {
				t.Errorf("content %q", got)
			}
			if names, err := d.List(dir); err != nil || !slices.Equal(names, []string{"b"}) {
				t.Errorf("names %q, %v", names, err)
			}
			check(t, d.Remove(b))
			if _, err := d.Open(b); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("opening a removed file: %v", err)
			}
		})
	}
}

func TestPowerCutSparesOnlyWhatIsSynced(t *testing.T) {
	unsynced := strings.Repeat("x", 2000)
	seen := make(map[string]bool)
	for seed := range uint64(100) {
		d := disktest.New(seed)
		f, err := d.Create("d/a")
		check(t, err)
		check(t, write(f, "safe", 0), f.Sync(), d.SyncDir("d"), write(f, unsynced, 4), d.Rename("d/a", "d/b"))
		d = d.Kill()
		if content(t, d, "d/b") != "safe"+unsynced {
			t.Fatal("a killed process lost a write")
		}
		if err := f.Sync(); !errors.Is(err, disktest.ErrStopped) {
			t.Fatalf("a dead process synced: %v", err)
		}
		d = d.PowerCut()
		names, err := d.List("d")
		check(t, err)
		rest, ok := strings.CutPrefix(content(t, d, "d/"+names[0]), "safe")
		if !ok || len(names) != 1 {
			t.Fatalf("seed %d: synced data is lost; the files are %q", seed, names)
		}
		seen[names[0]] = true
		seen["lost"] = seen["lost"] || rest == ""
		seen["kept"] = seen["kept"] || rest == unsynced
		seen["hole"] = seen["hole"] || bytes.Contains([]byte(rest), []byte("\x00x"))
	}
	for _, outcome := range []string{"a", "b", "lost", "kept", "hole"} {
		if !seen[outcome] {
			t.Errorf("no power cut gave the outcome %q", outcome)
		}
	}
}
