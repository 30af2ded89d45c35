package admin

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session/connstats"
)

type channel struct {
	Name                string      `json:"name"`
	Number              uint16      `json:"number"`
	Node                string      `json:"node"`
	User                string      `json:"user"`
	Vhost               string      `json:"vhost"`
	State               string      `json:"state"`
	Confirm             bool        `json:"confirm"`
	Transactional       bool        `json:"transactional"`
	ConsumerCount       int         `json:"consumer_count"`
	Prefetch            int         `json:"prefetch_count"`
	GlobalPrefetch      int         `json:"global_prefetch_count"`
	Unacked             int         `json:"messages_unacknowledged"`
	Unconfirmed         int         `json:"messages_unconfirmed"`
	UncommittedMessages int         `json:"messages_uncommitted"`
	UncommittedAcks     int         `json:"acks_uncommitted"`
	IdleSince           string      `json:"idle_since,omitempty"`
	Actor               string      `json:"user_who_performed_action"`
	ConnectionDetails   peer        `json:"connection_details"`
	MessageStats        clientStats `json:"message_stats"`
	ConsumerDetails     []consumer  `json:"consumer_details,omitzero"`
	Publishes           notKept     `json:"publishes,omitzero"`
	Deliveries          notKept     `json:"deliveries,omitzero"`
}

func (ch *channel) Key() (vhost, name string) { return ch.Vhost, ch.Name }
func (ch *channel) Aliases() []string         { return []string{ch.ConnectionDetails.GivenName, ch.User} }

// A peer names a connection or a channel, and the client's end of it.
type peer struct {
	Name      string `json:"name"`
	Host      string `json:"peer_host"`
	Port      uint16 `json:"peer_port"`
	GivenName string `json:"user_provided_name,omitempty"`
}

func (cl client) peer(name string) peer {
	return peer{name, cl.Facts.Peer.Addr().String(), cl.Facts.Peer.Port(), cl.givenName()}
}

func (cl client) channelName(ch *connstats.Channel) string {
	return fmt.Sprintf("%s (%d)", cl.Facts.Name, ch.Number)
}

func (cl client) channel(i int) *channel {
	ch := &cl.Facts.Channels[i]
	return &channel{
		Name: cl.channelName(ch), Number: ch.Number, Node: cl.node.Name, User: cl.Facts.User, Vhost: cl.Facts.Vhost, State: connstats.Running,
		Confirm: ch.Confirm, Transactional: ch.Transactional, ConsumerCount: ch.ConsumerCount, Prefetch: ch.Prefetch, GlobalPrefetch: ch.GlobalPrefetch,
		Unacked: ch.Unacked, Unconfirmed: ch.Unconfirmed, ConnectionDetails: cl.peer(cl.Facts.Name), MessageStats: newClientStats(&cl.Traffic[i]),
		UncommittedMessages: ch.UncommittedMessages, UncommittedAcks: ch.UncommittedAcks, IdleSince: idleSince(cl.IdleSince[i]), Actor: cl.Facts.User,
	}
}

func sendChannels(c *call, clients ...client) error {
	var channels []*channel
	for _, cl := range clients {
		for i := range cl.Facts.Channels {
			channels = append(channels, cl.channel(i))
		}
	}
	return sendList(c, channels)
}

func (h connectionHandlers) listChannels(c *call) error {
	clients, err := h.clients(c, connstats.Query{Channels: true})
	if err != nil {
		return err
	}
	return sendChannels(c, clients...)
}

func (h connectionHandlers) listChannelsOfOne(c *call) error {
	cl, err := h.client(c, c.params["connection"], auth.Monitoring, connstats.Query{Channels: true})
	if err != nil {
		return err
	}
	return sendChannels(c, cl)
}

func (h connectionHandlers) getChannel(c *call) error {
	connection := c.name()[:max(0, strings.LastIndex(c.name(), " ("))]
	cl, err := h.client(c, connection, auth.Monitoring, connstats.Query{Consumers: true})
	if err != nil {
		return err
	}
	for i := range cl.Facts.Channels {
		if ch := cl.channel(i); ch.Name == c.name() {
			cl.Facts.Channels = cl.Facts.Channels[i : i+1]
			ch.ConsumerDetails = describeConsumers(c, []client{cl}, h.activeConsumers(c, []client{cl}))
			ch.Publishes, ch.Deliveries = notKept{}, notKept{}
			return send(c, ch)
		}
	}
	return notFound("no channel '%s'", c.name())
}

