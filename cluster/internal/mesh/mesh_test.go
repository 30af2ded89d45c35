package mesh

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/cluster/internal/meshpb"
	"github.com/warrenmq/warren/internal/work"
)

func TestMessagesOfEverySizeArrive(t *testing.T) {
	t.Parallel()
	a, b := newMesh(t, 1), newMesh(t, 2)
	got := make(chan []byte, 1)
	for _, topic := range []Topic{TopicVote, TopicReply} {
		b.Handle(topic, func(from NodeID, data []byte) { got <- append(data, from.String()...) })
	}
	join(t, a, b)
	for _, topic := range []Topic{TopicVote, TopicReply} {
		for _, size := range []int{0, 1, 100_000, maxWholeBytes, 9 << 20} {
			body := bytes.Repeat([]byte("0123456"), size/7+1)[:size]
			if !a.Send(2, topic, 1, []byte("head"), nil, body) {
				t.Fatal("Send fails")
			}
			if !bytes.Equal(<-got, fmt.Appendf(nil, "head%s%v", body, a.Self())) {
				t.Errorf("a body of %d bytes is damaged", size)
			}
		}
	}
	if a.Send(1, TopicReply, 0) || a.Send(3, TopicReply, 0) {
		t.Error("Send succeeds to itself or to an outsider")
	}
}

// The receiver asks for what it lacks only when it is told of a link, as Warren's senders resend.
func TestEveryLossIsAnnouncedAndNothingOvertakes(t *testing.T) {
	t.Parallel()
	var network proxy
	a, b := newMesh(t, 1), newMesh(t, 2, network.before(t))
	var sent, last atomic.Uint64
	b.Handle(TopicReply, func(_ NodeID, data []byte) {
		n := binary.BigEndian.Uint64(data)
		previous := last.Swap(n)
		if previous >= n {
			t.Errorf("message %d arrives after a later one", n)
		}
	})
	asked := make(chan struct{}, 1)
	a.Handle(TopicVote, func(NodeID, []byte) { work.Wake(asked) })
	b.Watch(func(event PeerEvent) { b.Send(1, TopicVote, 0) })
	join(t, a, b)

	send := func() { a.Send(2, TopicReply, 0, binary.BigEndian.AppendUint64(nil, sent.Add(1))) }
	for range 20 {
		for i := range 1000 {
			send()
			if i == 500 {
				network.cut()
			}
		}
		eventually(t, "the last message arrives", func() bool {
			select {
			case <-asked:
				send()
			default:
			}
			return last.Load() == sent.Load()
		})
	}
}

func TestSilentPeerIsSuspectedUntilHeard(t *testing.T) {
	t.Parallel()
	var network proxy
	a, b := newMesh(t, 1), newMesh(t, 2, network.before(t))
	join(t, a, b)
	network.flowing.Lock()
	eventually(t, "b suspects a", func() bool { return !b.Peer(1).Alive && b.suspected.Load() > 0 })
	if silent := b.Peer(1).Silent; silent < suspectAfter {
		t.Errorf("a is suspected after %v", silent)
	}
	// The sender learns it too, though it hears b all along.
	eventually(t, "a resets its links", func() bool { return !a.Send(2, TopicReply, 0) })
	linked := b.linked.Load()
	network.flowing.Unlock()
	eventually(t, "they are linked", func() bool { return b.Peer(1).Alive && b.linked.Load() > linked && a.Send(2, TopicReply, 0) })
}

func TestBacklogResetsTheLink(t *testing.T) {
	t.Parallel()
	var network proxy
	a, b := newMesh(t, 1), newMesh(t, 2, network.before(t))
	join(t, a, b)
	network.flowing.Lock()
	const inSockets = 16 << 20
	body, accepted := make([]byte, 1<<20), 0
	for ; a.Send(2, TopicRaft, 0, body); accepted += len(body) {
		if accepted > maxQueuedBytes+inSockets {
			t.Fatal("the queue has no bound")
		}
	}
	network.flowing.Unlock()
	eventually(t, "the link is back", func() bool { return a.Send(2, TopicRaft, 0) })
}

