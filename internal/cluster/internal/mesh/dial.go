package mesh

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/internal/cluster/internal/meshpb"
)

const (
	minRedialDelay = 20 * time.Millisecond
	maxRedialDelay = time.Second
	dialTimeout    = 5 * time.Second
)

var (
	errMoved     = errors.New("the peer has restarted or moved")
	errNoReceipt = errors.New("the peer does not answer")
)

// connect returns a connection that dials on first use. The mesh makes a new
// one for each attempt, so gRPC's own resolving and back-off play no part.
func (m *Mesh) connect(address string) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(m.credentials),
		grpc.WithNoProxy(),
		grpc.WithDisableRetry(),
		grpc.WithIdleTimeout(0),
		grpc.WithStaticStreamWindowSize(streamWindowBytes),
		grpc.WithStaticConnWindowSize(connWindowBytes),
		grpc.WithWriteBufferSize(socketBufferBytes),
		grpc.WithReadBufferSize(0), // the socket has one
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(newCodec())),
	)
}

// greet adds the handshake to a call's context.
func (m *Mesh) greet(ctx context.Context, target NodeID, c class) (context.Context, error) {
	hello, err := proto.Marshal(&meshpb.Hello{
		Version: protocolVersion,
		Cluster: m.cluster.Load(),
		Node:    uint64(m.config.Self),
		Run:     m.config.Run,
		Target:  uint64(target),
		Address: m.config.Address,
		Bulk:    c == bulk,
	})
	return metadata.AppendToOutgoingContext(ctx, helloHeader, string(hello)), err
}

// keepLinked keeps one stream to a peer open, for as long as it is a peer.
func (m *Mesh) keepLinked(p *peer, c class) {
	select {
	case <-m.clustered:
	case <-p.ctx.Done():
		return
	}
	var refusal string
	for delay := minRedialDelay; ; delay = min(2*delay, maxRedialDelay) {
		linked, err := m.link(p, c)
		if p.ctx.Err() != nil {
			return
		}
		switch s := status.Convert(err); {
		case linked:
			delay, refusal = minRedialDelay, ""
			m.log.Debug("link ended", "peer", p.id, "bulk", c == bulk, "cause", err)
		case s.Code() == codeReplaced:
			m.config.Replaced()
		case s.Code() == codeIncompatible && c == control && s.Message() != refusal:
			refusal = s.Message()
			m.log.Warn("a node refuses to link with this one", "peer", p.id, "reason", refusal)
		}
		select {
		case <-time.After(delay):
		case <-p.out[c].redial:
		case <-p.ctx.Done():
			return
		}
	}
}

// link opens a stream and writes to it until it ends.
func (m *Mesh) link(p *peer, c class) (linked bool, err error) {
	ctx, reset := context.WithCancelCause(p.ctx)
	defer reset(nil)
	conn, err := m.connect(p.beginAttempt(c, reset))
	if err != nil {
		return false, err
	}
	// Closing can wait seconds for a frozen peer, and the next attempt must not.
	defer m.tasks.Go(func() { _ = conn.Close() })

	timeout := time.AfterFunc(dialTimeout, func() { reset(errNoReceipt) })
	stream, run, err := m.open(ctx, conn, p.id, c)
	timeout.Stop()
	if err != nil {
		return false, err
	}

	box := &outbox{conn: conn, run: run, reset: reset, wake: make(chan struct{}, 1)}
	box.receipted.Store(m.awake.Load())
	p.sawRun(run)
	// The far end reports the link on the first frame, so not before Send works
	// here. Otherwise an answer to what it resends could be lost unannounced.
	box.put(flowKey{topic: topicKeepalive}, nil)
	p.out[c].box.Store(box)
	m.linked(p)

	broken := make(chan bool)
	go func() { broken <- m.readReceipts(ctx, stream, box) }()
	_ = box.drain(ctx, stream) // a failed send ends the stream, and its reader learns why
	p.out[c].box.Store(nil)
	if <-broken && p.run.Load() == run {
		m.suspect(p)
	}
	return true, context.Cause(ctx)
}

func (m *Mesh) open(ctx context.Context, conn *grpc.ClientConn, target NodeID, c class) (stream grpc.ClientStream, run uint64, err error) {
	if ctx, err = m.greet(ctx, target, c); err != nil {
		return nil, 0, err
	}
	link, err := meshpb.NewMeshClient(conn).Link(ctx)
	if err != nil {
		return nil, 0, err
	}
	receipt, err := link.Recv()
	return link, receipt.GetRun(), err
}

// readReceipts returns when the stream ends, and says whether it broke or this end reset it.
func (m *Mesh) readReceipts(ctx context.Context, stream grpc.ClientStream, box *outbox) (broken bool) {
	for {
		if err := stream.RecvMsg(new(meshpb.Receipt)); err != nil {
			broken = ctx.Err() == nil
			box.reset(err)
			return broken
		}
		box.receipted.Store(m.awake.Load())
	}
}

// Conn returns a connection for unary calls and transfers, apart from the pings.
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
	ctx, err := c.mesh.greet(ctx, c.peer.id, bulk)
	return ctx, box.conn, err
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
