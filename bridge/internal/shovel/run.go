package shovel

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/bridge/internal/endpoint"
	"github.com/warrenmq/warren/bridge/internal/link"
	"github.com/warrenmq/warren/bridge/internal/transfer"
	"github.com/warrenmq/warren/internal/linkwire"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/linkspec"
)

// emptyCheckInterval is how often a shovel that ends with its queue's length looks whether others have emptied that.
const emptyCheckInterval = time.Second

// A shovel is one version of a parameter. Its attempts on a node follow each other, and share it.
type shovel struct {
	Planner
	linkspec.Shovel
	parameter *router.Parameter
	// remaining counts the messages until the shovel deletes itself. It is nil until that is known, or if it stays.
	remaining *int64
	// offset is where to go on in a stream, or 0.
	offset atomic.Int64
}

// A run is one attempt.
type run struct {
	*shovel
	attempt *link.Attempt
	dialer  endpoint.Dialer
	// from and to are nil for AMQP 1.0.
	from, to       *endpoint.Conn
	fromURI, toURI linkspec.URI
	queue          string // that is consumed
	closers        []func()
}

func (s *shovel) newRun(attempt *link.Attempt) *run {
	r := &run{shovel: s, attempt: attempt, queue: s.Source.Queue}
	r.dialer = endpoint.Dialer{Local: s.Local, Creator: s.parameter.Creator, Kind: link.Shovel, Name: s.parameter.Name, ID: attempt.ID}
	if s.Source.Exchange != "" {
		r.queue = r.ownQueue("")
	}
	return r
}

// ownQueue names a queue that the shovel keeps at its source. The ID keeps apart the shovels of several clusters.
func (r *run) ownQueue(suffix string) string {
	name := r.parameter.Name
	return fmt.Sprintf("shovel: %s %.12s%s", strings.ToValidUTF8(name[:min(len(name), 200)], ""), r.attempt.ID, suffix)
}

func (r *run) close() {
	var closing sync.WaitGroup
	for _, closer := range r.closers {
		closing.Go(closer)
	}
	closing.Wait()
}

func (s *shovel) run(ctx context.Context, attempt *link.Attempt) error {
	if s.remaining == nil && s.Source.DeleteAfter.Count != nil {
		s.remaining = new(*s.Source.DeleteAfter.Count)
	}
	if !s.finished() {
		r := s.newRun(attempt)
		defer r.close()
		if err := r.carry(ctx); err != nil {
			return err
		}
	}
	return s.Router.DeleteParameterIfUnchanged(ctx, s.parameter)
}

func (s *shovel) finished() bool { return s.remaining != nil && *s.remaining <= 0 }

// carry returns nil when the shovel has done its work.
func (r *run) carry(ctx context.Context) error {
	// The source comes first, so that an exchange's messages are kept even if the destination has never been reached.
	source, err := r.openSource(ctx)
	if err != nil {
		return fmt.Errorf("at the source: %w", err)
	}
	destination, err := r.openDestination(ctx)
	if err != nil {
		return fmt.Errorf("at the destination: %w", err)
	}
	if r.finished() {
		return nil
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	options := transfer.Options{Attempt: r.attempt, Budget: r.Budget, Rewrite: r.rewriter()}
	if options.Check, err = r.guardAgainstLoop(ctx, stop); err != nil {
		return err
	}
	if queue, ok := source.(transfer.Queue); ok && !r.from.Capable(linkwire.Capability) { // a Warren keeps a link's place itself
		if queue.Arguments, err = r.resume(ctx, &helpers); err != nil {
			return fmt.Errorf("at the source: %w", err)
		}
		source, options.Reached = queue, r.offset.Store
	}
	if r.Source.DeleteAfter.QueueLength {
		empty := make(chan struct{})
		options.Stop = empty
		helpers.Go(func() { r.awaitEmpty(ctx, empty) })
	}
	options.Limit = valueOr(r.remaining, 0)
	err = transfer.Run(ctx, source, destination, options)
	r.noteEnd(err)
	return err
}

// noteEnd keeps what the next attempt must know of a transfer.
func (r *run) noteEnd(err error) {
	if endpoint.Is(err, reply.PreconditionFailed) && !readsStream(r.Source) {
		r.offset.Store(0) // the source is no stream, and the header with an offset was a message's own
	}
	switch {
	case r.remaining == nil:
	case err == nil:
		*r.remaining = 0
	default:
		*r.remaining -= int64(r.attempt.Report().Carried)
	}
}

// awaitEmpty closes empty when the source has no message for the shovel, since some of those counted may have expired or gone to others.
func (r *run) awaitEmpty(ctx context.Context, empty chan<- struct{}) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(emptyCheckInterval):
		}
		if backlog, err := r.from.Backlog(ctx, r.queue); err == nil && backlog.Messages == 0 {
			close(empty)
			return
		}
	}
}