func TestRestartedPeerIsFoundAtItsNewAddress(t *testing.T) {
	t.Parallel()
	a, b := newMesh(t, 1), newMesh(t, 2)
	join(t, a, b)
	b.Close()
	eventually(t, "a suspects b", func() bool { return !a.Peer(2).Alive })

	again := newMesh(t, 2, func(c *Config) { c.Incarnation = 2 })
	again.RegisterService(&grpc_health_v1.Health_ServiceDesc, health.NewServer())
	join(t, again)
	again.SetAddress(1, 1, a.config.Address)
	conn, err := a.Conn(2)
	if err != nil {
		t.Fatal(err)
	}
	eventually(t, "a call gets through", func() bool {
		_, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), new(grpc_health_v1.HealthCheckRequest))
		return err == nil
	})
	if peer := a.Peer(2); peer.Incarnation != 2 {
		t.Errorf("the peer is %+v", peer)
	}

	a.Ban(2)
	if err := again.awaitRefusal(t); !errors.Is(err, ErrReplaced) {
		t.Errorf("it is refused with %v", err)
	}
}

func TestCallsRecoverWhenOnlyTheirConnectionIsLost(t *testing.T) {
	t.Parallel()
	var network proxy
	a, b := newMesh(t, 1), newMesh(t, 2, network.before(t))
	b.RegisterService(&grpc_health_v1.Health_ServiceDesc, health.NewServer())
	join(t, a, b)
	conn, err := a.Conn(2)
	if err != nil {
		t.Fatal(err)
	}
	call := func() error {
		ctx, cancel := context.WithTimeout(t.Context(), testWait)
		defer cancel()
		_, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, new(grpc_health_v1.HealthCheckRequest))
		return err
	}
	if err := call(); err != nil {
		t.Fatal(err)
	}
	network.forgetLatest()
	if err := call(); status.Code(err) != codes.Unavailable {
		t.Errorf("a call on the lost connection: %v", err)
	}
	eventually(t, "a call gets through", func() bool { return call() == nil })
}

