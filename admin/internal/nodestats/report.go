package nodestats

import (
	"net/netip"
	"time"

	"github.com/warrenmq/warren/admin/internal/rate"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/bridge"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/internal/certificate"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session/connstats"
)

// A Question says which parts of a Report to fill in. A nil filter selects all.
type Question struct {
	Status, Totals, Queues, Exchanges bool
	Incidents, LinkStatuses           bool
	Unroutable                        bool // with Exchanges
	QueueDetails                      bool // with Queues: their memory, and their Deliveries
	// Replica asks where the node's replica of a queue is in its log.
	Replica router.QueueID
	// Lengths and Rates ask for the past of depths, and of counts of messages.
	Lengths, Rates rate.Window
	// Clients asks for connections.
	Clients *connstats.Query

	Vhost    *string          // filters totals, queues and exchanges
	QueueIDs []router.QueueID // filters queues
	Exchange *string          // filters exchanges
	Consumed *string          // keeps the consumers of one queue with their channels and connections, and its owner
	// Holders keeps only the clients that have a queue to themselves: as its owner, its exclusive consumer,
	// or a candidate for its single active consumer.
	Holders bool
}

// A Report is one node's answer.
type Report struct {
	Status      Status
	Churn       Churn // comes with Totals or Status
	Totals      map[string]*Totals
	Queues      []Queue
	Leaderless  []quorum.Report // comes with Queues: the last known depths of those that the node speaks for
	Deliveries  map[router.QueueID]*Deliveries
	Replica     *quorum.LogPosition // nil if none is running
	Exchanges   []Exchange
	Connections []Connection
	Incidents   []incident.Incident
	// LinkStatuses are those of the links to other brokers that the node runs, by ID.
	LinkStatuses map[string]bridge.Status
	// PastSince is when the node's samples begin, in Unix milliseconds, if a restart has lost earlier ones.
	PastSince int64
}

// Status describes a node's process.
type Status struct {
	Version, DataDir            string
	Uptime                      time.Duration
	Processors, PID, Goroutines int
	OpenFiles, MaxFiles         uint64 // 0 where the system does not tell
	Process                     Process
	Resources                   alarm.State
	Listeners                   []Listener
	Unreachable                 []string // members
	Links                       []Link
	Logins                      []Logins
	Secrets                     cluster.SecretFingerprints
	Certificates                []certificate.Validity
}

// Logins are those of one protocol, under RabbitMQ's name for it.
type Logins struct {
	Protocol string
	auth.AttemptCounts
}

// A Link is a member that the node is in touch with, and the host:port at which it calls that member.
type Link struct{ Name, Address string }

// A Listener is a port, with RabbitMQ's name for its protocol.
type Listener struct {
	Protocol string
	Address  netip.AddrPort
	TLS      bool
}

// Churn is what has come and gone on a node.
type Churn struct {
	ConnectionsOpened, ConnectionsClosed         rate.Meter
	ChannelsOpened, ChannelsClosed               rate.Meter
	QueuesDeclared, QueuesCreated, QueuesDeleted rate.Meter
}

func newChurn(c connstats.Churn) Churn {
	return Churn{
		rate.Of(c.ConnectionsOpened), rate.Of(c.ConnectionsClosed), rate.Of(c.ChannelsOpened), rate.Of(c.ChannelsClosed),
		rate.Of(c.QueuesDeclared), rate.Of(c.QueuesCreated), rate.Of(c.QueuesDeleted),
	}
}

func (c *Churn) meters() []*rate.Meter {
	return []*rate.Meter{
		&c.ConnectionsOpened, &c.ConnectionsClosed, &c.ChannelsOpened, &c.ChannelsClosed,
		&c.QueuesDeclared, &c.QueuesCreated, &c.QueuesDeleted,
	}
}

// Add adds other to c.
func (c *Churn) Add(other *Churn) { rate.Add(c.meters(), other.meters()) }

// Totals add up a vhost's clients on a node, and the queues that the node speaks for.
type Totals struct {
	Queues                            uint64 // only those that it leads
	Ready, Unacked, Delayed, Parked   rate.Meter
	Prepared, Retained, RetainedBytes uint64
	Connections, Channels, Consumers  uint64
	Traffic                           Traffic
	BytesIn, BytesOut                 rate.Meter
}

func newTotals(c *connstats.Clients) *Totals {
	return &Totals{
		Connections: c.Connections, Channels: c.Channels, Consumers: c.Consumers,
		Traffic: newTraffic(&c.Traffic), BytesIn: rate.Of(c.BytesIn), BytesOut: rate.Of(c.BytesOut),
	}
}

// lengths are the depths of the queues, and rates are the counts of the clients.
func (t *Totals) lengths() []*rate.Meter {
	return []*rate.Meter{&t.Ready, &t.Unacked, &t.Delayed, &t.Parked}
}
func (t *Totals) rates() []*rate.Meter { return append(t.Traffic.meters(), &t.BytesIn, &t.BytesOut) }

