package shovel

import (
	"context"
	"fmt"

	"github.com/warrenmq/warren/bridge/internal/endpoint"
	"github.com/warrenmq/warren/bridge/internal/link"
	"github.com/warrenmq/warren/internal/linkwire"
	"github.com/warrenmq/warren/internal/reply"
)

// cleanUp removes the queues that the shovel has kept at its source.
func (s *shovel) cleanUp(ctx context.Context, attempt *link.Attempt) (err error) {
	r := s.newRun(attempt)
	if r.from, err = r.dialer.Dial(ctx, s.Source.URIs); err != nil {
		return err
	}
	defer r.from.Close()
	switch {
	case s.Source.Exchange == "":
	case s.wasEdited():
		err = r.retireQueue(ctx)
	default:
		err = r.from.DeleteQueue(ctx, r.queue)
	}
	if err == nil && readsStream(s.Source) && !r.from.Capable(linkwire.Capability) {
		err = r.from.DeleteQueue(ctx, r.ownQueue(bookmarkSuffix))
	}
	return err
}

// wasEdited reports whether the shovel lives on with another source, and so has not been deleted.
func (s *shovel) wasEdited() bool {
	p := s.Router.View().Parameter(s.parameter.Vhost, s.parameter.Component, s.parameter.Name)
	return p != nil && p.CreatedIndex == s.parameter.CreatedIndex
}

// retireQueue unbinds the queue through which an exchange was read, and deletes it unless that would lose a message.
func (r *run) retireQueue(ctx context.Context) error {
	if err := r.from.Unbind(ctx, r.binding()); err != nil && !endpoint.Is(err, reply.NotFound) {
		return err
	}
	switch backlog, err := r.from.Backlog(ctx, r.queue); {
	case endpoint.Is(err, reply.NotFound):
		return nil
	case err != nil:
		return err
	case backlog.Messages > 0:
		r.attempt.Logger.Warn("an edited shovel's old queue stays at the source, since it has messages that were not carried", "queue", r.queue, "messages", backlog.Messages)
		return nil
	case backlog.Consumers > 0: // it may hold messages that RabbitMQ does not count
		return fmt.Errorf("queue '%s' still has a consumer", r.queue)
	}
	return r.from.DeleteEmptyQueue(ctx, r.queue)
}
