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

	"github.com/warrenmq/warren/cluster/internal/host"
	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/cluster/internal/metadatapb"
)

const rosterSection = "roster"

// ErrLastMember refuses to dismiss the only member that stays.
var ErrLastMember = errors.New("it is the last member")

// A MemberState says what is asked of a member.
type MemberState struct {
	// Drained says that it should lead nothing and serve no client, until it is revived or restarts.
	Drained bool
	// Leaving says that it is being forgotten: it should also hold no replica and have no vote.
	Leaving bool
	// NeedsRebalancing says that it has yet to be given its share of replicas and leaders.
	NeedsRebalancing bool
}

// An MemberChange changes a member's Duty.
type MemberChange = metadatapb.Order_Kind

// The orders.
const (
	Drain              = metadatapb.Order_DRAIN
	Decommission       = metadatapb.Order_DISMISS
	Revive             = metadatapb.Order_REVIVE // undoes both
	RequestRebalancing = metadatapb.Order_OWE
	MarkRebalanced     = metadatapb.Order_REPAY
)

// marks are immutable.
type marks map[mesh.NodeID]*metadatapb.Mark

// The roster is the section that holds the members' duties.
type roster struct {
	members func() []Member
	marks   atomic.Pointer[marks]
}

func newRoster(members func() []Member) *roster {
	r := &roster{members: members}
	r.marks.Store(&marks{})
	return r
}

func (r *roster) mark(id mesh.NodeID) *metadatapb.Mark { return (*r.marks.Load())[id] }

// Apply answers with nothing, unless it refuses.
func (r *roster) Apply(_ uint64, command []byte) (refusal []byte, err error) {
	order := new(metadatapb.Order)
	if err := proto.Unmarshal(command, order); err != nil {
		return nil, err
	}
	next, anyStays := marks{}, false
	for _, m := range r.members() {
		mark := cmp.Or(proto.CloneOf(r.mark(m.ID)), &metadatapb.Mark{Node: uint64(m.ID)})
		switch run, meant := order.Runs[uint64(m.ID)]; {
		case !meant:
		case order.Kind == Drain:
			mark.DrainedRun = max(mark.DrainedRun, run)
		case order.Kind == Decommission:
			mark.Leaving = true
		case order.Kind == Revive:
			mark.DrainedRun, mark.Leaving = 0, false
		default:
			mark.Owed = new(order.Kind == RequestRebalancing)
		}
		next[m.ID], anyStays = mark, anyStays || !mark.Leaving
	}
	if !anyStays {
		return []byte(ErrLastMember.Error()), nil
	}
	r.marks.Store(&next)
	return nil, nil
}

func (r *roster) Snapshot() func(io.Writer) error {
	all, record := *r.marks.Load(), new(metadatapb.Roster)
	for _, id := range slices.Sorted(maps.Keys(all)) {
		record.Marks = append(record.Marks, all[id])
	}
	return func(w io.Writer) error {
		_, err := w.Write(marshal(record))
		return err
	}
}

func (r *roster) Restore(source io.Reader) error {
	data, err := io.ReadAll(source)
	record, all := new(metadatapb.Roster), marks{}
	if err := errors.Join(err, proto.Unmarshal(data, record)); err != nil {
		return err
	}
	for _, mark := range record.Marks {
		all[mesh.NodeID(mark.Node)] = mark
	}
	r.marks.Store(&all)
	return nil
}

// layout splits members into the replicas that vote and those that only learn.
func (r *roster) layout(members []Member) (voters, learners []host.ReplicaID) {
	for _, m := range members {
		if len(voters) < maxVoters && !r.mark(m.ID).GetLeaving() {
			voters = append(voters, m.replica())
		} else {
			learners = append(learners, m.replica())
		}
	}
	return voters, learners
}

// MemberState says what is asked of a member, as far as this node has applied.
func (g *Group) MemberState(id mesh.NodeID) MemberState {
	mark := g.roster.mark(id)
	d := MemberState{Leaving: mark.GetLeaving(), NeedsRebalancing: mark.GetOwed()}
	d.Drained = mark.GetDrainedRun() >= max(g.config.Mesh.Peer(id).Incarnation, 1)
	if (mark == nil || mark.Owed == nil) && g.started.Load() {
		d.NeedsRebalancing = !slices.ContainsFunc(g.founders, func(m Member) bool { return m.ID == id })
	}
	return d
}

// ChangeMembers changes the duty of those of the nodes that are members.
func (g *Group) ChangeMembers(ctx context.Context, kind MemberChange, nodes ...mesh.NodeID) error {
	order := &metadatapb.Order{Kind: kind, Runs: map[uint64]uint64{}}
	for _, id := range nodes {
		order.Runs[uint64(id)] = max(g.config.Mesh.Peer(id).Incarnation, 1)
	}
	refusal, err := g.Propose(ctx, rosterSection, marshal(order))
	if len(refusal) > 0 {
		return ErrLastMember
	}
	return err
}

// Expel has the leader end the membership of a leaving node, once that has neither a vote nor a lease.
// On any other node, and after a change of leader, it must be asked for again.
func (g *Group) Expel(id mesh.NodeID) { g.post(input{from: id, expel: true}) }
