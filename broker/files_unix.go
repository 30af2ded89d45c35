//go:build unix

package broker

import (
	"math"
	"syscall"
)

// defaultMaxConnections leaves half of the file descriptors to the log and the peers: a node that
// cannot open its next segment has to stop.
func defaultMaxConnections() int {
	var files syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) // it fails only for an unknown resource
	return int(min(files.Cur/2, math.MaxInt32))
}
