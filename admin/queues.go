package admin

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/session/connstats"
)

// queueHandlers serve queues and their diagnoses.
type queueHandlers struct {
	stats    clusterStats
	sessions callerSessions
	router   *router.Router
	alarms   *alarm.Monitor
	now      func() time.Time
}

// How long a list, and a request for one queue, wait for a queue that is electing its leader.
const (
	listLeaderTimeout  = time.Second
	queueLeaderTimeout = 5 * time.Second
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
	Arguments           field.Table `json:"arguments"`
	Policy              *string     `json:"policy"`
	OperatorPolicy      *string     `json:"operator_policy"`
	EffectiveDefinition field.Table `json:"effective_policy_definition"`
	DeliveryLimit       *int64      `json:"delivery_limit,omitempty"`

	State   string   `json:"state,omitempty"` // running, minority or down
	Node    string   `json:"node,omitempty"`
	Members []string `json:"members,omitzero"`
	Online  []string `json:"online,omitzero"`
	*leaderStats
	ConsumerDetails []consumer      `json:"consumer_details,omitzero"`
	Diagnosis       *queueDiagnosis `json:"diagnosis,omitempty"`

	record *router.Queue
}

func (q *queue) Key() (vhost, name string) { return q.Vhost, q.Name }

// leaderStats are what only the leader knows.
type leaderStats struct {
	Leader string `json:"leader"`
	*depth
	Consumers     uint64            `json:"consumers"`
	Bytes         uint64            `json:"message_bytes"`
	ReadyBytes    uint64            `json:"message_bytes_ready"`
	Forwarding    uint64            `json:"messages_dlx"`
	Refused       uint64            `json:"messages_refused"`
	Dropped       map[string]uint64 `json:"messages_dropped,omitempty"`
	DeadLettered  map[string]uint64 `json:"messages_dead_lettered,omitempty"`
	HeadTimestamp int64             `json:"head_message_timestamp,omitempty"`
	IdleSince     string            `json:"idle_since,omitempty"`
	MessageStats  flowStats         `json:"message_stats"`
}

