package mesh

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/warrenmq/warren/cluster/internal/meshpb"
)

// An oldNode answers as release 42d9be6 does to a caller of another protocol version.
type oldNode struct {
	meshpb.UnimplementedMeshServer
	address string
	dialled atomic.Int64
}

var errOldRefusal = status.Error(codeIncompatible, "peer protocol version 2 is unknown: this node speaks version 1")

func (*oldNode) Ask(_ context.Context, request *meshpb.StatusRequest) (*meshpb.NodeStatus, error) {
	if request.Version != 1 {
		return nil, errOldRefusal
	}
	return &meshpb.NodeStatus{Node: 2, Name: "old"}, nil
}

func startOldNode(t *testing.T, keys Keys) *oldNode {
	listener := listen(t)
	old := &oldNode{address: listener.Addr().String()}
	server := grpc.NewServer(grpc.Creds(demultiplexer{credentials.NewTLS(keys.forLinks()), func(l *link) {
		defer l.close()
		if l.receive(new(meshpb.Hello)) == nil {
			_ = l.send(&meshpb.Receipt{Code: uint32(codeIncompatible), Reason: status.Convert(errOldRefusal).Message()})
			old.dialled.Add(1)
		}
	}}))
	meshpb.RegisterMeshServer(server, old)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return old
}

func TestPeerOfTheFirstProtocolIsNamedOnce(t *testing.T) {
	t.Parallel()
	const attempts = 8
	for name, meet := range map[string]func(*testing.T, *testMesh, *oldNode){
		"this node dials": func(t *testing.T, m *testMesh, old *oldNode) {
			m.SetAddress(2, 1, old.address)
			eventually(t, "it has dialled again and again", func() bool { return old.dialled.Load() >= attempts })
		},
		"the old node dials": func(t *testing.T, m *testMesh, old *oldNode) {
			for range attempts {
				l, err := dialLink(t.Context(), m.config.Keys, m.config.Address)
				if err != nil {
					t.Fatal(err)
				}
				receipt := new(meshpb.Receipt)
				err = errors.Join(l.send(&meshpb.Hello{Version: 1, Cluster: testCluster, Node: 2, Target: 1, Address: old.address}), l.receive(receipt))
				// The old node logs the reason of a refusal with this code.
				if err != nil || receipt.Code != uint32(codeIncompatible) || !strings.Contains(receipt.Reason, upgradeAdvice) {
					t.Fatalf("it gets %v, %v", receipt, err)
				}
			}
		},
		"this node asks, in order to found or join": func(t *testing.T, m *testMesh, old *oldNode) {
			asker := m.NewAsker()
			defer asker.Close()
			for range attempts {
				if _, err := asker.Ask(t.Context(), old.address); !errors.Is(err, ErrOtherProtocol) {
					t.Fatalf("it gets %v", err)
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMesh(t, 1)
			join(t, m)
			old := startOldNode(t, m.config.Keys)
			meet(t, m, old)
			eventually(t, "it is logged", func() bool { return m.log.String() != "" })
			m.Close()
			log := m.log.String()
			for _, want := range []string{"\n", "level=ERROR", "peer_name=old", "address=" + old.address, "stop all nodes, then start them all on the new binary"} {
				if strings.Count(log, want) != 1 {
					t.Errorf("want %q once in:\n%s", want, log)
				}
			}
		})
	}
}

func TestNodeBelowTheClusterLevelIsToldSo(t *testing.T) {
	t.Parallel()
	for name, meet := range map[string]func(t *testing.T, newer, older *testMesh){
		"it dials": func(t *testing.T, newer, older *testMesh) {
			newer.RaiseClusterLevel(2)
			join(t, newer)
			join(t, older)
			older.SetAddress(1, 1, newer.config.Address)
		},
		"it is dialled": func(t *testing.T, newer, older *testMesh) {
			newer.RaiseClusterLevel(2)
			join(t, newer)
			join(t, older)
			newer.SetAddress(2, 1, older.config.Address)
		},
		"it is linked when the level rises": func(t *testing.T, newer, older *testMesh) {
			join(t, newer, older)
			if newer.Peer(2).Level != 1 || older.Peer(1).Level != 2 {
				t.Errorf("they know each other as %+v and %+v", newer.Peer(2), older.Peer(1))
			}
			newer.RaiseClusterLevel(2)
		},
	} {
		t.Run(name, func(t *testing.T) {
			newer, older := newMesh(t, 1, func(c *Config) { c.Level = 2 }), newMesh(t, 2)
			meet(t, newer, older)
			err := older.awaitRefusal(t)
			if got, ok := errors.AsType[*LevelError](err); !ok || *got != (LevelError{Node: 1, Cluster: 2}) {
				t.Errorf("it is refused with %v", err)
			}
			eventually(t, "the other has cut it off, and says why", func() bool {
				return !newer.Peer(2).Alive && strings.Contains(newer.log.String(), "peer_level=1 cluster_level=2")
			})
		})
	}
}

func TestLevelOfAnotherClusterStopsNobody(t *testing.T) {
	t.Parallel()
	foreign, m := newMesh(t, 1, func(c *Config) { c.Level = 2 }), newMesh(t, 2)
	foreign.RaiseClusterLevel(2)
	foreign.Start()
	foreign.SetCluster(testCluster + 1)
	join(t, m)
	for from, to := range map[*testMesh]*testMesh{m: foreign, foreign: m} {
		if _, _, err := from.open(t.Context(), to.config.Address, from.hello(to.Self())); status.Code(err) != codeIncompatible {
			t.Errorf("a link gives %v", err)
		}
	}
	if refusal := m.refusal.Load(); refusal != nil {
		t.Errorf("the node is stopped with %v", *refusal)
	}
}
