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
	replyAddress string // of the channel's consumer of direct replies, if it has one
}

func (p *publisher) publish(ctx context.Context, pub *quorum.Publication, mandatory bool) error {
	ch, s := p.ch, p.ch.conn.session
	if err := p.resolveReplyTo(pub); err != nil {
		return err
	}
	ch.meter.published(len(pub.Message.Body))
	if isDirectReply(&pub.Message) {
		return p.publishReply(pub, mandatory)
	}
	if IsDecision(pub.Message.Exchange) {
		return p.decide(ctx, &pub.Message)
	}
	queues, err := s.route(ctx, pub, mandatory, false)
	if err != nil {
		return err
	}
	if pub.Prepared() {
		return p.prepare(ctx, pub, mandatory)
	}
	if queues == 0 {
		return p.publishUnroutable(&pub.Message, mandatory)
	}
	ch.used = true
	ch.meter.routed.Add(uint64(queues))
	switch {
	case ch.Transaction.open != nil:
		return ch.Transaction.publish(pub)
	case ch.Out.confirms != nil:
		return s.queues.Publish(ctx, pub, p, ch.Out.expectConfirm(queues))
	default:
		return s.queues.Publish(ctx, pub, nil, 0)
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
func (p *publisher) publishReply(pub *quorum.Publication, mandatory bool) error {
	c := p.ch.conn
	if err := c.session.mayPublish(pub); err != nil {
		return err
	}
	if _, asks := pub.Properties.Header(message.PrepareHeader); asks {
		return fault.Errorf(fault.PreconditionFailed, "a direct reply cannot have the header '%s', since no queue holds it", message.PrepareHeader)
	}
	return p.ch.Transaction.onCommit(&pub.Message, func(m *message.Message) error {
		switch result := c.service.replies.Send(c.identity.vhost, m); {
		case result != directreply.Passed && mandatory:
			return p.giveBack(m)
		case result == directreply.Refused && p.ch.Out.confirms != nil:
			p.Confirm([]uint64{p.ch.Out.expectConfirm(1)}, false)
		default:
			p.ch.Out.confirmAtOnce()
		}
		return nil
	})
}

func (p *publisher) publishUnroutable(m *message.Message, mandatory bool) error {
	if mandatory {
		return p.ch.Transaction.onCommit(m, p.giveBack)
	}
	p.ch.meter.dropped.Add(1)
	p.ch.Out.confirmAtOnce()
	return nil
}

// giveBack returns a message to its publisher, ahead of its confirm.
func (p *publisher) giveBack(m *message.Message) error {
	err := p.sendReturn(m)
	if err == nil {
		p.ch.Out.confirmAtOnce()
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
