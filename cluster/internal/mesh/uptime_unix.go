//go:build linux || darwin

package mesh

import (
	"time"

	"golang.org/x/sys/unix"
)

// uptime reads a clock that is never set and, unlike Go's monotonic one, goes on while the machine is suspended.
func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(uptimeClock, &now) // it fails only for an unknown clock
	return time.Duration(now.Nano())
}
