package mqtt

import (
	"bytes"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/router"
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
		granted, wanted = c.grantFor(from, &published)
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

// grantFor matches a message with the subscriptions that its consumer serves. A carbon copy gets the topic that matches.
func (c *connection) grantFor(from *session.Delivery, published *publication) (_ grant, wanted bool) {
	m, consumerTag, local := from.Message, from.ConsumerTag, string(published.publisher) == c.clientID
	if granted, ok := c.subscriptions.match(consumerTag, string(published.Topic), local); ok {
		return granted, true
	}
	for _, topic := range carbonCopyTopics(m) {
		if granted, ok := c.subscriptions.match(consumerTag, string(topic), local); ok {
			published.Topic = topic
			return granted, true
		}
	}
	// What came by another way than the topics' exchange was meant for this queue, whatever its key.
	direct := !bytes.Equal(m.Exchange, c.server.exchange)
	// A delivery that has begun must be completed, even after an UNSUBSCRIBE. What a binding still covers is its surplus.
	begun := from.Redelivered && consumerTag == qos1Queue.consumerTag() &&
		!c.subscriptions.binds(qos1Queue, string(m.RoutingKey), string(swapSeparators(published.Topic)))
	return c.subscriptions.grantOf(consumerTag), direct || begun
}

// carbonCopyTopics are those of the CC and BCC keys, which only other protocols can give a message.
func carbonCopyTopics(m *message.Message) (topics [][]byte) {
	if m.Format == message.MQTT {
		return nil
	}
	properties, err := m.RoutingProperties()
	if err != nil {
		return nil
	}
	keys, _ := router.CarbonCopies(&properties) // what is no list of keys has not routed it
	for _, key := range keys {
		topics = append(topics, topicOf(key))
	}
	return topics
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
