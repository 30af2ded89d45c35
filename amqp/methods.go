package amqp

import (
	"cmp"
	"crypto/rand"
	"errors"
	"math"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/session"
)

// maxPropertiesBytes is what a content header leaves of the largest frame.
const maxPropertiesBytes = wire.MaxFrameMax - wire.HeaderOverhead

// handle runs any method but basic.publish.
func (ch *channel) handle(method wire.Method) error {
	switch method.(type) {
	case *wire.ChannelClose:
		ch.handleClose()
		return nil
	case *wire.ChannelCloseOk:
		if ch.closing.Load() {
			ch.conn.channels.remove(ch, nil)
		}
	}
	if !ch.Open() {
		return nil
	}
	switch m := method.(type) {
	case *wire.ChannelFlow:
		if !m.Active {
			return reply.Errorf(reply.NotImplemented, "active=false")
		}
		return ch.answer(false, &wire.ChannelFlowOk{Active: true}, nil)
	case *wire.AccessRequest: // from AMQP 0-8; some clients still send it
		return ch.answer(false, &wire.AccessRequestOk{Ticket: 1}, nil)
	case *wire.ExchangeDeclare:
		return ch.answer(m.NoWait, &wire.ExchangeDeclareOk{}, ch.topology.declareExchange(m))
	case *wire.ExchangeDelete:
		return ch.answer(m.NoWait, &wire.ExchangeDeleteOk{}, ch.topology.deleteExchange(m))
	case *wire.ExchangeBind:
		return ch.answer(m.NoWait, &wire.ExchangeBindOk{}, ch.topology.bindExchange(m))
	case *wire.ExchangeUnbind:
		return ch.answer(m.NoWait, &wire.ExchangeUnbindOk{}, ch.topology.unbindExchange(m))
	case *wire.QueueDeclare:
		status, err := ch.topology.declareQueue(m)
		return ch.answer(m.NoWait, &wire.QueueDeclareOk{Queue: status.Name, Messages: status.Messages, Consumers: status.Consumers}, err)
	case *wire.QueueBind:
		return ch.answer(m.NoWait, &wire.QueueBindOk{}, ch.topology.bindQueue(m))
	case *wire.QueueUnbind:
		return ch.answer(false, &wire.QueueUnbindOk{}, ch.topology.unbindQueue(m))
	case *wire.QueuePurge:
		purged, err := ch.topology.purgeQueue(m)
		return ch.answer(m.NoWait, &wire.QueuePurgeOk{Messages: purged}, err)
	case *wire.QueueDelete:
		// A client that closes when its consumer is cancelled would not read an answer that came later.
		ch.Out.HoldCancels()
		defer ch.Out.ReleaseCancels()
		deleted, err := ch.topology.deleteQueue(m)
		return ch.answer(m.NoWait, &wire.QueueDeleteOk{Messages: deleted}, err)
	case *wire.BasicQos:
		return ch.answer(false, &wire.BasicQosOk{}, ch.qos(m))
	case *wire.BasicConsume:
		return ch.consume(m)
	case *wire.BasicCancel:
		return ch.answer(m.NoWait, &wire.BasicCancelOk{Tag: m.Tag}, ch.Consumers.Cancel(m.Tag))
	case *wire.BasicGet:
		return ch.get(m)
	case *wire.BasicAck:
		return ch.Unacked.Settle(session.Ack, session.Tags{Tag: m.DeliveryTag, Multiple: m.Multiple}, nil)
	case *wire.BasicNack:
		return ch.Unacked.Settle(rejection(m.Requeue, session.Return), session.Tags{Tag: m.DeliveryTag, Multiple: m.Multiple}, nil)
	case *wire.BasicReject:
		return ch.Unacked.Settle(rejection(m.Requeue, session.Fail), session.Tags{Tag: m.DeliveryTag}, nil)
	case *wire.BasicRecover:
		return ch.answer(false, &wire.BasicRecoverOk{}, ch.requeueAll(m.Requeue))
	case *wire.BasicRecoverAsync:
		return ch.requeueAll(m.Requeue)
	case *wire.ConfirmSelect:
		return ch.answer(m.NoWait, &wire.ConfirmSelectOk{}, ch.SelectConfirms())
	case *wire.TxSelect:
		return ch.answer(false, &wire.TxSelectOk{}, ch.Transaction.Select())
	case *wire.TxCommit:
		return ch.answer(false, &wire.TxCommitOk{}, ch.Transaction.Commit())
	case *wire.TxRollback:
		return ch.answer(false, &wire.TxRollbackOk{}, ch.Transaction.RollBack())
	}
	return reply.Errorf(reply.CommandInvalid, "unimplemented method")
}

