package ctl

import (
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/tidwall/gjson"
)

// startWithMessages starts a node whose queue q holds two messages. The second has properties.
func startWithMessages(t *testing.T) {
	connection, err := amqp.Dial("amqp://guest:guest@" + startNode(t).AMQPAddr())
	must(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	channel, err := connection.Channel()
	must(t, err)
	must(t, channel.Confirm(false))
	_, err = channel.QueueDeclare("q", true, false, false, false, nil)
	must(t, err)
	for _, m := range []amqp.Publishing{
		{Body: []byte(strings.Repeat("x", 100))},
		{Body: []byte("hello"), MessageId: "m1", DeliveryMode: 2, Headers: amqp.Table{"a": "b", "n": 1}},
	} {
		confirm, err := channel.PublishWithDeferredConfirm("", "q", false, false, m)
		must(t, err)
		confirm.Wait()
	}
}

func expectMatch(t *testing.T, line, pattern string) {
	t.Helper()
	if got := run(t, line); !regexp.MustCompile(pattern).MatchString(got) {
		t.Errorf("$ %s\ngot\n%s\nwant a match of %s", line, got, pattern)
	}
}

func TestPeekShowsAMessageAndLeavesIt(t *testing.T) {
	startWithMessages(t)
	const want = `{"message":{"delivery_mode":2,"exchange":"","header.a":"b","header.n":1,"message_id":"m1",` +
		`"payload (max 64 bytes)":"hello","routing_keys":["q"]},"result":"ok"}` + "\n"
	if got := run(t, "rabbitmq-queues peek q 2 --formatter json"); got != want {
		t.Errorf("got %swant %s", got, want)
	}
	expectMatch(t, "rabbitmq-queues peek q 1", `\npayload \(max 64 bytes\)\tx{64}\n`)
	expectMatch(t, "rabbitmq-queues -q peek q 3", "^exit 69")
	expectMatch(t, "rabbitmq-queues -q peek absent 1", "^exit 69")
	expectMatch(t, "rabbitmq-queues -q peek q 0", "^exit 64")
	expectMatch(t, "rabbitmqctl -s browse_queue q deliveries", "^0\n0\n$")
}

func TestQuorumStatusHasRaftIndexes(t *testing.T) {
	startWithMessages(t)
	expectMatch(t, "rabbitmq-queues -q quorum_status q",
		`^Node Name\tRaft State\tLast Log Index\tLast Applied\tCommit Index\tSnapshot Index\tTerm\nmq1\tleader(\t\d+){3}\t-1\t\d+\n$`)
	expectMatch(t, "ctl -q quorum_status q", `^node +leader +online +lag +term +last_index .*\nmq1 +true +true +0( +\d+){5}\n$`)
	leader := gjson.Get(mustRun(t, "rabbitmq-queues quorum_status q --formatter json"), "0")
	if commit := leader.Get("Commit Index").Int(); commit < 3 || leader.Get("Last Log Index").Int() < commit || leader.Get("Term").Int() < 1 {
		t.Errorf("after the founding entry and two confirms: %s", leader.Raw)
	}
}

func TestPoliciesThatMatchComeInOrderOfRank(t *testing.T) {
	startWithMessages(t)
	mustRun(t,
		`ctl set_policy lo ^q '{"max-length":5}' --priority 1 --apply-to queues`,
		`ctl set_policy top .* '{"max-length":7}' --priority 3`,
		`ctl set_policy other ^x '{"max-length":9}' --priority 9`,
		`ctl set_policy streams .* '{"max-age":"1D"}' --priority 9 --apply-to streams`,
		`ctl set_operator_policy op .* '{"max-length":70}'`)
	const want = `{"policies":[{"vhost":"/","name":"top","pattern":".*","apply-to":"all","definition":[["max-length",7]],"priority":3},` +
		`{"vhost":"/","name":"lo","pattern":"^q","apply-to":"queues","definition":[["max-length",5]],"priority":1}],"result":"ok"}` + "\n"
	if got := run(t, "rabbitmq-diagnostics list_policies_that_match q --formatter json"); got != want {
		t.Errorf("got %swant %s", got, want)
	}
	expectMatch(t, "rabbitmqctl -s list_queues policy", "^top\n$")
	expectMatch(t, "rabbitmq-diagnostics -s list_policies_that_match amq.direct --object-type exchange", `^/\ttop\t.*\n$`)
	expectMatch(t, "rabbitmq-diagnostics -s list_policies_that_match absent", "^exit 65")
	expectMatch(t, "rabbitmq-diagnostics -s list_policies_that_match q --object-type user", "^exit 64")
}

func TestReportCoversEveryVhost(t *testing.T) {
	startWithMessages(t)
	mustRun(t, "ctl import_definitions testdata/rabbitmq/scene.json")
	for _, tool := range []string{"rabbitmqctl", "ctl"} {
		got := mustRun(t, tool+" report")
		for _, part := range []string{"Reporting server status of node mq1", "Listing connections", "PLAIN", `\nq\s+2\s`, `\nquorum-busy\s+0\s`, "max-queues"} {
			if !regexp.MustCompile(part).MatchString(got) {
				t.Errorf("%s report has no %q:\n%s", tool, part, got)
			}
		}
	}
	expectMatch(t, "ctl report --formatter json", "^exit 64")
}
