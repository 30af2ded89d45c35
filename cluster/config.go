package cluster

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/warrenmq/warren/cluster/internal/gossip"
)

const (
	maxNameBytes          = 255
	defaultMaxConnections = 256
)

// Config describes a node.
type Config struct {
	// Name is unique in the cluster. A node with an empty data folder replaces the member of its name.
	Name string
	// Zone is shared by the nodes that may fail together. A node with none shares it with no other.
	Zone    string
	DataDir string
	// RPCAddr and GossipAddr are the host:port to listen on. Port 0 takes a free one.
	RPCAddr, GossipAddr string
	// AdvertiseHost is where the other nodes reach this one. By default that is
	// the host that it listens on or, for a wildcard, this machine's first address.
	AdvertiseHost string
	// Secret is shared by all nodes. Only a node that stays alone can do without.
	Secret string
	// AcceptedSecret is a second one that peers may show, while the secret is being changed.
	AcceptedSecret string
	// Join lists gossip addresses of nodes, as host or host:port. A DNS name
	// stands for all its records. The default port is this node's gossip port.
	Join []string
	// BootstrapExpect is the number of nodes that found the cluster. With 0, a
	// node only joins. With 0 or 1 and no Join, it founds a cluster of its own.
	BootstrapExpect int
	// MaxPeerHandshakes bounds the connections to RPCAddr that have not shown the secret yet, and
	// MaxGossipConnections those to GossipAddr. 0 stands for defaultMaxConnections.
	MaxPeerHandshakes, MaxGossipConnections int
	// WallClock reads this machine's clock, one of those that Now takes the median of. It is time.Now if nil.
	WallClock func() time.Time
	// Logger is slog.Default if nil.
	Logger *slog.Logger

	// level takes the place of HighestFeatureLevel unless it is 0, so that a test can mix releases.
	level FeatureLevel
}

func (c *Config) alone() bool { return len(c.Join) == 0 && c.BootstrapExpect <= 1 }

// Check refuses settings with which no node can start.
func (c *Config) Check() error {
	switch {
	case c.Name == "" || !isName(c.Name):
		return fmt.Errorf("node name %q is not 1 to %d bytes of printable text", c.Name, maxNameBytes)
	case !isName(strings.TrimSpace(c.Zone)):
		return fmt.Errorf("zone %q is not up to %d bytes of printable text", c.Zone, maxNameBytes)
	case c.DataDir == "":
		return errors.New("no data folder is given")
	case c.BootstrapExpect < 0:
		return fmt.Errorf("cannot expect %d founders", c.BootstrapExpect)
	case c.Secret == "" && c.AcceptedSecret != "":
		return errors.New("a second cluster secret is accepted, but the node has none to use")
	case c.Secret == "" && !c.alone():
		return errors.New("a cluster secret is needed to join other nodes")
	}
	for _, seed := range c.Join {
		if _, _, err := gossip.ParseSeed(seed); err != nil {
			return err
		}
	}
	return nil
}

func isName(text string) bool {
	return len(text) <= maxNameBytes && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

// resolve returns the address to listen on, and the host to tell the other nodes.
func (c *Config) resolve(address string) (bind netip.AddrPort, advertise netip.Addr, err error) {
	tcp, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return bind, advertise, err
	}
	host := netip.IPv4Unspecified()
	if tcp.IP != nil {
		host = tcp.AddrPort().Addr().Unmap()
	}
	bind = netip.AddrPortFrom(host, uint16(tcp.Port))
	switch {
	case c.AdvertiseHost != "":
		tcp, err := net.ResolveTCPAddr("tcp", net.JoinHostPort(c.AdvertiseHost, "0"))
		if err != nil {
			return bind, advertise, fmt.Errorf("cannot advertise %q: %w", c.AdvertiseHost, err)
		}
		return bind, tcp.AddrPort().Addr().Unmap(), nil
	case host.IsUnspecified():
		advertise, err = machineAddress()
		return bind, advertise, err
	}
	return bind, host, nil
}

// machineAddress returns the first address that another machine could reach, IPv4 first, or else loopback.
func machineAddress() (netip.Addr, error) {
	addresses, err := net.InterfaceAddrs()
	best := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	for _, address := range addresses {
		prefix, _ := netip.ParsePrefix(address.String())
		if ip := prefix.Addr(); ip.IsGlobalUnicast() && (best.IsLoopback() || ip.Is4() && best.Is6()) {
			best = ip
		}
	}
	return best, err
}
