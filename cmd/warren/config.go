package main

import (
	"os"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/cmd/warren/internal/ctl"
	"github.com/warrenmq/warren/cmd/warren/internal/settings"
	"github.com/warrenmq/warren/router"
)

// registerNode gives every field of a node's configuration its flag.
func registerNode(flags *pflag.FlagSet, config *broker.Config) {
	hostname, _ := os.Hostname() // without one, the broker's default name serves
	flags.StringVar(&config.Name, "name", hostname, "this node's name, unique in its cluster")
	flags.StringVar(&config.DataDir, "data-dir", ctl.ServeDataDir, "`folder` for all that the node stores")
	flags.StringVar(&config.AMQPAddr, "amqp-addr", ":5672", "`addresses` for AMQP clients, separated by commas, or none")
	flags.StringVar(&config.HTTPAddr, "http-addr", ":15672", "`addresses` for the HTTP API, /metrics and the probes, or none")
	flags.StringVar(&config.HTTPPathPrefix, "http-path-prefix", "", "`path` to put before those of the console and the API, such as /mq")
	flags.StringVar(&config.MetricsAddr, "metrics-addr", "", "`addresses` for /metrics alone, where names of queues need no login, such as :15692 (default none)")
	flags.StringVar(&config.MetricsPath, "metrics-path", "", "second `path` for /metrics there")
	flags.BoolVar(&config.MetricsPerObject, "metrics-per-object", false, "give each queue and exchange at /metrics there, as /metrics/per-object does")

	flags.StringVar(&config.RPCAddr, "rpc-addr", "", "`address` for peers' calls (default :"+rpcPort+", on loopback for a node that stands alone)")
	flags.StringVar(&config.GossipAddr, "gossip-addr", "", "`address` for peers' gossip, TCP and UDP (default :"+gossipPort+", on loopback for a node that stands alone)")
	flags.StringVar(&config.AdvertiseHost, "advertise-host", "", "`host` at which peers reach this node, if not the one that it listens on")
	flags.StringSliceVar(&config.Join, "join", nil, "gossip `addresses` or DNS names of the cluster's nodes, separated by commas")
	flags.IntVar(&config.BootstrapExpect, "bootstrap-expect", 0, "`number` of empty nodes that found a new cluster together; leave it out to only join")
	flags.StringSliceVar(&config.Founders, "founders", nil, "`names` of those nodes, in place of their number; a node of any other name only joins")
	flags.StringVar(&config.Zone, "zone", "", "`name` of this node's availability zone or rack; a queue's replicas are spread over the zones")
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
	flags.BoolVar(&config.NoDefaultUser, "no-default-user", false, "make a new cluster without that administrator, and without guest")
	flags.StringSliceVar(&config.DefaultUserTags, "default-user-tags", nil, "`tags` of that user, or none (default administrator)")
	flags.StringVar(&config.DefaultConfigure, "default-permissions-configure", "", "`pattern` of what that user may configure in that vhost (default .*)")
	flags.StringVar(&config.DefaultWrite, "default-permissions-write", "", "`pattern` of what it may write (default .*)")
	flags.StringVar(&config.DefaultRead, "default-permissions-read", "", "`pattern` of what it may read (default .*)")
	flags.StringVar(&config.DefaultQueueType, "default-queue-type", "", "queue `type` for every vhost that has no default of its own: classic, quorum or stream")
	flags.StringVar(&config.ClusterName, "cluster-name", "", "`name` that the console and the API show for the cluster")
	flags.StringVar(&config.DefinitionsFile, "definitions", "", "definitions `file`, or folder of them, to import at every start")
	flags.BoolVar(&config.DefinitionsSkipUnchanged, "definitions-skip-unchanged", false, "import them only if they have changed")
	flags.StringSliceVar(&config.LoopbackUsers, "loopback-users", nil, "`users` who may log in only from this machine, or none (default guest)")
	flags.StringSliceVar(&config.AuthMechanisms, "auth-mechanisms", nil, "`mechanisms` by which AMQP clients may log in (default PLAIN,AMQPLAIN,EXTERNAL,ANONYMOUS)")
	flags.StringVar(&config.AnonymousUser, "anonymous-user", "", "`user` that a client without credentials is (default none: it is refused)")
	flags.StringVar(&config.AnonymousPassword, "anonymous-pass", "", "`password` that this user must have for that (default any)")
	settings.AddFileForm(flags, "anonymous-pass")
	registerLogins(flags, &config.Logins)

	flags.StringVar(&config.TLSCertFile, "tls-cert-file", "", "certificate `file` in PEM, which turns TLS on; read again when it changes")
	flags.StringVar(&config.TLSKeyFile, "tls-key-file", "", "`file` with that certificate's key")
	flags.StringVar(&config.TLSIssuersFile, "tls-issuers-file", "", "`file` with the intermediate authorities that the certificate's file lacks")
	flags.StringSliceVar(&config.TLSVersions, "tls-versions", nil, "`versions` of TLS (default 1.2,1.3)")
	flags.StringVar(&config.AMQPTLSAddr, "amqps-addr", ":5671", "`addresses` for AMQP clients over TLS, or none")
	flags.StringVar(&config.HTTPSAddr, "https-addr", ":15671", "`addresses` for the HTTP API over TLS, or none")
	flags.StringVar(&config.MetricsTLSAddr, "metrics-tls-addr", "", "`addresses` for /metrics alone over TLS (default none)")
	flags.StringVar(&config.TLSClientCAFile, "tls-client-ca-file", "", "`file` with the authorities of client certificates, which may then log in by EXTERNAL")
	flags.BoolVar(&config.TLSRequireClientCert, "tls-require-client-cert", false, "refuse a TLS client of AMQP, MQTT or STOMP that shows no certificate")
	flags.IntVar(&config.TLSMaxClientChain, "tls-max-client-chain", 0, "largest `number` of certificates in a client's chain, with its own and the root (default any)")
	flags.StringVar(&config.TLSLoginFrom, "tls-login-from", "distinguished_name", "`part` of a client's certificate that names its user, or common_name, subject_alternative_name, san_dns, san_uri or san_email")
	registerTLS(flags, "https", "HTTPS", &config.HTTPS)
	registerTLS(flags, "metrics-tls", "the metrics port", &config.MetricsTLS)

	registerMQTT(flags, config)
	registerSTOMP(flags, config)
	flags.StringSliceVar(&config.WebSocketOrigins, "websocket-origins", nil, "`origins` of the web pages that may use MQTT and STOMP, besides those from the host that they connect to, or *")

	config.DiskFreeLimitBytes, config.MaxMessageBytes = broker.DefaultDiskFreeLimitBytes, broker.DefaultMaxMessageBytes
	flags.Float64Var(&config.MemoryWatermark, "memory-watermark", broker.DefaultMemoryWatermark, "`fraction` of the container's or machine's memory at which publishers are blocked")
	flags.Var(settings.Size(&config.MemoryLimitBytes), "memory-limit", "memory in use at which publishers are blocked, in place of the watermark")
	flags.Var(settings.Size(&config.DiskFreeLimitBytes), "disk-free-limit", "free disk space below which publishers are blocked")
	flags.Float64Var(&config.DiskFreeRatio, "disk-free-ratio", 0, "`multiple` of the container's or machine's memory, in place of that limit")
	flags.IntVar(&config.MaxConnections, "max-connections", 0, "largest `number` of clients of this node (default half of the limit on open files)")
	flags.Var(settings.Size(&config.MaxMessageBytes), "max-message-size", "largest message body")

	config.Heartbeat, config.ConsumerTimeout, config.FrameMax = amqp.DefaultHeartbeat, router.DefaultConsumerTimeout, amqp.DefaultFrameMax
	flags.Var(settings.DurationOrNone(&config.Heartbeat), "heartbeat", "interval of heartbeats that AMQP clients are offered, or none")
	flags.Var(settings.DurationOrNone(&config.ConsumerTimeout), "consumer-timeout", "how long a delivery may stay unacked unless its queue says otherwise, or none")
	flags.IntVar(&config.ChannelMax, "channel-max", amqp.DefaultChannelMax, "largest `number` of channels on a connection")
	flags.Var(settings.Size(&config.FrameMax), "frame-max", "largest AMQP frame")
}

