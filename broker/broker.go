// Package broker assembles a Warren node from its parts. It is all that a Go
// program or test needs to embed one.
//
// Every port is bound before anything slow begins, so a clash is reported at
// once and the probes answer while the log is read. The parts close in the
// reverse of the order in which they opened, and leave no goroutine behind, but
// for a gossip probe of a peer that does not answer, which runs to its timeout.
package broker

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenmq/warren/admin"
	"github.com/warrenmq/warren/audit"
	"github.com/warrenmq/warren/bridge"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/session/mqttstate"
)

// Broker is a running node.
type Broker struct {
	config    Config
	files     fileBudget
	metrics   *prometheus.Registry
	listeners listeners
	tls       tlsPorts
	logins    *loginSources
	web       *admin.Server
	node      *cluster.Node
	router    *router.Router
	audit     *audit.Recorder
	queues    *quorum.Service
	alarms    *alarm.Monitor
	sessions  *session.Service
	mqtt      *mqttstate.Store
	links     *bridge.Service
	local     *session.LocalListener

	started  atomic.Bool   // node and queues are set and running
	boot     chan struct{} // closed when clients may come in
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
	files, err := newFileBudget(openFileLimit(), config.MaxConnections)
	if err != nil {
		return nil, err
	}
	config = config.withDefaults()
	if files.clientConnections < config.MaxConnections {
		config.Logger.Warn("the limit on open files allows fewer connections than were asked for",
			"asked", config.MaxConnections, "allowed", files.clientConnections, "files", openFileLimit())
	}
	b := &Broker{
		config: config, files: files, metrics: prometheus.NewRegistry(),
		boot: make(chan struct{}), stopping: make(chan struct{}), failed: make(chan error, 1),
	}
	if err := b.start(b.config); err != nil {
		_ = b.Close() // the first fault is the one to report
		return nil, err
	}
	return b, nil
}

func (b *Broker) start(config Config) error {
	defs, err := readDefinitions(config.DefinitionsFile)
	if err != nil {
		return err
	}
	b.logins, err = openLogins(config)
	if err != nil {
		return err
	}
	b.onClose(b.logins.close)
	if err := b.bind(config); err != nil {
		return err
	}
	b.serveHTTP()

	b.router = router.Mount(b.node.Metadata, b.node.Features)
	b.router.SetDefaultQueueType(router.QueueType(config.DefaultQueueType))
	b.router.Auth().Loopback = listOrNone(config.LoopbackUsers)
	b.router.Auth().SetChain(b.logins.chain)
	b.audit = audit.NewRecorder(audit.Config{Node: b.node, Router: b.router, Logger: config.Logger, Metrics: b.metrics})
	b.onClose(b.audit.Close)
	b.queues, err = quorum.Open(quorum.Config{
		Node: b.node, Router: b.router, DataDir: config.DataDir, Logger: config.Logger, Metrics: b.metrics, Audit: b.audit,
		ConsumerTimeout: config.ConsumerTimeout,
	})
	if err != nil {
		return err
	}
	b.onClose(b.queues.Close)
	gauge := alarm.Gauge{
		Dir: config.DataDir, DiskFreeLimitBytes: config.DiskFreeLimitBytes, DiskFreeRatio: config.DiskFreeRatio,
		MemoryLimitBytes: config.MemoryLimitBytes, MemoryWatermark: config.MemoryWatermark,
	}
	measure := func(last alarm.State) (alarm.Usage, error) {
		usage, err := gauge.Measure(last)
		if err == nil {
			b.queues.NoteDiskSpace(usage.DiskFree, usage.DiskFreeLimit)
		}
		return usage, err
	}
	b.alarms, err = alarm.New(alarm.Config{Node: b.node, Measure: measure, Weigh: b.queues.Reports.Weigh, Changed: b.recordAlarm, Logger: config.Logger})
	if err != nil {
		return err
	}
	b.onClose(b.alarms.Close)
	b.sessions = session.NewService(session.Config{
		Node: b.node, Router: b.router, Queues: b.queues, Alarms: b.alarms, Audit: b.audit, Logger: config.Logger,
		Booted: b.boot, CertificateUser: b.tls.userOf, AnonymousUser: config.AnonymousUser, AnonymousPassword: config.AnonymousPassword,
		Limits: session.Limits{MaxConnections: b.files.clientConnections, MaxSockets: b.files.clientSockets, MaxMessageBytes: config.MaxMessageBytes},
	})
	// A node keeps MQTT's state even if it has no listener for it, since that is a part of the metadata.
	b.mqtt = mqttstate.New(mqttstate.Config{
		Node: b.node, Router: b.router, Queues: b.queues, Sessions: b.sessions, Logger: config.Logger, Metrics: b.metrics,
		Limits: mqttstate.Limits{
			MaxSessions: config.MQTT.MaxSessions, MaxRetained: config.MQTT.MaxRetained,
			MaxRetainedBytes: config.MQTT.MaxRetainedBytes, MaxRetainedMessageBytes: config.MQTT.MaxRetainedMessageBytes,
		},
	})
	b.mountLinks()
	if err := b.attachAPI(); err != nil {
		return err
	}

	if err := b.node.Start(); err != nil {
		return err
	}
	b.queues.Start()
	b.alarms.Start()
	b.mqtt.Start()
	b.onClose(b.mqtt.Close)
	b.startPublishingEvents()
	b.startBoot(defs)
	b.serveClients()
	b.links.Start()
	b.onClose(b.leave)
	b.goroutines.Go(b.watch)
	b.goroutines.Go(b.admitClients)
	b.started.Store(true)
	return nil
}

// bind takes the ports and the data folder.
func (b *Broker) bind(config Config) (err error) {
	b.tls, err = openTLS(config)
	if err != nil {
		return err
	}
	if err := b.bindListeners(); err != nil {
		return err
	}
	peers := config.cluster()
	peers.MaxPeerHandshakes, peers.MaxGossipConnections = b.files.peerHandshakes, b.files.gossip
	b.node, err = cluster.Open(peers)
	if err != nil {
		return err
	}
	b.onClose(b.node.Close)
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

// RPCAddr is the host:port on which peers call the node.
func (b *Broker) RPCAddr() string { return b.node.RPCAddr() }

// GossipAddr is the host:port to put in another node's Join.
func (b *Broker) GossipAddr() string { return b.node.GossipAddr() }

func (b *Broker) onClose(closer func() error) { b.closers = append(b.closers, closer) }

// Close closes every client, in AMQP 0-9-1 with reply code 320, stops the node and frees its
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
