//go:build !unix

package broker

// defaultMaxConnections is no limit, since the system has none on open files.
func defaultMaxConnections() int { return 0 }