func newQueue(record *router.Queue) *queue {
	q := &queue{
		Name: record.Name, Vhost: record.Vhost, Type: record.Type, Durable: record.Durable, AutoDelete: record.AutoDelete,
		Exclusive: record.Exclusive, Arguments: record.Arguments, record: record,
		Policy: orNull(record.Policy), OperatorPolicy: orNull(record.OperatorPolicy), EffectiveDefinition: record.EffectiveDefinition,
	}
	if record.Settings.DeliveryLimit != router.Unlimited {
		q.DeliveryLimit = &record.Settings.DeliveryLimit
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

// describe adds what the nodes have answered.
func (q *queue) describe(answers nodestats.Answers, leaders nodestats.LeaderReports) {
	q.Online = []string{}
	for _, id := range hosts(q.record) {
		q.Members = append(q.Members, answers.Name(id))
		if answers.Up(id) {
			q.Online = append(q.Online, answers.Name(id))
		}
	}
	slices.Sort(q.Members)
	slices.Sort(q.Online)

	q.State, q.Node = stateOf(q.record, answers, leaders), answers.Name(q.record.Home)
	if leader, known := leaders[q.record.ID]; known {
		q.Node = answers.Name(leader.Node)
		q.leaderStats = newLeaderStats(q.Node, leader.Queue)
	}
}

func stateOf(q *router.Queue, answers nodestats.Answers, leaders nodestats.LeaderReports) string {
	switch _, known := leaders[q.ID]; {
	case known:
		return "running"
	case slices.ContainsFunc(hosts(q), answers.Up) && !nodestats.HasMajority(q, answers.Up):
		return "minority"
	}
	return "down"
}

func newLeaderStats(leader string, q *nodestats.Queue) *leaderStats {
	facts, losses := &q.Facts, nodestats.LossesOf(&q.Facts)
	f := &leaderStats{
		Leader: leader, depth: newDepth(q.Ready, q.Unacked, q.Delayed), Consumers: facts.Consumers,
		Bytes: facts.StoredBytes, ReadyBytes: facts.ReadyBytes, Forwarding: facts.Forwarding,
		Refused: facts.Refused, Dropped: losses.Dropped, DeadLettered: losses.DeadLettered,
		MessageStats: newFlowStats(q.Published, q.Delivered, q.Redelivered, q.Acked),
	}
	if !facts.Head.IsZero() {
		f.HeadTimestamp = facts.Head.Unix()
	}
	if !q.IdleSince.IsZero() {
		f.IdleSince = q.IdleSince.UTC().Format(timeFormat)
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

// wantsStats is false if the caller can do with what is in the metadata.
func wantsStats(c *call) bool { return !c.flag("disable_stats") || c.flag("enable_queue_totals") }

func (h queueHandlers) describe(c *call, queues []*queue) {
	if len(queues) == 0 || !wantsStats(c) {
		return
	}
	var question nodestats.Question
	if c.flag("diagnose") {
		question.Clients = &connstats.Query{Vhost: c.param("vhost"), Consumers: true}
	}
	answers, leaders := h.stats.collectQueues(c, question, listLeaderTimeout, each(queues, func(q *queue) *router.Queue { return q.record })...)
	for _, q := range queues {
		q.describe(answers, leaders)
	}
	if c.flag("diagnose") {
		h.diagnose(c, answers, leaders, queues...)
	}
}

// visibleQueues returns those of the path's vhost, or all that the caller can see.
func visibleQueues(c *call) (records []*router.Queue) {
	for _, vhost := range c.vhosts(contentsScope) {
		records = slices.AppendSeq(records, c.view.QueuesIn(vhost.Name))
	}
	return records
}

func (h queueHandlers) list(c *call) error {
	page, err := selectPage(c, each(visibleQueues(c), newQueue), func(queues []*queue) { h.describe(c, queues) })
	if err != nil {
		return err
	}
	// Only KEDA sends this parameter. It would count an unknown depth as 0, and scale its workers down.
	if c.query.Get("pagination") == "false" && c.query.Has("page") && wantsStats(c) {
		for _, q := range page.Items {
			if err := q.needDepth(); err != nil {
				return err
			}
		}
	}
	return sendPage(c, page)
}

func findQueue(c *call) (*router.Queue, error) {
	return c.view.Queue(c.vhost(), c.name(), router.Owner{})
}

func (h queueHandlers) get(c *call) error {
	record, err := findQueue(c)
	if err != nil {
		return err
	}
	q := newQueue(record)
	if !wantsStats(c) {
		return send(c, q)
	}
	question, err := h.stats.withHistory(c, consumersOf(q.Vhost, q.Name))
	if err != nil {
		return err
	}
	answers, leaders := h.stats.collectQueues(c, question, queueLeaderTimeout, record)
	q.describe(answers, leaders)
	q.ConsumerDetails = describeConsumers(c, clientsOf(answers), leaders)
	if c.flag("diagnose") {
		h.diagnose(c, answers, leaders, q)
	}
	if h.router.View().Removed(record.ID) {
		return notFound("no %s", record)
	}
	if err := q.needDepth(); err != nil && !c.flag("allow_unknown") {
		return err
	}
	return send(c, q)
}

func (h queueHandlers) put(c *call) error {
	spec, err := read[struct {
		Durable    boolean     `json:"durable"`
		AutoDelete boolean     `json:"auto_delete"`
		Arguments  field.Table `json:"arguments"`
	}](c)
	if err != nil {
		return err
	}
	if c.name() == "" {
		return badRequest("a queue needs a name")
	}
	return h.sessions.with(c, func(s *session.Session) error {
		status, err := s.Declare(c.ctx, router.QueueDeclaration{
			Name: c.name(), Durable: bool(spec.Durable), AutoDelete: bool(spec.AutoDelete), Arguments: spec.Arguments,
		})
		return c.put(status.Created, err)
	})
}

func (h queueHandlers) delete(c *call) error {
	if _, err := findQueue(c); err != nil {
		return err
	}
	return c.done(h.sessions.with(c, func(s *session.Session) error {
		_, err := s.Delete(c.ctx, c.name(), c.flag("if-unused"), c.flag("if-empty"))
		return err
	}))
}

func (h queueHandlers) purge(c *call) error {
	return c.done(h.sessions.with(c, func(s *session.Session) error {
		_, err := s.Purge(c.ctx, c.name())
		return err
	}))
}
