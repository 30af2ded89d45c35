// Package connstats holds the figures that package session gives of its clients, for the HTTP API to show.
//
// They are plain values about one node. Counts run from the start of that node, and never fall while
// their subject exists.
package connstats

import (
	"net/netip"
	"time"

	"github.com/warrenmq/warren/internal/field"
)

// Totals add up a node's clients, past and present.
type Totals struct {
	Clients
	Churn     Churn
	Vhosts    map[string]Clients // those that have had a client here
	Protocols map[string]Clients // likewise, by Connection.Protocol
	// DroppedReplies are direct replies whose requester was gone, out of reach, or too far behind in reading.
	DroppedReplies uint64
}

// Clients are those connected now, with the traffic of all that ever were.
type Clients struct {
	Connections, Channels, Consumers uint64
	Publishers                       uint64 // open channels that have published
	Traffic                          Traffic
	BytesIn, BytesOut                uint64
}

// Churn counts what has come and gone. A queue's creation and deletion count on its home node.
type Churn struct {
	ConnectionsOpened, ConnectionsClosed         uint64
	ChannelsOpened, ChannelsClosed               uint64
	QueuesDeclared, QueuesCreated, QueuesDeleted uint64
}

// An Exchange counts the messages that were published to it through this node, by either edge.
type Exchange struct {
	Vhost, Name       string
	In                uint64
	Out               uint64 // one for each queue reached
	Dropped, Returned uint64 // of those that reached none
}

// A Query selects connections, and says how deep to describe them. A nil field selects all.
type Query struct {
	Name, Vhost, User *string
	Channels          bool
	Consumers         bool // implies Channels
}

// The states of a connection.
const (
	Running  = "running"
	Blocking = "blocking" // an alarm is on, and its next publish will block it
	Blocked  = "blocked"
)

// A Connection is a client that has opened a vhost.
type Connection struct {
	Name                 string // unique in the cluster, as in "10.0.0.7:41032 -> 10.0.0.2:5672"
	Protocol             string // with its version, such as "MQTT 5-0"; empty for AMQP 0-9-1
	User, Vhost          string
	State, Mechanism     string
	Peer, Local          netip.AddrPort
	TLS                  *TLS
	ConnectedAt          time.Time
	ClientProperties     field.Table
	FrameMax, ChannelMax int
	Heartbeat            time.Duration
	BytesIn, BytesOut    uint64
	Reads, Writes        uint64 // of the socket
	Owner                uint64 // its number as the owner of exclusive queues, unique in this incarnation of its node
	ChannelCount         int
	Channels             []Channel // by number
}

// TLS describes an encrypted connection. The peer's names are empty if it showed no certificate.
type TLS struct {
	Version, Cipher             string
	PeerSubject, PeerIssuer     string
	PeerNotBefore, PeerNotAfter time.Time
}

// A Channel is a connection's channel.
type Channel struct {
	Number                               uint16
	Confirm, Transactional               bool
	Prefetch, GlobalPrefetch             int // 0: no limit
	Unacked, Unconfirmed                 int
	UncommittedMessages, UncommittedAcks int // of the open transaction
	Traffic                              Traffic
	ConsumerCount                        int
	Consumers                            []Consumer // by tag
}

// A Consumer is a subscription to a queue. Those of direct reply-to are left out.
type Consumer struct {
	Node, Number     uint64 // together, its quorum.ConsumerID
	Tag, Queue       string
	NoAck, Exclusive bool
	Prefetch         int           // 0: no limit
	Timeout          time.Duration // for an ack; negative: none
	Arguments        field.Table
	Unacked          int
	Unwritten        int           // deliveries that wait for the client to read, or for its channel's prefetch to allow them
	Quiet            time.Duration // for at least so long it has held deliveries and settled none
}
