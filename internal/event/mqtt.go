package event

// What operators do to MQTT's sessions and retained messages.
const (
	MQTTSessionDeleted  Kind = "mqtt.session.deleted"
	MQTTRetainedDeleted Kind = "mqtt.retained.deleted"
	MQTTRestored        Kind = "mqtt.restored"
)
