package mqtt

import (
	"bytes"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/session"
)

// resolve decides what the client gets of a message from one of its queues, if anything. It sets the tag either way.
func (c *connection) resolve(from *session.Delivery) (d delivery, wanted bool) {
	d.messageID = from.MessageID
	if from.ConsumerTag != qos0Queue.consumerTag() {
		d.tag = from.Tag
	}
	var published publication
	var granted grant
	if notice, isNotice := decodeNotice(from.Message); isNotice {
		published, granted, wanted = c.resolveRetained(notice)
	} else {
		published = fromBroker(from.Message)
		granted, wanted = c.grantFor(from.ConsumerTag, from.Message, &published)
	}
	d.Message, d.receivedAt, d.SubscriptionIDs = published.Message, published.receivedAt, granted.subscriptionIDs
	if !wanted || d.Expires && d.expired(c.server.state.Now()) {
		return d, false
	}
	d.QoS, d.Retain = min(d.QoS, granted.qos), d.Retain && granted.keepsRetain
	if d.tag == 0 {
		d.QoS = 0
	}
	// One of QoS 2 that is still in its queue has not been sent. After that it could go to no other client.
	d.Dup = from.Redelivered && d.QoS == 1
	d.recorded = d.QoS == 2 && c.durable
	d.moves = d.recorded || d.QoS == 2 && granted.shared
	return d, true
}

// grantFor matches a message with the subscriptions that a consumer serves.
func (c *connection) grantFor(consumerTag string, m *message.Message, published *publication) (_ grant, wanted bool) {
	local := string(published.publisher) == c.clientID
	if granted, ok := c.subscriptions.match(consumerTag, string(published.Topic), local); ok {
		return granted, true
	}
	// What came by another way than the topics' exchange was meant for this queue, whatever its key.
	return c.subscriptions.grantOf(consumerTag), !bytes.Equal(m.Exchange, c.server.exchange)
}

// expired gives an expiry of 0 a second, so that such a message reaches the subscribers who are waiting.
func (d *delivery) expired(now time.Time) bool { return d.secondsLeft(now) < min(int64(d.Expiry), 1) }

// secondsLeft rounds up.
func (d *delivery) secondsLeft(now time.Time) int64 {
	if d.receivedAt == 0 {
		return int64(d.Expiry)
	}
	return int64(d.Expiry) - max(now.UnixMilli()-d.receivedAt, 0)/1000
}
