package compat

import "slices"

// RabbitMQ's names for the listeners of MQTT and STOMP.
const (
	MQTT        = "mqtt"
	MQTTTLS     = "mqtt/ssl"
	WebMQTT     = "http/web-mqtt"
	WebMQTTTLS  = "https/web-mqtt"
	STOMP       = "stomp"
	STOMPTLS    = "stomp/ssl"
	WebSTOMP    = "http/web-stomp"
	WebSTOMPTLS = "https/web-stomp"
)

// pluginOfListener has the plugin that opens each of those in RabbitMQ.
var pluginOfListener = map[string]string{
	MQTT: "rabbitmq_mqtt", MQTTTLS: "rabbitmq_mqtt", WebMQTT: "rabbitmq_web_mqtt", WebMQTTTLS: "rabbitmq_web_mqtt",
	STOMP: "rabbitmq_stomp", STOMPTLS: "rabbitmq_stomp", WebSTOMP: "rabbitmq_web_stomp", WebSTOMPTLS: "rabbitmq_web_stomp",
}

// ListenerPlugins are those of RabbitMQ's whose work a node does only if it has a listener for them.
var ListenerPlugins = []string{"rabbitmq_mqtt", "rabbitmq_stomp", "rabbitmq_web_mqtt", "rabbitmq_web_stomp"}

// HasPlugin reports whether Warren can do a plugin's work.
func HasPlugin(name string) bool {
	return slices.Contains(Plugins, name) || slices.Contains(ListenerPlugins, name)
}

// RunningPlugins lists, by name, those whose work a node with these listeners does.
func RunningPlugins(listeners []string) []string {
	running := slices.Clone(Plugins)
	for _, listener := range listeners {
		if plugin, ok := pluginOfListener[listener]; ok {
			running = append(running, plugin)
		}
	}
	slices.Sort(running)
	return slices.Compact(running)
}
