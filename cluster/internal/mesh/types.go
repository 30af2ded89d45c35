package mesh

import (
	"fmt"
	"time"
)

// A NodeID is a node's identity: random, never 0, and made with its data folder.
type NodeID uint64

// String returns the ID as 16 hex digits.
func (id NodeID) String() string { return fmt.Sprintf("%016x", uint64(id)) }

// A Topic says which handler receives a message, and which link carries it.
type Topic uint8

// TopicVote and TopicMetadata travel on the control link with the pings,
// so that bulk data never delays them. The others travel on the bulk link.
const (
	TopicRaft Topic = iota + 1
	TopicVote
	TopicMetadata
	TopicReply
	// TopicLease carries the leases and forwarded commands of the metadata group, on the control link.
	TopicLease
	TopicVerifiers
	topicPing
	topicKeepalive
	topicCount
)

// Peer is what this node knows of another's health.
type Peer struct {
	// Alive says that the peer is heard, and hears this node.
	Alive bool
	// Incarnation counts the peer's starts. It is 0 if it was never heard.
	Incarnation uint64
	// Level is the highest feature level that this incarnation knows, or 0 if it was never heard.
	Level FeatureLevel
	// Silent is the time since the two were last in touch, or since this node's
	// start. It leaves out the time for which this process itself stood still.
	Silent time.Duration
	// RoundTrip is the least time that pings have lately taken there and back, or 0 if that is not known.
	RoundTrip time.Duration
	// Banned says that it has been replaced or forgotten, and will never be heard again.
	Banned bool
	// Health and Reach, the number of peers that it finds alive, are as it last told them.
	Health
	Reach int
}

// Health is what a node tells its peers of itself.
type Health struct {
	Condition Condition
	// Disk is how long its writes have lately taken.
	Disk time.Duration
}

// A Condition says how well a node would lead. A greater one is worse.
type Condition uint8

const (
	// Healthy nodes are handed leaderships.
	Healthy Condition = iota
	// Starting nodes keep the leaderships that they win, but are handed none.
	Starting
	// Draining nodes hand theirs over: they are drained or stopping, or their disk crawls.
	Draining
	// DiskStalled nodes cannot even do that, as their disk does not answer. Their groups go on without them.
	DiskStalled
)

// A PeerEvent reports a change in the link to a node.
type PeerEvent struct {
	Node NodeID
	Kind PeerEventKind
}

// A PeerEventKind says what happened to a link.
type PeerEventKind uint8

const (
	// PeerLinked means that a link in either direction is new, or that a
	// suspect was heard again. Messages may have been lost: resend.
	PeerLinked PeerEventKind = iota + 1
	// PeerSuspected means that a link broke, or that pings were missed in either direction.
	PeerSuspected
)
