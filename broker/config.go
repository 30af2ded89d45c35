package broker

import (
	"cmp"
	"fmt"
	"log/slog"
)

// Limits of Config.MaxMessageBytes.
const (
	DefaultMaxMessageBytes = 16 << 20
	largestMaxMessageBytes = 512 << 20
)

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
	// AdvertiseHost is where peers reach this node, if not at the address that it listens on.
	AdvertiseHost string

	// Join lists gossip addresses of the cluster's nodes, by IP address or DNS name.
	Join []string
	// BootstrapExpect is the number of empty nodes that found a new cluster together.
	// Default: 1 without Join; with it the node only joins a cluster that exists.
	BootstrapExpect int
	// ClusterSecret, the same on every node, yields the keys that protect peer traffic.
	// A node that stands alone needs none.
	ClusterSecret string

	// MaxMessageBytes bounds a message's body. Default: 16 MiB. At most 512 MiB.
	MaxMessageBytes int
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// check covers what the cluster does not check itself.
func (c Config) check() error {
	if c.MaxMessageBytes < 0 || c.MaxMessageBytes > largestMaxMessageBytes {
		return fmt.Errorf("the maximum message size must be between 1 and %d bytes, not %d", largestMaxMessageBytes, c.MaxMessageBytes)
	}
	return nil
}

func (c Config) withDefaults() Config {
	c.Name = cmp.Or(c.Name, "warren")
	for _, address := range []*string{&c.AMQPAddr, &c.HTTPAddr, &c.RPCAddr, &c.GossipAddr} {
		*address = cmp.Or(*address, "127.0.0.1:0")
	}
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}
