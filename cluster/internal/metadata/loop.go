package metadata

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/cluster/internal/host"
	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/cluster/internal/metadatapb"
	"github.com/warrenmq/warren/cluster/internal/strictpb"
	"github.com/warrenmq/warren/internal/tick"
	"github.com/warrenmq/warren/internal/work"
)

const (
	// maxInbox bounds the messages that wait for the loop. Any of them may be
	// dropped: requests and proposals are repeated, and requests draw new notices.
	maxInbox = 1 << 16
	// renewalsPerResend sets how long a proposal waits before it is sent again for no known reason.
	renewalsPerResend = 10
	retryInterval     = 200 * time.Millisecond
)

// An input is a message from a node, a request to expel that node or, with neither, the news that it is linked again.
type input struct {
	from    mesh.NodeID
	message *metadatapb.Message
	expel   bool
}

func (g *Group) post(in input) {
	if g.inbox.Len() < maxInbox {
		g.inbox.Put(in)
	}
	g.wakeLoop()
}

func (g *Group) wakeLoop() { work.Wake(g.wake) }

// receive drops a message that holds anything unknown. A proposal would carry that into the log.
func (g *Group) receive(from mesh.NodeID, data []byte) {
	message := new(metadatapb.Message)
	if err := strictpb.Unmarshal(data, message); err != nil {
		g.config.Mesh.ReportDropped(from, err)
		return
	}
	g.post(input{from: from, message: message})
}

func (g *Group) send(to mesh.NodeID, message *metadatapb.Message) {
	if to == g.self {
		g.post(input{from: to, message: message})
	} else {
		g.config.Mesh.Send(to, mesh.TopicLease, 0, marshal(message))
	}
}

func marshal(m proto.Message) []byte {
	data, err := proto.Marshal(m)
	if err != nil {
		panic(err) // only a name that is not UTF-8 fails, and Config is checked for that
	}
	return data
}

// loop runs this node's leaseHolder and, while it leads, its leader. No timer is on the path of a change.
func (g *Group) loop() {
	holder := &leaseHolder{Group: g}
	var l *leader
	renewals := time.NewTimer(tick.Until(renewInterval))
	defer renewals.Stop()
	var leaseEnds <-chan time.Time
	for ticks := 0; ; {
		select {
		case <-g.wake:
		case <-leaseEnds:
		case <-renewals.C:
			renewals.Reset(tick.Until(renewInterval))
			holder.renew()
			ticks++
			if ticks%renewalsPerResend == 0 {
				g.proposals.rewindIfStuck()
			}
		case <-g.ctx.Done():
			return
		}
		l = g.followRaft(l)
		g.dispatchAll(holder, l)
		holder.act()
		leaseEnds = nil
		if l != nil {
			// The holder has just posted this node's own proposals, which belong in the next entry too.
			g.dispatchAll(holder, l)
			if next := l.act(); next != 0 {
				leaseEnds = time.After(next - g.now())
			}
		}
	}
}

// followRaft returns the leader for the present term, or nil if this node does not lead.
func (g *Group) followRaft(l *leader) *leader {
	status, at := g.replica.Status(), g.machine.position.Load()
	leading := status.Leading && at.term <= status.Term
	if l != nil && (!leading || l.leases.term != status.Term) {
		l.stopReconfiguring()
		l = nil
	}
	if leading {
		if l == nil {
			l = g.lead(status.Term)
		}
		l.observe(at)
	}
	g.leading.Store(l != nil && l.at != nil)
	return l
}

func (g *Group) dispatchAll(holder *leaseHolder, l *leader) {
	for _, in := range g.inbox.Take() {
		dispatch(in, holder, l)
	}
}

func dispatch(in input, holder *leaseHolder, l *leader) {
	if in.expel {
		if l != nil {
			l.expelling[in.from] = true
		}
		return
	}
	switch kind := in.message.GetKind().(type) {
	case nil:
		holder.relink(in.from)
		if l != nil {
			delete(l.sent, in.from)
		}
	case *metadatapb.Message_Notice:
		holder.handleNotice(in.from, kind.Notice)
	case *metadatapb.Message_Refusal:
		holder.refused(kind.Refusal)
	case *metadatapb.Message_Report:
		if l != nil {
			l.handleReport(in.from, kind.Report)
		}
	case *metadatapb.Message_Proposal:
		if l != nil {
			l.enqueue(kind.Proposal)
		}
	}
}

func (m Member) replica() host.ReplicaID { return host.ReplicaID{Node: m.ID, Number: 1 + m.rebuilt} }

// reconfigure changes Raft's membership to the given one, and retries until that is done or it is stopped.
func (g *Group) reconfigure(voters, learners []host.ReplicaID) (stop func()) {
	ctx, cancel := context.WithCancel(g.ctx)
	g.tasks.Go(func() {
		g.reconfiguring.Lock()
		defer g.reconfiguring.Unlock()
		for ctx.Err() == nil && g.replica.Reconfigure(ctx, voters, learners) != nil {
			pause(ctx, retryInterval)
		}
	})
	return cancel
}

func (g *Group) takeSnapshots() {
	for {
		select {
		case <-g.snapshotDue:
		case <-g.ctx.Done():
			return
		}
		if !g.machine.growth.due() {
			continue
		}
		if err := g.replica.Snapshot(); err != nil {
			g.config.Logger.Debug("no metadata snapshot was taken", "error", err)
			pause(g.ctx, retryInterval)
		}
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
