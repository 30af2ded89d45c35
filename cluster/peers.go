package cluster

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/internal/backref"
)

type (
	// A NodeID is a node's identity: random, never 0, and made with its data folder.
	NodeID = mesh.NodeID
	// Peer is what this node knows of another's health.
	Peer = mesh.Peer
	// A PeerEvent reports a change in the link to a node.
	PeerEvent = mesh.PeerEvent
	// A Topic says which handler receives a message.
	Topic = mesh.Topic
)

const (
	// PeerLinked means that messages to or from a node may have been lost, and can be resent now.
	PeerLinked = mesh.PeerLinked
	// PeerSuspected means that a link broke, or that half a second passed in silence.
	PeerSuspected = mesh.PeerSuspected

	// TopicReply carries direct replies to their requesters.
	TopicReply = mesh.TopicReply
	// TopicVerifiers carries what lets a node check a password that another has hashed.
	TopicVerifiers = mesh.TopicVerifiers
)

// Peers is this node's connection to the others: messages, calls, their health and their clocks.
type Peers struct{ mesh *mesh.Mesh }

// Self returns this node's ID.
func (p *Peers) Self() NodeID { return p.mesh.Self() }

// Handle registers a topic's handler, before Start. It runs on the link's
// reader, so it must not block. The data is the handler's to keep.
func (p *Peers) Handle(t Topic, h func(from NodeID, data []byte)) { p.mesh.Handle(t, h) }

// Send queues the concatenation of parts, up to 1 GiB, for another node. It never
// blocks, and the parts' bytes must not change afterwards. Messages of one topic
// and key arrive in order. One may be lost (false means that it certainly was),
// but then both nodes get a PeerLinked event once they are in touch again.
func (p *Peers) Send(to NodeID, t Topic, key uint64, parts ...[]byte) bool {
	return p.mesh.Send(to, t, key, parts...)
}

// ShareBodies spares the links a body that is in the Raft entries of many groups. find is given the
// entries' data. Call it before Start.
func (p *Peers) ShareBodies(find backref.Finder) { p.mesh.ShareBodies(find) }

// Watch registers, before Start, a callback that must not block.
func (p *Peers) Watch(watch func(PeerEvent)) { p.mesh.Watch(watch) }

// Peer returns what is known of a node's health. This node is always alive.
func (p *Peers) Peer(id NodeID) Peer { return p.mesh.Peer(id) }

// Address returns the host:port at which this node calls another, or "" if it knows none.
func (p *Peers) Address(id NodeID) string { return p.mesh.Address(id) }

// RegisterService serves a gRPC service to the other nodes. Call it before Start.
func (p *Peers) RegisterService(desc *grpc.ServiceDesc, service any) {
	p.mesh.RegisterService(desc, service)
}

// Caller returns the node that has made a call to such a service.
func Caller(call context.Context) NodeID { return mesh.Caller(call) }

// Conn returns a connection to another node's services.
func (p *Peers) Conn(id NodeID) (grpc.ClientConnInterface, error) { return p.mesh.Conn(id) }

// Now returns the median of the members' clocks, which one wrong clock in three does not move.
func (p *Peers) Now() time.Time { return p.mesh.Now() }

// Elapsed reads a clock that is never set, and that goes on while this machine is suspended.
func (p *Peers) Elapsed() time.Duration { return p.mesh.Elapsed() }
