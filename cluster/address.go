package cluster

// Address returns the host:port at which this node calls another, or "" if it knows none.
func (p *Peers) Address(id NodeID) string { return p.mesh.Address(id) }
