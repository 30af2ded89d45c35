package amqp

import (
	"bytes"
	"strings"
	"testing"

	"github.com/warrenmq/warren/amqp/internal/wire"
)

// BenchmarkPassThrough carries confirmed 100-byte messages to a consumer that acks each one. The queue
// is in memory, so that the disk does not hide what the edge costs.
func BenchmarkPassThrough(b *testing.B) {
	const window = 1000
	n := startCluster(b, 1)[0]
	publisher, consumer := n.dial(b), n.dial(b)
	call[*wire.QueueDeclareOk](consumer, 1, &wire.QueueDeclare{Queue: "q"})
	call[*wire.BasicConsumeOk](consumer, 1, &wire.BasicConsume{Queue: "q"})
	call[*wire.ConfirmSelectOk](publisher, 1, &wire.ConfirmSelect{})
	frames := bytes.Repeat(publisher.publishing(1, "q", false, noProperties, strings.Repeat("m", 100)), window)
	// The test client's helpers cost more than the broker does.
	next := func(c *client) wire.Frame {
		for {
			if f, ok, _ := c.in.Next(c.frameMax); ok {
				return f
			}
			must(b, c.in.Fill(c.socket))
		}
	}
	var acks []byte
	var delivered, confirmed wire.BasicAck
	b.ReportAllocs()
	b.ResetTimer()
	for sent := window; sent < b.N+window; sent += window {
		publisher.write(frames)
		for acks = acks[:0]; delivered.DeliveryTag < uint64(sent); {
			if next(consumer).Type == wire.FrameBody {
				delivered.DeliveryTag++
				acks = delivered.Append(acks, 1)
			}
		}
		consumer.write(acks)
		for confirmed.DeliveryTag < uint64(sent) {
			must(b, confirmed.Decode(next(publisher).Payload))
		}
	}
}
