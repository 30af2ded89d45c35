//go:build unix

package testcluster

import (
	"os"
	"path/filepath"
)

// Link makes links to the binary in a folder, under other programs' names.
func Link(t TB, dir string, names ...string) {
	t.Helper()
	path, err := binary()
	must(t, err)
	for _, name := range names {
		must(t, os.Symlink(path, filepath.Join(dir, name)))
	}
}
