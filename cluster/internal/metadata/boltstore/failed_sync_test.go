package boltstore

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/disk/disktest"
)

// A commit ends with the sync of a meta page. If that fails, the next process finds the commit in the cache,
// and reuses the pages that it freed, to which the meta page on the device still refers.
func TestACommitWhoseLastSyncFailedIsWrittenAgainAtTheStart(t *testing.T) {
	s := usedStore(t, disk.OS)
	dir, path := s.config.Dir, s.path(databaseFile)
	before, err := os.ReadFile(path)
	check(t, err)
	markBefore, err := os.ReadFile(filepath.Join(dir, markFile))
	check(t, err, s.StoreLogs(entries(45, 45, 2)), s.Close())
	after, err := os.ReadFile(path)
	check(t, err)

	// The device gets all of the commit but its meta page, and the mark is not raised.
	onDevice := append(before[:2*pageBytes:2*pageBytes], after[2*pageBytes:]...)
	check(t, os.WriteFile(path, onDevice, 0o600), os.WriteFile(filepath.Join(dir, markFile), markBefore, 0o600))
	d := newShadowDisk(t, dir, 1)
	d.simulated.TearNothing()
	cached, err := d.simulated.Open(path)
	check(t, err)
	_, err = cached.WriteAt(after[:2*pageBytes], 0)
	check(t, err, os.WriteFile(path, after, 0o600))
	d.simulated.FailSync(path)

	// The power fails in the first commit of the next process, between its data pages and its meta page.
	var atPowerCut []byte
	d.simulated.Intercept(func(op disktest.Op, _ string) error {
		if written, _ := os.ReadFile(path); op == disktest.Write && atPowerCut == nil && !bytes.Equal(written, after) {
			d.simulated.Evict(1)
			device, err := disk.ReadFile(d.simulated, path)
			check(t, err)
			atPowerCut = append(device[:2*pageBytes], written[2*pageBytes:]...)
		}
		return nil
	})
	check(t, open(t, memberConfig(dir, d)).Close())
	if !bytes.HasPrefix(atPowerCut, after[:2*pageBytes]) { // Bolt can loop on such a file until the memory is used up
		t.Fatal("Bolt has reused pages while the device had an older meta page")
	}
	check(t, os.WriteFile(path, atPowerCut, 0o600), os.WriteFile(filepath.Join(dir, markFile), markBefore, 0o600))

	want := usedView
	want.entries = append(entries(11, 40, 1), entries(41, 45, 2)...)
	wantView(t, open(t, memberConfig(dir, disk.OS)), want)
}
