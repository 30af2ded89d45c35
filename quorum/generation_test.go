package quorum

import (
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/warrenmq/warren/quorum/internal/hosting/replicaspb"
	"github.com/warrenmq/warren/router"
)

// reviveOn has a queue go on from a node's replica, whatever the others have, and returns its new record.
func reviveOn(t *testing.T, n *trioNode, q *router.Queue) *router.Queue {
	t.Helper()
	record := func() *router.Queue { return n.router.View().QueueByID(q.ID) }
	for record().Revival.Generation == q.Revival.Generation {
		survivor, _ := record().ReplicaOn(n.node.ID())
		succeed(t, n.router.Revive(bounded(t), router.RevivalOrder{From: record(), Survivor: survivor}))
	}
	waitUntil(t, "the survivor has taken over", func() bool { return !record().Revival.Pending() })
	return record()
}

// The test plays an old leader, which has shipped bodies to the survivor and goes on doing so after the revival.
func TestOldGenerationCannotGiveOrGetBodies(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	n, c := nodes[0], nodes[0].connect(t)
	q := c.queue("")
	bodies := c.fill(q, 3)
	succeed(t, c.Close(c.ctx))
	old := n.replicas.Durable(q.ID)
	var index uint64
	var stale []byte
	for index = old.Applied(); len(stale) == 0; index-- {
		stale, _ = old.Store.Body(index)
	}
	conn, err := nodes[1].node.Peers.Conn(n.node.ID())
	succeed(t, err)
	peer := replicaspb.NewReplicasClient(conn)
	begin := func() (replicaspb.Replicas_ShipClient, error) {
		stream, err := peer.Ship(bounded(t))
		succeed(t, err)
		succeed(t, stream.Send(&replicaspb.ShipRequest{Queue: uint64(q.ID), Replica: old.Self.Number}))
		_, err = stream.Recv()
		return stream, err
	}
	// finish returns io.EOF if the bodies are taken.
	finish := func(stream replicaspb.Replicas_ShipClient) error {
		request := new(replicaspb.ShipRequest)
		for i := range uint64(200) {
			request.Pieces = append(request.Pieces, &replicaspb.BodyPiece{Index: old.Applied() + 1 + i, Data: stale})
		}
		succeed(t, errors.Join(stream.Send(request), stream.CloseSend()))
		_, err := stream.Recv()
		return err
	}
	early, err := begin()
	succeed(t, err)
	frozen, err := begin()
	succeed(t, err)
	if err := finish(early); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}

	revived := reviveOn(t, n, q)
	if errors.Is(finish(frozen), io.EOF) {
		t.Error("a shipment went on after the revival")
	}
	if _, err := begin(); err == nil {
		t.Error("the old generation began a shipment")
	}
	for generation, allowed := range []bool{false, true} {
		stream, err := peer.Fetch(bounded(t), &replicaspb.FetchRequest{Queue: uint64(q.ID), Index: index + 1, Generation: uint64(generation)})
		succeed(t, err)
		if _, err := stream.Recv(); (err == nil) != allowed {
			t.Errorf("a fetch of generation %d: %v", generation, err)
		}
	}
	c = n.connect(t)
	c.send(revived, "later")
	c.confirmed()
	for _, want := range append(bodies, "later") {
		if got := string(c.next(revived).Message.Body); got != want {
			t.Fatalf("got %q, not %q", got, want)
		}
	}
	if oldLane := (&lane{client: n.Client, queue: q}); oldLane.localReplica() != nil {
		t.Error("a lane would read from a replica of another generation")
	}
}

func TestRevivedStreamGoesOnFromItsOffset(t *testing.T) {
	t.Parallel()
	const count = 5000 // more than a block
	nodes := startTrio(t)
	c := nodes[0].connect(t)
	q := c.queue("", "x-queue-type", "stream")
	bodies := c.fill(q, count)
	succeed(t, c.Close(c.ctx))
	revived := reviveOn(t, nodes[0], q)

	c = nodes[1].connect(t)
	c.send(revived, "later")
	c.confirmed()
	for _, n := range nodes {
		waitUntil(t, "the stream has grown back", func() bool {
			return slices.ContainsFunc(n.Reports.Digests(), func(d Digest) bool { return d.CaughtUp && d.Ready == count+1 })
		})
	}
	all := c.exported(revived)
	wantBodies(t, all, append(bodies, "later")...)
	if offset := all[count].Offset; offset != count {
		t.Errorf("the first new message has the offset %d", offset)
	}
}

// One queue has prepared its part when the other, which has yet to hear of the transaction, is revived.
func TestCommitThatMeetsARevivalFailsInEveryQueue(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	owner := nodes[1].connect(t)
	first, second := owner.queue("1"), owner.queue("2")
	c := commitCase{&trioClient{t: t, ctx: bounded(t), Conn: nodes[0].Client.Connect(func(error) {})}, nodes, owner, first, second}
	c.stall(second)
	tx, committed := c.transaction(first, second), make(chan error, 1)
	go func() { committed <- tx.Commit(c.ctx) }()
	nodes.awaitReport(t, first, "a part is prepared", func(r Report) bool { return r.Prepared == 1 })

	reviveOn(t, nodes[1], second)
	if err := <-committed; err == nil {
		t.Fatal("the commit was confirmed")
	}
	for _, q := range []*router.Queue{first, second} {
		if r := nodes.awaitReport(t, q, "no part is prepared", func(r Report) bool { return r.Prepared == 0 }); r.Ready != 0 {
			t.Errorf("%s has %d messages", q, r.Ready)
		}
	}
}
