//go:build !unix

package broker

import "math"

// openFileLimit is as good as none, since the system has none.
func openFileLimit() int { return math.MaxInt32 }
