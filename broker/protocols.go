package broker

import "time"

// MQTT holds the settings of MQTT clients, on every listener. A zero field stands for its default.
type MQTT struct {
	// Vhost is for a client whose user name and port choose none. Default: "/".
	Vhost string
	// Exchange carries the topics. Default: "amq.topic".
	Exchange string
	// RefuseAnonymous refuses a client without credentials, even if the node has an AnonymousUser.
	RefuseAnonymous bool
	// CertificateLogin takes a client without credentials for the user that its certificate names.
	CertificateLogin bool
	// Prefetch bounds the messages that a client has not acknowledged. Default: 128.
	Prefetch int
	// MaxSessionExpiry bounds how long a session outlives its connection. A negative one is for ever. Default: a day.
	MaxSessionExpiry time.Duration
	// TopicAliasMax bounds a client's topic aliases. A negative one allows none. Default: 16.
	TopicAliasMax int
	// MaxPacketBytes bounds a packet, if it is below what MaxMessageBytes allows.
	MaxPacketBytes int
	// DurableQueueType is that of the queues of sessions that outlive their connections: "classic" (the default) or "quorum".
	DurableQueueType string
	// MaxSessions bounds the cluster's sessions that outlive their connections. Default: 100,000.
	MaxSessions int
	// These bound the cluster's retained messages: their number, their bytes, and the bytes of one. Defaults: 100,000, 64 MiB and 1 MiB.
	MaxRetained                               int
	MaxRetainedBytes, MaxRetainedMessageBytes int64
	// WebSocketPath is where the listeners for WebSocket answer. Default: "/ws".
	WebSocketPath string
}

// STOMP holds the settings of STOMP clients, on every listener. A zero field stands for its default.
type STOMP struct {
	// Vhost is for a client that names none. Default: "/".
	Vhost string
	// TopicExchange carries the /topic destinations. Default: "amq.topic".
	TopicExchange string
	// AnonymousUser is who a client without a login is. None refuses it. Default: the node's AnonymousUser.
	AnonymousUser string
	// AnonymousPassword is to that user what the node's is to its own.
	AnonymousPassword string
	// CertificateLogin takes a client without a login for the user that its certificate names.
	CertificateLogin bool
	// MaxFrameBytes bounds a frame's body, if it is below MaxMessageBytes.
	MaxFrameBytes int
	// NackDiscards makes a NACK without a requeue header dead-letter its messages.
	NackDiscards bool
	// WebSocketPath is where the listeners for WebSocket answer. Default: "/ws".
	WebSocketPath string
	// WebSocketBinary sends binary messages there, in place of text.
	WebSocketBinary bool
}

// MQTTAddr is the host:port on which the node listens for MQTT clients.
func (b *Broker) MQTTAddr() string { return firstAddress(b.listeners.mqtt.plain) }

// MQTTTLSAddr is MQTTAddr's twin with TLS.
func (b *Broker) MQTTTLSAddr() string { return firstAddress(b.listeners.mqtt.tls) }

// WebMQTTAddr is the host:port for MQTT over WebSocket.
func (b *Broker) WebMQTTAddr() string { return firstAddress(b.listeners.webMQTT.plain) }

// WebMQTTTLSAddr is WebMQTTAddr's twin with TLS.
func (b *Broker) WebMQTTTLSAddr() string { return firstAddress(b.listeners.webMQTT.tls) }

// STOMPAddr is the host:port on which the node listens for STOMP clients.
func (b *Broker) STOMPAddr() string { return firstAddress(b.listeners.stomp.plain) }

// STOMPTLSAddr is STOMPAddr's twin with TLS.
func (b *Broker) STOMPTLSAddr() string { return firstAddress(b.listeners.stomp.tls) }

// WebSTOMPAddr is the host:port for STOMP over WebSocket.
func (b *Broker) WebSTOMPAddr() string { return firstAddress(b.listeners.webSTOMP.plain) }

// WebSTOMPTLSAddr is WebSTOMPAddr's twin with TLS.
func (b *Broker) WebSTOMPTLSAddr() string { return firstAddress(b.listeners.webSTOMP.tls) }
