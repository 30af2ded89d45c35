//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// askNode makes a call to the API that must succeed, and decodes its answer.
func askNode[T any](e *Env, node *testcluster.Node, request, body string) (answer T) {
	e.Helper()
	e.Must(json.Unmarshal([]byte(stock{Env: e, node: node}.call(request, body)), &answer))
	return answer
}

func TestThePastOutlivesDamageRestartsAndAWipedNode(t *testing.T) {
	t.Parallel()
	const count = 1200 // which fill two chunks
	e, c := own(t)
	in, out := e.Chan(0), e.Chan(1)
	q := in.Queue(Table{"x-retain": "1h"})
	past, traffic := newFlow(e, q, 16*kib), newFlow(e, in.Queue(nil), bulk)
	in.Send("", q, "traced", Msg{MessageId: "m"})
	first := out.Prefetch(1).Sub(q, nil)
	e.Must(first.Next().Nack(false, true))
	e.Must(first.Next().Ack(false))
	e.Must(out.Cancel(first.Tag, false))
	past.pass(in, out, count)
	traffic.pass(in, out, 4*segmentMiB*mib/bulk) // so that the past is only in snapshots and in what they refer to

	type event struct {
		Event, User string
		Time        int64
	}
	trace := func(node int) []event { return askNode[[]event](e, c.Nodes[node], "GET trace/%2F?message_id=m", "") }
	story := trace(1)
	var names []string
	for _, each := range story {
		names = append(names, each.Event)
	}
	e.Equal("the story", fmt.Sprint(names), "[published delivered requeued delivered acked]")
	rewind := func(node int) {
		e.Equal("the story", trace(node)[:len(story)], story)
		started := askNode[struct{ Messages int64 }](e, c.Nodes[node], "POST queues/%2F/"+q+"/rewind", `{"since": 0}`)
		e.Equal("messages to rewind", started.Messages, past.sent.Load()+1)
		ch := e.Chan(node)
		one := ch.Prefetch(1).Sub(q, nil)
		d := one.Gets("traced")[0]
		e.True(d.Redelivered, "the copy is not flagged")
		e.Must(ch.Cancel(one.Tag, false))
		e.Must(d.Ack(false))
		past.received.Store(0)
		all := past.consume(ch)
		past.finish()
		e.Must(ch.Cancel(all.Tag, false))
	}

	c.Kill()
	for i, n := range c.Nodes { // whichever leads must fetch a message
		dataFolder{e, n.DataDir}.garbleText(past.body(int64(100+400*i)), 16*kib)
	}
	c.Start()
	rewind(1)

	c.Nodes[2].Kill()
	c.Nodes[2].Wipe()
	c.Nodes[2].Start()
	forceLeadership(e, c, past) // with a message that comes after those of the past
	past.pass(e.Chan(2), e.Chan(2), 0)
	rewind(2)
}
