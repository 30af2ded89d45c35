package mqtt

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/warrenmq/warren/internal/websocket"
	"github.com/warrenmq/warren/mqtt/internal/packet"
)

// Config is what an operator may set. The zero value of each field stands for its default.
type Config struct {
	// Vhost is for clients that neither their user name nor a global parameter sends elsewhere. It is "/" by default.
	Vhost string
	// Exchange is the topic exchange that all messages pass through. It is amq.topic by default.
	Exchange string
	// Prefetch bounds the messages of QoS 1 and 2 that a client has not acknowledged. A lower Receive Maximum
	// takes its place. It is 128 by default.
	Prefetch int
	// MaxSessionExpiry caps how long a session outlasts its connection. It is a day by default, and a
	// negative one is no cap.
	MaxSessionExpiry time.Duration
	// RefuseAnonymous refuses clients without credentials even if the node has an anonymous user.
	RefuseAnonymous bool
	// CertificateLogin logs a client that has a verified certificate, and no user name, in as the user that it names.
	CertificateLogin bool
	// TopicAliasMax bounds the topic aliases of a connection, each way. It is 16 by default, and a negative one is none.
	TopicAliasMax int
	// MaxPacketBytes bounds a packet. By default it is what the largest message needs.
	MaxPacketBytes int
	// DurableQueueType is "classic" or "quorum", for the queues of sessions that outlast their connections. It is
	// classic by default. Both are replicated.
	DurableQueueType string
}

// Check says what is wrong with a Config, if anything.
func (c Config) Check() error {
	switch {
	case c.Prefetch < 0 || c.Prefetch > math.MaxUint16:
		return fmt.Errorf("the MQTT prefetch is %d, and must be from 1 to %d", c.Prefetch, math.MaxUint16)
	case c.TopicAliasMax > math.MaxUint16:
		return fmt.Errorf("the MQTT topic alias maximum is %d, and must be at most %d", c.TopicAliasMax, math.MaxUint16)
	case c.MaxPacketBytes < 0 || c.MaxPacketBytes > packet.MaxBytes:
		return fmt.Errorf("the largest MQTT packet is %d bytes, and must be from 1 to %d", c.MaxPacketBytes, packet.MaxBytes)
	case c.DurableQueueType != "" && c.DurableQueueType != "classic" && c.DurableQueueType != "quorum":
		return fmt.Errorf("the type of durable MQTT queues is %q, and must be classic or quorum", c.DurableQueueType)
	}
	return nil
}

func (c Config) withDefaults(maxMessageBytes int) Config {
	const headerBytes = 128 << 10 // for a topic and properties
	c.Vhost, c.Exchange = cmp.Or(c.Vhost, "/"), cmp.Or(c.Exchange, "amq.topic")
	c.Prefetch, c.DurableQueueType = cmp.Or(c.Prefetch, 128), cmp.Or(c.DurableQueueType, "classic")
	c.MaxSessionExpiry = cmp.Or(c.MaxSessionExpiry, 24*time.Hour)
	c.TopicAliasMax = max(cmp.Or(c.TopicAliasMax, 16), 0)
	c.MaxPacketBytes = cmp.Or(c.MaxPacketBytes, min(maxMessageBytes+headerBytes, packet.MaxBytes))
	return c
}

// WebSocket is how MQTT travels over WebSocket, less the origins that may connect.
func WebSocket() websocket.Config {
	return websocket.Config{Subprotocols: []string{"mqtt", "mqttv3.1"}, RequireSubprotocol: true}
}
