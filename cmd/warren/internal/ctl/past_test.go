package ctl

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/tidwall/gjson"
)

func TestTraceFollowsAMessage(t *testing.T) {
	c := connect(t, startNode(t), "guest:guest")
	c.declare("dead", nil)
	c.declare("orders", amqp.Table{"x-retain": "1h", "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	c.send("", "orders", amqp.Publishing{MessageId: "a&b=\x1b", CorrelationId: "c"})
	must(t, c.take("orders").Nack(false, true))
	must(t, c.take("orders").Reject(false))
	deliveries, err := c.Consume("dead", "look", false, false, false, false, nil)
	must(t, err)
	<-deliveries
	// The first queue lets go of a dead letter only after the second has it.
	for start := time.Now(); mustRun(t, "ctl -s browse_queue orders id --state forwarding") != ""; time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("the dead letter is still being forwarded")
		}
	}

	const at, by = `\d{4}-\S+\.\d{3}\S+\t`, `\tguest\tapp\\x1b\[2J\t`
	expectMatch(t, "ctl -s --formatter tsv trace --message-id a&b=\x1b", "^"+
		at+"orders\tpublished"+by+"exchange '', key 'orders'\n"+
		at+"orders\tdelivered"+by+"\n"+
		at+"orders\trequeued"+by+"nack\n"+
		at+"orders\tdelivered"+by+"\n"+
		at+"orders\tdead_lettered"+by+"rejected\n"+
		at+`dead\tpublished\t.*now unacked at client 'app\\x1b\[2J', consumer 'look'\n$`)
	expectMatch(t, "ctl trace --correlation-id c", `^Tracing correlation_id 'c' in vhost '/' ...\ntime +queue +message_id +event .*\n\S+ +orders +a&b=\\x1b +published`)
	if got := gjson.Get(mustRun(t, "ctl trace --correlation-id c --formatter json"), "[#,4.reason,5.state,0.message_id]").Raw; got != `[6,"rejected","unacked","a\u0026b=\u001b"]` {
		t.Errorf("the JSON has %s", got)
	}

	expectMatch(t, "ctl -q trace --message-id absent", "^exit 65: no queue .* 'absent'.*x-retain")
	expectMatch(t, "ctl trace --message-id absent --formatter json", `^\[\]\nexit 65`)
	expectMatch(t, "ctl -q trace -p absent --message-id m", "^exit 65: Virtual host absent")
	for _, flags := range []string{"", "--message-id ''", "--message-id m --correlation-id c"} {
		expectMatch(t, "ctl trace "+flags, "^exit 64: give either")
	}

	c.declare("a,b +\x1b", nil)
	c.send("", "a,b +\x1b", slices.Repeat([]amqp.Publishing{{MessageId: "common"}}, 1001)...)
	expectMatch(t, "ctl -q trace --message-id common", `\nThe trace is incomplete: 1 queue could not be searched to the end \('a,b \+\\x1b'\).\n$`)
}

func TestRewindCountsAndThenCopies(t *testing.T) {
	c := connect(t, startNode(t), "guest:guest")
	c.declare("invoices", amqp.Table{"x-retain": "1h"})
	c.declare("review", nil)
	var times []string
	for _, id := range []string{"1", "2", "3"} {
		c.send("", "invoices", amqp.Publishing{MessageId: id, Body: []byte(id)})
		at, _, _ := strings.Cut(mustRun(t, "ctl -s trace --message-id "+id), " ")
		times = append(times, at)
		published, err := time.Parse(time.RFC3339, at)
		must(t, err)
		time.Sleep(time.Until(published.Add(time.Millisecond))) // so that the next has another time
	}
	c.holds("invoices", "1 2 3")

	expectMatch(t, "ctl rewind invoices --since 2h --dry-run", `^Counting .* since \d{4}-.*\nDry run: 3 messages \(\d+ B\) would be put into queue 'invoices'.\n$`)
	expectMatch(t, "ctl -q rewind invoices --since 2026-03-02T06:00:00Z --until 2026-03-02T06:00:00Z --dry-run", "^Dry run: 0 messages")
	expectMatch(t, "ctl rewind invoices --since 0 --message-id 2 --dry-run --formatter json", `"messages": 1\b`)
	c.holds("invoices", "")

	expectMatch(t, fmt.Sprintf("ctl rewind invoices --since %s --until %s", times[0], times[1]), `\nPutting 2 messages \(\d+ B\) into queue 'invoices' ...\n(.*\n)*Rewound 2 of 2.\n$`)
	c.holds("invoices", "1 2")
	expectMatch(t, "ctl -q rewind invoices --to review --formatter json --since "+times[1], `"done": 2,`)
	mustRun(t, "ctl rewind invoices review --since 1D --message-id 1")
	c.holds("review", "2 3 1")
	c.holds("invoices", "")
	expectMatch(t, "rabbitmqctl -s list_queues name messages_retained messages_rewound", "^invoices\t5\t5\nreview\t0\t0\n$")
	expectMatch(t, "ctl -s rewind invoices --since 0 --message-id absent", "^$")

	c.declare("small", amqp.Table{"x-max-length": 1})
	expectMatch(t, "ctl -q rewind invoices small --since 0", "^exit 69: a target queue is full")
	c.holds("small", "1")

	for arguments, want := range map[string]string{
		"invoices":                            "64: give --since",
		"invoices --since soon":               "64: --since 'soon': it must be like",
		"invoices --since 1h --until 2h":      "64: --until is before --since",
		"invoices --since 1h --message-id ''": "64: --message-id is empty",
		"invoices review --since 1h --to q":   "64: name one target",
		"invoices --since 1h --to absent":     "65: .*'absent'",
		"absent --since 1h":                   "65: .*'absent'",
		"review --since 1h":                   "69: .*retains nothing",
	} {
		expectMatch(t, "ctl -q rewind "+arguments, "^exit "+want)
	}
}
