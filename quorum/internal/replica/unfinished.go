package replica

import (
	"slices"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

// Unfinished is the work that a queue needs other queues for. Its leader's node does that as any client would.
type Unfinished struct {
	Abandoned []entry.Prepare
	Due       []machine.OpenID // of a coordinator
	Prepared  bool             // it has messages under IDs
}

// Unfinished lists up to limit IDs that are due. It reports false if the queue has no such work, now or later,
// or this replica does not lead it.
func (r *Replica) Unfinished(limit int) (u Unfinished, ok bool) {
	now := r.host.Now().UnixMicro()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.leading() != nil || !r.queue.HasUnfinished() {
		return u, false
	}
	u.Abandoned, u.Prepared = slices.Collect(r.queue.Abandoned()), r.queue.HasGroups()
	for open, due := range r.queue.OpenIDs() {
		if due > now || len(u.Due) == limit {
			break
		}
		u.Due = append(u.Due, open)
	}
	return u, true
}

// Groups lists the groups of prepared messages whose latest came after one entry and up to another.
func (r *Replica) Groups(after, through uint64) (groups []machine.Group) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for g := range r.queue.Groups() {
		if index := g.Last.Index(); after < index && index <= through {
			groups = append(groups, g)
		}
	}
	return groups
}

// Prepared reads a message that was published with x-prepare. It reports false if that cannot be done now.
func (r *Reader) Prepared(id entry.ID) (message.Message, bool) {
	m, err := r.message(id)
	return m, err == nil && m.Annotations != nil && m.Annotations.Prepared != nil
}
