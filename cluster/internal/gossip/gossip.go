// Package gossip finds the other nodes, and tells the mesh their addresses.
//
// It decides nothing else: who is a member is in the metadata, and who is alive
// is for the mesh to say.
package gossip

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/warrenmq/warren/cluster/internal/folder"
	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/internal/work"
)

const (
	// label keeps other programs' gossip out, and is the version of ours. It does not follow the peer
	// protocol's version: nodes that cannot link must still find each other, in order to say so.
	label       = "warren/1"
	peersFile   = "peers.json"
	joinTimeout = 2 * time.Second
)

// Config is what gossip needs of its node.
type Config struct {
	Folder    *folder.Folder
	Mesh      *mesh.Mesh
	Keys      mesh.Keys
	Bind      netip.AddrPort
	Advertise netip.Addr
	RPCAddr   string
	// Seeds are hosts or DNS names, each with or without a port.
	Seeds []string
	// MaxConnections bounds the TCP connections that the port accepts.
	MaxConnections int
	Logger         *slog.Logger
}

// A Contact says where one incarnation of a node listens. It is what a node gossips about itself.
// Like the handshake it is read before any feature level is known, so unknown fields are ignored.
type Contact struct {
	Node        mesh.NodeID `json:"node,string"`
	Incarnation uint64      `json:"run"`
	// Cluster is the one that the node had when the incarnation began, or 0.
	Cluster uint64 `json:"cluster,string"`
	RPC     string `json:"rpc"`
	Gossip  string `json:"gossip,omitempty"` // filled in by the receiver
}

// Gossip is one node's part in the gossip.
type Gossip struct {
	config  Config
	list    *memberlist.Memberlist
	address netip.AddrPort
	changed chan struct{}
	saved   []Contact // the loop's own
	cancel  context.CancelFunc
	tasks   sync.WaitGroup

	mu           sync.Mutex
	present      map[string]Contact      // by gossip name, this node included
	last         map[mesh.NodeID]Contact // the latest of each peer, present or not
	secretLogged time.Time               // when a wrong secret was last logged
}

// Open binds the gossip port. The node contacts nobody before Start.
func Open(config Config) (*Gossip, error) {
	g := &Gossip{
		config:  config,
		changed: make(chan struct{}, 1),
		cancel:  func() {},
		present: make(map[string]Contact),
		last:    make(map[mesh.NodeID]Contact),
	}
	identity := config.Folder.Identity()
	meta, err := json.Marshal(Contact{Node: identity.Node, Incarnation: identity.Incarnation, Cluster: identity.Cluster, RPC: config.RPCAddr})
	if err != nil {
		return nil, err
	}

	c := memberlist.DefaultLANConfig()
	// memberlist refuses a known name at a new address, so each incarnation has a name of its own.
	c.Name = fmt.Sprintf("%v-%d", identity.Node, identity.Incarnation)
	c.Label = label
	c.Keyring, err = memberlist.NewKeyring(config.Keys.AcceptedGossip, config.Keys.Gossip)
	if err != nil {
		return nil, fmt.Errorf("cannot encrypt gossip: %w", err)
	}
	c.TCPTimeout = joinTimeout
	c.EnableCompression = false
	c.Delegate, c.Events = metaDelegate(meta), events{g}
	c.Logger = slog.NewLogLogger(config.Logger.Handler(), slog.LevelDebug)
	port, err := listen(config.Bind, config.MaxConnections, c.Logger)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for gossip on %v: %w", config.Bind, err)
	}
	c.Transport, c.BindAddr, c.BindPort = port, config.Bind.Addr().String(), port.GetAutoBindPort()
	c.AdvertiseAddr, c.AdvertisePort = config.Advertise.String(), c.BindPort
	g.list, err = memberlist.Create(c)
	if err != nil {
		_ = port.Shutdown() // it never fails
		return nil, fmt.Errorf("cannot gossip on %v: %w", config.Bind, err)
	}
	g.address = netip.AddrPortFrom(config.Advertise, uint16(c.AdvertisePort))

	// The file only saves time, and serves a node whose seeds are gone: it may be missing.
	_ = config.Folder.Read(peersFile, &g.saved)
	for _, contact := range g.saved {
		g.learn(contact)
	}
	return g, nil
}

