package broker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/warrenmq/warren/admin"
	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/router"
)

// Defaults of Config.
const (
	DefaultMaxMessageBytes    = 16 << 20
	DefaultMemoryWatermark    = 0.6
	DefaultDiskFreeLimitBytes = 256 << 20
)

// None, in place of an address, turns a listener off. As the only entry of a list, it makes the list empty, where nil stands for the default.
const None = "none"

const (
	largestMaxMessageBytes = 512 << 20
	largestDiskFreeRatio   = 1000
)

// Config describes one node. Only DataDir is required: with nothing else, the
// node is a cluster of its own on free loopback ports.
type Config struct {
	// Name tells the node from the other members of its cluster. Default: "warren".
	Name string
	// Zone is shared by the nodes that may fail together, such as those of a rack or an availability zone.
	// A queue's replicas are spread over the zones. Default: none, which is shared with no other node.
	Zone string
	// DataDir holds all that the node stores. It is made if it is missing.
	DataDir string

	// Where to listen, as host:port, for clients, for HTTP, for the peers' calls
	// and for their gossip (TCP and UDP). Port 0 picks a free one. Default: "127.0.0.1:0".
	// Every address but the two for peers may be several, with commas between them, or None.
	// Among those, "0.0.0.0:5672" serves IPv6 too, and "tcp4://0.0.0.0:5672" does not.
	AMQPAddr, HTTPAddr, RPCAddr, GossipAddr string
	// Where to listen for MQTT and for STOMP, and for each over WebSocket. Default: none.
	MQTTAddr, WebMQTTAddr, STOMPAddr, WebSTOMPAddr string
	MQTT                                           MQTT
	STOMP                                          STOMP
	// WebSocketOrigins are the web pages that may connect, besides those from the host that they connect to:
	// "https://shop.example", "https://*.shop.example", "http://localhost:*" or "*".
	WebSocketOrigins []string
	// MetricsAddr serves /metrics on a port of its own, where the names of queues and vhosts need no login. Default: none.
	MetricsAddr string
	// MetricsPath is a second path for /metrics on that port. With MetricsPerObject, both give what /metrics/per-object does.
	MetricsPath      string
	MetricsPerObject bool
	// HTTPPathPrefix, such as "/mq", comes before the paths of the console and the API.
	HTTPPathPrefix string
	// AdvertiseHost is where peers reach this node, if not at the address that it listens on.
	AdvertiseHost string

	// Join lists gossip addresses of the cluster's nodes, by IP address or DNS name.
	Join []string
	// BootstrapExpect is the number of empty nodes that found a new cluster together.
	// Default: 1 without Join; with it the node only joins a cluster that exists.
	BootstrapExpect int
	// Founders names those nodes, in place of BootstrapExpect. Any other node only joins, so that all
	// can have the same settings, however many there are. It needs Join.
	Founders []string
	// ClusterSecret, the same on every node, yields the keys that protect peer traffic.
	// A node that stands alone needs none.
	ClusterSecret string
	// AcceptedClusterSecret is a second one that peers may use, so that the secret can change node by node.
	AcceptedClusterSecret string
	// StopPatience is how long Close waits, still voting, while the cluster or a queue would lose its
	// majority without this node. It does not wait if another node is stopping too. Default: not at all.
	StopPatience time.Duration

	// TLSCertFile and TLSKeyFile, in PEM, turn TLS on. They are read again when they change.
	TLSCertFile, TLSKeyFile string
	// TLSIssuersFile holds the intermediate authorities, if TLSCertFile has the node's certificate alone.
	TLSIssuersFile string
	// TLSVersions lists "1.2", "1.3" or both. Default: 1.2 and later.
	TLSVersions []string
	// Where to listen with TLS, if it is on. Default: "127.0.0.1:0".
	AMQPTLSAddr, HTTPSAddr string
	// MetricsTLSAddr is MetricsAddr with TLS. Default: none.
	MetricsTLSAddr string
	// The listeners for MQTT and STOMP with TLS. Default: none.
	MQTTTLSAddr, WebMQTTTLSAddr, STOMPTLSAddr, WebSTOMPTLSAddr string
	// These are for the ports that speak HTTP. Each takes the certificate and the versions above
	// unless it has its own, and asks for no client certificate unless it has a ClientCAFile.
	HTTPS, MetricsTLS, WebMQTTTLS, WebSTOMPTLS TLS
	// TLSClientCAFile holds the authorities of client certificates. With it a client of AMQP, MQTT or
	// STOMP may show one, and log in with it: in AMQP by the mechanism EXTERNAL.
	TLSClientCAFile string
	// TLSRequireClientCert refuses such a client if it shows no certificate.
	TLSRequireClientCert bool
	// TLSMaxClientChain bounds the certificates in a client's chain, with its own and the root: 2 allows no intermediate authority. Default: no bound.
	TLSMaxClientChain int
	// TLSLoginFrom is the part of a client's certificate that names its user:
	// "distinguished_name" (the default), "common_name", "subject_alternative_name", or the first
	// alternative name of one type: "san_dns", "san_uri" or "san_email".
	TLSLoginFrom string
	// AuthMechanisms are those of PLAIN, AMQPLAIN, EXTERNAL and ANONYMOUS by which AMQP clients may log in. Default: all.
	AuthMechanisms []string
	// AnonymousUser is who a client without credentials is, in every protocol. Default: none, and such a client is refused.
	AnonymousUser string
	// AnonymousPassword, if set, lets such a client in only while it is that user's password.
	AnonymousPassword string
	// LoopbackUsers may log in only from this machine. It may be None. Default: guest, unless that was the DefaultUser.
	LoopbackUsers []string
	// Logins add outside sources to the cluster's own users: OAuth 2, LDAP and an HTTP service. Default: none.
	Logins Logins

	// DefaultUser, with DefaultPassword, is a new cluster's administrator, in place of guest.
	// DefaultVhost is its first vhost, in place of "/". A cluster that exists ignores all three.
	DefaultUser, DefaultPassword, DefaultVhost string
	// NoDefaultUser makes a new cluster without that user and without guest, whatever the other fields say.
	NoDefaultUser bool
	// DefaultUserTags are that user's tags, or None. Default: administrator.
	DefaultUserTags []string
	// That user's patterns in that vhost. Default: ".*".
	DefaultConfigure, DefaultWrite, DefaultRead string
	// DefaultQueueType is given to every vhost that has no default type of its own: "classic" (the default), "quorum" or "stream".
	DefaultQueueType string
	// ClusterName is set at every start, as the name that the console and the API show.
	ClusterName string
	// DefinitionsFile is imported at every start, before the node lets anybody in. Of a folder, the .json files are, by their names.
	DefinitionsFile string
	// DefinitionsSkipUnchanged leaves out the import if the definitions are those that were last imported in this way.
	DefinitionsSkipUnchanged bool

	// MemoryLimitBytes is the memory in use at which publishers are blocked.
	// Default: MemoryWatermark of the container's limit, or else of the machine's memory.
	MemoryLimitBytes uint64
	// MemoryWatermark is a fraction, at most 1. Default: 0.6.
	MemoryWatermark float64
	// DiskFreeLimitBytes is the free space in DataDir below which publishers are blocked. Default: 256 MiB.
	DiskFreeLimitBytes uint64
	// DiskFreeRatio takes the place of that limit, as a multiple of the container's or the machine's memory.
	DiskFreeRatio float64

	// MaxConnections bounds this node's clients, of all protocols together. Default: half of the limit on open files.
	// It is lowered if it would leave too few files for the log and the other ports.
	MaxConnections int
	// MaxMessageBytes bounds a message's body. Default: 16 MiB. At most 512 MiB.
	MaxMessageBytes int
	// Heartbeat is the interval that AMQP clients are offered, in whole seconds. A negative one is none. Default: a minute.
	Heartbeat time.Duration
	// ChannelMax bounds a connection's channels, and FrameMax the bytes of its frames. Defaults: 2,047 and 128 KiB, which is the most.
	ChannelMax, FrameMax int
	// ConsumerTimeout is how long a delivery may stay unacked, unless its queue or its consumer sets a time.
	// A negative one is for ever. Default: 30 minutes.
	ConsumerTimeout time.Duration
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Check returns what Start would refuse in the settings, the certificates or the definitions. It opens no port and no data folder.
func (c Config) Check() error {
	if err := c.check(); err != nil {
		return err
	}
	c = c.withDefaults()
	_, definitionsErr := readDefinitions(c.DefinitionsFile)
	_, tlsErr := openTLS(c)
	_, loginsErr := openLogins(c)
	return errors.Join(new(c.cluster()).Check(), definitionsErr, tlsErr, loginsErr)
}

// check covers what the cluster does not check itself.
func (c Config) check() error {
	switch {
	case len(c.Founders) > 0 && c.BootstrapExpect != 0:
		return errors.New("give the founders' names or their number, not both")
	case len(c.Founders) > 0 && len(c.Join) == 0:
		return errors.New("founders that are named need addresses to join")
	case slices.Contains(c.Founders, "") || len(slices.Compact(slices.Sorted(slices.Values(c.Founders)))) < len(c.Founders):
		return fmt.Errorf("the founders must each have a name of their own, unlike %q", c.Founders)
	case c.StopPatience < 0:
		return fmt.Errorf("cannot wait %v before stopping", c.StopPatience)
	case c.MaxMessageBytes < 0 || c.MaxMessageBytes > largestMaxMessageBytes:
		return fmt.Errorf("the maximum message size must be between 1 and %d bytes, not %d", largestMaxMessageBytes, c.MaxMessageBytes)
	case c.MaxConnections < 0:
		return fmt.Errorf("the maximum number of connections cannot be %d", c.MaxConnections)
	case !(c.MemoryWatermark >= 0 && c.MemoryWatermark <= 1):
		return fmt.Errorf("the memory watermark must be a fraction between 0 and 1, not %v", c.MemoryWatermark)
	case !(c.DiskFreeRatio >= 0 && c.DiskFreeRatio <= largestDiskFreeRatio):
		return fmt.Errorf("the free disk space must be between 0 and %d times the memory, not %v", largestDiskFreeRatio, c.DiskFreeRatio)
	case !slices.Contains([]router.QueueType{"", router.Classic, router.Quorum, router.Stream}, router.QueueType(c.DefaultQueueType)):
		return fmt.Errorf("the default queue type must be classic, quorum or stream, not %q", c.DefaultQueueType)
	case !c.NoDefaultUser && c.DefaultUser != "" && c.DefaultUser != "guest" && c.DefaultPassword == "":
		return fmt.Errorf("the default user %q needs a password", c.DefaultUser)
	}
	return cmp.Or(c.checkTLS(), c.checkMQTT(), c.checkSTOMP(), c.offer().Check(), c.paths().Check(), c.firstUser().Check())
}

func (c Config) offer() amqp.Offer {
	return amqp.Offer{Mechanisms: c.AuthMechanisms, Heartbeat: c.Heartbeat, ChannelMax: c.ChannelMax, FrameMax: c.FrameMax}
}

func (c Config) paths() admin.Paths {
	return admin.Paths{Prefix: c.HTTPPathPrefix, Metrics: c.MetricsPath, PerObject: c.MetricsPerObject}
}

func (c Config) firstUser() auth.FirstUser {
	if c.NoDefaultUser {
		return auth.FirstUser{}
	}
	return auth.FirstUser{
		Name: c.DefaultUser, Password: c.DefaultPassword, Tags: listOrNone(c.DefaultUserTags),
		Configure: c.DefaultConfigure, Write: c.DefaultWrite, Read: c.DefaultRead,
	}
}

func (c Config) cluster() cluster.Config {
	return cluster.Config{
		Name: c.Name, Zone: c.Zone, DataDir: c.DataDir,
		RPCAddr: c.RPCAddr, GossipAddr: c.GossipAddr, AdvertiseHost: c.AdvertiseHost,
		Secret: c.ClusterSecret, AcceptedSecret: c.AcceptedClusterSecret, Join: c.Join, BootstrapExpect: c.BootstrapExpect,
		Logger: c.Logger,
	}
}

// listOrNone returns nil for a list that is not set, and an empty one for None.
func listOrNone(list []string) []string {
	switch {
	case len(list) == 0:
		return nil
	case slices.Equal(list, []string{None}):
		return []string{}
	}
	return list
}

func (c Config) withDefaults() Config {
	c.Name = cmp.Or(c.Name, "warren")
	if slices.Contains(c.Founders, c.Name) {
		c.BootstrapExpect = len(c.Founders)
	}
	for _, address := range []*string{&c.AMQPAddr, &c.AMQPTLSAddr, &c.HTTPAddr, &c.HTTPSAddr, &c.RPCAddr, &c.GossipAddr} {
		*address = cmp.Or(*address, "127.0.0.1:0")
	}
	if c.AnonymousUser == None {
		c.AnonymousUser = ""
	}
	c.MaxMessageBytes = cmp.Or(c.MaxMessageBytes, DefaultMaxMessageBytes)
	c.MemoryWatermark = cmp.Or(c.MemoryWatermark, DefaultMemoryWatermark)
	c.DiskFreeLimitBytes = cmp.Or(c.DiskFreeLimitBytes, DefaultDiskFreeLimitBytes)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}