// answer sends m unless the method failed or wants no answer. It returns err.
func (ch *channel) answer(noWait bool, m wire.Method, err error) error {
	if err == nil && !noWait {
		ch.Out.Send(encoder(ch.number, m))
	}
	return err
}

// publish handles basic.publish with its whole content. It keeps none of m's bytes.
func (ch *channel) publish(batch *session.Batch, m message.Message, mandatory bool) error {
	if len(m.Properties) > maxPropertiesBytes-math.MaxUint8 {
		if err := checkDeliverable(m.Properties); err != nil {
			return err
		}
	}
	_, err := ch.conn.Session().Publish(ch.conn.Context(), m, session.PublishOptions{Channel: ch.Channel, Mandatory: mandatory, Batch: batch})
	if err == nil {
		return nil
	}
	if _, malformed := errors.AsType[session.PropertiesError](err); malformed {
		return reply.Errorf(reply.FrameError, "%v", err)
	}
	return err
}

// checkDeliverable refuses properties that would fit no consumer's frame. A publisher can send such, as the
// reader forgives it the overhead of a frame, and as the address for a direct reply is put in afterwards.
func checkDeliverable(properties []byte) error {
	size := len(properties)
	var p message.Properties
	if p.Parse(properties) == nil && string(p.Get(message.ReplyTo)) == session.ReplyQueue {
		size += math.MaxUint8 - len(session.ReplyQueue)
	}
	if size > maxPropertiesBytes {
		return reply.Errorf(reply.PreconditionFailed, "the message's properties would take %d bytes, and the largest frame holds %d", size, maxPropertiesBytes)
	}
	return nil
}

func (ch *channel) qos(m *wire.BasicQos) error {
	switch {
	case m.PrefetchSize != 0:
		return reply.Errorf(reply.NotImplemented, "prefetch_size!=0 (%d)", m.PrefetchSize)
	case m.Global:
		ch.Consumers.SetSharedPrefetch(int(m.PrefetchCount))
	default:
		ch.Consumers.SetPrefetch(int(m.PrefetchCount))
	}
	return nil
}

func (ch *channel) consume(m *wire.BasicConsume) error {
	tag := m.Tag
	if tag == "" {
		tag = "amq.ctag-" + rand.Text()
	}
	queue, err := ch.topology.queueName(m.Queue)
	if err != nil {
		return cmp.Or(ch.Consumers.CheckTag(tag), err)
	}
	var answer session.Encoder
	if !m.NoWait {
		answer = encoder(ch.number, &wire.BasicConsumeOk{Tag: tag})
	}
	return ch.Consumers.Start(session.Subscription{
		Tag: tag, Queue: queue, DirectReplies: m.Queue == session.ReplyQueue, NoAck: m.NoAck, Exclusive: m.Exclusive, Arguments: m.Arguments,
	}, answer)
}

func (ch *channel) get(m *wire.BasicGet) error {
	queue, err := ch.topology.queueName(m.Queue)
	if err != nil {
		return err
	}
	empty, err := ch.Get(queue, m.NoAck, func(frames []byte, d session.Delivery, remaining uint32) []byte {
		return ch.appendWithContent(frames, &wire.BasicGetOk{
			DeliveryTag: d.Tag, Redelivered: d.Redelivered, Exchange: d.Message.Exchange, RoutingKey: d.Message.RoutingKey, Messages: remaining,
		}, d.Message)
	})
	if empty {
		return ch.answer(false, &wire.BasicGetEmpty{}, nil)
	}
	return err
}

// rejection is the outcome of a nack or a reject.
func rejection(requeue bool, ifRequeued session.Outcome) session.Outcome {
	if requeue {
		return ifRequeued
	}
	return session.Reject
}

// requeueAll handles basic.recover.
func (ch *channel) requeueAll(requeue bool) error {
	if !requeue {
		return reply.Errorf(reply.NotImplemented, "requeue=false")
	}
	ch.Unacked.RequeueAll()
	return nil
}
