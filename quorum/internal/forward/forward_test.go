package forward

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/forward/forwardpb"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/router"
)

// A testNode is a real node whose lanes and leaders are lists of batches.
type testNode struct {
	*Streams
	id cluster.NodeID

	mu               sync.Mutex
	unsent, received map[router.QueueID][][]byte
	opened, accepted int
	resumed          []router.QueueID
	hold             sync.Mutex // while it is held, nothing is received
}

func (n *testNode) locked(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

func (n *testNode) Opened(cluster.NodeID)   { n.locked(func() { n.opened++ }) }
func (n *testNode) Accepted(cluster.NodeID) { n.locked(func() { n.accepted++ }) }
func (n *testNode) Resume(q router.QueueID) { n.locked(func() { n.resumed = append(n.resumed, q) }) }

func (n *testNode) Pull(_ *Stream, q router.QueueID) (f frame.Frame) {
	n.locked(func() {
		if len(n.unsent[q]) > 0 {
			f, n.unsent[q] = &frame.Commands{Batch: entry.Sealed{Data: n.unsent[q][0]}}, n.unsent[q][1:]
		}
	})
	return f
}

func (n *testNode) Receive(_ cluster.NodeID, q router.QueueID, f frame.Frame) {
	n.hold.Lock()
	defer n.hold.Unlock()
	n.locked(func() { n.received[q] = append(n.received[q], f.(*frame.Commands).Batch.Bytes()) })
}

func (n *testNode) await(t *testing.T, what string, done func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if work.Poll(ctx, time.Millisecond, func() (ok bool) { n.locked(func() { ok = done() }); return ok }) != nil {
		t.Fatalf("gave up waiting until %s", what)
	}
}

func startPair(t *testing.T) (a, b *testNode) {
	var nodes []*testNode
	var join []string
	for i := range 2 {
		logger, tasks := slog.New(slog.DiscardHandler), work.NewTasks()
		node, err := cluster.Open(cluster.Config{
			Name: fmt.Sprint("node", i), DataDir: t.TempDir(), RPCAddr: "127.0.0.1:0", GossipAddr: "127.0.0.1:0",
			Secret: "a secret for two nodes", Join: slices.Clone(join), BootstrapExpect: 2, Logger: logger,
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			tasks.Stop(context.Canceled)
			_ = node.Close()
		})
		n := &testNode{id: node.ID(), unsent: map[router.QueueID][][]byte{}, received: map[router.QueueID][][]byte{}}
		n.Streams = New(node.Peers, n, tasks, logger, nil)
		if err := node.Start(); err != nil {
			t.Fatal(err)
		}
		nodes, join = append(nodes, n), append(join, node.GossipAddr())
	}
	for _, n := range nodes {
		n.await(t, "both streams are open", func() bool { return n.opened > 0 && n.accepted > 0 })
	}
	return nodes[0], nodes[1]
}

func TestFramesOfEverySizeArriveInOrderBothWays(t *testing.T) {
	a, b := startPair(t)
	random, sent := rand.New(rand.NewPCG(1, 2)), map[router.QueueID][][]byte{}
	for i := range 400 {
		q, batch := router.QueueID(1+random.IntN(8)), make([]byte, 1+random.IntN(1<<random.IntN(23)))
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(batch)
		sent[q] = append(sent[q], batch)
		a.locked(func() { a.unsent[q] = append(a.unsent[q], batch) })
		a.To(b.id).Notify(q)
		b.From(a.id).Push(q, &frame.Commands{Batch: entry.Sealed{Data: batch}})
	}
	for _, n := range []*testNode{a, b} {
		for q, want := range sent {
			n.await(t, "all has come", func() bool { return len(n.received[q]) >= len(want) })
			n.locked(func() {
				if !slices.EqualFunc(n.received[q], want, bytes.Equal) {
					t.Errorf("queue %d got other frames than were sent", q)
				}
			})
		}
	}
}

func TestABodyForManyQueuesIsNotSentForEach(t *testing.T) {
	a, b := startPair(t)
	const queues, bodyBytes = 50, 64 << 10
	body := bytes.Repeat([]byte("body"), bodyBytes/4)
	batchFor := func(q router.QueueID) entry.Sealed {
		var batch entry.Builder
		batch.Add(&entry.Publish{})
		if q%2 == 0 {
			batch.AddShared(body)
		} else {
			batch.AddBody(body)
		}
		return batch.SealShared(entry.Header{First: uint64(q)})
	}
	// The second round is on a new stream, whose far end knows no body.
	for round := 1; round <= 2; round++ {
		for q := range router.QueueID(queues) {
			a.To(b.id).Push(q, &frame.Commands{Batch: batchFor(q)})
		}
		for q := range router.QueueID(queues) {
			b.await(t, "the batch has come whole", func() bool {
				return len(b.received[q]) == round && bytes.Equal(b.received[q][round-1], batchFor(q).Bytes())
			})
		}
		var opened int
		a.locked(func() { opened = a.opened })
		a.To(b.id).end(context.Canceled)
		a.await(t, "it is opened again", func() bool { return a.opened > opened })
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(a.metrics.sent)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	if sent := families[0].Metric[0].Counter.GetValue(); sent > 5*bodyBytes {
		t.Errorf("%.0f bytes were sent", sent)
	}
}

func TestPeerThatDoesNotReadHoldsBackLanesAndLeaders(t *testing.T) {
	a, b := startPair(t)
	const frames = 300 // far more than any buffer on the way
	batch := make([]byte, 1<<20)
	b.hold.Lock()
	a.locked(func() { a.unsent[1] = slices.Repeat([][]byte{batch}, frames) })
	a.To(b.id).Notify(1)
	pushed := 0
	for ; ; pushed++ {
		release, ok := a.From(b.id).Admit(2, len(batch))
		if !ok {
			break
		}
		a.From(b.id).Push(2, &frame.Commands{Batch: entry.Sealed{Data: batch}})
		release()
	}
	time.Sleep(200 * time.Millisecond) // for the sender to take what it can
	a.locked(func() {
		if pulled := frames - len(a.unsent[1]); pulled > 32 || pushed > 64 {
			t.Errorf("%d MiB were pulled and %d pushed", pulled, pushed)
		}
	})
	b.hold.Unlock()
	b.await(t, "all has come", func() bool { return len(b.received[1]) == frames && len(b.received[2]) == pushed })
	a.await(t, "the leader is resumed", func() bool { return slices.Contains(a.resumed, 2) })
}

func TestBothEndsHearOfTheStreamAfterABrokenOne(t *testing.T) {
	a, b := startPair(t)
	for round, broken := range []func() *Stream{func() *Stream { return a.To(b.id) }, func() *Stream { return b.From(a.id) }} {
		var opened, accepted int
		a.locked(func() { opened = a.opened })
		b.locked(func() { accepted = b.accepted })
		broken().end(fmt.Errorf("broken in round %d", round))
		a.await(t, "it is opened again", func() bool { return a.opened > opened })
		b.await(t, "it is accepted again", func() bool { return b.accepted > accepted })
	}
}

func TestAdmittedBytesCongestAStreamUntilTheyAreReleased(t *testing.T) {
	n := new(testNode)
	s := Stream{streams: &Streams{handler: n}}
	release, _ := s.Admit(1, congestedBytes)
	if _, ok := s.Admit(2, 1); ok {
		t.Error("a second leader was admitted")
	}
	release()
	if _, ok := s.Admit(2, 1); !ok || !slices.Equal(n.resumed, []router.QueueID{2}) {
		t.Errorf("after the release it was admitted (%t), and %v were resumed", ok, n.resumed)
	}
}

func TestFullWindowLetsOnlyALanesFirstBatchThrough(t *testing.T) {
	var s Stream
	if !s.Reserve(windowBytes, false) || s.Reserve(1, false) || !s.Reserve(1, true) {
		t.Error("the window is not kept, or holds up an idle lane")
	}
	s.Release(2)
	if !s.Reserve(1, false) {
		t.Error("what was released cannot be used")
	}
}

func TestPiecesThatMakeNoFrameAreRefused(t *testing.T) {
	for name, pieces := range map[string][]*forwardpb.Piece{
		"no first piece":   {{Data: []byte{1}}},
		"two first pieces": {{FrameBytes: 9, Data: []byte{1}}, {FrameBytes: 9, Data: []byte{1}}},
		"too long":         {{FrameBytes: 2, Data: []byte{1}}, {Data: []byte{1, 1}}},
		"too large":        {{FrameBytes: maxFrameBytes + 1}},
		"unknown body":     {{FrameBytes: 9, Data: []byte{3}, Shortened: true}},
		"unknown kind":     {{FrameBytes: 2, Data: []byte{frame.Version, 99}}},
	} {
		var err error
		frames := newAssembler()
		for _, piece := range pieces {
			_, err = frames.add(piece)
		}
		if err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}