// Address is where other nodes reach this one's gossip.
func (g *Gossip) Address() string { return g.address.String() }

// Start looks for the seeds and the remembered peers, for as long as any is missing.
func (g *Gossip) Start() {
	var ctx context.Context
	ctx, g.cancel = context.WithCancel(context.Background())
	g.tasks.Go(func() { g.discover(ctx) })
}

// Close stops gossiping. It does not announce that, since nothing depends on it.
func (g *Gossip) Close() error {
	g.cancel()
	g.tasks.Wait()
	g.remember()
	return g.list.Shutdown()
}

// Changed receives after a node has appeared or gone.
func (g *Gossip) Changed() <-chan struct{} { return g.changed }

// Present returns the latest incarnation of each node that gossip takes to be there, this one included.
func (g *Gossip) Present() []Contact {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.CompactFunc(sorted(slices.Collect(maps.Values(g.present))), func(a, b Contact) bool { return a.Node == b.Node })
}

func sorted(contacts []Contact) []Contact {
	slices.SortFunc(contacts, func(a, b Contact) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(b.Incarnation, a.Incarnation))
	})
	return contacts
}

func (g *Gossip) learn(c Contact) {
	self := g.config.Folder.Identity()
	// A peer that now names another cluster has forced a new one, and will tell this node that it is banned.
	foreign := c.Cluster != 0 && self.Cluster != 0 && c.Cluster != self.Cluster
	if c.Node == self.Node || foreign && !slices.Contains(g.config.Mesh.Peers(), c.Node) {
		return
	}
	g.config.Mesh.SetAddress(c.Node, c.Incarnation, c.RPC)
	g.mu.Lock()
	defer g.mu.Unlock()
	if c.Incarnation >= g.last[c.Node].Incarnation {
		g.last[c.Node] = c
	}
}

// peers returns the latest contact of each node that has not been replaced.
func (g *Gossip) peers() []Contact {
	ids := g.config.Mesh.Peers()
	g.mu.Lock()
	defer g.mu.Unlock()
	var contacts []Contact
	for _, id := range ids {
		if c, ok := g.last[id]; ok {
			contacts = append(contacts, c)
		}
	}
	return sorted(contacts)
}

func (g *Gossip) remember() {
	peers := g.peers()
	if slices.Equal(peers, g.saved) {
		return
	}
	g.saved = peers
	if err := g.config.Folder.Write(peersFile, peers); err != nil {
		g.config.Logger.Warn("cannot remember the peers' addresses", "error", err)
	}
}

// events runs under memberlist's lock, so it must not call back into it.
type events struct{ *Gossip }

func (e events) NotifyJoin(node *memberlist.Node) {
	var c Contact
	if json.Unmarshal(node.Meta, &c) != nil {
		return
	}
	c.Gossip = node.Address()
	e.learn(c)
	e.update(func() { e.present[node.Name] = c })
}

func (e events) NotifyUpdate(node *memberlist.Node) { e.NotifyJoin(node) }

func (e events) NotifyLeave(node *memberlist.Node) {
	e.update(func() { delete(e.present, node.Name) })
}

func (e events) update(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change()
	work.Wake(e.changed)
}

// A metaDelegate is a memberlist.Delegate that only gives this node's contact,
// which is far shorter than the limit of 512 bytes.
type metaDelegate []byte

func (d metaDelegate) NodeMeta(int) []byte           { return d }
func (metaDelegate) NotifyMsg([]byte)                {}
func (metaDelegate) GetBroadcasts(int, int) [][]byte { return nil }
func (metaDelegate) LocalState(bool) []byte          { return nil }
func (metaDelegate) MergeRemoteState([]byte, bool)   {}
