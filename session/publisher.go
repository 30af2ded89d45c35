package session

import (
	"context"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/session/internal/directreply"
)

// A publisher is the publishing side of a channel. Only the channel's owner uses it.
type publisher struct {
	ch           *Channel
	replyAddress string              // of the channel's consumer of direct replies, if it has one
	confirms     bool                // the publish that is under way gets a confirm
	link         *quorum.LinkChannel // nil unless the client is a link
	ticketed     bool                // the publish that is under way has a link's ticket
}

func (p *publisher) publish(ctx context.Context, pub *quorum.Publication, options *PublishOptions) (routed bool, err error) {
	ch, s := p.ch, p.ch.conn.session
	p.confirms = ch.Out.confirms != nil && ch.Transaction.open == nil && !options.Unconfirmed
	pub.Relayed = p.link != nil
	if pub.Relayed {
		if refused, err := p.takeTicket(pub); refused || err != nil {
			return refused, err
		}
	}
	if options.Queue != "" {
		if err := s.routeTo(ctx, pub, options.Queue); err != nil {
			return false, err
		}
		return true, p.send(ctx, pub)
	}
	if err := p.resolveReplyTo(pub); err != nil {
		return false, err
	}
	ch.meter.published(len(pub.Message.Body))
	if isDirectReply(&pub.Message) {
		return p.publishReply(pub, options)
	}
	if IsDecision(pub.Message.Exchange) {
		return true, p.decide(ctx, &pub.Message)
	}
	queues, err := s.route(ctx, pub, options.returns(), false)
	switch {
	case err != nil:
		return false, err
	case pub.Prepared():
		routed = queues > 0 || !options.Reported
		p.confirms = p.confirms && routed
		return routed, p.prepare(ctx, pub, options.Mandatory)
	case queues == 0:
		return false, p.publishUnroutable(&pub.Message, options)
	}
	ch.meter.routed.Add(uint64(queues))
	return true, p.send(ctx, pub)
}

// send hands a routed message to its queues, or to the open transaction.
func (p *publisher) send(ctx context.Context, pub *quorum.Publication) error {
	ch, queues := p.ch, p.ch.conn.session.queues
	ch.used = true
	switch {
	case ch.Transaction.open != nil:
		return ch.Transaction.publish(pub)
	case p.ticketed:
		return p.link.Publish(ctx, pub, p, ch.Out.expectConfirm(pub.Queues()))
	case p.confirms:
		return queues.Publish(ctx, pub, p, ch.Out.expectConfirm(pub.Queues()))
	default:
		return queues.Publish(ctx, pub, nil, 0)
	}
}

// confirmAtOnce confirms a publish that no queue has to answer, if it is to be confirmed.
func (p *publisher) confirmAtOnce() {
	if p.confirms {
		p.ch.Out.expectConfirm(0)
	}
}

// resolveReplyTo puts the channel's address in the place of ReplyQueue.
func (p *publisher) resolveReplyTo(pub *quorum.Publication) error {
	if string(pub.Properties.Get(message.ReplyTo)) != ReplyQueue {
		return nil
	}
	if p.replyAddress == "" {
		return fault.Errorf(fault.PreconditionFailed, "fast reply consumer does not exist")
	}
	pub.Properties.Set(message.ReplyTo, []byte(p.replyAddress))
	pub.Message.Properties = pub.Properties.Append(nil)
	return nil
}

// publishReply sends a direct reply. No queue holds it, so its confirm says only that this node has not had to drop it.
func (p *publisher) publishReply(pub *quorum.Publication, options *PublishOptions) (routed bool, err error) {
	c := p.ch.conn
	if err := c.session.mayPublish(pub); err != nil {
		return false, err
	}
	if _, asks := pub.Properties.Header(message.PrepareHeader); asks {
		return false, fault.Errorf(fault.PreconditionFailed, "a direct reply cannot have the header '%s', since no queue holds it", message.PrepareHeader)
	}
	mandatory, reported, gone := options.Mandatory, options.Reported, false
	err = p.ch.Transaction.onCommit(&pub.Message, func(m *message.Message) error {
		switch result := c.service.replies.Send(c.identity.vhost, m); {
		case result == directreply.Gone && reported:
			gone = true
		case result != directreply.Passed && mandatory:
			return p.giveBack(m)
		case result == directreply.Refused && p.confirms:
			p.Confirm([]uint64{p.ch.Out.expectConfirm(1)}, false)
		default:
			p.confirmAtOnce()
		}
		return nil
	})
	return !gone, err
}

func (p *publisher) publishUnroutable(m *message.Message, options *PublishOptions) error {
	switch {
	case options.Mandatory:
		if p.ticketed {
			p.link.Stop()
		}
		return p.ch.Transaction.onCommit(m, p.giveBack)
	case options.returns():
		p.ch.meter.returned.Add(1)
	default:
		p.ch.meter.dropped.Add(1)
		p.confirmAtOnce()
	}
	return nil
}

// giveBack returns a message to its publisher, ahead of its confirm.
func (p *publisher) giveBack(m *message.Message) error {
	err := p.sendReturn(m)
	if err == nil {
		p.confirmAtOnce()
	}
	return err
}

func (p *publisher) sendReturn(m *message.Message) error {
	if err := p.ch.edge.Render(m); err != nil {
		return err
	}
	p.ch.meter.returned.Add(1)
	p.ch.Out.Send(func(frames []byte) []byte { return p.ch.edge.AppendReturn(frames, m) })
	return nil
}
