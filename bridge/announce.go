package bridge

import (
	"context"

	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/field"
)

// ShovelState is RabbitMQ's word for a shovel's state. It has none for Unknown.
func ShovelState(state State) string {
	switch state {
	case Waiting:
		return "running" // with the blocked_status "blocked"
	case Down, Paused, Finished:
		return "terminated"
	}
	return string(state)
}

// FederationStatus is RabbitMQ's word for the state of a federation's link. It has none for Unknown.
func FederationStatus(state State) string {
	switch state {
	case Waiting:
		return "running"
	case Down:
		return "error"
	case Paused, Finished:
		return "shutdown"
	}
	return string(state)
}

// announce logs and publishes a change of a link's state, or of the reason for it.
func (s *Service) announce(p *plan, status Status, before State) {
	switch logger := s.loggerOf(p); {
	case status.State == Down:
		logger.Warn("a link is down", "error", status.Reason, "retry_in", retryIn(p))
	case status.State == Waiting && before != Waiting: // the reason may change with each message
		logger.Warn("a link is waiting", "reason", status.Reason)
	case status.State == Running, status.State == Finished, status.State == Paused:
		logger.Info("a link is " + string(status.State))
	}
	if !s.config.Audit.Publishing() {
		return
	}
	e := eventOf(p, event.ShovelStatus, event.FederationLinkStatus, event.StandbyStatus)
	word := string(status.State)
	switch e.Kind {
	case event.ShovelStatus:
		word = ShovelState(status.State)
	case event.FederationLinkStatus:
		word = FederationStatus(status.State)
	}
	e.Details = appendTexts(e.Details, "status", word, "link_state", string(status.State), "reason", status.Reason)
	s.config.Audit.Record(context.Background(), e)
}

func retryIn(p *plan) string {
	if p.ReconnectDelay == 0 {
		return "never"
	}
	return p.ReconnectDelay.String()
}

func (s *Service) announceRemoval(p *plan) {
	s.loggerOf(p).Info("a link is deleted")
	s.config.Audit.Record(context.Background(), eventOf(p, event.ShovelRemoved, event.FederationLinkRemoved, event.StandbyRemoved))
}

// eventOf names a link by RabbitMQ's headers, in an event of the kind that is given for its own.
func eventOf(p *plan, shovel, federation, standby event.Kind) event.Event {
	e := event.Event{Vhost: p.Vhost, Name: p.Name}
	switch p.Kind {
	case Shovel:
		e.Kind = shovel
		e.Details = appendTexts(nil, "type", "dynamic",
			"src_uri", p.From.URI(), "src_queue", p.From.Queue, "src_exchange", p.From.Exchange, "src_exchange_key", p.From.RoutingKey,
			"dest_uri", p.To.URI(), "dest_queue", p.To.Queue, "dest_exchange", p.To.Exchange, "dest_exchange_key", p.To.RoutingKey)
	case FederatedExchange:
		e.Kind = federation
		e.Details = appendTexts(nil, "type", "exchange", "upstream", p.Name, "uri", p.From.URI(), "exchange", p.To.Exchange, "upstream_exchange", p.From.Exchange)
	case FederatedQueue:
		e.Kind = federation
		e.Details = appendTexts(nil, "type", "queue", "upstream", p.Name, "uri", p.From.URI(), "queue", p.To.Queue, "upstream_queue", p.From.Queue)
	case Standby:
		e.Kind = standby
		e.Details = appendTexts(nil, "uri", p.From.URI())
	}
	e.Details = appendTexts(e.Details, "id", p.id)
	return e
}

// appendTexts takes names and values in turn, and leaves out the empty ones.
func appendTexts(details field.Table, pairs ...string) field.Table {
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			details = append(details, event.Text(pairs[i], pairs[i+1]))
		}
	}
	return details
}
