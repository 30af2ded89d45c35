package quorum

import (
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/router"
)

// deliver hands a frame's new deliveries to their consumers.
func (l *lane) deliver(f *frame.Deliveries) {
	if f.From > l.received+1 || f.Through <= l.received {
		return // a repeat, or from before an Attach that will bring the gap too
	}
	items := f.Items
	for len(items) > 0 && items[0].Number <= l.received {
		items = items[1:]
	}
	deliveries, err := l.unpack(items)
	if err != nil {
		l.client.logger.Debug("asking the leader for bodies that this node cannot read", "queue", l.queue.ID, "error", err)
		l.mu.Lock()
		l.inline = true
		l.mu.Unlock()
		l.attach()
		return
	}
	var consumers []*Consumer
	l.mu.Lock()
	l.received = f.Through
	for i, item := range items {
		c := l.consumers[item.Consumer]
		if c == nil {
			continue // closed: its Abandon takes this delivery back too
		}
		c.outstanding++
		d := &deliveries[i]
		d.Ticket = Ticket{c, item.Number, item.Cost}
		if item.Message == 0 {
			c.refund(d.Ticket)
			l.addSettle(entry.Ack, []Ticket{d.Ticket})
			continue
		}
		if len(c.arrived) == 0 {
			consumers = append(consumers, c)
		}
		c.arrived = append(c.arrived, *d)
	}
	l.flush()
	l.mu.Unlock()
	for _, c := range consumers {
		c.receiver.Deliver(c.arrived)
		c.arrived = nil
	}
}

// unpack reads and decodes the deliveries' messages.
func (l *lane) unpack(items []frame.Delivery) (deliveries []Delivery, err error) {
	deliveries = make([]Delivery, len(items))
	var reader *replica.Reader
	for i, item := range items {
		if item.Message == 0 {
			continue
		}
		if len(item.Body) == 0 {
			if reader == nil {
				d := l.client.dispatcher.replicas.Durable(l.queue.ID)
				if d == nil {
					return nil, entry.ErrNoBody
				}
				reader = d.Reader()
			}
			if item.Body, err = reader.Read(item.Message); err != nil {
				return nil, err
			}
		}
		d := &deliveries[i]
		if d.Message, err = message.Decode(item.Body); err != nil {
			return nil, err
		}
		d.Redelivered = item.Failures > 0
		if d.Redelivered {
			d.Message.Annotate(func(a *message.Annotations) { a.DeliveryCount = item.Failures })
		}
		if l.queue.Type == router.Stream {
			d.Message.Annotate(func(a *message.Annotations) { a.StreamOffset = new(item.Offset) })
		}
	}
	return deliveries, nil
}
