package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	_ "net/http/pprof" // fills http.DefaultServeMux, which only --debug-addr serves
	"slices"
	"strings"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/cmd/warren/internal/container"
	"github.com/warrenmq/warren/internal/connlimit"
)

const rpcPort, gossipPort = "7672", "8672"

// maxDebugConnections come out of the open files that a node keeps from its other ports.
const maxDebugConnections = 16

func serveCommand() *cobra.Command {
	var setup nodeSetup
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run one node",
		Long: `Run one node, until SIGINT or SIGTERM.

With no flags it stands alone. To found a cluster, give every node the same --join,
--bootstrap-expect and cluster secret, and start them in any order.

Every flag is also a variable and a key of the configuration file: --data-dir is
WARREN_DATA_DIR and data-dir. The flag wins over the variable, and that over the file.
Below them all come rabbitmq.conf and conf.d, from /etc/rabbitmq: see warren check-config.`,
		Example: `  # A single node, with its data in ./warren-data
  warren serve

  # On each of three machines, with the same WARREN_CLUSTER_SECRET
  warren serve --data-dir /var/lib/warren --join mq1:8672,mq2:8672,mq3:8672 --bootstrap-expect 3

  # With an administrator in place of guest
  WARREN_DEFAULT_USER=admin WARREN_DEFAULT_PASS_FILE=/run/secrets/admin warren serve --config warren.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := cmp.Or(setup.load(cmd.Flags()), setup.faults()); err != nil {
				return err
			}
			// This comes before the log's file is opened, which would otherwise be root's.
			dataDir, err := container.Enter(setup.config.DataDir, setup.log.consoleLogger(), setup.files()...)
			if err != nil {
				return err
			}
			config := setup.config
			config.DataDir, config.Logger = dataDir, setup.log.open()
			setup.report(config.Logger)
			if setup.debugAddr != "" && setup.debugAddr != broker.None {
				profiles, err := serveProfiles(setup.debugAddr, config.Logger)
				if err != nil {
					return err
				}
				defer profiles.Close()
			}
			return serve(cmd.Context(), config)
		},
	}
	setup.register(cmd.Flags())
	return cmd
}

// entries reads a list as people type it, with spaces after its commas or a comma at its end.
func entries(list []string) (kept []string) {
	for _, entry := range list {
		entry = strings.TrimSpace(entry)
		if entry != "" {
			kept = append(kept, entry)
		}
	}
	return kept
}

// withPeerAddresses fills in the peer ports, which stay off the network unless there are to be peers.
func withPeerAddresses(config broker.Config) broker.Config {
	host := "127.0.0.1"
	if len(config.Join) > 0 || config.BootstrapExpect > 1 || config.ClusterSecret != "" {
		host = "0.0.0.0"
	}
	config.RPCAddr = cmp.Or(config.RPCAddr, net.JoinHostPort(host, rpcPort))
	config.GossipAddr = cmp.Or(config.GossipAddr, net.JoinHostPort(host, gossipPort))
	return config
}

func serve(ctx context.Context, config broker.Config) error {
	// Near a container's limit the collector must work harder, or garbage gets the node killed.
	if _, err := memlimit.Set(memlimit.WithRefreshInterval(ctx, 10*time.Second)); err != nil {
		config.Logger.Debug("the collector knows of no limit on memory", "error", err)
	}
	if err := setTimerSlack(); err != nil {
		config.Logger.Debug("timers keep the kernel's own slack", "error", err)
	}
	node, err := broker.Start(config)
	if err != nil {
		return err
	}
	http.Handle("GET /debug/replicas", node.DebugHandler())
	log := config.Logger
	listening := []any{
		"name", config.Name, "version", broker.Version(), "data", config.DataDir,
		"amqp", cmp.Or(node.AMQPAddr(), broker.None), "http", cmp.Or(node.HTTPAddr(), broker.None), "rpc", node.RPCAddr(), "gossip", node.GossipAddr(),
		"amqps", cmp.Or(node.AMQPTLSAddr(), broker.None), "https", cmp.Or(node.HTTPSAddr(), broker.None), "metrics", cmp.Or(node.MetricsAddr(), broker.None),
	}
	for _, l := range protocolListeners(node) {
		listening = append(listening, l.name, l.address)
	}
	log.Info("listening", listening...)
	if node.AMQPAddr() == "" && node.AMQPTLSAddr() == "" {
		log.Warn("this node serves no AMQP clients: its plain listener is off, and it has none for TLS")
	}
	if len(config.Founders) > 0 && !slices.Contains(config.Founders, config.Name) {
		log.Info("this node is not among the founders, so it can only join a cluster", "founders", config.Founders)
	}
	if node.AwaitReady(ctx) == nil {
		log.Info("ready")
		// Testcontainers, and scripts written for RabbitMQ, wait for these words.
		log.Info("Server startup complete")
	}
	defer logStop(ctx, log.With("name", config.Name))()
	return runUntilStopped(ctx, node)
}

// runUntilStopped closes node when it fails or ctx ends.
func runUntilStopped(ctx context.Context, node *broker.Broker) error {
	select {
	case err := <-node.Failed():
		return errors.Join(err, node.Close())
	case <-ctx.Done():
		return node.Close()
	}
}

func serveProfiles(address string, log *slog.Logger) (*http.Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve profiles: %w", err)
	}
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second}
	go func() {
		if err := server.Serve(connlimit.New(maxDebugConnections).Listen(listener)); !errors.Is(err, http.ErrServerClosed) {
			log.Warn("profiles are no longer served", "error", err)
		}
	}()
	return server, nil
}
