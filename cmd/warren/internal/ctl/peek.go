package ctl

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

// peekBytes is how much of a body RabbitMQ shows.
const peekBytes = 64

var peekCommand = command{
	use: "peek QUEUE POSITION", short: "Show the ready message at a position, counted from 1, without taking it",
	more: "browse_queue shows many at once, and those in other states.", examples: []string{"-p /orders orders.payment 1"},
	run: func(c *call) error {
		position, err := strconv.ParseUint(c.args[1], 10, 63)
		if err != nil || position == 0 {
			return usageError(c.cmd, errors.New("position value must be a positive integer"))
		}
		c.say("Peeking at queue %s at position %d ...", c.args[0], position)
		query := fmt.Sprintf("?offset=%d&limit=1&truncate=%d", position-1, peekBytes)
		page, err := management.Get[struct{ Messages []object }](c.ctx, c.api, path("queues", c.vhost, c.args[0], "messages")+query)
		if err != nil {
			return ifMissing(err, c.statusOr(exitData, exitUnavailable), noQueue, c.args[0], c.vhost)
		}
		if len(page.Messages) == 0 {
			return errors.New("the queue does not have a message at that position")
		}
		fields := peeked(page.Messages[0])
		if c.formatter == "json" {
			return printValue(c, object{"result": management.JSON("ok"), "message": management.JSON(fields)})
		}
		var rows []object
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			rows = append(rows, object{"keys": management.JSON(key), "values": fields[key]})
		}
		return c.table([]string{"keys", "values"}, rows)
	},
}

// peeked flattens a message under RabbitMQ's keys.
func peeked(m object) object {
	fields := object{
		"exchange": m["exchange"], "routing_keys": management.JSON([]string{m.Text("routing_key")}),
		fmt.Sprintf("payload (max %d bytes)", peekBytes): m["payload"],
	}
	if m.Text("payload_encoding") == "base64" {
		fields["payload_encoding"] = m["payload_encoding"]
	}
	maps.Copy(fields, m.Object("properties"))
	delete(fields, "headers")
	for name, value := range m.Object("properties.headers") {
		fields["header."+name] = value
	}
	return fields
}
