package ctl

import (
	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

func listHeldKeys() command {
	cmd := listing{
		defaultColumns: "key messages_behind id message_id state due client_name",
		more:           "correlation_id deliveries published user connection consumer_tag",
		fields: map[string]string{
			"user": "holder.user", "connection": "holder.connection", "client_name": "holder.client_name", "consumer_tag": "holder.consumer_tag",
		},
		arguments: 1, fetch: fetchHeldKeys,
	}.command("list_held_keys QUEUE", "List the keys of an ordered queue whose messages wait for an earlier one", "order-events", "order-events key id consumer_tag --limit 500")
	cmd.more += "\n\nThe keys with most messages behind them come first. The other columns describe the message that holds the key."
	cmd.flags = func(flags *pflag.FlagSet) { flags.Uint64("limit", 50, "how many to show, up to 1000") }
	return cmd
}

func fetchHeldKeys(c *call) ([]object, error) {
	held, err := management.Get[struct {
		Total uint64
		Keys  []object
	}](c.ctx, c.api, path("queues", c.vhost, c.args[0], "keys")+"?limit="+c.text("limit"))
	if err != nil {
		return nil, ifMissing(err, exitData, noQueue, c.args[0], c.vhost)
	}
	c.say("Queue '%s' has %s held up.", c.args[0], counted(held.Total, "key"))
	for _, k := range held.Keys {
		k["published"], k["due"] = clock(k["published_at"]), clock(k["due_at"])
	}
	return held.Keys, nil
}
