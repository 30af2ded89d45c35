package amqp10

import (
	"bytes"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/field"
)

// A fickleConsumer keeps its window narrow, changes its credit at random, and fails on a message that is out of turn.
type fickleConsumer struct {
	*rawClient
	random *rand.Rand
	source *wire.Attach

	frames, count uint32 // of transfers on the session, and of deliveries on the link
	id            uint32 // of the delivery that payload is the start of
	payload       []byte
	received      int
}

func numberedBody(n int) string { return strconv.Itoa(n) + strings.Repeat(".", n%7*200) }

func (c *fickleConsumer) window() *wire.Flow {
	return &wire.Flow{NextIncomingID: wire.Some(c.frames), IncomingWindow: 1 + c.random.Uint32N(4)}
}

func (c *fickleConsumer) grant(credit uint32, drain bool) {
	flow := c.window()
	flow.Handle, flow.DeliveryCount, flow.LinkCredit, flow.Drain = wire.Some[uint32](0), wire.Some(c.count), wire.Some(credit), drain
	c.send(flow)
}

// receiveUntil returns the first frame of a kind. It accepts the messages before that, unless it has detached.
func (c *fickleConsumer) receiveUntil(code wire.Descriptor) frame {
	for {
		f := c.frame()
		if f.code == code {
			return f
		}
		var t wire.Transfer
		if err := t.Decode(f.fields); err != nil || f.code != wire.TransferCode {
			c.t.Fatalf("got %s %q while waiting for %s", f.code, f.body, code)
		}
		c.frames++
		c.id, c.payload = t.DeliveryID.Or(c.id), append(c.payload, f.payload...)
		c.send(c.window())
		if t.More || code == wire.DetachCode && !t.Settled {
			continue
		}
		if !bytes.HasSuffix(c.payload, dataSection(numberedBody(c.received))) {
			c.t.Fatalf("got %.120q, want message %d", c.payload, c.received)
		}
		c.payload, c.count, c.received = nil, c.count+1, c.received+1
		c.send(&wire.Disposition{Role: wire.Receiver, First: c.id, Last: c.id, Settled: true, State: accepted})
	}
}

func (c *fickleConsumer) step() {
	for range c.random.IntN(4) {
		c.grant(c.random.Uint32N(6), false)
	}
	if c.random.IntN(4) == 0 {
		c.send(&wire.Detach{Closed: true})
		c.receiveUntil(wire.DetachCode)
		c.payload, c.count = nil, 0
		c.attach(c.source)
		return
	}
	c.grant(c.random.Uint32N(6), true)
	var flow wire.Flow
	must(c.t, flow.Decode(c.receiveUntil(wire.FlowCode).fields))
	c.count = flow.DeliveryCount.Value
}

func TestOrderHoldsThroughDrainsWindowsAndDetaches(t *testing.T) {
	t.Parallel()
	const total = 100
	n := startNode(t)
	for name, mode := range map[string]wire.SenderSettleMode{"unsettled": wire.Unsettled, "settled": wire.Settled} {
		n.run(name, func(_ *testing.T, n *testNode) {
			queue := n.declare(name, field.Entry{Name: "x-queue-type", Value: field.String("quorum")}, field.Entry{Name: "x-delivery-limit", Value: field.Int(-1)})
			publisher := n.raw()
			publisher.attach(senderAttach(0, queue))
			c := fickleConsumer{rawClient: n.begun(512, 1), random: rand.New(rand.NewPCG(1, uint64(mode))), source: receiverAttach(0, queue)}
			c.source.SenderSettleMode = mode
			c.attach(c.source)
			for published := 0; c.received < total; c.step() {
				for end := min(published+c.random.IntN(5), total); published < end; published++ {
					publisher.send(publisher.transfer(0, dataSection(numberedBody(published)), false))
				}
			}
			c.send(&wire.Detach{Closed: true})
			c.receiveUntil(wire.DetachCode)
			n.awaitReady(name, 0)
		})
	}
}
