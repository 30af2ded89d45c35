package host

import (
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
	if m.batching != nil {
		m.batching.ApplyBatch(entries)
	} else {
		m.applyEach(entries)
	}
	// Nobody holds the futures, but raft insists on a result for each entry.
	m.noResults = slices.Grow(m.noResults, len(entries))
	return m.noResults[:len(entries)]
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
