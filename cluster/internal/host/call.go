package host

import (
	"context"
	"errors"
	"slices"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

var errInterrupted = errors.New("the link to the peer was interrupted")

// A call is a request that waits for its reply. A group has at most one append or snapshot and one
// vote for each peer, so the calls need no other bound.
type call struct {
	id      uint64
	to      ReplicaID
	kind    kind
	replies chan reply
	resend  chan struct{}
}

type reply struct {
	term, lastIndex    uint64
	success, noBackoff bool
	wantsWhole         bool // the append was elided, and raft has not seen it
}

func newCall() *call { return &call{replies: make(chan reply, 1), resend: make(chan struct{}, 1)} }

// call sends a request and waits for the reply, however long the peer or its replica is away. An
// error would make raft sleep for up to ten seconds, and then retry only at the next entry. Appends
// and votes are safe to repeat and are sent again whenever they may have been lost; a snapshot
// fails instead, since its bodies may have been lost too.
func (g *Group) call(ctx context.Context, to ReplicaID, m *message) (reply, error) {
	c := g.beginCall(to, m.kind)
	defer g.endCall(c)
	m.address, m.call = g.addressTo(to), c.id
	parts := m.encode()
	for ctx.Err() == nil {
		g.host.mesh.Send(to.Node, m.topic(), uint64(g.config.ID), parts...)
		select {
		case r := <-c.replies:
			return r, nil
		case <-c.resend:
			if m.kind == kindSnapshot {
				return reply{}, errInterrupted
			}
		case <-ctx.Done():
		}
	}
	return reply{}, ctx.Err()
}

func (g *Group) beginCall(to ReplicaID, k kind) *call {
	c := g.host.calls.Get().(*call)
	c.id, c.to, c.kind = g.host.lastCall.Add(1), to, k
	g.mu.Lock()
	defer g.mu.Unlock()
	g.calls = append(g.calls, c)
	return c
}

func (g *Group) endCall(c *call) {
	g.mu.Lock()
	g.calls = slices.DeleteFunc(g.calls, func(other *call) bool { return other == c })
	g.mu.Unlock()
	drain(c.replies)
	drain(c.resend)
	g.host.calls.Put(c)
}

// answered runs on the mesh's reader.
func (g *Group) answered(m *message) {
	if m.call == 0 {
		if l := g.leader.Load(); l != nil && m.term > l.term {
			g.inbox.put(message{kind: kindStepDown, sender: m.sender, term: m.term})
		}
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, c := range g.calls {
		if c.id == m.call && c.to == m.sender {
			offer(c.replies, reply{m.term, m.position.index, m.success, m.noBackoff, m.wantsWhole})
		}
	}
}

// returned repeats all that a node may have missed.
func (g *Group) peerReturned(node mesh.NodeID) {
	g.mu.Lock()
	for _, c := range g.calls {
		if c.to.Node == node {
			offer(c.resend, struct{}{})
		}
	}
	g.mu.Unlock()
	if l := g.leader.Load(); l != nil {
		l.repeatNotices(func(id ReplicaID) bool { return id.Node == node })
	}
}

func offer[T any](c chan<- T, v T) {
	select {
	case c <- v:
	default:
	}
}

func drain[T any](c <-chan T) {
	select {
	case <-c:
	default:
	}
}
