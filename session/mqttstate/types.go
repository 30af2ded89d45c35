package mqttstate

import (
	"cmp"
	"time"

	"github.com/warrenmq/warren/internal/message"
)

// A Will is published, with its user's rights, when its connection ends without a normal DISCONNECT.
type Will struct {
	Topic   string
	Message message.Message // ready for Session.Publish
	QoS     uint8
	Retain  bool          // with an empty body it clears the topic's retained message
	Delay   time.Duration // cut short by the session's end
	Expiry  time.Duration // of the retained copy; 0 is never
	// Delegate is an encoded auth.Delegate, if an outside source had a part in the login. The will then has its rights.
	Delegate string
}

// A Subscription is a topic filter with its options.
type Subscription struct {
	Filter                     string // as the client gave it, with any $share/NAME/
	QoS, RetainHandling        uint8
	NoLocal, RetainAsPublished bool
	ID                         uint32 // 0 is none
	// SharedQueue names the queue of a shared subscription. It is deleted when no session names it any more.
	SharedQueue string
}

// A Retained is the message that a topic keeps for new subscribers.
type Retained struct {
	Topic   string
	Message message.Message
	QoS     uint8
	// Stored is set by the store, to the microsecond. It is later than that of the message which it replaces.
	Stored  time.Time
	Expires time.Time // zero is never; by Store.Now
}

func (r *Retained) expired(now time.Time) bool { return !r.Expires.IsZero() && !r.Expires.After(now) }

// supersedes reports whether a message, which may be nil, is younger than a time by more than the nodes' clocks can differ.
func (r *Retained) supersedes(t time.Time) bool { return r != nil && r.Stored.Sub(t) > time.Second }

// Limits bound what the cluster stores for MQTT, over all vhosts. Each has a default, which 0 stands for.
// A change is checked against the limits of the node that asks for it.
type Limits struct {
	// MaxSessions bounds the sessions that outlive their connections.
	MaxSessions int
	// MaxRetained bounds the number of retained messages, and MaxRetainedBytes their size.
	MaxRetained      int
	MaxRetainedBytes int64
	// MaxRetainedMessageBytes bounds one of them, with its topic and properties.
	MaxRetainedMessageBytes int64

	// These two are not settings.
	maxSubscriptionBytes, maxWillBytes int64
}

const (
	maxClientIDBytes        = 1024
	maxSessionSubscriptions = 10_000
	// maxOneWillBytes is well above the 64 KiB that a will's payload can have.
	maxOneWillBytes = 256 << 10
	smallWillBytes  = 1 << 10
	// maxStorableBytes keeps a retained message well within a command of the metadata, whatever the settings.
	maxStorableBytes = 16 << 20
	// recordBytes is what a will or a subscription is taken to cost besides its text.
	recordBytes = 128
)

func (l Limits) withDefaults() Limits {
	l.MaxSessions = cmp.Or(l.MaxSessions, 100_000)
	l.MaxRetained = cmp.Or(l.MaxRetained, 100_000)
	l.MaxRetainedBytes = cmp.Or(l.MaxRetainedBytes, 64<<20)
	l.MaxRetainedMessageBytes = min(cmp.Or(l.MaxRetainedMessageBytes, 1<<20), maxStorableBytes)
	l.maxSubscriptionBytes = cmp.Or(l.maxSubscriptionBytes, max(64<<20, int64(l.MaxSessions)<<10))
	l.maxWillBytes = cmp.Or(l.maxWillBytes, 64<<20)
	return l
}

// Usage is what the cluster stores for MQTT.
type Usage struct {
	// Connected counts the client IDs that are held, and Sessions those that outlive their connections.
	Connected, Sessions, Subscriptions, Wills, Retained int
	SubscriptionBytes, WillBytes, RetainedBytes         int64
}

func messageBytes(m *message.Message) int64 {
	return int64(len(m.Exchange) + len(m.RoutingKey) + len(m.Properties) + len(m.Original) + len(m.Body))
}

func (w *Will) bytes() int64 {
	return recordBytes + int64(len(w.Topic)+len(w.Delegate)) + messageBytes(&w.Message)
}
func (s *Subscription) bytes() int64 { return recordBytes + int64(len(s.Filter)+len(s.SharedQueue)) }

// Bytes is what the message counts for against the limits.
func (r *Retained) Bytes() int64 { return int64(len(r.Topic)) + messageBytes(&r.Message) }