// registerTLS adds the flags of a port that may have TLS settings of its own.
func registerTLS(flags *pflag.FlagSet, prefix, port string, tls *broker.TLS) {
	flags.StringVar(&tls.CertFile, prefix+"-cert-file", "", "certificate `file` for "+port+" (default that of --tls-cert-file)")
	flags.StringVar(&tls.KeyFile, prefix+"-key-file", "", "`file` with that certificate's key")
	flags.StringVar(&tls.IssuersFile, prefix+"-issuers-file", "", "`file` with the intermediate authorities that the certificate's file lacks")
	flags.StringSliceVar(&tls.Versions, prefix+"-versions", nil, "`versions` of TLS for "+port+" (default those of --tls-versions)")
	flags.StringVar(&tls.ClientCAFile, prefix+"-client-ca-file", "", "`file` with the authorities of client certificates for "+port)
	flags.BoolVar(&tls.RequireClientCert, prefix+"-require-client-cert", false, "refuse a client of "+port+" that shows no certificate")
	flags.IntVar(&tls.MaxClientChain, prefix+"-max-client-chain", 0, "largest `number` of certificates in the chain of a client of "+port+" (default any)")
}

// tidyLists reads each list as people type it.
func tidyLists(config *broker.Config) {
	for _, list := range []*[]string{
		&config.Join, &config.Founders, &config.DefaultUserTags, &config.LoopbackUsers, &config.AuthMechanisms,
		&config.TLSVersions, &config.HTTPS.Versions, &config.MetricsTLS.Versions, &config.WebMQTTTLS.Versions, &config.WebSTOMPTLS.Versions,
		&config.WebSocketOrigins, &config.Logins.Backends, &config.Logins.LDAP.Servers, &config.Logins.SignOn.Scopes,
		&config.Logins.OAuth.KeyFiles, &config.Logins.OAuth.Algorithms, &config.Logins.OAuth.ScopeClaims, &config.Logins.OAuth.UsernameClaims,
	} {
		*list = entries(*list)
	}
}
