package metadata

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/cluster/internal/metadatapb"
	"github.com/warrenmq/warren/cluster/internal/strictpb"
)

// memberStatesSection is the name under which the section is stored.
const memberStatesSection = "roster"

// ErrLastMember refuses to decommission the only member that stays.
var ErrLastMember = errors.New("it is the last member")

// A MemberState says what is asked of a member.
type MemberState struct {
	// Drained says that it should lead nothing and serve no client, until it is revived or restarts.
	Drained bool
	// Leaving says that it is being forgotten: it should also hold no replica and have no vote.
	Leaving bool
	// NeedsRebalancing says that it has yet to be given its share of replicas and leaders.
	NeedsRebalancing bool
	// WasAway says that it has restarted or been out of service since the leaders were last evened out.
	WasAway bool
}

// A MemberChange changes a MemberState.
type MemberChange = metadatapb.MemberCommand_Kind

// The changes.
const (
	Drain               = metadatapb.MemberCommand_DRAIN
	Decommission        = metadatapb.MemberCommand_DECOMMISSION
	Revive              = metadatapb.MemberCommand_REVIVE // undoes both
	RequestRebalancing  = metadatapb.MemberCommand_REQUEST_REBALANCING
	MarkRebalanced      = metadatapb.MemberCommand_MARK_REBALANCED
	MarkAway            = metadatapb.MemberCommand_MARK_AWAY
	MarkLeadersBalanced = metadatapb.MemberCommand_MARK_LEADERS_BALANCED
)

// A stateTable is immutable, and so are its values.
type stateTable map[mesh.NodeID]*metadatapb.MemberState

// memberStates is the section that holds what is asked of each member.
type memberStates struct {
	members func() []Member
	table   atomic.Pointer[stateTable]
}

func newMemberStates(members func() []Member) *memberStates {
	s := &memberStates{members: members}
	s.table.Store(&stateTable{})
	return s
}

// of returns nil for a node that was no member at the last command.
func (s *memberStates) of(id mesh.NodeID) *metadatapb.MemberState { return (*s.table.Load())[id] }

// Apply answers with nothing, unless it refuses.
func (s *memberStates) Apply(_ uint64, data []byte) (refusal []byte, err error) {
	command := new(metadatapb.MemberCommand)
	if err := strictpb.Unmarshal(data, command); err != nil {
		return nil, err
	}
	next, anyStays := stateTable{}, false
	for _, m := range s.members() {
		state := cmp.Or(proto.CloneOf(s.of(m.ID)), &metadatapb.MemberState{Node: uint64(m.ID)})
		if incarnation, named := command.Incarnations[uint64(m.ID)]; named {
			changeState(state, command.Kind, incarnation)
		}
		next[m.ID], anyStays = state, anyStays || !state.Leaving
	}
	if !anyStays {
		return []byte(ErrLastMember.Error()), nil
	}
	s.table.Store(&next)
	return nil, nil
}

func changeState(state *metadatapb.MemberState, change MemberChange, incarnation uint64) {
	switch change {
	case Drain:
		state.DrainedIncarnation = max(state.DrainedIncarnation, incarnation)
	case Decommission:
		state.Leaving = true
	case Revive:
		state.DrainedIncarnation, state.Leaving = 0, false
	case RequestRebalancing:
		state.NeedsRebalancing = new(true)
	case MarkRebalanced:
		state.NeedsRebalancing = new(false)
	case MarkAway:
		state.LeadersBalancedIncarnation = new(uint64(0))
	case MarkLeadersBalanced:
		state.LeadersBalancedIncarnation = new(incarnation)
	}
}

func (s *memberStates) Snapshot() func(io.Writer) error {
	table, record := *s.table.Load(), new(metadatapb.MemberStates)
	for _, id := range slices.Sorted(maps.Keys(table)) {
		record.States = append(record.States, table[id])
	}
	return func(w io.Writer) error {
		_, err := w.Write(marshal(record))
		return err
	}
}

func (s *memberStates) Restore(source io.Reader) error {
	data, err := io.ReadAll(source)
	if err != nil {
		return err
	}
	record, table := new(metadatapb.MemberStates), stateTable{}
	if err := strictpb.Unmarshal(data, record); err != nil {
		return err
	}
	for _, state := range record.States {
		table[mesh.NodeID(state.Node)] = state
	}
	s.table.Store(&table)
	return nil
}

// MemberState says what is asked of a member, as far as this node has applied.
func (g *Group) MemberState(id mesh.NodeID) MemberState {
	stored, incarnation, balancedIn := g.states.of(id), max(g.config.Mesh.Peer(id).Incarnation, 1), uint64(1)
	if stored != nil && stored.LeadersBalancedIncarnation != nil {
		balancedIn = *stored.LeadersBalancedIncarnation
	}
	state := MemberState{
		Drained:          stored.GetDrainedIncarnation() >= incarnation,
		Leaving:          stored.GetLeaving(),
		NeedsRebalancing: stored.GetNeedsRebalancing(),
		WasAway:          balancedIn < incarnation,
	}
	if (stored == nil || stored.NeedsRebalancing == nil) && g.started.Load() {
		state.NeedsRebalancing = !slices.ContainsFunc(g.founders, func(m Member) bool { return m.ID == id })
	}
	return state
}

// ChangeMembers changes the state of those of the nodes that are members.
func (g *Group) ChangeMembers(ctx context.Context, change MemberChange, nodes ...mesh.NodeID) error {
	command := &metadatapb.MemberCommand{Kind: change, Incarnations: map[uint64]uint64{}}
	for _, id := range nodes {
		command.Incarnations[uint64(id)] = max(g.config.Mesh.Peer(id).Incarnation, 1)
	}
	refusal, err := g.Propose(ctx, memberStatesSection, marshal(command))
	if len(refusal) > 0 {
		return ErrLastMember
	}
	return err
}

// Expel has the leader end the membership of a leaving node, once that has neither a vote nor a lease.
// On any other node, and after a change of leader, it must be asked for again.
func (g *Group) Expel(id mesh.NodeID) { g.post(input{from: id, expel: true}) }
