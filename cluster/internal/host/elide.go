package host

import (
	"context"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

// A BodyElider spares a follower the bytes of a new entry that its own node sent to the leader. It must not block.
type BodyElider interface {
	// ElideBodies runs on the leader. It returns nil if the entry should be sent whole.
	ElideBodies(data []byte, to mesh.NodeID) []byte
	// RestoreBodies runs on the follower. It returns exactly the entry that ElideBodies was given, or nil if it cannot.
	RestoreBodies(short []byte) []byte
}

// logElided stands for raft.LogCommand on the wire, and never reaches raft. A type must fit a varint of one byte.
const logElided raft.LogType = 0x7f

// callElided is callAppend with bodies left out where that is possible. If the follower cannot restore
// them, it is sent the entries whole.
func (g *Group) callElided(ctx context.Context, f *follower, m *message, u *unsent) (reply, error) {
	if entries := g.elideBodies(m.entries, m.commit, f.id.Node); entries != nil {
		short := *m
		short.entries = entries
		if answer, err := g.callAppend(ctx, f, &short, u); err != nil || answer.outcome != outcomeWantsWhole {
			return answer, err
		}
	}
	return g.callAppend(ctx, f, m, u)
}

// elideBodies returns nil if no entry gets shorter. A node keeps what it sent only until that is committed.
func (g *Group) elideBodies(entries []*raft.Log, commit uint64, to mesh.NodeID) (elided []*raft.Log) {
	for i, e := range entries {
		if g.config.Elider == nil || e.Type != raft.LogCommand || e.Index <= commit || len(e.Data) == 0 {
			continue
		}
		if short := g.config.Elider.ElideBodies(e.Data, to); short != nil {
			if elided == nil {
				elided = slices.Clone(entries)
			}
			elided[i] = &raft.Log{Index: e.Index, Term: e.Term, Type: logElided, Data: short}
		}
	}
	return elided
}

// restoreBodies completes entries in place, and reports whether all are whole.
func (g *Group) restoreBodies(entries []*raft.Log) bool {
	for _, e := range entries {
		if e.Type != logElided {
			continue
		}
		if g.config.Elider == nil {
			return false
		}
		e.Type, e.Data = raft.LogCommand, g.config.Elider.RestoreBodies(e.Data)
		if e.Data == nil {
			return false
		}
	}
	return true
}
