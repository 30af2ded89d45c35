package main

import (
	"slices"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/cmd/warren/internal/settings"
)

func registerMQTT(flags *pflag.FlagSet, config *broker.Config) {
	flags.StringVar(&config.MQTTAddr, "mqtt-addr", "", "`addresses` for MQTT clients, such as :1883 (default none)")
	flags.StringVar(&config.MQTTTLSAddr, "mqtts-addr", "", "`addresses` for MQTT over TLS, such as :8883 (default none)")
	flags.StringVar(&config.WebMQTTAddr, "web-mqtt-addr", "", "`addresses` for MQTT over WebSocket, such as :15675 (default none)")
	flags.StringVar(&config.WebMQTTTLSAddr, "web-mqtts-addr", "", "`addresses` for that with TLS, such as :15676 (default none)")
	registerTLS(flags, "web-mqtts", "MQTT over WebSocket", &config.WebMQTTTLS)

	mqtt := &config.MQTT
	flags.StringVar(&mqtt.WebSocketPath, "web-mqtt-path", "", "`path` of MQTT over WebSocket (default /ws)")
	flags.StringVar(&mqtt.Vhost, "mqtt-vhost", "", "`vhost` of an MQTT client whose user name and port choose none (default /)")
	flags.StringVar(&mqtt.Exchange, "mqtt-exchange", "", "topic `exchange` that carries MQTT's topics (default amq.topic)")
	flags.BoolVar(&mqtt.RefuseAnonymous, "mqtt-refuse-anonymous", false, "refuse an MQTT client without credentials, even with --anonymous-user")
	flags.BoolVar(&mqtt.CertificateLogin, "mqtt-certificate-login", false, "log an MQTT client without credentials in by its certificate")
	flags.IntVar(&mqtt.Prefetch, "mqtt-prefetch", 0, "largest `number` of messages that an MQTT client has not acknowledged (default 128)")
	flags.Var(settings.DurationOrNone(&mqtt.MaxSessionExpiry), "mqtt-max-session-expiry", "longest that an MQTT session outlives its connection, or none for no limit (default 24h)")
	flags.IntVar(&mqtt.TopicAliasMax, "mqtt-topic-alias-max", 0, "largest `number` of an MQTT client's topic aliases, or -1 for none (default 16)")
	flags.Var(settings.Size(&mqtt.MaxPacketBytes), "mqtt-max-packet-size", "largest MQTT packet, if less than --max-message-size allows")
	flags.StringVar(&mqtt.DurableQueueType, "mqtt-durable-queue-type", "", "`type` of the queues of MQTT sessions that outlive their connections: classic or quorum (default classic)")
	flags.IntVar(&mqtt.MaxSessions, "mqtt-max-sessions", 0, "largest `number` of such sessions in the cluster (default 100000)")
	flags.IntVar(&mqtt.MaxRetained, "mqtt-max-retained", 0, "largest `number` of retained MQTT messages in the cluster (default 100000)")
	flags.Var(settings.Size(&mqtt.MaxRetainedBytes), "mqtt-max-retained-size", "most that they may hold together (default 64MiB)")
	flags.Var(settings.Size(&mqtt.MaxRetainedMessageBytes), "mqtt-max-retained-message-size", "largest one of them (default 1MiB)")
}

func registerSTOMP(flags *pflag.FlagSet, config *broker.Config) {
	flags.StringVar(&config.STOMPAddr, "stomp-addr", "", "`addresses` for STOMP clients, such as :61613 (default none)")
	flags.StringVar(&config.STOMPTLSAddr, "stomps-addr", "", "`addresses` for STOMP over TLS, such as :61614 (default none)")
	flags.StringVar(&config.WebSTOMPAddr, "web-stomp-addr", "", "`addresses` for STOMP over WebSocket, such as :15674 (default none)")
	flags.StringVar(&config.WebSTOMPTLSAddr, "web-stomps-addr", "", "`addresses` for that with TLS, such as :15673 (default none)")
	registerTLS(flags, "web-stomps", "STOMP over WebSocket", &config.WebSTOMPTLS)

	stomp := &config.STOMP
	flags.StringVar(&stomp.WebSocketPath, "web-stomp-path", "", "`path` of STOMP over WebSocket (default /ws)")
	flags.BoolVar(&stomp.WebSocketBinary, "web-stomp-binary", false, "send binary WebSocket messages there, in place of text")
	flags.StringVar(&stomp.Vhost, "stomp-vhost", "", "`vhost` of a STOMP client that names none (default /)")
	flags.StringVar(&stomp.TopicExchange, "stomp-topic-exchange", "", "`exchange` that carries STOMP's /topic destinations (default amq.topic)")
	flags.StringVar(&stomp.AnonymousUser, "stomp-anonymous-user", "", "`user` that a STOMP client without a login is, or none to refuse it (default that of --anonymous-user)")
	flags.StringVar(&stomp.AnonymousPassword, "stomp-anonymous-pass", "", "`password` that this user must have for that (default any)")
	settings.AddFileForm(flags, "stomp-anonymous-pass")
	flags.BoolVar(&stomp.CertificateLogin, "stomp-certificate-login", false, "log a STOMP client without a login in by its certificate")
	flags.Var(settings.Size(&stomp.MaxFrameBytes), "stomp-max-frame-size", "largest body of a STOMP frame, if less than --max-message-size")
	flags.BoolVar(&stomp.NackDiscards, "stomp-nack-discards", false, "dead-letter the messages of a NACK that has no requeue header")
}

// A clientListener is one of a node's listeners for MQTT or STOMP, by the name in its flag.
type clientListener struct{ name, address string }

// protocolListeners lists those that are on.
func protocolListeners(node *broker.Broker) []clientListener {
	return slices.DeleteFunc([]clientListener{
		{"mqtt", node.MQTTAddr()}, {"mqtts", node.MQTTTLSAddr()}, {"web-mqtt", node.WebMQTTAddr()}, {"web-mqtts", node.WebMQTTTLSAddr()},
		{"stomp", node.STOMPAddr()}, {"stomps", node.STOMPTLSAddr()}, {"web-stomp", node.WebSTOMPAddr()}, {"web-stomps", node.WebSTOMPTLSAddr()},
	}, func(l clientListener) bool { return l.address == "" })
}
