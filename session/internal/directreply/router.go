// Package directreply carries replies to their requesters without a queue, at most once and in order.
package directreply

import (
	"context"
	"encoding/binary"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/session/internal/replypb"
)

// The first byte of what passes between nodes.
const (
	formatReply   = 1 // the vhost and the message follow
	formatReceipt = 2 // a number of bytes follows, in 32 bits
)

// findTimeout is how long Exists waits for the requester's node.
const findTimeout = 5 * time.Second

// A Result is what came of a reply, as far as this node knows.
type Result uint8

// The results.
const (
	Passed  Result = iota // to its requester, or to that one's node
	Gone                  // it has no requester, or that one's node is out of reach
	Refused               // its requester, or the link to it, has too many waiting
)

// A Requester waits for replies.
type Requester interface {
	// Offer passes it a message to keep. It must not block.
	Offer(message.Message) Result
}

type registration struct {
	vhost     string
	requester Requester
}

// A Router knows one node's requesters, and reaches those of the others.
type Router struct {
	replypb.UnimplementedDirectReplyServer
	node       *cluster.Node
	logger     *slog.Logger
	dropped    atomic.Uint64
	unreadable sync.Once
	windows    sync.Map // cluster.NodeID to *window, for the peers that have been linked

	mu         sync.RWMutex
	requesters map[string]registration // by address
}

// NewRouter makes a router. Call it before the node starts.
func NewRouter(node *cluster.Node, logger *slog.Logger) *Router {
	r := &Router{node: node, logger: logger, requesters: map[string]registration{}}
	node.Peers.Handle(cluster.TopicReply, r.receive)
	node.Peers.Watch(func(event cluster.PeerEvent) {
		if event.Kind == cluster.PeerLinked {
			r.window(event.Node).reset()
		}
	})
	replypb.RegisterDirectReplyServer(node.Peers, r)
	return r
}

func (r *Router) window(peer cluster.NodeID) *window {
	w, ok := r.windows.Load(peer)
	if !ok {
		w, _ = r.windows.LoadOrStore(peer, new(window))
	}
	return w.(*window)
}

// Register gives a requester an address.
func (r *Router) Register(vhost string, requester Requester) (address string) {
	address = newAddress(r.node).String()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requesters[address] = registration{vhost, requester}
	return address
}

// Unregister ends an address.
func (r *Router) Unregister(address string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.requesters, address)
}

func (r *Router) requester(vhost, address string) Requester {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if found := r.requesters[address]; found.vhost == vhost {
		return found.requester
	}
	return nil
}

// Dropped is the number of replies that have ended on this node without reaching their requester.
func (r *Router) Dropped() uint64 { return r.dropped.Load() }

// CountDropped counts a reply that its requester took and could not pass on.
func (r *Router) CountDropped() { r.dropped.Add(1) }

// mayExist is false for an address that is malformed, or known to be from an earlier incarnation of its node.
func (r *Router) mayExist(name string) (address, bool) {
	a, ok := parseAddress(name)
	return a, ok && r.node.Peers.Peer(a.node).Incarnation <= a.incarnation
}

// Send passes a copy of m on to the address in its routing key.
func (r *Router) Send(vhost string, m *message.Message) Result {
	result := r.send(vhost, m)
	if result != Passed {
		r.CountDropped()
	}
	return result
}

func (r *Router) send(vhost string, m *message.Message) Result {
	a, possible := r.mayExist(string(m.RoutingKey))
	if !possible {
		return Gone
	}
	const framingBytes = 32
	data := make([]byte, 0, framingBytes+len(vhost)+len(m.Exchange)+len(m.RoutingKey)+m.ContentBytes())
	if a.node != r.node.ID() {
		return r.forward(a, m.Append(codec.AppendBytes(append(data, formatReply), vhost)))
	}
	own, err := message.Decode(m.Append(data))
	if err != nil {
		return Refused
	}
	return r.deliver(vhost, own)
}

func (r *Router) forward(to address, data []byte) Result {
	// A client chooses the address, so only a node that has been heard gets a window.
	if _, known := r.windows.Load(to.node); !known && r.node.Peers.Peer(to.node).Incarnation == 0 {
		return Gone
	}
	w, bytes := r.window(to.node), int64(len(data)+overheadBytes)
	if w.reserve(bytes) {
		if r.node.Peers.Send(to.node, cluster.TopicReply, to.token[0], data) {
			return Passed
		}
		w.release(bytes)
	}
	if r.node.Peers.Peer(to.node).Alive {
		return Refused
	}
	return Gone
}

// receive takes a reply or a receipt from another node.
func (r *Router) receive(from cluster.NodeID, data []byte) {
	if len(data) == 5 && data[0] == formatReceipt {
		r.window(from).release(int64(binary.BigEndian.Uint32(data[1:])))
		return
	}
	if bytes := r.window(from).received(int64(len(data) + overheadBytes)); bytes > 0 {
		// If the receipt is lost, the peer resets its window once the link is back.
		r.node.Peers.Send(from, cluster.TopicReply, 0, binary.BigEndian.AppendUint32([]byte{formatReceipt}, uint32(bytes)))
	}
	reader := codec.NewReader(data)
	format, vhost := reader.Byte(), reader.Text()
	m, err := message.Decode(reader.Rest())
	if format != formatReply || reader.Err() != nil || err != nil {
		r.unreadable.Do(func() {
			r.logger.Error("dropping direct replies that this node cannot read", "from", from, "format", format, "known_format", formatReply)
		})
	} else if r.deliver(vhost, m) == Passed {
		return
	}
	r.CountDropped()
}

func (r *Router) deliver(vhost string, m message.Message) Result {
	requester := r.requester(vhost, string(m.RoutingKey))
	if requester == nil {
		return Gone
	}
	return requester.Offer(m)
}

// Exists reports whether a requester waits at an address. One that is out of reach counts as gone.
func (r *Router) Exists(ctx context.Context, vhost, name string) bool {
	a, possible := r.mayExist(name)
	if a.node == r.node.ID() {
		return r.requester(vhost, name) != nil
	}
	if !possible {
		return false
	}
	conn, err := r.node.Peers.Conn(a.node)
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, findTimeout)
	defer cancel()
	response, err := replypb.NewDirectReplyClient(conn).Find(ctx, &replypb.FindRequest{Vhost: []byte(vhost), Address: name})
	return err == nil && response.GetPresent()
}

// Find implements replypb.DirectReplyServer.
func (r *Router) Find(_ context.Context, request *replypb.FindRequest) (*replypb.FindResponse, error) {
	return &replypb.FindResponse{Present: r.requester(string(request.GetVhost()), request.GetAddress()) != nil}, nil
}
