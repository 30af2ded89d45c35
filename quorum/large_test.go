package quorum

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/message"
)

// Each node's replica gets the bodies that its own edge sent from that edge, and the rest from the leader.
func TestLargeBodiesFromEveryNodeMakeEqualLogs(t *testing.T) {
	nodes := startTrio(t)
	q := nodes[0].connect(t).queue("")
	sent := make([][]string, len(nodes))
	var publishers sync.WaitGroup
	for i, n := range nodes {
		c, random := n.connect(t), rand.New(rand.NewPCG(uint64(i), 1))
		publishers.Go(func() {
			buffer := make([]byte, 2<<20) // used again at once, like a connection's
			for number := range 60 {
				body := buffer[:8+random.IntN(1<<(10+random.IntN(11)))]
				_, _ = rand.NewChaCha8([32]byte{byte(i), byte(number)}).Read(body)
				body[0], sent[i] = byte(i), append(sent[i], fmt.Sprintf("%c%s", i, body[1:]))
				p := Publication{Message: message.Message{RoutingKey: []byte(q.Name), Properties: []byte{0, 0}, Body: body}}
				if err := c.route(c.ctx, &p); err != nil || c.Publish(c.ctx, &p, c, 1) != nil {
					t.Errorf("a publish failed: %v", err)
				}
				c.Flush()
			}
			if err := c.Drain(c.ctx); err != nil {
				t.Error(err)
			}
		})
	}
	publishers.Wait()

	got := make([][]string, len(nodes))
	for _, body := range bodiesOf(nodes[0].connect(t).exported(q)) {
		got[body[0]] = append(got[body[0]], body)
	}
	if !slices.EqualFunc(got, sent, slices.Equal) {
		t.Error("the queue does not hold what was sent")
	}
	first := nodes[0].replicas.Durable(q.ID)
	last := first.Applied()
	for _, n := range nodes[1:] {
		other := n.replicas.Durable(q.ID)
		waitUntil(t, "a replica catches up", func() bool { return other.Applied() >= last })
		for index := range last {
			var a, b raft.Log
			succeed(t, first.Store.GetLog(index+1, &a))
			succeed(t, other.Store.GetLog(index+1, &b))
			if !bytes.Equal(a.Data, b.Data) {
				t.Fatalf("entry %d differs between two replicas", index+1)
			}
		}
	}
}
