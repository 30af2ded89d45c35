//go:build !linux && !darwin

package mesh

import "time"

var processStart = time.Now()

// uptime reads Go's monotonic clock, for want of one that is known to go on while the machine is suspended.
func uptime() time.Duration { return time.Since(processStart) }
