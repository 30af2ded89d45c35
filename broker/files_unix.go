//go:build unix

package broker

import (
	"math"
	"syscall"
)

// openFileLimit is the process's soft limit, which Go has raised to the hard one.
func openFileLimit() int {
	var files syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) // it fails only for an unknown resource
	return int(min(files.Cur, math.MaxInt32))
}
