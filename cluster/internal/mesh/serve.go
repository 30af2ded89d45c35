package mesh

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warrenmq/warren/cluster/internal/meshpb"
	"github.com/warrenmq/warren/internal/work"
)

var errSuperseded = errors.New("the link is superseded")

// serve reads a link that another node has dialled, until it ends.
func (m *Mesh) serve(l *link) {
	defer l.close()
	defer context.AfterFunc(m.ctx, l.close)()
	hello := new(meshpb.Hello)
	timeout := time.AfterFunc(dialTimeout, l.close)
	err := l.receive(hello)
	timeout.Stop()
	if err != nil {
		return
	}
	p, err := m.accept(hello)
	if err != nil {
		_ = l.send(m.receipt(err)) // the caller dials again if it does not get this
		if hello.Version != protocolVersion {
			m.reportProtocol(m.ctx, NodeID(hello.Node), hello.Address)
		}
		return
	}
	defer context.AfterFunc(p.ctx, l.close)()

	in := &inbound{link: l, peer: p, inlet: &p.in[control], incarnation: hello.Incarnation}
	if hello.Bulk {
		in.inlet = &p.in[bulk]
	}
	in.heard.Store(m.awake.Load())
	in.takeOver()
	defer in.inlet.current.CompareAndSwap(in, nil)
	for c := range p.out {
		if p.out[c].box.Load() == nil {
			work.Wake(p.out[c].redial)
		}
	}
	err = m.receive(in)
	m.log.Debug("a peer's link ended", "peer", p.id, "bulk", hello.Bulk, "cause", err)
	in.ifCurrent(func() { m.suspect(p) })
}

func (m *Mesh) accept(hello *meshpb.Hello) (*peer, error) {
	if err := m.admit(hello); err != nil {
		return nil, err
	}
	p := m.locate(NodeID(hello.Node), hello.Incarnation, hello.Address)
	if p == nil {
		return nil, status.Errorf(codes.Unavailable, "node %v is not taken as a peer", NodeID(hello.Node))
	}
	p.sawHandshake(hello.Incarnation, LevelOf(hello.Level))
	return p, nil
}

// An inbound is a link from a peer. Only the newest of its class, from the
// peer's latest incarnation, delivers: nothing sent earlier arrives after something sent later.
type inbound struct {
	*link
	peer        *peer
	inlet       *inlet
	incarnation uint64
	heard       atomic.Int64 // awake time of the last record
}

// takeOver also closes the link before, whose far end may have vanished without a word.
func (in *inbound) takeOver() {
	in.inlet.mu.Lock()
	defer in.inlet.mu.Unlock()
	if before := in.inlet.current.Swap(in); before != nil {
		before.close()
	}
}

func (in *inbound) ifCurrent(f func()) bool {
	in.inlet.mu.Lock()
	defer in.inlet.mu.Unlock()
	current := in.inlet.current.Load() == in && in.incarnation == in.peer.incarnation.Load() && in.peer.ctx.Err() == nil
	if current {
		f()
	}
	return current
}

func (m *Mesh) receive(in *inbound) error {
	receipt := m.receipt(nil)
	if err := in.send(receipt); err != nil {
		return err
	}
	receipted := m.awake.Load()
	records := recordReader{in: in.in}
	for fresh := true; ; fresh = false {
		message, err := records.next()
		if err != nil {
			return err
		}
		if !in.ifCurrent(func() { m.deliver(in.peer, message, fresh) }) {
			return errSuperseded
		}
		now := m.awake.Load()
		in.heard.Store(now)
		if time.Duration(now-receipted) >= receiptInterval {
			receipted = now
			if err := in.send(receipt); err != nil {
				return err
			}
		}
	}
}

func (m *Mesh) deliver(p *peer, message received, fresh bool) {
	p.heard.Store(m.awake.Load())
	if fresh || !p.alive.Load() {
		m.linked(p)
	}
	switch handle := m.handlers[message.topic]; {
	case message.data == nil: // a chunk, with more to come
	case message.topic == topicPing:
		m.pinged(p, message.data)
	case handle != nil:
		handle(p.id, message.data)
	}
}
