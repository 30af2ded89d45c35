package host

import (
	"context"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

// An BodyElider spares a follower the bytes of a new entry that its own node sent to the leader. It must not block.
type BodyElider interface {
	// ElideBodies runs on the leader. It returns nil if the entry had best go whole.
	ElideBodies(data []byte, to mesh.NodeID) []byte
	// RestoreBodies runs on the follower. It returns the very bytes that were abridged, or nil if it cannot.
	RestoreBodies(short []byte) []byte
}

// logAbridged stands for raft.LogCommand on the wire, and never reaches raft. A type must fit a varint of one byte.
const logAbridged raft.LogType = 0x7f

// callAbridged is call for an append. If the follower cannot complete its entries, it is sent them whole.
func (g *Group) callAbridged(ctx context.Context, to ReplicaID, m *message) (reply, error) {
	if entries := g.abridge(m.entries, m.commit, to.Node); entries != nil {
		short := *m
		short.entries = entries
		if answer, err := g.call(ctx, to, &short); err != nil || !answer.wantsWhole {
			return answer, err
		}
	}
	return g.call(ctx, to, m)
}

// abridge returns nil if no entry gets shorter. A node keeps what it sent only until that is committed.
func (g *Group) abridge(entries []*raft.Log, commit uint64, to mesh.NodeID) (abridged []*raft.Log) {
	for i, e := range entries {
		if g.config.Elider == nil || e.Type != raft.LogCommand || e.Index <= commit {
			continue
		}
		if short := g.config.Elider.ElideBodies(e.Data, to); short != nil {
			if abridged == nil {
				abridged = slices.Clone(entries)
			}
			abridged[i] = &raft.Log{Index: e.Index, Term: e.Term, Type: logAbridged, Data: short}
		}
	}
	return abridged
}

// unabridge completes entries in place, and reports whether all are whole.
func (g *Group) unabridge(entries []*raft.Log) bool {
	for _, e := range entries {
		if e.Type != logAbridged {
			continue
		}
		if g.config.Elider == nil {
			return false
		}
		if e.Type, e.Data = raft.LogCommand, g.config.Elider.RestoreBodies(e.Data); e.Data == nil {
			return false
		}
	}
	return true
}
