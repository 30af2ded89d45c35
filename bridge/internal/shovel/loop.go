package shovel

import (
	"context"
	"errors"
	"slices"

	"github.com/warrenmq/warren/bridge/internal/transfer"
	"github.com/warrenmq/warren/internal/amqptable"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/router"
)

var errLoop = errors.New("the shovel would feed its own source: its destination leads back to the queue that it reads")

// guardAgainstLoop fails if every message would come back to the source. If only some may, it returns a check that
// keeps such a message from being published, and stops the attempt. A shovel that deletes itself may go round.
func (r *run) guardAgainstLoop(ctx context.Context, stop context.CancelCauseFunc) (check func(*transfer.Message) error, err error) {
	to, remote := r.Destination, !r.fromURI.Local() && !r.toURI.Local()
	switch {
	case r.remaining != nil:
		return nil, nil
	case to.Address != "" && to.Address == r.Source.Address && r.fromURI.String() == r.toURI.String():
		return nil, errLoop
	case r.from == nil || r.to == nil || to.Queue != "" && to.Queue != r.queue:
		return nil, nil
	case !r.from.SharesVhostWith(ctx, r.to):
		return nil, nil
	case to.Queue != "" || r.returnsByName() && (remote || r.Source.Exchange != ""):
		return nil, errLoop
	case remote: // another broker's bindings cannot be seen
		return nil, nil
	}
	var targets []router.Target
	return func(m *transfer.Message) error {
		properties := amqptable.PropertiesOf(&m.Publishing)
		routed := message.Message{Exchange: []byte(m.Exchange), RoutingKey: []byte(m.RoutingKey)}
		targets, _ = r.Router.View().Route(r.fromURI.Vhost, &routed, &properties, targets[:0]) // the publish reports a missing exchange
		if slices.ContainsFunc(targets, func(t router.Target) bool { return t.Queue.Name == r.queue }) {
			stop(errLoop)
			return errLoop
		}
		return nil
	}, nil
}

// returnsByName reports whether the names alone send each message the way by which it came.
func (r *run) returnsByName() bool {
	from, exchange, key := r.Source, r.Destination.Exchange, r.Destination.ExchangeKey
	if from.Exchange != "" {
		return valueOr(exchange, from.Exchange) == from.Exchange && valueOr(key, from.ExchangeKey) == from.ExchangeKey
	}
	return exchange == nil && key == nil || exchange != nil && *exchange == "" && valueOr(key, "") == from.Queue
}
