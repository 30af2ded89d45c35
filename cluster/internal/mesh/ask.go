package mesh

import (
	"context"
	"sync"

	"google.golang.org/grpc"

	"github.com/warrenmq/warren/cluster/internal/meshpb"
)

// An Asker asks nodes where they stand, again and again, without a handshake each time.
type Asker struct {
	mesh *Mesh

	mu   sync.Mutex
	idle map[string]*grpc.ClientConn // by address
}

// NewAsker returns an Asker, which must be closed.
func (m *Mesh) NewAsker() *Asker { return &Asker{mesh: m, idle: make(map[string]*grpc.ClientConn)} }

// Ask asks whichever node listens at an address. It is safe to call concurrently.
func (a *Asker) Ask(ctx context.Context, address string) (standing *meshpb.Standing, err error) {
	conn := a.swap(address, nil)
	if conn == nil {
		if conn, err = a.mesh.connect(address); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if standing, err = meshpb.NewMeshClient(conn).Ask(ctx, &meshpb.Question{Version: protocolVersion}); err == nil {
		conn = a.swap(address, conn)
	}
	if conn != nil {
		_ = conn.Close()
	}
	return standing, err
}

func (a *Asker) swap(address string, conn *grpc.ClientConn) *grpc.ClientConn {
	a.mu.Lock()
	defer a.mu.Unlock()
	previous := a.idle[address]
	if a.idle[address] = conn; conn == nil {
		delete(a.idle, address)
	}
	return previous
}

// Close closes the connections, once no Ask runs.
func (a *Asker) Close() {
	for _, conn := range a.idle {
		_ = conn.Close()
	}
}
