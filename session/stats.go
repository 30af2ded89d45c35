package session

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session/connstats"
)

// churn counts the channels and queues that come and go.
type churn struct {
	config *Config
	view   *router.View // the one that countQueues saw last

	channelsOpened, channelsClosed atomic.Uint64
	queuesCreated, queuesDeleted   atomic.Uint64
}

// countQueues notes the queues that a new view has made or removed, if this node is their home. It
// runs where the metadata is applied.
func (c *churn) countQueues(changed []router.QueueID) {
	before, after, node := c.view, c.config.Router.View(), c.config.Node
	c.view = after
	if !node.Metadata.InTouch() { // it is replaying old changes
		return
	}
	for _, id := range changed {
		switch was, is := before.QueueByID(id), after.QueueByID(id); {
		case was == nil && is != nil && is.Home == node.ID():
			c.queuesCreated.Add(1)
		case was != nil && is == nil && was.Home == node.ID():
			c.queuesDeleted.Add(1)
		}
	}
}

// Totals adds up this node's clients.
func (r *Registry) Totals() connstats.Totals {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := connstats.Totals{
		Clients: r.closed, Vhosts: map[string]connstats.Clients{}, Protocols: maps.Clone(r.closedByProtocol),
		DroppedReplies: r.replies.Dropped(),
	}
	for vhost, counts := range r.closedByVhost {
		t.Vhosts[vhost] = *counts
	}
	for c := range r.connections {
		own := c.totals()
		t.Add(&own)
		addClients(t.Vhosts, c.identity.vhost, &own)
		addClients(t.Protocols, c.terms.Protocol, &own)
	}
	t.Churn = connstats.Churn{
		ConnectionsOpened: r.admissions, ConnectionsClosed: r.admissions - t.Connections,
		ChannelsClosed: r.churn.channelsClosed.Load(), ChannelsOpened: r.churn.channelsOpened.Load(),
		QueuesDeclared: r.config.Queues.Client.Declarations(), QueuesCreated: r.churn.queuesCreated.Load(), QueuesDeleted: r.churn.queuesDeleted.Load(),
	}
	return t
}

func addClients(sums map[string]connstats.Clients, key string, more *connstats.Clients) {
	sum := sums[key]
	sum.Add(more)
	sums[key] = sum
}

func (c *Connection) totals() connstats.Clients {
	set := &c.channels
	set.mu.Lock()
	defer set.mu.Unlock()
	t := connstats.Clients{Connections: 1, Channels: uint64(len(set.members)), Consumers: uint64(c.usage.consumers.Load()), Traffic: set.removed}
	var socket connstats.Connection
	c.Describe(&socket)
	t.BytesIn, t.BytesOut = socket.BytesIn, socket.BytesOut
	for ch := range set.members {
		traffic := ch.meter.read()
		t.Traffic.Add(&traffic)
		if traffic.Published > 0 {
			t.Publishers++
		}
	}
	return t
}

// Exchanges lists the exchanges that have been published to through this node.
func (r *Registry) Exchanges() (exchanges []connstats.Exchange) {
	view := r.config.Router.View()
	for vhost := range view.Vhosts() {
		for x := range view.Exchanges(vhost.Name) {
			if n := x.Counters; n.In.Load() > 0 {
				exchanges = append(exchanges, connstats.Exchange{
					Vhost: vhost.Name, Name: x.Name, In: n.In.Load(), Out: n.Out.Load(), Dropped: n.Dropped.Load(), Returned: n.Returned.Load(),
				})
			}
		}
	}
	return exchanges
}

// Connections describes the connections that a query selects, in order of name.
func (r *Registry) Connections(query connstats.Query) (connections []connstats.Connection) {
	r.mu.Lock()
	all := slices.Collect(maps.Keys(r.connections))
	r.mu.Unlock()
	selects := func(wanted *string, value string) bool { return wanted == nil || *wanted == value }
	selected := slices.DeleteFunc(all, func(c *Connection) bool {
		id := &c.identity
		return !selects(query.Name, id.client.Connection) || !selects(query.Vhost, id.vhost) || !selects(query.User, id.user)
	})
	connections = slices.Grow(connections, len(selected)) // every sample lists them all, and a description is large
	for _, c := range selected {
		connections = append(connections, c.describe(query))
	}
	slices.SortFunc(connections, func(a, b connstats.Connection) int { return cmp.Compare(a.Name, b.Name) })
	return connections
}

func (c *Connection) describe(query connstats.Query) connstats.Connection {
	channels := c.channels.all()
	d := connstats.Connection{
		Name: c.identity.client.Connection, User: c.identity.user, Vhost: c.identity.vhost, State: connstats.Running,
		Protocol: c.terms.Protocol, Mechanism: c.terms.Mechanism, ClientProperties: c.terms.ClientProperties,
		FrameMax: c.terms.FrameMax, ChannelMax: c.terms.ChannelMax, Heartbeat: c.terms.Heartbeat, ChannelCount: len(channels),
		Owner: c.session.Owner().Connection,
	}
	c.Describe(&d)
	if c.blocked.Load() {
		d.State = connstats.Blocked
	} else if c.Alarmed() {
		d.State = connstats.Blocking
	}
	if query.Channels || query.Consumers {
		slices.SortFunc(channels, func(a, b *Channel) int { return cmp.Compare(a.number, b.number) })
		for _, ch := range channels {
			d.Channels = append(d.Channels, ch.describe(query.Consumers))
		}
	}
	return d
}

func (ch *Channel) describe(withConsumers bool) connstats.Channel {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	d := connstats.Channel{
		Number: ch.number, Transactional: ch.Transaction.selected, Prefetch: ch.Consumers.prefetch, GlobalPrefetch: ch.Consumers.sharedPrefetch,
		Unacked: ch.Unacked.held.Len(), Traffic: ch.meter.read(),
	}
	d.Unconfirmed = int(d.Traffic.PublishedForConfirm - d.Traffic.Confirmed)
	for _, s := range ch.Transaction.settlements {
		d.UncommittedAcks += len(s.entries)
	}
	d.Unacked += d.UncommittedAcks
	d.UncommittedMessages = int(ch.Transaction.published.Load())
	for _, k := range ch.Consumers.active {
		if k.source == nil {
			continue
		}
		d.ConsumerCount++
		if k.quietSince == never {
			k.quietSince = now()
		}
		if withConsumers {
			d.Consumers = append(d.Consumers, k.describe())
		}
	}
	slices.SortFunc(d.Consumers, func(a, b connstats.Consumer) int { return cmp.Compare(a.Tag, b.Tag) })
	ch.conn.Outbox.mu.Lock()
	defer ch.conn.Outbox.mu.Unlock()
	d.Confirm = ch.Out.confirms != nil
	return d
}

func (k *consumer) describe() connstats.Consumer {
	id := k.source.ID()
	k.ch.conn.Outbox.mu.Lock()
	unwritten := k.inbox.Len()
	k.ch.conn.Outbox.mu.Unlock()
	var quiet time.Duration
	if k.unacked > 0 {
		quiet = time.Duration(now() - k.quietSince)
	}
	return connstats.Consumer{
		Node: uint64(id.Node), Number: id.Number, Tag: k.tag, Queue: k.source.Queue().Name,
		NoAck: k.noAck, Exclusive: k.exclusive, Prefetch: k.prefetch, Timeout: k.source.Timeout(), Arguments: k.arguments,
		Unacked: k.unacked, Unwritten: unwritten, Quiet: quiet,
	}
}
