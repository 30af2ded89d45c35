package ctl

import (
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestHeldKeysAreShownWithTheirHolders(t *testing.T) {
	c := connect(t, startNode(t), "guest:guest")
	c.declare("q", amqp.Table{"x-ordered-by": "correlation-id", "x-delayed-retry-type": "all", "x-delayed-retry-min": 600_000})
	expectMatch(t, "ctl list_held_keys q", "^Queue 'q' has 0 keys held up.\n$")
	for i, key := range []string{"a", "a", "\x1b[2J", "\x1b[2J", "\x1b[2J"} {
		c.send("", "q", amqp.Publishing{CorrelationId: key, MessageId: "m" + strconv.Itoa(i)})
	}
	must(t, c.take("q").Nack(false, true))
	deliveries, err := c.Consume("q", "worker", false, false, false, false, nil)
	must(t, err)
	<-deliveries

	expectMatch(t, "rabbitmqctl -s list_held_keys q key messages_behind message_id state client_name consumer_tag",
		`^\\x1b\[2J\t2\tm2\tunacked\tapp\\x1b\[2J\tworker\na\t1\tm0\tretrying\t\t\n$`)
	expectMatch(t, "ctl list_held_keys q key --limit 1", `^Queue 'q' has 2 keys held up.\nkey\n\\x1b\[2J\n$`)
	expectMatch(t, "ctl diagnose_queue q", `(?s)Key '\\x1b\[2J' is held by message 'm2'.* consumer 'worker' \(client 'app\\x1b\[2J'`+
		`.*\nKey 'a' is held by message 'm0'.* will be retried.*\nlist_held_keys lists`)
	expectMatch(t, "rabbitmqctl -s list_queues messages_behind_key ordering_keys", "^3\t2\n$")
	expectMatch(t, "ctl -q list_held_keys absent", "^exit 65: queue 'absent'")
}
