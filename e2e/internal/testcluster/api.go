//go:build unix

package testcluster

// APIURL is the node's management API, with guest's login.
func (n *Node) APIURL() string { return "http://guest:guest@" + n.HTTPAddr }
