package ctl

import (
	"net/http"
	"net/url"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

const noMQTTSession = "client ID '%s' has no lasting MQTT session in vhost '%s'"

var mqttCommands = []command{
	listing{
		defaultColumns: "client_id user connected subscription_count expires",
		more:           "node queues session_expiry_interval disconnected will_topic",
		fields:         map[string]string{"will_topic": "will.topic"},
		fetch:          fetchMQTTSessions,
	}.command("list_mqtt_sessions", "List the MQTT sessions that outlive their connections", "", "-p /devices client_id queues"),
	listing{
		defaultColumns: "filter qos",
		more:           "no_local retain_as_published retain_handling id shared_queue",
		arguments:      1,
		fetch:          fetchMQTTSubscriptions,
	}.command("list_mqtt_subscriptions CLIENT_ID", "List the subscriptions of such a session", "sensor-7"),
	{
		use: "delete_mqtt_session CLIENT_ID", short: "End an MQTT session, and delete its queues with their messages",
		more: "If its client is connected, it is disconnected. Its will is published.", examples: []string{"-p /devices sensor-7"},
		run: deleteMQTTSession,
	},
	listRetained(),
	{
		use: "delete_mqtt_retained FILTER", short: "Delete the retained MQTT messages whose topics match a filter",
		more:     "Subscribers are not told. As in MQTT, a filter that begins with a wildcard matches no topic that begins with $.",
		examples: []string{"sensors/7/state", "'sensors/#'"},
		run:      deleteRetained,
	},
}

func fetchMQTTSessions(c *call) ([]object, error) {
	sessions, err := inVhost("mqtt/sessions", "MQTT sessions")(c)
	for _, s := range sessions {
		s["disconnected"], s["expires"] = clock(s["disconnected_at"]), clock(s["expires_at"])
	}
	return sessions, err
}

func fetchMQTTSubscriptions(c *call) ([]object, error) {
	c.say("Listing the subscriptions of client ID '%s' in vhost '%s' ...", c.args[0], c.vhost)
	session, err := management.Get[struct{ Subscriptions []object }](c.ctx, c.api, path("mqtt/sessions", c.vhost, c.args[0]))
	return session.Subscriptions, ifMissing(err, exitData, noMQTTSession, c.args[0], c.vhost)
}

func deleteMQTTSession(c *call) error {
	if err := c.delete(path("mqtt/sessions", c.vhost, c.args[0])); err != nil {
		return ifMissing(err, exitData, noMQTTSession, c.args[0], c.vhost)
	}
	c.say("Deleted the session of client ID '%s' in vhost '%s'.", c.args[0], c.vhost)
	return nil
}

func retainedPath(c *call, filter string) string {
	return path("mqtt/retained", c.vhost) + "?" + url.Values{"filter": {filter}}.Encode()
}

func listRetained() command {
	cmd := listing{
		defaultColumns: "topic qos payload_bytes stored",
		more:           "payload payload_encoding truncated expires",
		fetch:          fetchRetained,
	}.command("list_mqtt_retained", "List the retained MQTT messages", "", "--filter 'sensors/+/state' topic payload")
	cmd.flags = func(flags *pflag.FlagSet) {
		flags.String("filter", "", "only those whose topics match this topic `filter`")
	}
	return cmd
}

func fetchRetained(c *call) ([]object, error) {
	c.announceListing("retained MQTT messages")
	messages, err := c.list(retainedPath(c, c.text("filter")))
	for _, m := range messages {
		m["stored"], m["expires"] = clock(m["stored_at"]), clock(m["expires_at"])
	}
	return messages, ifMissing(err, exitData, noVhost, c.vhost)
}

func deleteRetained(c *call) error {
	request := management.Request{Method: http.MethodDelete, Path: retainedPath(c, c.args[0])}
	answer, err := management.Ask[struct{ Deleted uint64 }](c.ctx, c.api, request)
	if err != nil {
		return ifMissing(err, exitData, noVhost, c.vhost)
	}
	c.say("Deleted %s in vhost '%s'.", counted(answer.Deleted, "retained message"), c.vhost)
	return nil
}
