package amqp

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

// The trimmed messages are dead-lettered, so their bodies have to be read: all at once, they would
// take twice the bound.
func TestSmallMaxLengthPolicyTrimsALongQueueInFlatMemory(t *testing.T) {
	const count, size, kept, boundBytes = 10_000, 16 << 10, 2, 80 << 20
	n := startCluster(t, 1)[0]
	c := n.dial(t)
	c.fill("long", nil)
	c.fill("trimmed", nil)
	frames := bytes.Repeat(c.publishing(1, "long", false, noProperties, strings.Repeat("m", size)), 100)
	for range count / 100 {
		c.write(frames)
	}
	c.publish("long", "last but one", "last")
	c.awaitCounts("long", count+kept, 0)

	before, growth := memoryInUse(), 0
	_, err := n.Config.Router.PutPolicy(t.Context(), router.Policy{Vhost: "/", Name: "short", Pattern: "^long$", Definition: field.Table{
		{Name: "max-length", Value: field.Int(kept)},
		{Name: "dead-letter-exchange", Value: field.String("")}, {Name: "dead-letter-routing-key", Value: field.String("trimmed")},
	}})
	must(t, err)
	for trimmed := uint32(0); trimmed < count; {
		growth = max(growth, memoryInUse()-before)
		last := trimmed
		eventually(t, fmt.Sprint("the trimming goes on after ", last), func() bool {
			trimmed = call[*wire.QueueDeclareOk](c, 1, &wire.QueueDeclare{Queue: "trimmed", Passive: true}).Messages
			return trimmed >= min(last+count/20, count)
		})
	}
	t.Logf("memory grew by %d KiB", growth>>10)
	if growth > boundBytes {
		t.Fail()
	}
	c.awaitCounts("long", kept, 0)
	call[*wire.BasicGetOk](c, 1, &wire.BasicGet{Queue: "long"})
	c.expectBody("last but one")
}
