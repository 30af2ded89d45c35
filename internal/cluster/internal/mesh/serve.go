package mesh

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/internal/cluster/internal/meshpb"
)

const (
	protocolVersion = 1
	helloHeader     = "warren-hello-bin"

	// The refusals that waiting does not mend.
	codeIncompatible = codes.FailedPrecondition
	codeReplaced     = codes.PermissionDenied
)

func (m *Mesh) newServer() *grpc.Server {
	server := grpc.NewServer(
		grpc.Creds(m.credentials),
		grpc.ForceServerCodecV2(newCodec()),
		grpc.StaticStreamWindowSize(streamWindowBytes),
		grpc.StaticConnWindowSize(connWindowBytes),
		grpc.WriteBufferSize(socketBufferBytes),
		grpc.ReadBufferSize(0), // the socket has one
		grpc.ConnectionTimeout(dialTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 15 * time.Second, Timeout: 15 * time.Second}),
		grpc.WaitForHandlers(true),
		grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
			if info.FullMethod != meshpb.Mesh_Ask_FullMethodName {
				if _, err := m.admit(ctx); err != nil {
					return nil, err
				}
			}
			return handler(ctx, request)
		}),
		grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			if _, err := m.admit(stream.Context()); err != nil {
				return err
			}
			return handler(service, stream)
		}),
	)
	meshpb.RegisterMeshServer(server, service{mesh: m})
	return server
}

func checkVersion(version uint32) error {
	if version != protocolVersion {
		return status.Errorf(codeIncompatible, "peer protocol version %d is unknown: this node speaks version %d", version, protocolVersion)
	}
	return nil
}

// admit checks the handshake of a call.
func (m *Mesh) admit(ctx context.Context) (*meshpb.Hello, error) {
	hello := new(meshpb.Hello)
	values := metadata.ValueFromIncomingContext(ctx, helloHeader)
	if len(values) != 1 || proto.Unmarshal([]byte(values[0]), hello) != nil {
		return nil, status.Error(codes.InvalidArgument, "the call has no handshake")
	}
	if err := checkVersion(hello.Version); err != nil {
		return nil, err
	}
	switch from, cluster := NodeID(hello.Node), m.cluster.Load(); {
	case NodeID(hello.Target) != m.config.Self:
		return nil, status.Errorf(codes.NotFound, "this is node %v, not %v", m.config.Self, NodeID(hello.Target))
	case cluster == 0:
		return nil, status.Error(codes.Unavailable, "this node has no cluster yet")
	case m.isBanned(from): // first, since a survivor bans the members of the cluster that it has left
		return nil, status.Errorf(codeReplaced, "node %v has been replaced", from)
	case hello.Cluster != cluster:
		return nil, status.Errorf(codeIncompatible, "it belongs to cluster %016x, not %016x", cluster, hello.Cluster)
	case hello.Run < m.Peer(from).Run:
		return nil, status.Errorf(codeIncompatible, "it has seen a later run of node %v than %d: is the data folder an old copy?", from, hello.Run)
	}
	return hello, nil
}

type service struct {
	meshpb.UnimplementedMeshServer
	mesh *Mesh
}

func (s service) Ask(_ context.Context, question *meshpb.Question) (*meshpb.Standing, error) {
	if err := checkVersion(question.Version); err != nil {
		return nil, err
	}
	return s.mesh.config.Standing(), nil
}

func (s service) Link(stream meshpb.Mesh_LinkServer) error {
	m := s.mesh
	hello, err := m.admit(stream.Context())
	if err != nil {
		return err
	}
	p := m.locate(NodeID(hello.Node), hello.Run, hello.Address)
	if p == nil {
		return status.Errorf(codes.Unavailable, "node %v is not taken as a peer", NodeID(hello.Node))
	}
	p.sawRun(hello.Run)
	in := &inbound{peer: p, inlet: &p.in[control], run: hello.Run}
	if hello.Bulk {
		in.inlet = &p.in[bulk]
	}
	in.takeOver()
	for c := range p.out {
		if p.out[c].box.Load() == nil {
			signal(p.out[c].redial)
		}
	}

	err = m.receive(stream, in)
	in.ifCurrent(func() { m.suspect(p) })
	return err
}

// An inbound is a stream from a peer. Only the newest of its class, from the
// peer's latest run, delivers: nothing sent earlier arrives after something sent later.
type inbound struct {
	peer  *peer
	inlet *inlet
	run   uint64
}

func (in *inbound) takeOver() {
	in.inlet.mu.Lock()
	defer in.inlet.mu.Unlock()
	in.inlet.current = in
}

func (in *inbound) ifCurrent(f func()) bool {
	in.inlet.mu.Lock()
	defer in.inlet.mu.Unlock()
	current := in.inlet.current == in && in.run == in.peer.run.Load() && in.peer.ctx.Err() == nil
	if current {
		f()
	}
	return current
}

func (m *Mesh) receive(stream meshpb.Mesh_LinkServer, in *inbound) error {
	receipt := &meshpb.Receipt{Run: m.config.Run}
	if err := stream.Send(receipt); err != nil {
		return err
	}
	receipted := m.awake.Load()
	var frame frameReader
	for fresh := true; ; fresh = false {
		if err := stream.RecvMsg(&frame); err != nil {
			return err
		}
		if !in.ifCurrent(func() { m.deliver(in.peer, frame.messages, fresh) }) {
			return status.Error(codes.Aborted, "the stream is superseded")
		}
		clear(frame.messages)
		frame.messages = frame.messages[:0]

		if now := m.awake.Load(); time.Duration(now-receipted) >= receiptInterval {
			receipted = now
			if err := stream.Send(receipt); err != nil {
				return err
			}
		}
	}
}

func (m *Mesh) deliver(p *peer, messages []received, fresh bool) {
	p.heard.Store(m.awake.Load())
	if fresh || !p.alive.Load() {
		m.linked(p)
	}
	for _, message := range messages {
		if message.topic == topicPing {
			m.pinged(p, message.data)
		} else if handle := m.handlers[message.topic]; handle != nil {
			handle(p.id, message.data)
		}
	}
}
