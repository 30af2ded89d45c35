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
	m.mu.Lock()
	node, notice := m.config.Node, m.notice()
	m.mu.Unlock()
	var calls sync.WaitGroup
	for _, member := range node.Members.List() {
		if member.ID == node.ID() || !node.Peers.Peer(member.ID).Alive {
			continue
		}
		if conn, err := node.Peers.Conn(member.ID); err == nil {
			calls.Go(func() { _, _ = alarmpb.NewAlarmsClient(conn).Tell(ctx, notice) }) // it is repeated
		}
	}
	calls.Wait()
}

// notice is what this node has to say. It needs m.mu.
func (m *Monitor) notice() *alarmpb.Notice {
	return &alarmpb.Notice{
		Node: uint64(m.config.Node.ID()), Memory: m.local.Memory, Disk: m.local.Disk,
		HeaviestInMemory: encodeQueues(m.heaviestHere[Memory]), HeaviestOnDisk: encodeQueues(m.heaviestHere[Disk]),
	}
}

func encodeQueues(queues []Queue) (encoded []*alarmpb.Queue) {
	for _, q := range queues {
		encoded = append(encoded, &alarmpb.Queue{Vhost: []byte(q.Vhost), Name: []byte(q.Name), Messages: q.Messages, Bytes: q.Bytes})
	}
	return encoded
}

func decodeQueues(encoded []*alarmpb.Queue) (queues []Queue) {
	for _, q := range encoded {
		queues = append(queues, Queue{Vhost: string(q.GetVhost()), Name: string(q.GetName()), Messages: q.GetMessages(), Bytes: q.GetBytes()})
	}
	return queues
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
