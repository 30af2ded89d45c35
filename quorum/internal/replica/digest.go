package replica

import (
	"crypto/sha256"

	"github.com/warrenmq/warren/quorum/internal/machine"
)

// Digest sums up this replica's whole state, leader or not. It costs as much as a snapshot.
func (r *Replica) Digest() ([sha256.Size]byte, machine.Stats) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return sha256.Sum256(r.queue.Snapshot()), r.queue.Stats()
}
