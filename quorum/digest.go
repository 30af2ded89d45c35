package quorum

import (
	"encoding/hex"

	"github.com/warrenmq/warren/router"
)

// A Digest is one replica's own account of its queue. Replicas that have applied the same entries have
// the same State.
type Digest struct {
	ID       router.QueueID `json:"id"`
	Vhost    string         `json:"vhost"`
	Queue    string         `json:"queue"`
	Replicas int            `json:"replicas"` // how many the queue's record lists, leaving ones included
	Leading  bool           `json:"leading"`
	CaughtUp bool           `json:"caught_up"` // and a voter
	Ready    uint64         `json:"ready"`
	Unacked  uint64         `json:"unacked"`
	State    string         `json:"state"`
}

// Digests describes this node's durable replicas. Each queue pauses while its state is read.
func (r *Reports) Digests() []Digest {
	digests := []Digest{}
	for _, id := range r.replicas.Queues() {
		d := r.replicas.Durable(id)
		if d == nil {
			continue
		}
		sum, stats := d.Digest()
		digest := Digest{ID: id, Leading: d.Term() != 0, Ready: stats.Ready, Unacked: stats.Unacked, State: hex.EncodeToString(sum[:])}
		if q := r.router.View().QueueByID(id); q != nil {
			digest.Vhost, digest.Queue, digest.Replicas = q.Vhost, q.Name, len(q.Replicas)+len(q.Leaving)
		}
		if group := d.Group(); group != nil {
			digest.CaughtUp = group.CaughtUp()
		}
		digests = append(digests, digest)
	}
	return digests
}
