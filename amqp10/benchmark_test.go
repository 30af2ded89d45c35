package amqp10

import (
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp10/internal/wire"
)

// BenchmarkThroughOneQueue sends messages of 1 KB through a durable queue, with an outcome for each at both ends.
func BenchmarkThroughOneQueue(b *testing.B) {
	const round = 1000
	n := startNode(b)
	queue, payload := n.declare("q"), dataSection(strings.Repeat("m", 1000))
	publisher, consumer := n.raw(), n.raw()
	must(b, publisher.socket.SetDeadline(time.Time{}))
	must(b, consumer.socket.SetDeadline(time.Time{}))
	publisher.attach(senderAttach(0, queue))
	consumer.attach(receiverAttach(0, queue))
	var frames []byte
	transfer, outcome := publisher.transfer(0, payload, false), &wire.Disposition{Role: wire.Receiver, Settled: true, State: accepted}
	b.ReportAllocs()
	b.ResetTimer()
	for sent := uint32(0); int(sent) < b.N; sent += round {
		flow := credit(0, sent, round)
		flow.NextIncomingID = wire.Some(sent)
		consumer.send(flow)
		frames = frames[:0]
		for i := range uint32(round) {
			transfer.DeliveryID = wire.Some(sent + i)
			frames = wire.AppendFrame(frames, 0, transfer)
		}
		publisher.write(frames)
		frames = frames[:0]
		for i := range uint32(round) {
			consumer.frame()
			outcome.First, outcome.Last = sent+i, sent+i
			frames = wire.AppendFrame(frames, 0, outcome)
		}
		consumer.write(frames)
		for d := (wire.Disposition{}); d.Last != sent+round-1; {
			if f := publisher.frame(); f.code == wire.DispositionCode {
				must(b, d.Decode(f.fields))
			}
		}
	}
}
