//go:build linux

// Package network stands between the nodes of a cluster on loopback, and cuts or slows their links.
//
// A node listens on 127.0.0.1 and advertises Host, where a proxy has the same ports. So all that its
// peers send passes through here, and no privilege is needed.
package network

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// Host is what nodes must advertise.
const Host = "127.0.0.2"

// Outside returns the proxy's address for an address on which a node listens.
func Outside(address netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr(Host), address.Port())
}

// A Node is where a node listens.
type Node struct{ RPC, Gossip netip.AddrPort }

// Joined is the address by which the others must join the node.
func (n Node) Joined() string { return Outside(n.Gossip).String() }

// Flags have the node listen behind the proxies. They must follow any that name Joined.
func (n Node) Flags() []string {
	return []string{"--gossip-addr", n.Gossip.String(), "--advertise-host", Host}
}

// A Link is the way from one node to another.
type Link struct{ From, To int }

// Trouble is what is wrong with the network. The zero value is none.
type Trouble struct {
	Links []Link
	// Delay holds up all that takes the links. Without one they are cut: datagrams are dropped, and
	// connections stall as TCP does.
	Delay time.Duration
	// Firewall applies a link's trouble to both directions of the connections that From dialled, and to
	// none that To dialled.
	Firewall bool
}

// A Network is the proxies of one cluster.
type Network struct {
	nodes    []Node
	distance time.Duration
	ctx      context.Context
	cancel   context.CancelFunc
	tasks    sync.WaitGroup

	mu          sync.Mutex
	pids        []int
	trouble     Trouble
	changed     chan struct{} // closed and replaced when trouble is
	connections map[*connection]bool
}

// New starts the proxies. Besides any trouble, they hold up the bytes of every connection by distance.
func New(nodes []Node, distance time.Duration) (*Network, error) {
	n := &Network{nodes: nodes, distance: distance, pids: make([]int, len(nodes)), changed: make(chan struct{}), connections: map[*connection]bool{}}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	if err := n.listen(); err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

func (n *Network) listen() error {
	var sockets []*net.UDPConn
	for to, node := range n.nodes {
		for _, address := range []netip.AddrPort{node.RPC, node.Gossip} {
			listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(Outside(address)))
			if err != nil {
				return err
			}
			n.closeAtEnd(listener.Close)
			n.tasks.Go(func() { n.accept(listener, to, address) })
		}
		socket, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(Outside(node.Gossip)))
		if err != nil {
			return err
		}
		n.closeAtEnd(socket.Close)
		sockets = append(sockets, socket)
	}
	for to := range n.nodes {
		n.tasks.Go(func() { n.forwardDatagrams(sockets, to) })
	}
	return nil
}

func (n *Network) closeAtEnd(closer func() error) {
	n.tasks.Go(func() {
		<-n.ctx.Done()
		_ = closer()
	})
}

// Close stops the proxies.
func (n *Network) Close() {
	n.cancel()
	n.tasks.Wait()
}

// Launch calls start, which starts a node's process and returns its ID. By that ID the proxies tell
// whose a connection is, so they wait meanwhile.
func (n *Network) Launch(node int, start func() (pid int)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.pids[node] = start()
}

// Set replaces the trouble. What a cut has held up flows again.
func (n *Network) Set(trouble Trouble) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.trouble = trouble
	close(n.changed)
	n.changed = make(chan struct{})
}

// Sever closes the connections that the trouble affects. What it has held up is lost.
func (n *Network) Sever() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.connections {
		if n.trouble.affects(c.dialled, c.dialled) || n.trouble.affects(c.dialled, c.dialled.Reverse()) {
			c.cancel()
		}
	}
}

// Reverse is the way back.
func (l Link) Reverse() Link { return Link{l.To, l.From} }

// affects reports whether the trouble meets bytes that go one way on a connection.
func (t Trouble) affects(dialled, way Link) bool {
	if t.Firewall {
		way = dialled
	}
	return slices.Contains(t.Links, way)
}

func (n *Network) present() (Trouble, <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.trouble, n.changed
}

// forwardDatagrams knows a sender by its port: gossip is sent from the socket that receives it.
func (n *Network) forwardDatagrams(sockets []*net.UDPConn, to int) {
	buffer := make([]byte, 64<<10)
	for {
		size, source, err := sockets[to].ReadFromUDPAddrPort(buffer)
		if err != nil {
			return
		}
		from := slices.IndexFunc(n.nodes, func(node Node) bool { return node.Gossip == source })
		if from < 0 {
			continue
		}
		datagram := slices.Clone(buffer[:size])
		send := func() { _, _ = sockets[from].WriteToUDPAddrPort(datagram, n.nodes[to].Gossip) }
		if trouble, _ := n.present(); !slices.Contains(trouble.Links, Link{from, to}) {
			send()
		} else if trouble.Delay > 0 {
			time.AfterFunc(trouble.Delay, send)
		}
	}
}
