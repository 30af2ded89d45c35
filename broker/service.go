package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warrenmq/warren/internal/tick"
)

const (
	// closeClientsTimeout bounds the wait for clients to answer connection.close.
	closeClientsTimeout = 5 * time.Second
	// handOverTimeout bounds each of the waits of a stopping node for its peers.
	handOverTimeout = 3 * time.Second
	readyPoll       = 10 * time.Millisecond

	servicePoll = 100 * time.Millisecond
	// isolationTimeout is how long a node keeps its clients while it cannot serve them. It is the
	// queues' grace period, within which a client sees only a pause.
	isolationTimeout = 10 * time.Second
)

// The reasons why a node is not ready.
var (
	errStarting   = errors.New("starting: reading the data folder")
	errNoCluster  = errors.New("waiting to found or join a cluster")
	errNoLease    = errors.New("out of touch with a majority of the cluster")
	errCatchingUp = errors.New("queue replicas are catching up")
	errDrained    = errors.New("drained for maintenance")
	errStopped    = errors.New("stopping")
)

// Ready returns nil if the node can serve clients, and otherwise the reason.
// It is what /readyz reports.
func (b *Broker) Ready() error {
	if err := b.ended(); err != nil {
		return err
	}
	switch {
	case !b.started.Load():
		return errStarting
	case len(b.node.Members.List()) == 0:
		return errNoCluster
	case b.isolated():
		return errNoLease
	case b.queues.Nodes.Drained(b.node.ID()):
		return errDrained
	case !b.booted():
		return errBooting
	case !b.queues.Readiness.Ready():
		return errCatchingUp
	}
	return b.sessions.Refusal() // it is lifted a moment after its cause
}

// ended returns the reason why the node will never be ready again, if there is one.
func (b *Broker) ended() error {
	if failure := b.failure.Load(); failure != nil {
		return *failure
	}
	select {
	case <-b.stopping:
		return errStopped
	default:
		return nil
	}
}

// AwaitReady waits until the node is ready, has failed or is closed, or ctx ends.
func (b *Broker) AwaitReady(ctx context.Context) error {
	for {
		reason := b.Ready()
		if reason == nil {
			return nil
		}
		if err := b.ended(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", reason, ctx.Err())
		case <-time.After(readyPoll):
		}
	}
}

func (b *Broker) isolated() bool { return !b.node.Metadata.InTouch() || b.node.Members.InMinority() }

// admitClients keeps clients off a node that is drained or has long been isolated, so that they move
// to another. Counting ticks leaves out the time for which the process stood still.
func (b *Broker) admitClients() {
	var refusal error
	var isolation time.Duration
	for range tick.Every(b.stopping, servicePoll) {
		isolation += servicePoll
		if !b.isolated() {
			isolation = 0
		}
		var reason error
		if b.queues.Nodes.Drained(b.node.ID()) {
			reason = errDrained
		} else if isolation > isolationTimeout {
			reason = errNoLease
		}
		if errors.Is(reason, refusal) {
			continue
		}
		refusal = reason
		if reason == nil {
			b.config.Logger.Info("serving clients again")
			b.sessions.Refuse(nil)
		} else {
			b.config.Logger.Warn("closing and refusing clients", "reason", reason)
			b.sessions.Refuse(fmt.Errorf("this node is %w", reason))
		}
	}
}

// leave takes the node out of service before it stops, so that the others notice as little as can be.
func (b *Broker) leave() error {
	b.queues.Readiness.Retire()
	err := errors.Join(b.links.Close(), within(closeClientsTimeout, b.sessions.Shutdown))
	inService := func() bool { return b.failure.Load() == nil && b.node.Metadata.InTouch() }
	if inService() {
		err = errors.Join(err, within(flushEventsTimeout, b.audit.Flush))
		// What the clients held is requeued now, and not after the grace period.
		err = errors.Join(err, within(handOverTimeout, b.queues.Client.Drain))
	}
	// A majority can depend on a node whose lease has lapsed, as it may just after another node has left.
	if b.failure.Load() == nil {
		b.linger()
	}
	if inService() {
		err = errors.Join(err, within(handOverTimeout, b.node.Groups.AwaitTransfers))
	}
	b.node.Metadata.ReleaseLease()
	return err
}

// within runs a step of leaving. A client or a peer that does not answer in time is no fault of the node.
func within(timeout time.Duration, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if err := step(ctx); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}
