package host

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/internal/work"
)

// A call is a request that waits for its reply. A group has at most one vote for each peer, and one
// snapshot or a pipeline's appends, so the calls need no other bound.
//
// A call waits however long the peer or its replica is away. An error would make raft sleep for up to
// ten seconds, and then retry only at the next entry.
type call struct {
	id      uint64
	to      ReplicaID
	kind    kind
	replies chan reply
	// interrupted says that the request or its reply may have been lost, or that the replica has started.
	interrupted chan struct{}

	// credit is the offset up to which a snapshot's receiver has capacity, and credited says that it has grown.
	credit   atomic.Int64
	credited chan struct{}
}

// An outcome is what became of a request. Of two replies to one call, the lesser outcome counts.
type outcome uint8

const (
	outcomeServed     outcome = iota // raft has answered
	outcomeWantsWhole                // the follower cannot restore the elided bodies, and raft has not seen the append
	outcomeLost                      // the replica runs, but owes no reply to this call: send the request again
	outcomeAbsent                    // the replica does not run; its node will say when it starts
)

type reply struct {
	outcome            outcome
	term, lastIndex    uint64
	success, noBackoff bool
}

func newCall() *call {
	return &call{replies: make(chan reply, 1), interrupted: make(chan struct{}, 1), credited: make(chan struct{}, 1)}
}

// callVote asks for a vote. The request is small and safe to repeat, so it is sent again whenever it
// may have been lost.
func (g *Group) callVote(ctx context.Context, to ReplicaID, m *message) (reply, error) {
	c := g.beginCall(to, m)
	defer g.endCall(c)
	for ctx.Err() == nil {
		g.send(to, m)
		select {
		case r := <-c.replies:
			return r, nil
		case <-c.interrupted:
		case <-ctx.Done():
		}
	}
	return reply{}, ctx.Err()
}

// callAppend sends an append, and sends it again each time that it is known to be lost.
func (g *Group) callAppend(ctx context.Context, f *follower, m *message, u *unsent) (reply, error) {
	for {
		r, err := g.sendAppend(ctx, f, m, u)
		if err != nil || r.outcome != outcomeLost {
			return r, err
		}
	}
}

// sendAppend sends one copy of an append, within the peer's budget. If the replica is absent, it waits for its start.
func (g *Group) sendAppend(ctx context.Context, f *follower, m *message, u *unsent) (reply, error) {
	m.address = g.addressTo(f.id)
	grant, err := f.budget.acquire(ctx, m, u)
	if err != nil {
		return reply{}, err
	}
	if ok, err := u.resume(m.entries); !ok {
		grant.release()
		// At a refusal raft steps back, finds the entry gone, and sends a snapshot.
		return reply{term: m.term, lastIndex: m.position.index, noBackoff: true}, err
	}
	sent := g.beginAppend(f, m, grant)
	defer sent.end()
	if !sent.queued {
		u.wait(u.entries)
	}
	for {
		r, err := sent.await(ctx)
		if err != nil || r.outcome != outcomeAbsent {
			return r, err
		}
		u.wait(u.entries)
	}
}

// A sentAppend is one copy of an append. It holds its grant for as long as it may be on the link.
type sentAppend struct {
	group    *Group
	follower *follower
	message  *message
	call     *call
	grant    grant
	queued   bool // the link has taken it
}

func (g *Group) beginAppend(f *follower, m *message, grant grant) *sentAppend {
	s := &sentAppend{group: g, follower: f, message: m, call: g.beginCall(f.id, m), grant: grant}
	if s.queued = g.send(f.id, m); !s.queued {
		s.grant.release()
	}
	return s
}

// await returns the next reply. An interruption does not show that the copy has left the link's queue, so it is
// followed by a probe and not by a second copy.
func (s *sentAppend) await(ctx context.Context) (reply, error) {
	for {
		select {
		case r := <-s.call.replies:
			s.grant.release()
			return r, nil
		case <-s.call.interrupted:
			s.probe()
		case <-ctx.Done():
			s.group.host.abandon(s.follower.id.Node, s.follower.budget, s.message, s.grant)
			return reply{}, ctx.Err()
		}
	}
}

func (s *sentAppend) probe() { s.group.host.probe(s.follower.id.Node, s.message.address, s.call.id) }

func (s *sentAppend) end() { s.group.endCall(s.call) }

// probe asks what became of a call. It follows the request through the link and the replica's inbox, so
// its answer, outcomeLost or outcomeAbsent, comes after the request's own reply if there is to be one.
func (h *Host) probe(node mesh.NodeID, a address, call uint64) {
	h.send(node, &message{kind: kindProbe, address: a, call: call})
}

// answer replies to a request, on the topic that it came by.
func (h *Host) answer(request *message, r reply) {
	m := message{
		kind: kindReply, address: request.reversed(), call: request.call, outcome: r.outcome,
		term: r.term, position: position{index: r.lastIndex}, success: r.success, noBackoff: r.noBackoff,
	}
	h.mesh.Send(request.sender.Node, request.topic(), uint64(m.group), m.encode()...)
}

// decline answers a request that will not be served, if its sender holds a budget or a snapshot for it.
func (h *Host) decline(request *message, why outcome) {
	if request.kind == kindAppend || request.kind == kindSnapshot || request.kind == kindProbe {
		h.answer(request, reply{outcome: why})
	}
}

// beginCall gives a request a new number, so that no reply to an earlier copy matches it.
func (g *Group) beginCall(to ReplicaID, request *message) *call {
	c := g.host.calls.Get().(*call)
	c.id, c.to, c.kind = g.host.lastCall.Add(1), to, request.kind
	request.call = c.id
	g.mu.Lock()
	defer g.mu.Unlock()
	g.calls = append(g.calls, c)
	return c
}

func (g *Group) endCall(c *call) {
	g.mu.Lock()
	g.calls = slices.DeleteFunc(g.calls, func(other *call) bool { return other == c })
	g.mu.Unlock()
	tryReceive(c.replies)
	tryReceive(c.interrupted)
	tryReceive(c.credited)
	c.credit.Store(0)
	g.host.calls.Put(c)
}

// answered takes a reply or a credit. It runs on the mesh's reader.
func (g *Group) answered(m *message) {
	if m.call == 0 { // the reply to a notice
		if l := g.leader.Load(); l != nil && m.term > l.term {
			g.inbox.put(message{kind: kindStepDown, sender: m.sender, term: m.term})
		}
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.IndexFunc(g.calls, func(c *call) bool { return c.id == m.call && c.to == m.sender })
	if i < 0 {
		return
	}
	c := g.calls[i]
	if m.kind == kindCredit {
		c.credit.Store(max(c.credit.Load(), m.offset))
		work.Wake(c.credited)
		return
	}
	r := reply{m.outcome, m.term, m.position.index, m.success, m.noBackoff}
	if earlier, ok := tryReceive(c.replies); ok && earlier.outcome <= r.outcome {
		r = earlier
	}
	c.replies <- r // it is empty: only this sends, under mu
}

// peerReturned follows a new link to a node, or the start of its replica. It may have missed anything.
func (g *Group) peerReturned(node mesh.NodeID) {
	g.mu.Lock()
	for _, c := range g.calls {
		if c.to.Node == node {
			work.Wake(c.interrupted)
		}
	}
	g.mu.Unlock()
	if l := g.leader.Load(); l != nil {
		l.repeatNotices(func(id ReplicaID) bool { return id.Node == node })
	}
}

func tryReceive[T any](c <-chan T) (value T, ok bool) {
	select {
	case value = <-c:
		return value, true
	default:
		return value, false
	}
}
