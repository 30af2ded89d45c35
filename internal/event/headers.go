package event

import "github.com/warrenmq/warren/internal/field"

// Headers are those of the event's message: RabbitMQ's, and three that say more of the actor.
func (e *Event) Headers() field.Table {
	actor := &e.Stamp.Actor
	headers := field.Table{Number("timestamp_in_ms", e.Stamp.Time().UnixMilli())}
	if e.Name != "" {
		headers = append(headers, Text(e.Kind.nameHeader(), e.Name))
	}
	if e.Vhost != "" {
		headers = append(headers, Text("vhost", e.Vhost))
	}
	headers = append(headers, e.Details...)
	headers = append(headers,
		Text("user_who_performed_action", actor.rabbitName()), Text("performed_via", actor.Via.String()), Text("performed_on", e.Stamp.Node))
	if actor.Address != "" {
		headers = append(headers, Text("performed_from", actor.Address))
	}
	return headers
}

func (k Kind) nameHeader() string {
	switch {
	case k.Within("binding"):
		return "destination_name"
	case k.Within("permission"), k.Within("topic.permission"):
		return "user"
	case k.Within("user.limits"):
		return "username"
	case k.Within("consumer"):
		return "consumer_tag"
	}
	return "name"
}

// rabbitName is the user, or the name that RabbitMQ has for an actor that is none.
func (a *Actor) rabbitName() string {
	switch a.Via {
	case ControlSocket:
		return "rmq-cli"
	case Broker, File:
		return "rmq-internal"
	}
	return a.User
}
