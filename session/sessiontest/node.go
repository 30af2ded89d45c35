// Package sessiontest gives the tests of an edge a real node to serve: its cluster, queues, alarms and sessions, on
// loopback and with no listener for clients.
package sessiontest

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

// MaxMessageBytes is a node's largest message.
const MaxMessageBytes = 1 << 20

// Options say what node to open. With only a Dir it is a cluster of one.
type Options struct {
	Dir, Name string
	// Size and Join are the number of the cluster's founders, and the gossip addresses of others.
	Size int
	Join []string
	// Adjust, if set, changes the configuration of the sessions.
	Adjust func(*session.Config)
}

// A Node takes a client's certificate for the user of its common name, and logs nothing.
type Node struct {
	*session.Service
	Config session.Config
	// Usage is what its alarms go by. It begins with none.
	Usage atomic.Pointer[alarm.Usage]
}

// Open makes a node, on which more can be mounted before Start.
func Open(options Options) (*Node, error) {
	n, logger := new(Node), slog.New(slog.DiscardHandler)
	node, err := cluster.Open(cluster.Config{
		Name: cmp.Or(options.Name, "node"), DataDir: options.Dir, RPCAddr: "127.0.0.1:0", GossipAddr: "127.0.0.1:0",
		Secret: "a secret for the tests", Join: options.Join, BootstrapExpect: cmp.Or(options.Size, 1), Logger: logger,
	})
	if err != nil {
		return nil, err
	}
	routes := router.Mount(node.Metadata, node.Features)
	queues, err := quorum.Open(quorum.Config{Node: node, Router: routes, DataDir: options.Dir, Logger: logger})
	if err != nil {
		return nil, errors.Join(err, node.Close())
	}
	n.Usage.Store(&alarm.Usage{})
	alarms, err := alarm.New(alarm.Config{Node: node, Logger: logger, Measure: func(alarm.State) (alarm.Usage, error) { return *n.Usage.Load(), nil }})
	if err != nil {
		return nil, errors.Join(err, queues.Close(), node.Close())
	}
	booted := make(chan struct{})
	close(booted)
	n.Config = session.Config{
		Node: node, Router: routes, Queues: queues, Alarms: alarms, Booted: booted, Logger: logger,
		CertificateUser: func(c *x509.Certificate) string { return c.Subject.CommonName },
		Limits:          session.Limits{MaxMessageBytes: MaxMessageBytes},
	}
	if options.Adjust != nil {
		options.Adjust(&n.Config)
	}
	n.Service = session.NewService(n.Config)
	return n, nil
}

// Start does not wait for the cluster to form.
func (n *Node) Start() error {
	if err := n.Config.Node.Start(); err != nil {
		return err
	}
	n.Config.Queues.Start()
	n.Config.Alarms.Start()
	return nil
}

// Close ends the node's clients, unless Shutdown has, and then the node.
func (n *Node) Close() error {
	return errors.Join(n.Shutdown(context.Background()), n.Config.Alarms.Close(), n.Config.Queues.Close(), n.Config.Node.Close())
}
