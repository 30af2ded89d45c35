package amqp

import (
	"github.com/warrenmq/warren/amqp/internal/ledger"
	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/quorum"
)

// publish hands a whole message to its queues, with p as working space. It keeps none of m's bytes.
func (ch *channel) publish(p *quorum.Publication, m message.Message, mandatory bool) error {
	if !ch.is(channelOpen) {
		return nil
	}
	c := ch.conn
	p.Message = m
	if err := ch.checkProperties(p); err != nil {
		return err
	}
	ch.meter.published(len(m.Body))
	if isDirectReply(&p.Message) {
		return ch.publishReply(p, mandatory)
	}
	queues, err := c.session.Route(c.ctx, p, mandatory)
	if err != nil {
		return err
	}
	if queues == 0 {
		config := &c.server.config
		config.Router.View().NoteUnroutable(c.vhost, &p.Message, &p.Properties, c.client, config.Node.Peers.Now())
		return ch.publishUnroutable(p, mandatory)
	}
	ch.used = true
	ch.meter.routed.Add(uint64(queues))
	switch {
	case ch.tx != nil:
		if err := ch.reserve(&p.Message); err != nil {
			return err
		}
		return ch.tx.queues.Publish(p)
	case ch.confirms != nil:
		return c.session.Publish(c.ctx, p, ch, ch.expectConfirm(queues))
	default:
		return c.session.Publish(c.ctx, p, nil, 0)
	}
}

func (ch *channel) checkProperties(p *quorum.Publication) error {
	if err := p.Properties.Parse(p.Message.Properties); err != nil {
		return reply.Errorf(reply.FrameError, "cannot decode the message's properties: %v", err)
	}
	if string(p.Properties.Get(message.ReplyTo)) == replyQueue {
		if ch.replyAddress == "" {
			return reply.Errorf(reply.PreconditionFailed, "fast reply consumer does not exist")
		}
		p.Properties.Set(message.ReplyTo, []byte(ch.replyAddress))
		p.Message.Properties = p.Properties.Append(nil)
	}
	return nil
}

func (ch *channel) publishUnroutable(p *quorum.Publication, mandatory bool) error {
	if !mandatory {
		ch.meter.dropped.Add(1)
		ch.confirmAtOnce()
		return nil
	}
	return ch.onCommit(&p.Message, ch.giveBack)
}

// giveBack returns a message to its publisher, ahead of its confirm.
func (ch *channel) giveBack(m *message.Message) error {
	if err := ch.conn.checkFit(m); err != nil {
		return err
	}
	ch.meter.returned.Add(1)
	ch.send(&wire.BasicReturn{Code: uint16(reply.NoRoute), Text: reply.NoRoute.String(), Exchange: m.Exchange, RoutingKey: m.RoutingKey}, m)
	ch.confirmAtOnce()
	return nil
}

func (ch *channel) selectConfirms() error {
	if ch.tx != nil {
		return reply.Errorf(reply.PreconditionFailed, "cannot switch from tx to confirm mode")
	}
	ch.conn.out.mu.Lock()
	defer ch.conn.out.mu.Unlock()
	if ch.confirms == nil {
		ch.confirms = ledger.NewConfirms()
	}
	return nil
}

// confirmAtOnce confirms a publish that no queue has to answer, if the channel is in confirm mode.
func (ch *channel) confirmAtOnce() {
	if ch.confirms != nil {
		ch.expectConfirm(0)
	}
}

func (ch *channel) expectConfirm(queues int) (tag uint64) {
	o := &ch.conn.out
	o.mu.Lock()
	defer o.mu.Unlock()
	tag = ch.confirms.Expect(queues)
	ch.meter.forConfirm.Store(tag)
	if queues == 0 && !ch.sealed {
		o.confirms++
		o.list(ch)
	}
	return tag
}

// Confirm implements quorum.Confirmer.
func (ch *channel) Confirm(tags []uint64, accepted bool) {
	o := &ch.conn.out
	o.mu.Lock()
	defer o.mu.Unlock()
	if ch.sealed {
		return
	}
	before := ch.confirms.Decided()
	for _, tag := range tags {
		ch.confirms.Answer(tag, accepted)
	}
	if decided := ch.confirms.Decided() - before; decided > 0 {
		o.confirms += decided
		o.list(ch)
	}
}

// appendConfirms encodes the confirms that are decided. The caller holds conn.out.mu.
func (ch *channel) appendConfirms(b []byte) []byte {
	if ch.confirms == nil || ch.confirms.Decided() == 0 {
		return b
	}
	ch.conn.out.confirms -= ch.confirms.Decided()
	ch.meter.confirmed.Add(uint64(ch.confirms.Decided()))
	ch.confirms.Flush(func(tag uint64, accepted, multiple bool) {
		if accepted {
			b = (&wire.BasicAck{DeliveryTag: tag, Multiple: multiple}).Append(b, ch.number)
		} else {
			b = wire.Append(b, ch.number, &wire.BasicNack{DeliveryTag: tag, Multiple: multiple})
		}
	})
	return b
}
