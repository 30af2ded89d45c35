package ctl

import (
	"net/http"
	"slices"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
)

// Where rabbitmqctl shows an Erlang process, these show a name, which close_connection takes.
var clientCommands = []command{
	listing{
		defaultColumns: "user peer_host peer_port state",
		more: `name pid node vhost host port ssl ssl_protocol ssl_key_exchange ssl_cipher ssl_hash
			peer_cert_subject peer_cert_issuer peer_cert_validity protocol client_id auth_mechanism channels
			timeout frame_max channel_max client_properties connected_at recv_oct recv_cnt send_oct send_cnt`,
		fields: map[string]string{"pid": "name"}, fetch: everywhere("connections", "connections"),
	}.command("list_connections", "List the cluster's connections", "", "name user vhost channels"),
	listing{
		defaultColumns: "pid user consumer_count messages_unacknowledged",
		more: `name connection number node vhost state transactional confirm messages_unconfirmed messages_uncommitted acks_uncommitted
			prefetch_count global_prefetch_count`,
		fields: map[string]string{"pid": "name", "connection": "connection_details.name"}, fetch: everywhere("channels", "channels"),
	}.command("list_channels", "List the cluster's channels", "", "connection number prefetch_count messages_unacknowledged"),
	listing{
		defaultColumns: "queue_name channel_pid consumer_tag ack_required prefetch_count active arguments", more: "exclusive activity_status consumer_timeout",
		fields: map[string]string{"queue_name": "queue.name", "channel_pid": "channel_details.name"}, fetch: inVhost("consumers", "consumers"),
	}.command("list_consumers", "List a vhost's consumers", "-p /orders"),
	{
		use: "close_connection CONNECTION REASON", short: "Close a connection, by the name that list_connections shows",
		examples: []string{`"10.0.0.7:51234 -> 10.0.0.2:5672" "Stuck consumer"`},
		run: func(c *call) error {
			c.say("Closing connection %s, reason: %s ...", c.args[0], c.args[1])
			return ifMissing(closeAt(c, path("connections", c.args[0])), exitData, "connection '%s' was not found", c.args[0])
		},
	},
	{
		use: "close_all_user_connections USER REASON", short: "Close a user's connections", examples: []string{`app "Password changed"`},
		run: func(c *call) error {
			c.say("Closing connections of user %s, reason: %s...", c.args[0], c.args[1])
			return ignoreNotFound(closeAt(c, path("connections/username", c.args[0])))
		},
	},
	{
		use: "close_all_connections REASON", short: "Close a node's connections to a vhost", examples: []string{`-p /orders --limit 10 "Rebalancing"`},
		flags: func(flags *pflag.FlagSet) {
			flags.Bool("global", false, "to any vhost")
			flags.Uint("limit", 0, "close at most this `number`")
		},
		run: closeAllConnections,
	},
}

// closeAt closes the connections at a path, and tells their clients the command's last argument.
func closeAt(c *call, path string) error {
	reason := http.Header{"X-Reason": {terminal.Escape(c.args[len(c.args)-1])}}
	_, err := c.api.Do(c.ctx, management.Request{Method: http.MethodDelete, Path: path, Header: reason})
	return err
}

func closeAllConnections(c *call) error {
	node, err := c.subject()
	if err != nil {
		return err
	}
	if c.on("global") {
		c.say("Closing all connections to node %s (across all vhosts), reason: %s...", node, c.args[0])
	} else {
		c.say("Closing all connections in vhost %s, reason: %s...", c.vhost, c.args[0])
	}
	connections, err := c.list(path("connections") + "?columns=name,node,vhost")
	if err != nil {
		return err
	}
	connections = slices.DeleteFunc(connections, func(o object) bool {
		return o.Text("node") != node || !c.on("global") && o.Text("vhost") != c.vhost
	})
	if limit, _ := c.cmd.Flags().GetUint("limit"); limit > 0 {
		connections = connections[:min(limit, uint(len(connections)))]
	}
	for _, connection := range connections {
		if err := ignoreNotFound(closeAt(c, path("connections", connection.Text("name")))); err != nil {
			return err
		}
	}
	return c.conclude("Closed %d connections", len(connections))
}