// Add adds other to t.
func (t *Totals) Add(other *Totals) {
	t.Queues += other.Queues
	rate.Add(t.lengths(), other.lengths())
	t.Prepared += other.Prepared
	t.Retained += other.Retained
	t.RetainedBytes += other.RetainedBytes
	t.Connections += other.Connections
	t.Channels += other.Channels
	t.Consumers += other.Consumers
	rate.Add(t.rates(), other.rates())
}

// Traffic is what clients have sent and received.
type Traffic struct {
	Published, Confirmed, Returned, Dropped  rate.Meter
	Delivered, DeliveredNoAck, Got, GotNoAck rate.Meter
	GetEmpty, Redelivered, Acked             rate.Meter
}

func newTraffic(t *connstats.Traffic) Traffic {
	out := t.Deliveries()
	return Traffic{
		rate.Of(t.Published), rate.Of(t.Confirmed), rate.Of(t.Returned), rate.Of(t.Dropped),
		rate.Of(out.Delivered), rate.Of(out.DeliveredNoAck), rate.Of(out.Got), rate.Of(out.GotNoAck),
		rate.Of(out.GetEmpty), rate.Of(out.Redelivered), rate.Of(out.Acked),
	}
}

func (t *Traffic) meters() []*rate.Meter {
	return []*rate.Meter{
		&t.Published, &t.Confirmed, &t.Returned, &t.Dropped,
		&t.Delivered, &t.DeliveredNoAck, &t.Got, &t.GotNoAck, &t.GetEmpty, &t.Redelivered, &t.Acked,
	}
}

// A Queue is a leader's report of its queue, with rates.
type Queue struct {
	Facts                                    quorum.Report
	Ready, Unacked, Delayed, Parked          rate.Meter
	Published, Delivered, Redelivered, Acked rate.Meter
	IdleSince                                time.Time // zero unless it is idle
	MemoryBytes                              uint64    // with QueueDetails
}

func newQueue(r quorum.Report, kind router.QueueType) Queue {
	if kind == router.Stream { // what its readers hold is still in the stream, and would count twice
		r.Unacked = 0
	}
	return Queue{
		Facts: r, Ready: rate.Of(r.Ready), Unacked: rate.Of(r.Unacked), Delayed: rate.Of(r.Delayed), Parked: rate.Of(r.Parked),
		Published: rate.Of(r.Published), Delivered: rate.Of(r.Delivered), Redelivered: rate.Of(r.Redelivered), Acked: rate.Of(r.Acked),
	}
}

func (q *Queue) meters() []*rate.Meter {
	return []*rate.Meter{&q.Ready, &q.Unacked, &q.Delayed, &q.Parked, &q.Published, &q.Delivered, &q.Redelivered, &q.Acked}
}

// lengths and rates are the depths and the counters among meters, each at its index there.
func (q *Queue) lengths() []*rate.Meter { return q.meters()[:len(depths{})] }

func (q *Queue) rates() []*rate.Meter {
	meters := q.meters()
	clear(meters[:len(depths{})])
	return meters
}

// An ExchangeName names an exchange in the cluster.
type ExchangeName struct{ Vhost, Name string }

// An Exchange counts what was published to it.
type Exchange struct {
	ExchangeName
	In, Out, Dropped, Returned rate.Meter
	Unroutable                 []router.UnroutableSample
}

func newExchange(x connstats.Exchange) Exchange {
	return Exchange{ExchangeName{x.Vhost, x.Name}, rate.Of(x.In), rate.Of(x.Out), rate.Of(x.Dropped), rate.Of(x.Returned), nil}
}

func (x *Exchange) meters() []*rate.Meter {
	return []*rate.Meter{&x.In, &x.Out, &x.Dropped, &x.Returned}
}

// A Connection is a client, with its rates.
type Connection struct {
	Facts             connstats.Connection
	BytesIn, BytesOut rate.Meter
	Traffic           []Traffic   // of each of Facts.Channels
	IdleSince         []time.Time // likewise; zero for one that is not idle
}

func newConnection(c connstats.Connection) Connection {
	conn := Connection{Facts: c, BytesIn: rate.Of(c.BytesIn), BytesOut: rate.Of(c.BytesOut)}
	for i := range c.Channels {
		conn.Traffic = append(conn.Traffic, newTraffic(&c.Channels[i].Traffic))
	}
	return conn
}

func (c *Connection) meters() []*rate.Meter { return []*rate.Meter{&c.BytesIn, &c.BytesOut} }

// A clientKey names a connection, or with a number one of its channels. The time tells apart two that had the same ports.
type clientKey struct {
	connection  string
	connectedAt int64
	channel     int // -1 for the connection itself
}

// key is that of the connection's own meters. No channel has it, not even channel 0, which AMQP 1.0 uses.
func (c *Connection) key() clientKey {
	return clientKey{c.Facts.Name, c.Facts.ConnectedAt.UnixNano(), -1}
}

func (c *Connection) channelKey(number uint16) clientKey {
	key := c.key()
	key.channel = int(number)
	return key
}
