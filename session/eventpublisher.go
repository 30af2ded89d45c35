package session

import (
	"context"
	"encoding/binary"

	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

const persistentDeliveryMode = 2

// An eventPublisher publishes a node's events to amq.rabbitmq.event, as a client of the queues like any other.
type eventPublisher struct {
	config      *Config
	queues      *quorum.Conn
	publication quorum.Publication
}

// PublishEvents publishes the events that Config.Audit records, until ctx ends. While a bound queue does not
// answer it waits, as any publisher does, and the recorder drops what its buffer cannot take.
func (s *Service) PublishEvents(ctx context.Context) {
	p := &eventPublisher{config: &s.config}
	p.connect()
	s.config.Audit.Unpublished.Drain(ctx, p.publishAll)
}

// connect makes a connection that holds nothing, and so needs no Close.
func (p *eventPublisher) connect() { p.queues = p.config.Queues.Client.Connect(func(error) {}) }

func (p *eventPublisher) publishAll(ctx context.Context, events []event.Event) {
	for i := range events {
		e := &events[i]
		// An alarm stops publishers so that queues stop growing. These are no exception.
		if p.config.Alarms.Blocking() && !e.Kind.Within("alarm") {
			p.config.Audit.Unpublished.CountDropped(1)
		} else if err := p.publish(ctx, e); err != nil {
			p.config.Audit.Unpublished.CountDropped(1)
			p.queues.Flush()
			p.connect() // one that has lost a lane takes no more work
		}
	}
	p.queues.Flush()
	p.publication.Reset()
}

func (p *eventPublisher) publish(ctx context.Context, e *event.Event) error {
	view, err := p.config.Router.Current(ctx)
	if err != nil {
		return err
	}
	var properties message.Properties
	properties.SetHeaders(e.Headers())
	properties.Set(message.DeliveryMode, []byte{persistentDeliveryMode})
	properties.Set(message.Timestamp, binary.BigEndian.AppendUint64(nil, uint64(e.Stamp.Time().Unix())))
	m := message.Message{Exchange: []byte(router.EventExchange), RoutingKey: []byte(e.Kind), Properties: properties.Append(nil)}
	for x := range view.BoundEventExchanges() {
		p.publication.Message, p.publication.Properties = m, properties
		if err := p.publication.Route(view, x.Vhost); err != nil {
			return err
		}
		if p.publication.Queues() == 0 { // nobody has asked for this kind, so it is not counted as unroutable
			continue
		}
		count(x.Counters, p.publication.Queues(), false)
		if err := p.queues.Publish(ctx, &p.publication, p, 0); err != nil {
			return err
		}
	}
	return nil
}

// Confirm counts the events that a full queue has refused. It implements quorum.Confirmer.
func (p *eventPublisher) Confirm(tags []uint64, accepted bool) {
	if !accepted {
		p.config.Audit.Unpublished.CountDropped(len(tags))
	}
}
