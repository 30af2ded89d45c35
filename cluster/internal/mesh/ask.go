package mesh

import (
	"context"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/warrenmq/warren/cluster/internal/meshpb"
)

// An Asker asks nodes for their status, again and again, without a TLS handshake each time.
type Asker struct {
	mesh *Mesh

	mu   sync.Mutex
	idle map[string]*grpc.ClientConn // by address
}

// NewAsker returns an Asker, which must be closed.
func (m *Mesh) NewAsker() *Asker { return &Asker{mesh: m, idle: make(map[string]*grpc.ClientConn)} }

// Ask asks whichever node listens at an address. It is safe to call concurrently.
func (a *Asker) Ask(ctx context.Context, address string) (*meshpb.NodeStatus, error) {
	conn, err := a.take(address)
	if err != nil {
		return nil, err
	}
	answer, err := ask(ctx, conn, protocolVersion)
	if status.Code(err) == codeIncompatible {
		a.keep(address, conn)
		a.mesh.reportProtocol(ctx, 0, address)
		return nil, ErrOtherProtocol
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	a.keep(address, conn)
	return answer, nil
}

func ask(ctx context.Context, conn *grpc.ClientConn, version uint32) (*meshpb.NodeStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return meshpb.NewMeshClient(conn).Ask(ctx, &meshpb.StatusRequest{Version: version})
}

// take returns the idle connection to an address, or a new one.
func (a *Asker) take(address string) (*grpc.ClientConn, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if conn := a.idle[address]; conn != nil {
		delete(a.idle, address)
		return conn, nil
	}
	return a.mesh.connect(address)
}

// keep makes a connection the idle one of its address.
func (a *Asker) keep(address string, conn *grpc.ClientConn) {
	a.mu.Lock()
	previous := a.idle[address]
	a.idle[address] = conn
	a.mu.Unlock()
	if previous != nil {
		_ = previous.Close()
	}
}

// Close closes the connections, once no Ask runs.
func (a *Asker) Close() {
	for _, conn := range a.idle {
		_ = conn.Close()
	}
}
