package alarm

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/cluster/alarm/internal/alarmpb"
	"github.com/warrenmq/warren/cluster/internal/strictpb"
	"github.com/warrenmq/warren/internal/tick"
	"github.com/warrenmq/warren/internal/work"
)

const (
	// repeatInterval is how often a node repeats its notice, which makes up for any that was lost or overtaken.
	repeatInterval = time.Second
	// expireAfter is the silence after which a member's alarms no longer count. Nothing is being written
	// to a node that is gone, and it must not block the others for good.
	expireAfter = 5 * time.Second
)

func (m *Monitor) announce() { work.Wake(m.broadcastDue) }

// broadcast tells the peers of this node's alarms, and lets those of silent peers expire.
func (m *Monitor) broadcast(ctx context.Context) {
	for {
		select {
		case <-m.broadcastDue:
		case <-time.After(tick.Until(repeatInterval)):
		case <-ctx.Done():
			return
		}
		m.recompute()
		m.tell(ctx)
	}
}

func (m *Monitor) tell(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, repeatInterval)
	defer cancel()
	node, state := m.config.Node, m.Local()
	var calls sync.WaitGroup
	for _, member := range node.Members.List() {
		if member.ID == node.ID() || !node.Peers.Peer(member.ID).Alive {
			continue
		}
		if conn, err := node.Peers.Conn(member.ID); err == nil {
			notice := &alarmpb.Notice{Node: uint64(node.ID()), Memory: state.Memory, Disk: state.Disk}
			calls.Go(func() { _, _ = alarmpb.NewAlarmsClient(conn).Tell(ctx, notice) }) // it is repeated
		}
	}
	calls.Wait()
}

type listener struct {
	alarmpb.UnimplementedAlarmsServer
	monitor *Monitor
}

// Tell implements alarmpb.AlarmsServer.
func (l listener) Tell(_ context.Context, notice *alarmpb.Notice) (*alarmpb.Receipt, error) {
	if err := strictpb.Check(notice); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	m, from := l.monitor, cluster.NodeID(notice.GetNode())
	m.mu.Lock()
	if notice.GetMemory() || notice.GetDisk() {
		m.peers[from] = notice
	} else {
		delete(m.peers, from)
	}
	m.mu.Unlock()
	m.recompute()
	return &alarmpb.Receipt{}, nil
}