func TestHandshakeRefuses(t *testing.T) {
	t.Parallel()
	a, b := newMesh(t, 1), newMesh(t, 2, func(c *Config) { c.Incarnation = 5 })
	a.RegisterService(&grpc_health_v1.Health_ServiceDesc, health.NewServer())
	join(t, a, b)
	a.Ban(9)
	conn, err := b.connect(a.config.Address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	for name, c := range map[string]struct {
		change func(*meshpb.Hello)
		want   codes.Code
	}{
		"nothing wrong":          {func(*meshpb.Hello) {}, codes.OK},
		"another version":        {func(h *meshpb.Hello) { h.Version++ }, codeIncompatible},
		"another cluster":        {func(h *meshpb.Hello) { h.Cluster++ }, codeIncompatible},
		"an earlier incarnation": {func(h *meshpb.Hello) { h.Incarnation-- }, codeIncompatible},
		"another target":         {func(h *meshpb.Hello) { h.Target++ }, codes.NotFound},
		"a replaced node":        {func(h *meshpb.Hello) { h.Node = 9 }, codeReplaced},
	} {
		hello := &meshpb.Hello{Version: protocolVersion, Cluster: testCluster, Node: 2, Incarnation: 5, Target: 1}
		c.change(hello)
		header, _ := proto.Marshal(hello)
		ctx := metadata.AppendToOutgoingContext(t.Context(), helloHeader, string(header))
		if _, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, new(grpc_health_v1.HealthCheckRequest)); status.Code(err) != c.want {
			t.Errorf("a call with %s: got %v, want %v", name, err, c.want)
		}
		if _, _, err := b.open(t.Context(), a.config.Address, hello); status.Code(err) != c.want {
			t.Errorf("a link with %s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestLinkThatNobodyUsesIsClosed(t *testing.T) {
	t.Parallel()
	a, b := newMesh(t, 1), newMesh(t, 2)
	join(t, a)
	b.cluster.Store(testCluster)
	open := func(node uint64) *link {
		hello := b.hello(1)
		hello.Node = node
		l, _, err := b.open(t.Context(), a.config.Address, hello)
		if err != nil {
			t.Fatal(err)
		}
		return l
	}
	wantClosed := func(what string, l *link) {
		_ = l.socket.SetDeadline(time.Now().Add(testWait))
		if err := l.receive(new(meshpb.Receipt)); !errors.Is(err, io.EOF) {
			t.Errorf("a link %s: %v", what, err)
		}
	}
	silent, err := dialLink(t.Context(), b.config.Keys, a.config.Address)
	if err != nil {
		t.Fatal(err)
	}
	earlier, later, unused := open(2), open(2), open(3)
	wantClosed("that another has superseded", earlier)
	a.Ban(2)
	wantClosed("of a replaced node", later)
	if a.awakeSince(0) > abandonAfter {
		t.Error("they are closed only for their silence")
	}
	wantClosed("without a hello", silent)
	wantClosed("that carries nothing", unused)
}

func TestPeerWithoutTheSecretGetsNothing(t *testing.T) {
	t.Parallel()
	ask := func(from, to *testMesh) (*meshpb.NodeStatus, error) {
		asker := from.NewAsker()
		defer asker.Close()
		return asker.Ask(t.Context(), to.config.Address)
	}
	a, friend := newMesh(t, 1), newMesh(t, 2)
	join(t, a)
	if answer, err := ask(friend, a); err != nil || answer.Node != 1 {
		t.Fatalf("a peer with the secret gets %v, %v", answer, err)
	}
	// The second trusts anyone, so that it is for a to refuse, as server and as client.
	for _, trusting := range []bool{false, true} {
		outsider := newMesh(t, 3, func(c *Config) {
			keys, err := DeriveKeys("")
			if err != nil {
				t.Fatal(err)
			}
			if trusting {
				keys.tls.VerifyConnection = nil
			}
			c.Keys = keys
		})
		if answer, err := ask(outsider, a); err == nil {
			t.Errorf("an outsider gets %v", answer)
		}
		hello := &meshpb.Hello{Version: protocolVersion, Cluster: testCluster, Node: 3, Incarnation: 1, Target: 1}
		if _, _, err := outsider.open(t.Context(), a.config.Address, hello); err == nil {
			t.Error("an outsider gets a link")
		}
		outsider.Start()
		if _, err := dialLink(t.Context(), a.config.Keys, outsider.config.Address); err == nil {
			t.Error("an outsider is linked to")
		}
		if answer, err := ask(a, outsider); err == nil {
			t.Errorf("an outsider is believed: %v", answer)
		}
	}
}

func TestOneWrongClockMovesNobody(t *testing.T) {
	t.Parallel()
	meshes := []*testMesh{newMesh(t, 1), newMesh(t, 2), newMesh(t, 3)}
	join(t, meshes...)
	for _, skew := range []time.Duration{time.Hour, -time.Hour} {
		meshes[0].skew.Store(int64(skew))
		for _, m := range meshes[1:] {
			eventually(t, "the wrong clock is seen", func() bool {
				p := m.peer(1)
				p.mu.Lock()
				defer p.mu.Unlock()
				return time.Until(time.Unix(0, p.clock.origin()).Add(m.Elapsed()-skew)).Abs() < time.Minute
			})
		}
		for _, m := range meshes {
			eventually(t, "the time is right", func() bool { return time.Since(m.Now()).Abs() < time.Minute })
		}
	}
}

func TestMedian(t *testing.T) {
	var m median
	for _, step := range []struct {
		origins []int64
		want    int64
	}{
		{[]int64{900}, 900},
		{[]int64{900, 100}, 100}, // of two, the earlier
		{[]int64{900, 100, 101}, 101},
		{[]int64{900, 100}, 101}, // what three agreed on stands
		{[]int64{5, 102}, 101},
		{[]int64{200, 201}, 200},
	} {
		if got := m.of(step.origins); got != step.want {
			t.Errorf("after %v the median is %d, want %d", step.origins, got, step.want)
		}
	}
}

// BenchmarkSend runs both ends in one process, with a window of messages in flight.
func BenchmarkSend(b *testing.B) {
	for _, c := range []struct{ size, window int }{{64, 1}, {64, 1024}, {32 << 10, 64}, {256 << 10, 16}, {4 << 20, 4}} {
		b.Run(fmt.Sprintf("bytes=%d/window=%d", c.size, c.window), func(b *testing.B) {
			from, to := newMesh(b, 1), newMesh(b, 2)
			window := make(chan struct{}, c.window)
			to.Handle(TopicRaft, func(NodeID, []byte) { <-window })
			join(b, from, to)
			ctx, cancel := context.WithTimeout(b.Context(), testWait)
			defer cancel()
			body := make([]byte, c.size)
			b.SetBytes(int64(c.size))
			b.ReportAllocs()
			for b.Loop() {
				select {
				case window <- struct{}{}:
					from.Send(2, TopicRaft, 0, body)
				case <-ctx.Done():
					b.Fatal("messages were lost")
				}
			}
		})
	}
}
