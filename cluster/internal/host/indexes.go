package host

// Indexes say how far a replica has come in its group's log. They are read one after another, not at one moment.
type Indexes struct {
	Applied  uint64 // handed to the FSM
	Commit   uint64 // as far as this replica knows
	Last     uint64
	Snapshot uint64 // 0 if there is none
}

// Indexes never waits for raft's main goroutine.
func (g *Group) Indexes() Indexes {
	applied := g.raft.AppliedIndex()
	// After a start or an installed snapshot, raft's commit index trails the snapshot until a leader is heard.
	commit := max(applied, g.raft.CommitIndex())
	return Indexes{Applied: applied, Commit: commit, Last: g.raft.LastIndex(), Snapshot: g.store.snapshotAt().index}
}
