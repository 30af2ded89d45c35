package broker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"
)

// Defaults of Config.
const (
	DefaultMaxMessageBytes    = 16 << 20
	DefaultMemoryWatermark    = 0.6
	DefaultDiskFreeLimitBytes = 256 << 20
)

const largestMaxMessageBytes = 512 << 20

// Config describes one node. Only DataDir is required: with nothing else, the
// node is a cluster of its own on free loopback ports.
type Config struct {
	// Name tells the node from the other members of its cluster. Default: "warren".
	Name string
	// DataDir holds all that the node stores. It is made if it is missing.
	DataDir string

	// Where to listen, as host:port, for clients, for HTTP, for the peers' calls
	// and for their gossip (TCP and UDP). Port 0 picks a free one. Default: "127.0.0.1:0".
	AMQPAddr, HTTPAddr, RPCAddr, GossipAddr string
	// MetricsAddr serves /metrics on a port of its own, where the names of queues and vhosts need no login. Default: none.
	MetricsAddr string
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
	// Where to listen with TLS, if it is on. Default: "127.0.0.1:0".
	AMQPTLSAddr, HTTPSAddr string
	// TLSClientCAFile holds the authorities of client certificates. With it an AMQP client may
	// show one, and log in with it by the mechanism EXTERNAL.
	TLSClientCAFile string
	// TLSRequireClientCert refuses an AMQP client that shows no certificate.
	TLSRequireClientCert bool
	// TLSLoginFrom is the part of a client's certificate that names its user:
	// "distinguished_name" (the default), "common_name" or "subject_alternative_name".
	TLSLoginFrom string

	// DefaultUser, with DefaultPassword, is a new cluster's administrator, in place of guest.
	// DefaultVhost is its first vhost, in place of "/". A cluster that exists ignores all three.
	DefaultUser, DefaultPassword, DefaultVhost string
	// DefinitionsFile is imported at every start, before the node lets anybody in.
	DefinitionsFile string

	// MemoryLimitBytes is the memory in use at which publishers are blocked.
	// Default: MemoryWatermark of the container's limit, or else of the machine's memory.
	MemoryLimitBytes uint64
	// MemoryWatermark is a fraction, at most 1. Default: 0.6.
	MemoryWatermark float64
	// DiskFreeLimitBytes is the free space in DataDir below which publishers are blocked. Default: 256 MiB.
	DiskFreeLimitBytes uint64

	// MaxConnections bounds this node's AMQP connections. Default: half of the limit on open files.
	// It is lowered if it would leave too few files for the log and the other ports.
	MaxConnections int
	// MaxMessageBytes bounds a message's body. Default: 16 MiB. At most 512 MiB.
	MaxMessageBytes int
	// Logger defaults to slog.Default().
	Logger *slog.Logger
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
	case (c.TLSCertFile == "") != (c.TLSKeyFile == ""):
		return errors.New("TLS needs both a certificate file and a key file")
	case c.TLSClientCAFile != "" && c.TLSCertFile == "":
		return errors.New("client certificates need TLS: give the node a certificate file and a key file too")
	case c.TLSRequireClientCert && c.TLSClientCAFile == "":
		return errors.New("client certificates cannot be required without a file of their authorities")
	case c.DefaultUser != "" && c.DefaultUser != "guest" && c.DefaultPassword == "":
		return fmt.Errorf("the default user %q needs a password", c.DefaultUser)
	}
	return nil
}

func (c Config) withDefaults() Config {
	c.Name = cmp.Or(c.Name, "warren")
	if slices.Contains(c.Founders, c.Name) {
		c.BootstrapExpect = len(c.Founders)
	}
	for _, address := range []*string{&c.AMQPAddr, &c.AMQPTLSAddr, &c.HTTPAddr, &c.HTTPSAddr, &c.RPCAddr, &c.GossipAddr} {
		*address = cmp.Or(*address, "127.0.0.1:0")
	}
	c.MaxMessageBytes = cmp.Or(c.MaxMessageBytes, DefaultMaxMessageBytes)
	c.MemoryWatermark = cmp.Or(c.MemoryWatermark, DefaultMemoryWatermark)
	c.DiskFreeLimitBytes = cmp.Or(c.DiskFreeLimitBytes, DefaultDiskFreeLimitBytes)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}
