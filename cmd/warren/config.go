package main

import (
	"log/slog"
	"os"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/cmd/warren/internal/ctl"
	"github.com/warrenmq/warren/cmd/warren/internal/settings"
)

// registerNode gives every field of a node's configuration its flag.
func registerNode(flags *pflag.FlagSet, config *broker.Config) {
	hostname, _ := os.Hostname() // without one, the broker's default name serves
	flags.StringVar(&config.Name, "name", hostname, "this node's name, unique in its cluster")
	flags.StringVar(&config.DataDir, "data-dir", ctl.ServeDataDir, "`folder` for all that the node stores")
	flags.StringVar(&config.AMQPAddr, "amqp-addr", ":5672", "`address` for AMQP clients")
	flags.StringVar(&config.HTTPAddr, "http-addr", ":15672", "`address` for the HTTP API, /metrics and the probes")
	flags.StringVar(&config.MetricsAddr, "metrics-addr", "", "`address` for /metrics alone, where names of queues need no login, such as :15692 (default off)")

	flags.StringVar(&config.RPCAddr, "rpc-addr", "", "`address` for peers' calls (default :"+rpcPort+", on loopback for a node that stands alone)")
	flags.StringVar(&config.GossipAddr, "gossip-addr", "", "`address` for peers' gossip, TCP and UDP (default :"+gossipPort+", on loopback for a node that stands alone)")
	flags.StringVar(&config.AdvertiseHost, "advertise-host", "", "`host` at which peers reach this node, if not the one that it listens on")
	flags.StringSliceVar(&config.Join, "join", nil, "gossip `addresses` or DNS names of the cluster's nodes, separated by commas")
	flags.IntVar(&config.BootstrapExpect, "bootstrap-expect", 0, "`number` of empty nodes that found a new cluster together; leave it out to only join")
	flags.StringSliceVar(&config.Founders, "founders", nil, "`names` of those nodes, in place of their number; a node of any other name only joins")
	flags.DurationVar(&config.StopPatience, "stop-patience", 0, "longest `time` to put off stopping while a majority depends on this node, such as 1h")
	flags.StringVar(&config.ClusterSecret, "cluster-secret", "", "`secret` that all nodes share; prefer the variable or the file, which other users cannot see")
	settings.AddFileForm(flags, "cluster-secret")
	flags.StringVar(&config.AcceptedClusterSecret, "accepted-cluster-secret", "", "second `secret` that peers may use, while the cluster's is being changed")
	settings.AddFileForm(flags, "accepted-cluster-secret")

	seed := func(value *string, name, usage string) {
		flags.StringVar(value, name, "", usage)
		settings.AddFileForm(flags, name)
		settings.ShareWithRabbit(flags, name)
	}
	seed(&config.DefaultUser, "default-user", "`name` of a new cluster's administrator, in place of guest")
	seed(&config.DefaultPassword, "default-pass", "`password` of that administrator; prefer the variable or the file")
	seed(&config.DefaultVhost, "default-vhost", "`name` of a new cluster's first vhost, in place of /")
	flags.StringVar(&config.DefinitionsFile, "definitions", "", "definitions `file` to import at every start")

	flags.StringVar(&config.TLSCertFile, "tls-cert-file", "", "certificate `file` in PEM, which turns TLS on; read again when it changes")
	flags.StringVar(&config.TLSKeyFile, "tls-key-file", "", "`file` with that certificate's key")
	flags.StringVar(&config.AMQPTLSAddr, "amqps-addr", ":5671", "`address` for AMQP clients over TLS")
	flags.StringVar(&config.HTTPSAddr, "https-addr", ":15671", "`address` for the HTTP API over TLS")
	flags.StringVar(&config.TLSClientCAFile, "tls-client-ca-file", "", "`file` with the authorities of client certificates, which may then log in by EXTERNAL")
	flags.BoolVar(&config.TLSRequireClientCert, "tls-require-client-cert", false, "refuse a TLS client of AMQP that shows no certificate")
	flags.StringVar(&config.TLSLoginFrom, "tls-login-from", "distinguished_name", "`part` of a client's certificate that names its user, or common_name or subject_alternative_name")

	config.DiskFreeLimitBytes, config.MaxMessageBytes = broker.DefaultDiskFreeLimitBytes, broker.DefaultMaxMessageBytes
	flags.Float64Var(&config.MemoryWatermark, "memory-watermark", broker.DefaultMemoryWatermark, "`fraction` of the container's or machine's memory at which publishers are blocked")
	flags.Var(settings.Size(&config.MemoryLimitBytes), "memory-limit", "memory in use at which publishers are blocked, in place of the watermark")
	flags.Var(settings.Size(&config.DiskFreeLimitBytes), "disk-free-limit", "free disk space below which publishers are blocked")
	flags.IntVar(&config.MaxConnections, "max-connections", 0, "largest `number` of AMQP connections to this node (default half of the limit on open files)")
	flags.Var(settings.Size(&config.MaxMessageBytes), "max-message-size", "largest message body")
}

// warnOfRabbitVariables speaks up where a deployment that was RabbitMQ's would otherwise go without a setting unawares.
func warnOfRabbitVariables(log *slog.Logger) {
	for variable, flag := range map[string]string{
		"RABBITMQ_NODENAME": "--name", "RABBITMQ_NODE_PORT": "--amqp-addr", "RABBITMQ_CONFIG_FILE": "--config",
		"RABBITMQ_MNESIA_BASE": "--data-dir", "RABBITMQ_VM_MEMORY_HIGH_WATERMARK": "--memory-watermark",
	} {
		if os.Getenv(variable) != "" {
			log.Warn("ignoring one of RabbitMQ's variables", "variable", variable, "instead", flag)
		}
	}
}
