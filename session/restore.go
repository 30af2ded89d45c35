package session

import (
	"math"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// A message from another broker is published to RestoreExchange, with its queue as the routing
// key. RestoreHeader holds its own exchange, its own routing key and its number of failed deliveries.
// TicketHeader, if given, holds the arguments of [quorum.Publication.SetTicket].
//
// Published in the ordinary way, it would either reach its siblings again or lose the key that
// consumers dispatch on and dead-lettering routes by.
const (
	RestoreExchange = "amq.warren.restore"
	RestoreHeader   = "x-restore-as"
	TicketHeader    = "x-restore-ticket"
)

// routeRestored is route for RestoreExchange. It believes what a message says
// of its way in, its user_id and its deaths, so it is for administrators.
func (s *Session) routeRestored(view *router.View, p *quorum.Publication) error {
	if !s.guard.Is(auth.Administrator) {
		return fault.Errorf(fault.AccessRefused, "only an administrator may publish to '%s'", RestoreExchange)
	}
	name := string(p.Message.RoutingKey)
	if err := s.guard.Queue(auth.Write, name); err != nil {
		return err
	}
	q, err := view.Queue(s.vhost, name, s.Owner())
	if err != nil {
		return err
	}
	table := p.Properties.Headers()
	origin, _ := table.Get(RestoreHeader)
	exchange, key, failures, ok := parseOrigin(origin)
	if !ok {
		return fault.Errorf(fault.PreconditionFailed, "invalid header '%s': it must be an array of an exchange, a routing key and a count", RestoreHeader)
	}
	ticket, hasTicket := table.Get(TicketHeader)
	table = table.Without(RestoreHeader).Without(TicketHeader)
	if len(table) > 0 {
		p.Properties.SetHeaders(table)
	} else {
		p.Properties.Remove(message.Headers)
	}
	p.Message.Exchange, p.Message.RoutingKey, p.Message.Properties = []byte(exchange), []byte(key), p.Properties.Append(nil)
	if _, begun := s.restoring.LoadOrStore(q.ID, nil); !begun {
		s.record(event.QueueRestored, event.Declaration, q)
	}
	if err := p.RouteRestored(q, failures); err != nil || !hasTicket {
		return err
	}
	return setTicket(p, ticket)
}

func setTicket(p *quorum.Publication, ticket field.Value) error {
	if items, _ := ticket.Array(); len(items) == 3 {
		batch, _ := items[0].Int()
		position, hasPosition := items[1].Int()
		ignorePriority, hasFlag := items[2].Bool()
		if batch > 0 && hasPosition && position >= 0 && position <= math.MaxUint16 && hasFlag {
			p.SetTicket(uint64(batch), uint16(position), ignorePriority)
			return nil
		}
	}
	return fault.Errorf(fault.PreconditionFailed, "invalid header '%s': it must be an array of a positive number, a position up to %d and a boolean", TicketHeader, math.MaxUint16)
}

func parseOrigin(origin field.Value) (exchange, key string, failures uint32, ok bool) {
	items, _ := origin.Array()
	if len(items) != 3 {
		return "", "", 0, false
	}
	exchange, hasExchange := items[0].Text()
	key, hasKey := items[1].Text()
	n, hasCount := items[2].Int()
	return exchange, key, uint32(min(n, math.MaxInt32)), hasExchange && hasKey && hasCount && n >= 0 && max(len(exchange), len(key)) <= math.MaxUint8
}
