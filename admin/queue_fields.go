package admin

import (
	"slices"
	"strconv"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

const timeFormat = "2006-01-02T15:04:05.000-07:00"

type queue struct {
	Name       string           `json:"name"`
	Vhost      string           `json:"vhost"`
	Type       router.QueueType `json:"type"`
	Durable    bool             `json:"durable"`
	AutoDelete bool             `json:"auto_delete"`
	Exclusive  bool             `json:"exclusive"`
	// Arguments are those declared and no more: Terraform replaces a queue that reads back differently.
	Arguments           field.Table    `json:"arguments"`
	Policy              *string        `json:"policy"`
	OperatorPolicy      *string        `json:"operator_policy"`
	EffectiveDefinition field.Table    `json:"effective_policy_definition"`
	DeliveryLimit       *deliveryLimit `json:"delivery_limit,omitempty"`
	// RabbitMQ's plugins keep internal queues. Warren has none.
	Internal      bool `json:"internal"`
	InternalOwner bool `json:"internal_owner"`

	State   string   `json:"state,omitempty"` // running, minority or down
	Node    string   `json:"node,omitempty"`
	Leader  string   `json:"leader,omitempty"`
	Members []string `json:"members,omitzero"`
	Online  []string `json:"online,omitzero"`
	*stoppage
	*leaderStats
	*holders
	Incoming        notKept         `json:"incoming,omitzero"`
	Deliveries      notKept         `json:"deliveries,omitzero"`
	ConsumerDetails []consumer      `json:"consumer_details,omitzero"`
	Diagnosis       *queueDiagnosis `json:"diagnosis,omitempty"`

	record *router.Queue
}

func (q *queue) Key() (vhost, name string) { return q.Vhost, q.Name }

// leaderStats are what only the leader knows.
type leaderStats struct {
	*depth
	*placement
	Consumers uint64 `json:"consumers"`
	// Capacity is 1 while consumers take all that they may, and else 0. A stream, which keeps what they take, has none.
	Capacity      *float64          `json:"consumer_capacity,omitempty"`
	Utilisation   *float64          `json:"consumer_utilisation,omitempty"`
	Bytes         uint64            `json:"message_bytes"` // of the bodies that messages counts
	UnackedBytes  uint64            `json:"message_bytes_unacknowledged"`
	StoredBytes   uint64            `json:"message_bytes_stored"`
	ReadyBytes    uint64            `json:"message_bytes_ready"`
	ParkedFor     map[string]uint64 `json:"messages_parked_by_reason,omitempty"`
	Forwarding    uint64            `json:"messages_dlx"`
	Refused       uint64            `json:"messages_refused"`
	Dropped       map[string]uint64 `json:"messages_dropped,omitempty"`
	DeadLettered  map[string]uint64 `json:"messages_dead_lettered,omitempty"`
	HeadTimestamp *int64            `json:"head_message_timestamp"`
	IdleSince     string            `json:"idle_since,omitempty"`
	Memory        uint64            `json:"memory"`
	MessageStats  queueStats        `json:"message_stats"`
	orderStats
	preparedStats
	pastStats
	*decisionStats
}

type orderStats struct {
	BehindKey uint64 `json:"messages_behind_key"` // part of the ready ones
	Keys      uint64 `json:"ordering_keys"`
}

type preparedStats struct {
	Prepared         uint64 `json:"messages_prepared"`
	OldestPreparedAt int64  `json:"oldest_prepared_at,omitempty"`
	Committed        uint64 `json:"prepared_committed"`
	RolledBack       uint64 `json:"prepared_rolled_back"`
}

type pastStats struct {
	Retained         uint64 `json:"messages_retained"`
	RetainedBytes    uint64 `json:"retained_bytes"`
	OldestRetainedAt int64  `json:"oldest_retained_at,omitempty"`
	Rewound          uint64 `json:"messages_rewound"`
	GaveWay          uint64 `json:"retained_gave_way"`
}

// decisionStats are those of the queue that keeps a vhost's decisions.
type decisionStats struct {
	Undecided uint64 `json:"ids_undecided"`
	Overdue   uint64 `json:"ids_overdue"`
}

// placement says where the bodies are. A replicated queue has them all on disk, whatever their delivery mode.
type placement struct {
	Persistent      uint64 `json:"messages_persistent"`
	PersistentBytes uint64 `json:"message_bytes_persistent"`
	InMemory        uint64 `json:"messages_ram"`
	ReadyInMemory   uint64 `json:"messages_ready_ram"`
	UnackedInMemory uint64 `json:"messages_unacknowledged_ram"`
	InMemoryBytes   uint64 `json:"message_bytes_ram"`
}

// holders are the clients that have a queue to themselves.
type holders struct {
	Owner             *peer   `json:"owner_pid_details,omitempty"`
	ExclusiveConsumer *string `json:"exclusive_consumer_tag"`
	ActiveConsumer    *string `json:"single_active_consumer_tag"`
}

// holderFields are the names of those fields.
var holderFields = []string{"owner_pid_details", "exclusive_consumer_tag", "single_active_consumer_tag"}

// A deliveryLimit is a number, or the word "unlimited".
type deliveryLimit int64

func (l deliveryLimit) MarshalJSON() ([]byte, error) {
	if l == router.Unlimited {
		return []byte(`"unlimited"`), nil
	}
	return strconv.AppendInt(nil, int64(l), 10), nil
}

func newQueue(record *router.Queue) *queue {
	q := &queue{
		Name: record.Name, Vhost: record.Vhost, Type: record.Type, Durable: record.Durable, AutoDelete: record.AutoDelete,
		Exclusive: record.Exclusive, Arguments: record.Arguments, record: record,
		Policy: orNull(record.Policy), OperatorPolicy: orNull(record.OperatorPolicy), EffectiveDefinition: record.EffectiveDefinition,
	}
	if record.Settings.DeliveryLimit != router.Unlimited || record.Type == router.Quorum {
		q.DeliveryLimit = new(deliveryLimit(record.Settings.DeliveryLimit))
	}
	return q
}

// hosts lists the nodes that keep a queue.
func hosts(q *router.Queue) (nodes []cluster.NodeID) {
	for _, replica := range q.Replicas {
		nodes = append(nodes, replica.Node)
	}
	if nodes == nil {
		return []cluster.NodeID{q.Home}
	}
	return nodes
}

// locate names the queue's nodes. leader is 0 if there is none.
func (q *queue) locate(answers nodestats.Answers, leader cluster.NodeID) {
	q.Online = []string{}
	for _, id := range hosts(q.record) {
		q.Members = append(q.Members, answers.Name(id))
		if answers.Up(id) {
			q.Online = append(q.Online, answers.Name(id))
		}
	}
	slices.Sort(q.Members)
	slices.Sort(q.Online)

	q.State, q.Node = stateWithoutLeader(q.record, answers), answers.Name(q.record.Home)
	if leader != 0 {
		q.State, q.Node, q.Leader = "running", answers.Name(leader), answers.Name(leader)
	}
}

// describe adds what the nodes have answered.
func (q *queue) describe(answers nodestats.Answers, leaders nodestats.LeaderReports) {
	leader, known := leaders[q.record.ID]
	q.locate(answers, leader.Node)
	if !known {
		return
	}
	q.leaderStats = newLeaderStats(q.record, leader.Queue)
	if deliveries := answers.Deliveries(q.record.ID); deliveries != nil {
		q.MessageStats.deliveryStats = new(newDeliveryStats(deliveries))
	}
}

// nameHolders finds the holders of queues among the clients that the nodes have reported.
func nameHolders(answers nodestats.Answers, leaders nodestats.LeaderReports, queues ...*queue) {
	clients, byName, owners := clientsOf(answers), map[queueName]*queue{}, map[router.Owner]client{}
	for _, cl := range clients {
		owners[router.Owner{Node: cl.node.ID, Connection: cl.Facts.Owner}] = cl
	}
	for _, q := range queues {
		q.holders, byName[queueName{q.Name, q.Vhost}] = new(holders), q
		// A queue that is running belongs to the present incarnation of its owner's node.
		owner := router.Owner{Node: q.record.Owner.Node, Connection: q.record.Owner.Connection}
		if cl, found := owners[owner]; found && q.leaderStats != nil {
			q.Owner = new(cl.peer(cl.Facts.Name))
		}
	}
	for k := range subscriptions(clients) {
		q := byName[queueName{k.Queue, k.client.Facts.Vhost}]
		if q == nil {
			continue
		}
		if k.Exclusive {
			q.ExclusiveConsumer = &k.Tag
		}
		if leader, known := leaders[q.record.ID]; known && leader.Facts.Active == k.id() {
			q.ActiveConsumer = &k.Tag
		}
	}
}

func stateOf(q *router.Queue, answers nodestats.Answers, leaders nodestats.LeaderReports) string {
	if _, known := leaders[q.ID]; known {
		return "running"
	}
	return stateWithoutLeader(q, answers)
}

func stateWithoutLeader(q *router.Queue, answers nodestats.Answers) string {
	if slices.ContainsFunc(hosts(q), answers.Up) && !nodestats.HasMajority(q, answers.Up) {
		return "minority"
	}
	return "down"
}

func newLeaderStats(record *router.Queue, q *nodestats.Queue) *leaderStats {
	facts, losses := &q.Facts, nodestats.LossesOf(&q.Facts)
	f := &leaderStats{
		depth: newDepth(q.Ready, q.Unacked, q.Delayed, q.Parked), Consumers: facts.Consumers,
		Bytes: facts.ReadyBytes + facts.UnackedBytes, ReadyBytes: facts.ReadyBytes, UnackedBytes: facts.UnackedBytes, StoredBytes: facts.StoredBytes,
		ParkedFor: facts.ParkedFor, Forwarding: facts.Forwarding, Refused: facts.Refused, Dropped: losses.Dropped, DeadLettered: losses.DeadLettered,
		IdleSince: idleSince(q.IdleSince), Memory: q.MemoryBytes,
		MessageStats:  queueStats{flowStats: newFlowStats(q.Published, q.Delivered, q.Redelivered, q.Acked)},
		orderStats:    orderStats{facts.BehindKey, facts.Keys},
		preparedStats: preparedStats{facts.Prepared, milliseconds(facts.OldestPrepared), facts.Committed, facts.RolledBack},
		pastStats:     pastStats{facts.Retained, facts.RetainedBytes, milliseconds(facts.OldestRetained), facts.Rewound, facts.GaveWay},
	}
	if record.Coordinates() {
		f.decisionStats = &decisionStats{facts.Undecided, facts.Overdue}
	}
	if len(record.Replicas) > 0 {
		f.placement = &placement{Persistent: f.Messages, PersistentBytes: f.Bytes}
	}
	if record.Type != router.Stream {
		capacity := 0.0
		if facts.Consumers > 0 && facts.Ready == facts.BehindKey {
			capacity = 1
		}
		f.Capacity, f.Utilisation = &capacity, &capacity
	}
	if !facts.Head.IsZero() {
		f.HeadTimestamp = new(facts.Head.Unix())
	}
	return f
}

// needDepth refuses to answer with a queue whose depth is unknown, to a caller that would take it for 0.
func (q *queue) needDepth() error {
	if q.leaderStats != nil {
		return nil
	}
	return unavailable("the depth of %s is unknown: it has no leader, and %d of its %d nodes are up", q.record, len(q.Online), len(q.Members))
}
