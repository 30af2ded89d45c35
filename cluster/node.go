// Package cluster makes nodes into a cluster: it gives each its identity, finds
// and links its peers, hosts its Raft groups, and keeps the metadata that every
// node holds a copy of.
//
// Invariants:
//   - A data folder belongs to one node of one cluster, for good. A node with an
//     empty folder is a new member, and replaces the old one of its name.
//   - A node with a lease has applied every change to the metadata that was
//     answered on any node.
//   - A node whose release is below the cluster's feature level does not run.
//
// Only package broker is a promise to Go programs. This one may change in any release.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/warrenmq/warren/cluster/internal/folder"
	"github.com/warrenmq/warren/cluster/internal/founding"
	"github.com/warrenmq/warren/cluster/internal/gossip"
	"github.com/warrenmq/warren/cluster/internal/host"
	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/cluster/internal/metadata"
	"github.com/warrenmq/warren/internal/connlimit"
)

// A Node is this process's place in the cluster: its identity, and the parts that it opens and closes.
type Node struct {
	Peers    *Peers
	Metadata *Metadata
	Members  *Members
	Features *Features
	Groups   *Groups
	Folder   *Folder

	config    Config
	rpcAddr   string
	secrets   SecretFingerprints
	folder    *folder.Folder
	mesh      *mesh.Mesh
	host      *host.Host
	gossip    *gossip.Gossip
	metadata  *metadata.Group
	candidate founding.Candidate
	// recordedLevel is the one in levelFile. After Open, only the metadata's state machine uses it.
	recordedLevel FeatureLevel

	failed   chan error
	failOnce sync.Once

	ctx       context.Context
	cancel    context.CancelFunc
	tasks     sync.WaitGroup
	closers   []func() error // in order of opening
	closeOnce sync.Once
	closeErr  error
}

// Open locks the data folder, counts a new incarnation and binds the ports. The node contacts no peer before Start.
func Open(config Config) (*Node, error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	if config.Logger == nil {
		config.Logger = slog.Default()
	}
	config.Zone = strings.TrimSpace(config.Zone) // or a stray space would make one zone look like two
	config.level = cmp.Or(config.level, HighestFeatureLevel)
	n := &Node{config: config, failed: make(chan error, 1)}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	if err := n.open(); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *Node) open() (err error) {
	n.folder, err = folder.Open(n.config.DataDir, n.config.Logger)
	if err != nil {
		return err
	}
	n.closers = append(n.closers, n.folder.Close)
	identity := n.folder.Identity()
	if n.config.Secret == "" && len(identity.Founders) > 1 {
		return fmt.Errorf("data folder %s belongs to a cluster of several nodes, so its cluster secret is needed", n.config.DataDir)
	}
	if err := n.checkFolderLevel(); err != nil {
		return err
	}
	keys, err := n.config.deriveKeys()
	if err != nil {
		return err
	}
	n.secrets = keys.Fingerprints
	if err := n.openMesh(keys); err != nil {
		return err
	}
	if err := n.openGossip(keys); err != nil {
		return err
	}

	n.host = host.New(n.mesh, n.config.Logger)
	n.closers = append(n.closers, func() error { n.host.Close(); return nil })
	n.metadata, err = metadata.Open(metadata.Config{
		Dir:         n.folder.MetadataDir(),
		Name:        n.config.Name,
		Zone:        n.config.Zone,
		Incarnation: identity.Incarnation,
		Member:      identity.Cluster != 0,
		Alone:       len(identity.Founders) == 1 && identity.Founders[0].Node == identity.Node && len(n.mesh.Peers()) == 0,
		Disk:        n.folder.Disk(),
		Mesh:        n.mesh,
		Host:        n.host,
		SawLevel:    n.recordLevel,
		Fail:        n.fail,
		Logger:      n.config.Logger,
	})
	if err != nil {
		return err
	}
	n.closers = append(n.closers, n.metadata.Close)
	n.Peers, n.Metadata, n.Groups = &Peers{n.mesh}, &Metadata{n.metadata}, &Groups{n.host}
	n.Members, n.Folder = &Members{n.metadata, n.mesh}, &Folder{n.folder, n.metadata}
	n.Features = &Features{n.metadata, n.Members}
	n.candidate = founding.Candidate{
		Name:   n.config.Name,
		Expect: n.config.BootstrapExpect,
		Folder: n.folder,
		Mesh:   n.mesh,
		Gossip: n.gossip,
		Logger: n.config.Logger,
	}
	return nil
}

