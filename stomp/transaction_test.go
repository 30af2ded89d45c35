package stomp

import (
	"strings"
	"testing"
)

// holding returns a client in the transaction t, and the header to ack the last of the two messages that it holds.
func holding(f *fixture) (c *client, ack string) {
	c = f.dial()
	c.fill("in", "a", "b")
	c.call("SUBSCRIBE", "id:1", "destination:in", "ack:client")
	c.receive("a")
	ack = "id:" + c.receive("b").Get("ack")
	c.call("BEGIN", "transaction:t")
	return c, ack
}

func TestCommitAndAbort(t *testing.T) {
	f := setUp(t)
	c, ack := holding(f)
	c.call("BEGIN", "transaction:dropped")
	for _, tx := range []string{"dropped", "t"} {
		c.send("out", tx, "transaction:"+tx, "receipt:"+tx)
		c.send("copy", tx, "transaction:"+tx)
		c.call("ACK", ack, "transaction:"+tx)
	}
	c.call("ABORT", "transaction:dropped")
	f.expectWaiting("out", 0)
	c.command("COMMIT", "transaction:t", "receipt:commit")
	c.expect("RECEIPT", "receipt-id:t")
	c.expect("RECEIPT", "receipt-id:commit")
	f.expectWaiting("copy", 1)
	c.call("SUBSCRIBE", "id:2", "destination:out")
	expectOwnHeaders(t, c.receive("t"))

	c.call("BEGIN", "transaction:t")
	c.send("out", "never committed", "transaction:t")
	c.disconnect()
	f.expectWaiting("in", 0)
	f.expectWaiting("out", 0)
}

func TestTransactionIsAllOrNothing(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		spoil         func(f *fixture, c *client, ack string)
		title, detail string
	}{
		"a full queue": {func(_ *fixture, c *client, _ string) {
			c.send("full", "", "transaction:t", "x-max-length:1", "x-overflow:reject-publish")
			c.fill("full", "takes its place")
		}, "precondition_failed", ""},
		"a deleted queue": {func(f *fixture, c *client, _ string) {
			c.send("gone", "", "transaction:t")
			c.call("BEGIN", "transaction:other")
			f.deleteQueue("gone")
		}, "not_found", "no queue 'gone'"},
		"a second ack": {func(_ *fixture, c *client, ack string) {
			c.command("ACK", ack, "transaction:t")
		}, "precondition_failed", "unknown delivery tag"},
		"too much": {func(_ *fixture, c *client, _ string) {
			for range 2 {
				c.send("out", strings.Repeat("x", messageLimit), "transaction:t")
			}
		}, "Bad transaction", "exceed 2097152 bytes"},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			c, ack := holding(f)
			c.send("out", "result", "transaction:t", "receipt:never")
			c.command("ACK", ack, "transaction:t")
			test.spoil(f, c, ack)
			c.command("COMMIT", "transaction:t", "receipt:commit")
			c.expectError(test.title, test.detail)
			f.expectWaiting("out", 0)
			f.expectWaiting("in", 2)
		})
	}
}

func TestSendInATransactionDeclaresItsQueueAgain(t *testing.T) {
	f := setUp(t)
	c := f.dial()
	c.fill("/queue/q", "first")
	f.deleteQueue("q")
	c.call("BEGIN", "transaction:t")
	c.send("/queue/q", "second", "transaction:t")
	c.call("COMMIT", "transaction:t")
	f.expectWaiting("q", 1)
}
