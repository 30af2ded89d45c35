// Package broker assembles a Warren node from its parts. It is all that a Go
// program or test needs to embed one.
//
// Every port is bound before anything slow begins, so a clash is reported at
// once and the probes answer while the log is read. The parts close in the
// reverse of the order in which they opened, and leave no goroutine behind.
package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/admin"
	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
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

// Broker is a running node.
type Broker struct {
	amqpListener, httpListener net.Listener
	node                       *cluster.Node
	queues                     *quorum.Service

	started  atomic.Bool   // node and queues are set and running
	stopping chan struct{} // closed when Close begins
	failure  atomic.Pointer[error]
	failed   chan error

	closers    []func() error // in the order of opening
	goroutines sync.WaitGroup
	closeOnce  sync.Once
	closeErr   error
}

// Start runs a node until Close. It returns when the node has read its data
// folder and is listening; it finds its cluster in the background (see AwaitReady).
func Start(config Config) (*Broker, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	b := &Broker{stopping: make(chan struct{}), failed: make(chan error, 1)}
	if err := b.start(config.withDefaults()); err != nil {
		_ = b.Close() // the first fault is the one to report
		return nil, err
	}
	return b, nil
}

func (b *Broker) start(config Config) (err error) {
	if err := b.bind(config); err != nil {
		return err
	}
	web := admin.NewServer(admin.Config{Ready: b.Ready, Logger: config.Logger})
	b.serve("HTTP", web.Serve, b.httpListener)
	b.onClose(web.Close)

	routes := router.New(b.node)
	b.queues, err = quorum.Open(quorum.Config{Node: b.node, Router: routes, DataDir: config.DataDir, Logger: config.Logger})
	if err != nil {
		return err
	}
	b.onClose(b.queues.Close)
	edge := amqp.NewServer(amqp.Config{
		Node: b.node, Router: routes, Queues: b.queues,
		Logger: config.Logger, MaxMessageBytes: config.MaxMessageBytes, Version: Version(),
	})

	if err := b.node.Start(); err != nil {
		return err
	}
	b.queues.Start()
	b.serve("AMQP", edge.Serve, b.amqpListener)
	b.onClose(func() error { return dismissClients(edge) })
	b.goroutines.Go(b.watch)
	b.started.Store(true)
	return nil
}

// bind takes the ports and the data folder.
func (b *Broker) bind(config Config) (err error) {
	if b.amqpListener, err = b.listen("AMQP", config.AMQPAddr); err != nil {
		return err
	}
	if b.httpListener, err = b.listen("HTTP", config.HTTPAddr); err != nil {
		return err
	}
	b.node, err = cluster.Open(cluster.Config{
		Name: config.Name, DataDir: config.DataDir,
		RPCAddr: config.RPCAddr, GossipAddr: config.GossipAddr, AdvertiseHost: config.AdvertiseHost,
		Secret: config.ClusterSecret, Join: config.Join, BootstrapExpect: config.BootstrapExpect,
		Logger: config.Logger,
	})
	if err != nil {
		return err
	}
	b.onClose(b.node.Close)
	return nil
}

func (b *Broker) listen(protocol, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve %s: %w", protocol, err)
	}
	b.onClose(func() error {
		_ = listener.Close() // its server, if it got one, has closed it already
		return nil
	})
	return listener, nil
}

func (b *Broker) serve(protocol string, serve func(net.Listener) error, listener net.Listener) {
	b.goroutines.Go(func() {
		if err := serve(listener); err != nil && !errors.Is(err, http.ErrServerClosed) {
			b.fail(fmt.Errorf("cannot serve %s: %w", protocol, err))
		}
	})
}

func dismissClients(edge *amqp.Server) error {
	ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	// A client that does not answer in time is cut off, which is no fault of the node.
	if err := edge.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}

func (b *Broker) watch() {
	select {
	case err := <-b.node.Failed():
		b.fail(err)
	case err := <-b.queues.Failed():
		b.fail(err)
	case <-b.stopping:
	}
}

func (b *Broker) fail(err error) {
	if b.failure.CompareAndSwap(nil, &err) {
		b.failed <- err
	}
}

// Failed yields one error if the node cannot go on, as after a failed disk
// write. The node is then unready for good, and the caller should Close it.
func (b *Broker) Failed() <-chan error { return b.failed }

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

// AMQPAddr is the host:port on which the node listens for clients.
func (b *Broker) AMQPAddr() string { return b.amqpListener.Addr().String() }

// HTTPAddr is the host:port of the probes.
func (b *Broker) HTTPAddr() string { return b.httpListener.Addr().String() }

// RPCAddr is the host:port on which peers call the node.
func (b *Broker) RPCAddr() string { return b.node.RPCAddr() }

// GossipAddr is the host:port to put in another node's Join.
func (b *Broker) GossipAddr() string { return b.node.GossipAddr() }

func (b *Broker) onClose(closer func() error) { b.closers = append(b.closers, closer) }

// Close closes every client with reply code 320, stops the node and frees its
// ports and its data folder. It may be called more than once.
func (b *Broker) Close() error {
	b.closeOnce.Do(func() {
		close(b.stopping)
		for _, closer := range slices.Backward(b.closers) {
			b.closeErr = errors.Join(b.closeErr, closer())
		}
		b.goroutines.Wait()
	})
	return b.closeErr
}