func (n *Node) openMesh(keys mesh.Keys) error {
	bind, advertise, err := n.config.resolve(n.config.RPCAddr)
	if err != nil {
		return fmt.Errorf("RPC address %q: %w", n.config.RPCAddr, err)
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(bind))
	if err != nil {
		return fmt.Errorf("cannot listen for peers: %w", err)
	}
	n.rpcAddr = netip.AddrPortFrom(advertise, uint16(listener.Addr().(*net.TCPAddr).Port)).String()
	n.mesh = mesh.New(mesh.Config{
		Self:        n.ID(),
		Incarnation: n.Incarnation(),
		Keys:        keys,
		Listener:    connlimit.New(cmp.Or(n.config.MaxPeerHandshakes, defaultMaxConnections)).Listen(listener),
		Address:     n.rpcAddr,
		Level:       n.config.level,
		Status:      n.candidate.Status,
		NameOf:      n.nameOf,
		Refused:     n.fail,
		WallClock:   n.config.WallClock,
		Logger:      n.config.Logger,
	})
	n.mesh.RaiseClusterLevel(n.recordedLevel)
	n.closers = append(n.closers, func() error { n.mesh.Close(); return nil })
	return nil
}

// nameOf returns "" for a node that it does not know. The founders serve until the metadata is applied.
func (n *Node) nameOf(id NodeID) string {
	for _, m := range n.metadata.Members() {
		if m.ID == id {
			return m.Name
		}
	}
	for _, f := range n.folder.Identity().Founders {
		if f.Node == id {
			return f.Name
		}
	}
	return ""
}

func (n *Node) openGossip(keys mesh.Keys) error {
	bind, advertise, err := n.config.resolve(n.config.GossipAddr)
	if err != nil {
		return fmt.Errorf("gossip address %q: %w", n.config.GossipAddr, err)
	}
	n.gossip, err = gossip.Open(gossip.Config{
		Folder:         n.folder,
		Mesh:           n.mesh,
		Keys:           keys,
		Bind:           bind,
		Advertise:      advertise,
		RPCAddr:        n.rpcAddr,
		Seeds:          n.config.Join,
		MaxConnections: cmp.Or(n.config.MaxGossipConnections, defaultMaxConnections),
		Logger:         n.config.Logger,
	})
	if err != nil {
		return err
	}
	n.closers = append(n.closers, n.gossip.Close)
	return nil
}

// Start restores the local metadata and looks for the other nodes. Founding or
// joining goes on in the background. Call it once, after every Mount, Handle,
// Watch and RegisterService.
func (n *Node) Start() error {
	if n.folder.Identity().Cluster == 0 && n.config.alone() {
		if err := n.candidate.FoundAlone(); err != nil {
			return err
		}
	}
	n.tasks.Go(n.scrub)
	n.tasks.Go(n.logPresence)
	n.mesh.Start()
	n.gossip.Start()
	if n.folder.Identity().Cluster != 0 {
		return n.startMetadata()
	}
	n.tasks.Go(func() {
		err := n.candidate.Run(n.ctx)
		if err == nil {
			n.logCluster()
			err = n.startMetadata()
		}
		if err != nil && n.ctx.Err() == nil {
			n.fail(err)
		}
	})
	return nil
}

func (n *Node) logCluster() {
	event := "joining a cluster"
	if slices.ContainsFunc(n.folder.Identity().Founders, func(f folder.Founder) bool { return f.Node == n.ID() }) {
		event = "founded a cluster"
	}
	n.config.Logger.Info(event, "cluster", n.ClusterName())
}

// startMetadata starts the metadata group, and only then the links: a peer that sees
// this node linked finds its replica there.
func (n *Node) startMetadata() error {
	identity := n.folder.Identity()
	var founders []metadata.Member
	for _, f := range identity.Founders {
		founders = append(founders, metadata.Member{ID: f.Node, Name: f.Name})
	}
	if err := n.metadata.Start(founders); err != nil {
		return err
	}
	n.mesh.SetCluster(identity.Cluster)
	return nil
}

// Close stops the node and unlocks its folder. It may be called more than once, and without Start.
func (n *Node) Close() error {
	n.closeOnce.Do(func() {
		n.cancel()
		n.tasks.Wait()
		for _, closer := range slices.Backward(n.closers) {
			n.closeErr = errors.Join(n.closeErr, closer())
		}
	})
	return n.closeErr
}

// Failed receives, once, why the node cannot go on: a write has failed, its metadata is damaged, it has
// been replaced, or its release is too old for the cluster or its metadata.
func (n *Node) Failed() <-chan error { return n.failed }

func (n *Node) fail(err error) { n.failOnce.Do(func() { n.failed <- err }) }

// ID returns the identity that was made with the data folder.
func (n *Node) ID() NodeID { return n.folder.Identity().Node }

// Incarnation counts the times that the data folder has been opened, this one included.
func (n *Node) Incarnation() uint64 { return n.folder.Identity().Incarnation }

// Name returns the node's name.
func (n *Node) Name() string { return n.config.Name }

// Zone returns the node's zone, which may be empty.
func (n *Node) Zone() string { return n.config.Zone }

// ClusterName is the same on every member, and unlike any other cluster's. It is
// "warren" until the node has a cluster.
func (n *Node) ClusterName() string {
	if id := n.folder.Identity().Cluster; id != 0 {
		return fmt.Sprintf("warren-%016x", id)
	}
	return "warren"
}

// RPCAddr returns the address at which peers call this node.
func (n *Node) RPCAddr() string { return n.rpcAddr }

// GossipAddr returns the address by which other nodes can join this one.
func (n *Node) GossipAddr() string { return n.gossip.Address() }
