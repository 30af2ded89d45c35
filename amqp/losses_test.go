package amqp

import (
	"strings"
	"testing"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/reply"
)

func TestADirectReplyThatIsDroppedForASlowRequesterIsNacked(t *testing.T) {
	n := single(t)
	requester, responder := n.dial(t), n.dial(t)
	name, body := requester.replyAddress(), strings.Repeat("m", messageLimit)
	for sent := 0; n.Totals().DroppedReplies == 0; sent++ {
		if sent > 128 {
			t.Fatal("128 MiB wait for the requester")
		}
		responder.publish(name, body)
		responder.ping(1)
	}
	call[*wire.ConfirmSelectOk](responder, 1, &wire.ConfirmSelect{})
	// The requester's socket may still take a few.
	for dropped := n.Totals().DroppedReplies; ; {
		responder.publish(name, body)
		_, nacked := receive[wire.Method](responder).(*wire.BasicNack)
		if nacked != (n.Totals().DroppedReplies > dropped) {
			t.Fatalf("nacked: %t, after %d further drops", nacked, n.Totals().DroppedReplies-dropped)
		}
		if nacked {
			break
		}
	}

	// One that has no requester is confirmed, like any message without a route.
	responder.publish(name+"x", "stray")
	receive[*wire.BasicAck](responder)
}

func TestAQueueWithAnUnackedMessageIsNotEmpty(t *testing.T) {
	n := single(t)
	consumer, cleaner := n.dial(t), n.dial(t)
	consumer.fill("q", nil, "m")
	call[*wire.BasicConsumeOk](consumer, 2, &wire.BasicConsume{Queue: "q"})
	tag := consumer.expectDelivery("m")
	cleaner.send(1, &wire.QueueDelete{Queue: "q", IfEmpty: true})
	cleaner.expectChannelClose(reply.PreconditionFailed, "not empty")

	consumer.send(2, &wire.BasicAck{DeliveryTag: tag})
	call[*wire.QueueDeleteOk](cleaner, 2, &wire.QueueDelete{Queue: "q", IfEmpty: true})
}
