package session

import (
	"cmp"
	"context"
	"crypto/rand"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

// DeclareExchange makes an exchange, or checks that an equivalent one exists.
func (s *Session) DeclareExchange(ctx context.Context, d router.ExchangeDeclaration) (created bool, err error) {
	d.Vhost, d.User = s.vhost, s.client.User
	if err := s.mayDeclare(ctx, s.guard.Exchange, d.Name, d.Arguments, "alternate-exchange"); err != nil {
		return false, err
	}
	return s.config.Router.DeclareExchange(s.acting(ctx), d)
}

// InspectExchange is a passive declaration. Like Inspect it answers for every node, and needs no right, as
// in RabbitMQ 4.2.
func (s *Session) InspectExchange(ctx context.Context, name string) error {
	if name == "" {
		return fault.Errorf(fault.AccessRefused, "operation not permitted on the default exchange")
	}
	if err := s.guard.CheckExpiry(); err != nil {
		return err
	}
	view, err := s.config.Router.Current(ctx)
	if err != nil || IsDecision(name) || name == router.EventExchange { // some libraries make sure of an exchange before they use it
		return err
	}
	_, err = view.Exchange(s.vhost, name)
	return cmp.Or(s.config.Node.Metadata.Barrier(ctx), err)
}

// DeleteExchange deletes an exchange with its bindings. An absent one is fine.
func (s *Session) DeleteExchange(ctx context.Context, name string, ifUnused bool) error {
	if err := s.may(ctx, s.guard.Exchange, auth.Configure, name); err != nil {
		return err
	}
	return s.config.Router.DeleteExchange(s.acting(ctx), s.vhost, name, ifUnused)
}

// Bind adds a binding, unless an equal one exists.
func (s *Session) Bind(ctx context.Context, b router.Binding) error {
	b.Vhost = s.vhost
	if err := s.mayBind(ctx, &b); err != nil {
		return err
	}
	if err := s.mayUseEvents(b.Source); err != nil {
		return err
	}
	if err := s.mayUseEvents(b.Destination); err != nil && b.ToExchange {
		return err
	}
	return s.config.Router.Bind(s.acting(ctx), b, s.Owner())
}

// MayBind checks the rights that Bind needs, for a caller that has something to do first.
func (s *Session) MayBind(ctx context.Context, b router.Binding) error { return s.mayBind(ctx, &b) }

// Unbind removes a binding. An absent one is fine.
func (s *Session) Unbind(ctx context.Context, b router.Binding) error {
	b.Vhost = s.vhost
	if err := s.mayBind(ctx, &b); err != nil {
		return err
	}
	return s.config.Router.Unbind(s.acting(ctx), b, s.Owner())
}

// Bindings lists the bindings to a queue or an exchange: those from one source, or from any if that is "". Like a
// passive declaration it needs no right.
func (s *Session) Bindings(source, destination string, toExchange bool) (bindings []router.Binding, err error) {
	for b := range s.config.Router.View().BindingsTo(s.vhost, destination, toExchange) {
		if source == "" || b.Source == source {
			bindings = append(bindings, *b)
		}
	}
	return bindings, nil
}

// A check is the guard's method for queues or for exchanges.
type check func(right auth.Right, name string) error

// may waits for the lease, so that a permission which was revoked on another node is not honoured here.
func (s *Session) may(ctx context.Context, check check, right auth.Right, name string) error {
	if _, err := s.config.Router.Current(ctx); err != nil {
		return err
	}
	return check(right, name)
}

// mayDeclare also covers the exchange that an argument names. Passing messages on to it is
// reading them here and writing them there.
func (s *Session) mayDeclare(ctx context.Context, check check, name string, arguments field.Table, argument string) error {
	if err := s.may(ctx, check, auth.Configure, name); err != nil {
		return err
	}
	value, _ := arguments.Get(argument)
	target, ok := value.Text()
	if !ok {
		return nil
	}
	if err := check(auth.Read, name); err != nil {
		return err
	}
	return cmp.Or(s.guard.Exchange(auth.Write, target), s.mayUseEvents(target))
}

func (s *Session) mayDeclareQueue(ctx context.Context, d *router.QueueDeclaration) error {
	name := d.Name
	if name == "" { // no pattern can count on more than the form of the name that it will get
		name = "amq.gen-" + rand.Text()[:22]
	}
	return s.mayDeclare(ctx, s.guard.Queue, name, d.Arguments, "x-dead-letter-exchange")
}

func (s *Session) mayBind(ctx context.Context, b *router.Binding) error {
	destination := s.guard.Queue
	if b.ToExchange {
		destination = s.guard.Exchange
	}
	if err := s.may(ctx, destination, auth.Write, b.Destination); err != nil {
		return err
	}
	if err := s.guard.Exchange(auth.Read, b.Source); err != nil {
		return err
	}
	return s.guard.Topic(auth.Read, b.Source, b.Key)
}
