package mesh

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/cluster/internal/meshpb"
)

const (
	helloHeader = "warren-hello-bin"

	// Static windows turn off gRPC's bandwidth probing, which answers every burst with a ping.
	streamWindowBytes = 8 << 20
	connWindowBytes   = 32 << 20

	// probeAfter is the silence after which a caller pings: a firewall may drop this connection and leave the links.
	// gRPC allows no less.
	probeAfter = 10 * time.Second
)

func (m *Mesh) newServer() *grpc.Server {
	server := grpc.NewServer(
		grpc.Creds(demultiplexer{credentials.NewTLS(m.config.Keys.forLinks()), func(l *link) { m.tasks.Go(func() { m.serve(l) }) }}),
		grpc.StaticStreamWindowSize(streamWindowBytes),
		grpc.StaticConnWindowSize(connWindowBytes),
		grpc.ConnectionTimeout(dialTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 15 * time.Second, Timeout: 15 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: probeAfter / 2, PermitWithoutStream: true}),
		grpc.WaitForHandlers(true),
		grpc.ForceServerCodecV2(protoCodec{}),
		grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
			if info.FullMethod != meshpb.Mesh_Ask_FullMethodName {
				if err := m.admitCall(ctx); err != nil {
					return nil, err
				}
			}
			return handler(ctx, request)
		}),
		grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			if err := m.admitCall(stream.Context()); err != nil {
				return err
			}
			return handler(service, stream)
		}),
	)
	meshpb.RegisterMeshServer(server, service{mesh: m})
	return server
}

func helloOf(call context.Context) (*meshpb.Hello, error) {
	hello := new(meshpb.Hello)
	values := metadata.ValueFromIncomingContext(call, helloHeader)
	if len(values) != 1 || proto.Unmarshal([]byte(values[0]), hello) != nil {
		return nil, status.Error(codes.InvalidArgument, "the call has no handshake")
	}
	return hello, nil
}

func (m *Mesh) admitCall(call context.Context) error {
	hello, err := helloOf(call)
	if err != nil {
		return err
	}
	return m.admit(hello)
}

// Caller returns the node that has made a call to a registered service.
func Caller(call context.Context) NodeID {
	hello, _ := helloOf(call) // it was checked before the service saw the call
	return NodeID(hello.GetNode())
}

type service struct {
	meshpb.UnimplementedMeshServer
	mesh *Mesh
}

func (s service) Ask(_ context.Context, request *meshpb.StatusRequest) (*meshpb.NodeStatus, error) {
	if err := checkVersion(request.Version); err != nil {
		return nil, err
	}
	return s.mesh.config.Status(), nil
}

// connect returns a connection that dials on first use. Each bulk link has a new
// one, so gRPC's own resolving plays no part.
func (m *Mesh) connect(address string) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(credentials.NewTLS(m.config.Keys.tls)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: minRedialDelay, Multiplier: 2, MaxDelay: maxRedialDelay},
			MinConnectTimeout: dialTimeout,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: probeAfter, Timeout: resetAfter, PermitWithoutStream: true}),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(protoCodec{})),
		grpc.WithNoProxy(),
		grpc.WithDisableRetry(),
		grpc.WithIdleTimeout(0),
		grpc.WithStaticStreamWindowSize(streamWindowBytes),
		grpc.WithStaticConnWindowSize(connWindowBytes),
	)
}

// Conn returns a connection for calls and transfers, apart from the links.
// It follows the peer through restarts; calls fail with Unavailable meanwhile.
func (m *Mesh) Conn(id NodeID) (grpc.ClientConnInterface, error) {
	p := m.peer(id)
	if p == nil {
		return nil, fmt.Errorf("no address is known for node %v", id)
	}
	return peerConn{m, p}, nil
}

type peerConn struct {
	mesh *Mesh
	peer *peer
}

func (c peerConn) prepare(ctx context.Context) (context.Context, *grpc.ClientConn, error) {
	box := c.peer.out[bulk].box.Load()
	if box == nil {
		return nil, nil, status.Errorf(codes.Unavailable, "node %v is out of reach", c.peer.id)
	}
	hello, err := proto.Marshal(c.mesh.hello(c.peer.id))
	return metadata.AppendToOutgoingContext(ctx, helloHeader, string(hello)), box.calls, err
}

func (c peerConn) Invoke(ctx context.Context, method string, args, reply any, options ...grpc.CallOption) error {
	ctx, conn, err := c.prepare(ctx)
	if err != nil {
		return err
	}
	return conn.Invoke(ctx, method, args, reply, options...)
}

func (c peerConn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	ctx, conn, err := c.prepare(ctx)
	if err != nil {
		return nil, err
	}
	return conn.NewStream(ctx, desc, method, options...)
}
