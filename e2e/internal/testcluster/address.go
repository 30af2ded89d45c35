//go:build unix

package testcluster

// ReserveAddress returns a free loopback address for a server that is no node. It is the test's until that ends.
func ReserveAddress(t TB) string {
	t.Helper()
	return reservePorts(t, 1)[0]
}
