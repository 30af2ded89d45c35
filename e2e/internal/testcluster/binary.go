//go:build unix

// Package testcluster runs the real warren binary for tests: it builds it, and
// starts, kills, freezes, wipes and restarts nodes on loopback.
//
// No process outlives its test. A race report, a panic or an exit that nobody
// asked for fails the test, and a failed test's logs are kept.
package testcluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
)

// TB is the part of testing.TB that this package uses.
type TB interface {
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
}

func must(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// binary builds warren on first use and returns its path. Main sets it.
var binary func() (string, error)

// Main wraps the body of TestMain, and returns its exit status.
func Main(run func() int) int {
	dir, err := os.MkdirTemp("", "warren-binary-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(dir)
	binary = sync.OnceValues(func() (string, error) { return build(dir) })
	return run()
}

// Race reports whether the tests have the race detector, and so the nodes too.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// build compiles warren into a folder.
func build(dir string, flags ...string) (string, error) {
	path := filepath.Join(dir, "warren")
	flags = append(flags, fmt.Sprintf("-race=%t", Race()), "-buildvcs=false", "-o", path)
	cmd := exec.Command("go", slices.Concat([]string{"build"}, flags, []string{"github.com/warrenmq/warren/cmd/warren"})...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building warren: %w\n%s", err, output)
	}
	return path, nil
}