func (r *run) openSource(ctx context.Context) (_ transfer.Source, err error) {
	spec := r.Source
	if spec.Protocol == linkspec.AMQP10 {
		conn, err := r.dialer.Dial10(ctx, spec.URIs)
		if err != nil {
			return nil, err
		}
		r.fromURI, r.closers = conn.URI, append(r.closers, conn.Close)
		receiver := transfer.Receiver{Conn: conn, Address: spec.Address, Prefetch: spec.Prefetch}
		if r.Destination.Protocol != linkspec.AMQP10 {
			receiver.Converter = r.Converter
		}
		return receiver, nil
	}
	if r.from, err = r.dialer.Dial(ctx, spec.URIs); err != nil {
		return nil, err
	}
	r.fromURI, r.closers = r.from.URI, append(r.closers, r.from.Close)
	if spec.Exchange != "" {
		err = r.bindQueue(ctx)
	} else {
		err = prepareQueue(ctx, r.from, spec.End)
	}
	if err == nil && spec.DeleteAfter.QueueLength && r.remaining == nil {
		backlog, err := r.from.Backlog(ctx, r.queue)
		if err != nil {
			return nil, err
		}
		r.remaining = new(int64(backlog.Messages))
	}
	return transfer.Queue{Conn: r.from, Name: r.queue, ConsumerTag: spec.ConsumerTag, Prefetch: spec.Prefetch, Arguments: spec.ConsumerArguments}, err
}

// bindQueue makes the queue through which an exchange is read. It is durable, so an outage of the shovel loses nothing.
func (r *run) bindQueue(ctx context.Context) error {
	if err := r.from.EnsureQueue(ctx, r.queue, r.Source.QueueArguments); err != nil {
		return err
	}
	return r.from.Bind(ctx, r.binding())
}

func (r *run) binding() endpoint.Binding {
	return endpoint.Binding{Source: r.Source.Exchange, Destination: r.queue, Key: r.Source.ExchangeKey}
}

func prepareQueue(ctx context.Context, conn *endpoint.Conn, end linkspec.End) error {
	if !end.Predeclared {
		return conn.EnsureQueue(ctx, end.Queue, end.QueueArguments)
	}
	_, err := conn.CountReady(ctx, end.Queue)
	if endpoint.Is(err, reply.AccessRefused) { // a broker may want a right for this that the shovel does not need
		return nil
	}
	return err
}

func (r *run) openDestination(ctx context.Context) (_ transfer.Destination, err error) {
	spec := r.Destination
	if spec.Protocol == linkspec.AMQP10 {
		conn, err := r.dialer.Dial10(ctx, spec.URIs)
		if err != nil {
			return nil, err
		}
		r.toURI, r.closers = conn.URI, append(r.closers, conn.Close)
		edit, err := r.editor10()
		return &transfer.Sender{Conn: conn, Address: spec.Address, Converter: r.Converter, Edit: edit}, err
	}
	if r.to, err = r.dialer.Dial(ctx, spec.URIs); err != nil {
		return nil, err
	}
	r.toURI, r.closers = r.to.URI, append(r.closers, r.to.Close)
	if spec.Queue != "" {
		err = prepareQueue(ctx, r.to, spec.End)
	}
	return transfer.Exchanges{Conn: r.to}, err
}