type consumer struct {
	Tag            string         `json:"consumer_tag"`
	Active         bool           `json:"active"`
	ActivityStatus string         `json:"activity_status"`
	AckRequired    bool           `json:"ack_required"`
	Exclusive      bool           `json:"exclusive"`
	Prefetch       int            `json:"prefetch_count"`
	Unacked        int            `json:"messages_unacknowledged"`
	TimeoutMillis  int64          `json:"consumer_timeout"` // 0: none
	Arguments      field.Table    `json:"arguments"`
	Queue          queueName      `json:"queue"`
	ChannelDetails channelDetails `json:"channel_details"`
}

func (k consumer) Key() (vhost, name string) { return k.Queue.Vhost, k.Queue.Name }
func (k consumer) Aliases() []string         { return []string{k.Tag, k.ChannelDetails.GivenName} }

type queueName struct {
	Name  string `json:"name"`
	Vhost string `json:"vhost"`
}

type channelDetails struct {
	peer
	Number     uint16 `json:"number"`
	Connection string `json:"connection_name"`
	Node       string `json:"node"`
	User       string `json:"user"`
}

// A subscription is a consumer with its channel and connection.
type subscription struct {
	*connstats.Consumer
	channel *connstats.Channel
	client  client
}

func (k subscription) id() quorum.ConsumerID {
	return quorum.ConsumerID{Node: cluster.NodeID(k.Node), Number: k.Number}
}

func subscriptions(clients []client) iter.Seq[subscription] {
	return func(yield func(subscription) bool) {
		for _, cl := range clients {
			for i := range cl.Facts.Channels {
				ch := &cl.Facts.Channels[i]
				for j := range ch.Consumers {
					if !yield(subscription{&ch.Consumers[j], ch, cl}) {
						return
					}
				}
			}
		}
	}
}

// consumersOf asks for the consumers of one queue.
func consumersOf(vhost, queue string) nodestats.Question {
	return nodestats.Question{Clients: &connstats.Query{Vhost: &vhost, Consumers: true}, Consumed: &queue}
}

// singleActiveQueue returns a consumer's queue if that has a single active consumer, and else nil.
func singleActiveQueue(c *call, k subscription) *router.Queue {
	if q, err := c.view.Queue(k.client.Facts.Vhost, k.Queue, router.Owner{}); err == nil && q.Settings.SingleActiveConsumer {
		return q
	}
	return nil
}

// activeConsumers asks the leaders of the clients' single-active-consumer queues which consumer is active.
func (h connectionHandlers) activeConsumers(c *call, clients []client) nodestats.LeaderReports {
	var queues []*router.Queue
	seen := map[*router.Queue]bool{nil: true}
	for k := range subscriptions(clients) {
		if q := singleActiveQueue(c, k); !seen[q] {
			queues, seen[q] = append(queues, q), true
		}
	}
	if len(queues) == 0 {
		return nil
	}
	_, leaders := h.stats.collector.CollectQueues(c.ctx, nodestats.Question{}, queues, 0)
	return leaders
}

func describeConsumers(c *call, clients []client, leaders nodestats.LeaderReports) []consumer {
	consumers := []consumer{}
	for k := range subscriptions(clients) {
		cl, status := k.client, "up"
		if q := singleActiveQueue(c, k); q != nil {
			status = "waiting"
			if leader, ok := leaders[q.ID]; ok && leader.Facts.Active == k.id() {
				status = "single_active"
			}
		}
		consumers = append(consumers, consumer{
			Tag: k.Tag, Active: status != "waiting", ActivityStatus: status, AckRequired: !k.NoAck, Exclusive: k.Exclusive, Prefetch: k.Prefetch,
			Unacked: k.Unacked, TimeoutMillis: max(0, k.Timeout.Milliseconds()), Arguments: k.Arguments, Queue: queueName{k.Queue, cl.Facts.Vhost},
			ChannelDetails: channelDetails{cl.peer(cl.channelName(k.channel)), k.channel.Number, cl.Facts.Name, cl.node.Name, cl.Facts.User},
		})
	}
	return consumers
}

// listConsumers shows them to whoever can see their queues.
func (h connectionHandlers) listConsumers(c *call) error {
	clients := clientsOf(h.stats.collect(c, nodestats.Question{Clients: &connstats.Query{Vhost: c.param("vhost"), Consumers: true}}))
	clients = slices.DeleteFunc(clients, func(cl client) bool { return !c.may(contentsScope, cl.Facts.Vhost) })
	return sendList(c, describeConsumers(c, clients, h.activeConsumers(c, clients)))
}
