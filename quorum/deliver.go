package quorum

import (
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/router"
)

// deliver hands a frame's new deliveries to their consumers. The frame must leave no gap.
func (l *lane) deliver(f *frame.Deliveries) {
	items := f.Items
	for len(items) > 0 && items[0].Number <= l.received {
		items = items[1:]
	}
	l.mu.Lock()
	l.countUnwritten(items, 1) // before the bodies are read, so that other lanes do not read theirs meanwhile
	l.skipClosed(items)
	l.mu.Unlock()
	deliveries, err := l.unpack(items)
	if err != nil {
		l.client.logger.Debug("asking the leader for bodies that this node cannot read", "queue", l.queue.ID, "error", err)
		l.mu.Lock()
		l.inline, l.deferred = true, deferred{keepBodies: true}
		l.countUnwritten(items, -1)
		l.mu.Unlock()
		l.attach()
		return
	}
	keys := l.keysOf(deliveries)
	var consumers []*Consumer
	readAhead := false
	l.mu.Lock()
	l.received = f.Through
	for i, item := range items {
		c := l.consumers[item.Consumer]
		if c == nil {
			readAhead = readAhead || l.buffers[item.Consumer] != nil
			continue // or else closed: its Abandon or GiveBack takes this delivery back too
		}
		c.outstanding++
		d := &deliveries[i]
		d.Ticket = Ticket{c, item.Number, item.Cost}
		if item.Message == 0 {
			c.refund(d.Ticket)
			c.makeUpForDropped()
			l.addSettle(entry.Ack, []Ticket{d.Ticket})
			continue
		}
		if len(keys) > 0 && keys[i].Found && !c.noAck {
			l.held.add(d.Ticket, keys[i].Key)
		}
		if len(c.arrived) == 0 {
			consumers = append(consumers, c)
			c.buffer.noteDelivery()
		}
		c.arrived = append(c.arrived, *d)
	}
	l.flush()
	l.mu.Unlock()
	for _, c := range consumers {
		c.receiver.Deliver(c.arrived)
		c.arrived = nil
	}
	if readAhead { // only now, or an ack could bring one of these out before those above
		l.fillBuffers(items, deliveries, keys)
	}
}

// skipClosed spares unpack the messages of consumers that have closed. It needs l.mu.
func (l *lane) skipClosed(items []frame.Delivery) {
	closed := false
	for i := range items {
		if i == 0 || items[i].Consumer != items[i-1].Consumer {
			closed = l.consumers[items[i].Consumer] == nil && l.buffers[items[i].Consumer] == nil
		}
		if closed {
			items[i].Message = 0
		}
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
				r := l.localReplica()
				if r == nil {
					return nil, entry.ErrNoBody
				}
				reader = r.Reader()
			}
			if item.Body, err = reader.Read(item.Message); err != nil {
				return nil, err
			}
		}
		d := &deliveries[i]
		if d.Message, err = message.Decode(item.Body); err != nil {
			return nil, err
		}
		d.Message.Modify(item.Modified.Table())
		if item.Ticket.Series != 0 {
			if err := addTicket(&d.Message, item.Ticket); err != nil {
				return nil, err
			}
		}
		d.ID, d.Redelivered = MessageID(item.Message), item.Failures > 0 || item.MaybeSeen
		if item.Failures > 0 {
			d.Message.Annotate(func(a *message.Annotations) { a.DeliveryCount = item.Failures })
		}
		if l.queue.Type == router.Stream {
			d.Message.Annotate(func(a *message.Annotations) { a.StreamOffset = new(item.Offset) })
		}
	}
	return deliveries, nil
}
