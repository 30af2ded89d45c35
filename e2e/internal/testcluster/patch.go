//go:build unix

package testcluster

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A Patch replaces the one place in a source file that holds Old. File is its path from the module's root.
type Patch struct{ File, Old, New string }

// BuildPatched builds warren with patched copies laid over its sources, which stay as they are. So a test can
// run a broken broker, or a later release, with no code for that in the shipped binary.
func BuildPatched(t TB, patches ...Patch) (binary string) {
	t.Helper()
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	must(t, err)
	sources := map[string]string{}
	for _, p := range patches {
		path := filepath.Join(strings.TrimSpace(string(root)), p.File)
		if sources[path] == "" {
			text, err := os.ReadFile(path)
			must(t, err)
			sources[path] = string(text)
		}
		if strings.Count(sources[path], p.Old) != 1 {
			t.Fatalf("%s has changed: a test needs it to hold %q once", p.File, p.Old)
		}
		sources[path] = strings.Replace(sources[path], p.Old, p.New, 1)
	}

	dir, err := os.MkdirTemp("", "warren-patched-")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	copies := map[string]string{}
	for path, text := range sources {
		copies[path] = filepath.Join(dir, fmt.Sprint(len(copies), ".go"))
		must(t, os.WriteFile(copies[path], []byte(text), 0o600))
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{copies})
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "overlay.json"), overlay, 0o600))
	binary, err = build(dir, "-overlay", filepath.Join(dir, "overlay.json"))
	must(t, err)
	return binary
}
