package host

import (
	"io"
	"slices"

	"github.com/hashicorp/raft"
)

// stateMachine is the FSM as raft sees it. It is how a leader learns that its commit index has moved.
// It always takes batches, since raft cannot snapshot a plain FSM right after a change of membership.
type stateMachine struct {
	raft.FSM
	group          *Group
	batching       raft.BatchingFSM        // nil if the FSM is not one
	configurations raft.ConfigurationStore // likewise
	noResults      []any
	// restoreErr is the cause of the last failed Restore, which raft.NewRaft leaves out of its own error.
	restoreErr error
}

func newStateMachine(g *Group) *stateMachine {
	m := &stateMachine{FSM: g.config.FSM, group: g}
	m.batching, _ = m.FSM.(raft.BatchingFSM)
	m.configurations, _ = m.FSM.(raft.ConfigurationStore)
	return m
}

func (m *stateMachine) ApplyBatch(entries []*raft.Log) []any {
	if l := m.group.leader.Load(); l != nil {
		l.progressed()
	}
	switch {
	case m.group.stopped(): // an entry before these may have been skipped: see store.GetLog
	case m.batching != nil:
		m.batching.ApplyBatch(entries)
	default:
		m.applyEach(entries)
	}
	// Nobody holds the futures, but raft insists on a result for each entry.
	m.noResults = slices.Grow(m.noResults, len(entries))
	return m.noResults[:len(entries)]
}

// Snapshot fails once entries may have been skipped, because raft counts those as applied.
func (m *stateMachine) Snapshot() (raft.FSMSnapshot, error) {
	if m.group.stopped() {
		return nil, ErrStopped
	}
	return m.FSM.Snapshot()
}

func (m *stateMachine) Restore(source io.ReadCloser) error {
	m.restoreErr = m.FSM.Restore(source)
	return m.restoreErr
}

func (m *stateMachine) applyEach(entries []*raft.Log) {
	for _, e := range entries {
		if e.Type == raft.LogCommand {
			m.Apply(e)
		} else if m.configurations != nil {
			m.configurations.StoreConfiguration(e.Index, raft.DecodeConfiguration(e.Data))
		}
	}
}
