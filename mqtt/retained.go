package mqtt

import (
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/session"
)

// noticesDespiteAlarm is how many retained messages a SUBSCRIBE gets while publishers are blocked.
const noticesDespiteAlarm = 1000

// A notice stands, in a session's queue, for a retained message that a subscription is owed. So that message takes
// the way of all others, through the window, acknowledgements and reconnects, and is not copied.
type notice struct {
	filter, topic string
	stored        int64 // in Unix microseconds; it tells the message from its successors
}

// RetainedNoticeType is a notice's type in AMQP 0-9-1, where it would otherwise look like an empty message.
const RetainedNoticeType = "warren.retained-notice"

var noticeProperties = func() []byte {
	var p message.Properties
	p.Set(message.DeliveryMode, []byte{2})
	p.Set(message.Type, []byte(RetainedNoticeType))
	return p.Append(nil)
}()

// queueRetained adds the notices for subscriptions that have just been bound.
func (s *subscriber) queueRetained(batch *session.Batch, subscriptions []*subscription, awaitAlarms func() error) error {
	c, count := s.conn, 0
	for _, sub := range subscriptions {
		if err := c.Context().Err(); err != nil { // one packet can have thousands of filters, each of which searches the whole store
			return err
		}
		options := session.PublishOptions{Channel: c.channel, Batch: batch, Unconfirmed: true, Queue: sub.queue.name(c.clientID)}
		for retained := range c.server.state.Retained(c.vhost, sub.Filter) {
			count++
			if count > noticesDespiteAlarm && c.Alarmed() {
				if err := awaitAlarms(); err != nil {
					return err
				}
			}
			m := ownMessage(notice{sub.Filter, retained.Topic, retained.Stored.UnixMicro()}.encode(), nil)
			m.Exchange, m.RoutingKey = c.server.exchange, retained.Message.RoutingKey
			m.Properties = noticeProperties
			if _, err := c.Session().Publish(c.Context(), m, options); err != nil {
				return err
			}
		}
	}
	return nil
}

// resolveRetained looks a notice's message up. One that has been replaced is not wanted: its successor was
// routed to the subscription, and may be ahead of the notice.
func (c *connection) resolveRetained(n notice) (_ publication, _ grant, wanted bool) {
	granted, subscribed := c.subscriptions.matchRetained(n.filter, n.topic)
	for retained := range c.server.state.Retained(c.vhost, n.topic) {
		if subscribed && retained.Stored.UnixMicro() == n.stored {
			published := fromBroker(&retained.Message)
			published.Retain, published.receivedAt = true, retained.Stored.UnixMilli()
			return published, granted, true
		}
	}
	return publication{}, grant{}, false
}

// ownMessage is a message that only this package reads.
func ownMessage(original, body []byte) message.Message {
	return message.Message{Format: message.MQTT, Properties: plainProperties[1], Original: original, Body: body}
}
