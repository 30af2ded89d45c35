package e2e

import (
	"strings"
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

// Each queue delivers what the shared limit has left, so the node holds the rest until the client acks. A client
// may need an answer on another channel before it does.
func TestDeliveriesBehindASharedPrefetchHoldUpNoOtherChannel(t *testing.T) {
	e := New(t)
	conn := e.Conn(0)
	work, other := conn.Chan(), conn.Chan()
	temporary := func() string {
		q, err := work.QueueDeclare("", false, false, true, false, nil)
		e.Must(err)
		return q.Name
	}
	first, answers, fanout := temporary(), temporary(), work.Exchange("fanout", nil)
	e.Must(work.Qos(1, 0, true))
	work.Pub("", first, "fills the limit")
	held := work.Sub(first, nil).Next()
	for range 12 {
		q := temporary()
		work.Bind(q, fanout, "", nil)
		work.Sub(q, nil)
	}
	work.Pub(fanout, "", strings.Repeat("x", 4*mib))
	replies := other.SubNoAck(answers)

	e.Must(held.Ack(false))
	for range 50 {
		other.Pub("", answers, "answer")
		replies.Gets("answer")
	}
}
