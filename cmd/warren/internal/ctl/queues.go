package ctl

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

var queueCommands = []command{
	listQueues(),
	{
		use: "purge_queue QUEUE", short: "Drop the messages that wait in a queue", examples: []string{"-p /orders orders.dead"},
		more: "That includes delayed, retrying and parked ones. Unacked and prepared messages stay, and a queue with x-retain\nretains what is purged.",
		run: func(c *call) error {
			c.say("Purging queue '%s' in vhost '%s' ...", c.args[0], c.vhost)
			return ifMissing(c.delete(path("queues", c.vhost, c.args[0], "contents")), exitData, noQueue, c.args[0], c.vhost)
		},
	},
	{
		use: "delete_queue QUEUE", short: "Delete a queue with its messages", examples: []string{"-p /orders orders.old --if-empty"},
		more: "That includes its prepared messages, and the past that it retains. --if-empty refuses for a prepared message,\nbut not for a retained one.",
		flags: func(flags *pflag.FlagSet) {
			flags.BoolP("if-empty", "e", false, "only if it holds no message")
			flags.BoolP("if-unused", "u", false, "only if it has no consumer")
			accept(flags, "force")
		},
		run: deleteQueue,
	},
	listing{defaultColumns: "name", more: "type durable auto_delete arguments pid", fields: map[string]string{"pid": "node"}, fetch: func(c *call) ([]object, error) {
		queues, err := inVhost("queues", "unresponsive queues")(c)
		return slices.DeleteFunc(queues, func(q object) bool { return q["messages"] != nil }), err
	}}.command("list_unresponsive_queues", "List a vhost's queues that have no leader", "-p /orders"),
	listing{defaultColumns: "name type", more: "durable auto_delete internal arguments policy", fetch: inVhost("exchanges", "exchanges")}.
		command("list_exchanges", "List a vhost's exchanges", "-p /orders name type arguments"),
	listing{
		defaultColumns: "source_name source_kind destination_name destination_kind routing_key arguments", more: "vhost",
		fields: map[string]string{"source_name": "source", "destination_name": "destination", "destination_kind": "destination_type"},
		fetch: func(c *call) ([]object, error) {
			bindings, err := inVhost("bindings", "bindings")(c)
			for _, binding := range bindings {
				binding["source_kind"] = management.JSON("exchange")
			}
			return bindings, err
		},
	}.command("list_bindings", "List a vhost's bindings", "-p /orders source_name routing_key destination_name"),
}

const noQueue = "queue '%s' was not found in vhost '%s'"

func deleteQueue(c *call) error {
	var conditions []string
	if c.on("if-empty") {
		conditions = append(conditions, "if queue is empty ")
	}
	if c.on("if-unused") {
		conditions = append(conditions, "if queue is unused ")
	}
	c.say("Deleting queue '%s' on vhost '%s' %s...", c.args[0], c.vhost, strings.Join(conditions, "and "))
	queue := path("queues", c.vhost, c.args[0])
	var before object
	if c.linked {
		before, _ = c.get(queue + "?columns=messages_ready") // a queue of unknown depth can still be deleted
	}
	if err := c.delete(queue + fmt.Sprintf("?if-empty=%t&if-unused=%t", c.on("if-empty"), c.on("if-unused"))); err != nil {
		return ifMissing(err, exitUsage, noQueue, c.args[0], c.vhost)
	}
	if ready, known := before.Int("messages_ready"); known {
		return c.conclude("Queue was successfully deleted with %d ready messages", ready)
	}
	return c.conclude("Queue was successfully deleted")
}

func listQueues() command {
	cmd := listing{
		defaultColumns: "name messages",
		more: `type state durable auto_delete exclusive arguments policy operator_policy effective_policy_definition
			messages_ready messages_unacknowledged messages_delayed messages_parked messages_dlx message_bytes message_bytes_ready
			message_bytes_unacknowledged message_bytes_stored messages_persistent message_bytes_persistent
			messages_ram messages_ready_ram messages_unacknowledged_ram message_bytes_ram
			memory head_message_timestamp consumers consumer_capacity consumer_utilisation delivery_limit
			messages_behind_key ordering_keys messages_prepared oldest_prepared_at prepared_committed prepared_rolled_back
			messages_retained retained_bytes oldest_retained_at retained_gave_way messages_rewound
			owner_pid exclusive_consumer_tag single_active_consumer_tag
			leader members online node pid vhost stopped last_known_messages`,
		fields: map[string]string{"pid": "node", "owner_pid": "owner_pid_details.name", "last_known_messages": "last_known.messages"},
		fetch:  fetchQueues,
	}.command("list_queues", "List a vhost's queues", "", "-p /orders name type messages consumers", "name leader online --formatter json")
	cmd.more += "\n\nA queue without a leader shows its counts as unknown, or as null in JSON."
	cmd.flags = func(flags *pflag.FlagSet) {
		flags.Bool("online", false, "only those that have a leader")
		flags.Bool("offline", false, "only those that have none")
		flags.Bool("local", false, "only those that the node leads")
	}
	return cmd
}

func fetchQueues(c *call) ([]object, error) {
	if c.linked && c.timeout >= 0 {
		c.say("Timeout: %.1f seconds ...", cmp.Or(time.Duration(c.timeout), defaultTimeout).Seconds()) // scripts count the lines that they skip
	}
	queues, err := inVhost("queues", "queues")(c)
	if err != nil {
		return nil, err
	}
	if c.on("local") {
		node, err := c.subject()
		if err != nil {
			return nil, err
		}
		queues = slices.DeleteFunc(queues, func(q object) bool { return q.Text("node") != node })
	}
	if c.on("online") != c.on("offline") {
		queues = slices.DeleteFunc(queues, func(q object) bool { return (q["messages"] == nil) == c.on("online") })
	}
	var stopped uint64
	for _, q := range queues {
		if q.Is("stopped") {
			stopped++
		} else {
			q["stopped"] = management.JSON(false)
		}
		for _, count := range []string{"messages", "messages_ready", "messages_unacknowledged", "consumers"} {
			if q[count] == nil && c.formatter != "json" {
				q[count] = management.JSON("unknown")
			}
		}
	}
	if stopped > 0 && !c.linked {
		c.say("Stopped, for want of a majority: %s. list_stopped_queues says why.", counted(stopped, "queue"))
	}
	return queues, nil
}
