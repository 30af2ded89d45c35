package broker

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// farewellTimeout bounds the wait for clients to answer connection.close.
	farewellTimeout = 5 * time.Second
	readyPoll       = 10 * time.Millisecond
)

// The reasons why a node is not ready.
var (
	errStarting   = errors.New("starting: reading the data folder")
	errNoCluster  = errors.New("waiting to found or join a cluster")
	errNoLease    = errors.New("out of touch with a majority of the cluster")
	errCatchingUp = errors.New("queue replicas are catching up")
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
	case len(b.node.Members()) == 0:
		return errNoCluster
	case !b.node.Leased():
		return errNoLease
	case !b.booted():
		return errBooting
	case !b.queues.Ready():
		return errCatchingUp
	}
	return nil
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

// leave takes the node out of service before it stops.
func (b *Broker) leave() error {
	ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	// A client that does not answer in time is cut off, which is no fault of the node.
	if err := b.edge.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}
