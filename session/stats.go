package amqp

import (
	"cmp"
	"crypto/tls"
	"maps"
	"net"
	"net/netip"
	"slices"

	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session/connstats"
)

// Totals adds up this node's clients.
func (s *Server) Totals() connstats.Totals {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := connstats.Totals{
		Clients: connstats.Clients{Traffic: s.departed}, Vhosts: map[string]connstats.Clients{}, DroppedReplies: s.replies.dropped.Load(),
	}
	for vhost, traffic := range s.departedFrom {
		t.Vhosts[vhost] = connstats.Clients{Traffic: *traffic}
	}
	for c := range s.admitted {
		own, vhost := c.total(), t.Vhosts[c.vhost]
		t.Add(&own)
		vhost.Add(&own)
		t.Vhosts[c.vhost] = vhost
	}
	t.Churn = connstats.Churn{
		ConnectionsOpened: s.admissions, ConnectionsClosed: s.admissions - t.Connections,
		ChannelsClosed: s.channelsClosed.Load(), ChannelsOpened: s.channelsOpened.Load(),
		QueuesDeclared: s.config.Queues.Client.Declarations(), QueuesCreated: s.queuesCreated.Load(), QueuesDeleted: s.queuesDeleted.Load(),
	}
	return t
}

func (c *connection) total() connstats.Clients {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := connstats.Clients{Connections: 1, Channels: uint64(len(c.channels)), Consumers: uint64(c.consumers.Load()), Traffic: c.closedTraffic}
	for _, ch := range c.channels {
		traffic := ch.meter.read()
		if t.Traffic.Add(&traffic); traffic.Published > 0 {
			t.Publishers++
		}
	}
	return t
}

// countQueues notes the queues that a new view has made or removed, if this node is their home. It
// runs where the metadata is applied.
func (s *Server) countQueues(changed []router.QueueID) {
	before, after, node := s.counted, s.config.Router.View(), s.config.Node
	if s.counted = after; !node.Metadata.Leased() { // it is going through the past
		return
	}
	for _, id := range changed {
		switch was, is := before.QueueByID(id), after.QueueByID(id); {
		case was == nil && is != nil && is.Home == node.ID():
			s.queuesCreated.Add(1)
		case was != nil && is == nil && was.Home == node.ID():
			s.queuesDeleted.Add(1)
		}
	}
}

// Exchanges lists the exchanges that have been published to through this node.
func (s *Server) Exchanges() (exchanges []connstats.Exchange) {
	view := s.config.Router.View()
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

// Incidents is the node's log of recent errors.
func (s *Server) Incidents() *incident.Log { return s.incidents }

// Connections describes the connections that a query selects, in order of name.
func (s *Server) Connections(query connstats.Query) (connections []connstats.Connection) {
	selects := func(wanted *string, value string) bool { return wanted == nil || *wanted == value }
	for _, c := range s.clients() {
		if selects(query.Name, c.name) && selects(query.Vhost, c.vhost) && selects(query.User, c.user.Name) {
			connections = append(connections, c.describe(query))
		}
	}
	slices.SortFunc(connections, func(a, b connstats.Connection) int { return cmp.Compare(a.Name, b.Name) })
	return connections
}

func (s *Server) clients() []*connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.admitted))
}

func addrPort(address net.Addr) netip.AddrPort {
	a, _ := netip.ParseAddrPort(address.String()) // no address is not loopback
	return netip.AddrPortFrom(a.Addr().Unmap(), a.Port())
}

func (c *connection) describe(query connstats.Query) connstats.Connection {
	channels := c.allChannels()
	d := connstats.Connection{
		Name: c.name, User: c.user.Name, Vhost: c.vhost, State: connstats.Running, Mechanism: c.mechanism,
		Peer: c.client.From, Local: addrPort(c.socket.LocalAddr()), TLS: c.encryption,
		ConnectedAt: c.connectedAt, ClientProperties: c.properties,
		FrameMax: c.frameMax, ChannelMax: c.channelMax, Heartbeat: c.heartbeat,
		BytesIn: c.bytesIn.Load(), BytesOut: c.bytesOut.Load(), ChannelCount: len(channels),
	}
	if c.blocked.Load() {
		d.State = connstats.Blocked
	} else if c.server.config.Alarms.Blocking() {
		d.State = connstats.Blocking
	}
	if query.Channels || query.Consumers {
		slices.SortFunc(channels, func(a, b *channel) int { return cmp.Compare(a.number, b.number) })
		for _, ch := range channels {
			d.Channels = append(d.Channels, ch.describe(query.Consumers))
		}
	}
	return d
}

func describeTLS(state tls.ConnectionState) *connstats.TLS {
	d := &connstats.TLS{Version: tls.VersionName(state.Version), Cipher: tls.CipherSuiteName(state.CipherSuite)}
	if len(state.PeerCertificates) > 0 {
		d.PeerSubject, d.PeerIssuer = state.PeerCertificates[0].Subject.String(), state.PeerCertificates[0].Issuer.String()
	}
	return d
}

func (ch *channel) describe(withConsumers bool) connstats.Channel {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	d := connstats.Channel{
		Number: ch.number, Transactional: ch.transactional, Prefetch: ch.prefetch, GlobalPrefetch: ch.sharedPrefetch,
		Unacked: ch.unacked.Len(), Traffic: ch.meter.read(),
	}
	d.Unconfirmed = int(d.Traffic.PublishedForConfirm - d.Traffic.Confirmed)
	for _, s := range ch.uncommitted {
		d.Unacked += len(s.entries)
	}
	for _, k := range ch.consumers {
		if k.source == nil {
			continue
		}
		if d.ConsumerCount++; withConsumers {
			d.Consumers = append(d.Consumers, k.describe())
		}
	}
	slices.SortFunc(d.Consumers, func(a, b connstats.Consumer) int { return cmp.Compare(a.Tag, b.Tag) })
	ch.conn.out.mu.Lock()
	defer ch.conn.out.mu.Unlock()
	d.Confirm = ch.confirms != nil
	return d
}

func (k *consumer) describe() connstats.Consumer {
	id := k.source.ID()
	k.ch.conn.out.mu.Lock()
	unwritten := k.inbox.Len()
	k.ch.conn.out.mu.Unlock()
	return connstats.Consumer{
		Node: uint64(id.Node), Number: id.Number, Tag: k.tag, Queue: k.source.Queue().Name,
		NoAck: k.noAck, Exclusive: k.exclusive, Prefetch: k.prefetch, Timeout: k.source.Timeout(), Arguments: k.arguments,
		Unacked: k.unacked, Unwritten: unwritten,
	}
}
