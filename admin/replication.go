package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// replicationHandlers show where the queues' replicas are, and which nodes can be stopped.
type replicationHandlers struct {
	stats   clusterStats
	members *cluster.Members
	nodes   *quorum.Nodes
	leaders *quorum.Leaders
}

const (
	// maxCriticalNamed is how many of a node's critical queues are named.
	maxCriticalNamed = 20
	// busyLag is how many entries a follower of a busy queue may lag by without counting as behind.
	busyLag = 1000
)

type replica struct {
	Node   string  `json:"node"`
	Leader bool    `json:"leader"`
	Online bool    `json:"online"`
	Lag    *uint64 `json:"lag"` // in log entries; null without a leader, or if the node does not answer
	*logPosition
}

// A logPosition is what a replica says of itself. Only a request for one queue has it.
type logPosition struct {
	Term     uint64 `json:"term"`
	Last     uint64 `json:"last_index"`
	Commit   uint64 `json:"commit_index"`
	Applied  uint64 `json:"applied_index"`
	Snapshot uint64 `json:"snapshot_index"`
}

func (r replica) Key() (vhost, name string) { return "", r.Node }

func replicasOf(q *router.Queue, answers nodestats.Answers, leaders nodestats.LeaderReports) (replicas []replica) {
	leader, known := leaders[q.ID]
	for _, id := range hosts(q) {
		r := replica{Node: answers.Name(id), Leader: known && id == leader.Node, Online: answers.Up(id)}
		if r.Leader {
			r.Lag = new(uint64)
		} else if known && r.Online { // a new leader takes a silent follower to have nothing
			for _, follower := range leader.Facts.Followers {
				if follower.Node == id {
					r.Lag = &follower.Lag
				}
			}
		}
		for member, report := range answers.Reports() {
			if member.ID == id {
				r.logPosition = (*logPosition)(report.Replica)
			}
		}
		replicas = append(replicas, r)
	}
	slices.SortFunc(replicas, func(a, b replica) int { return strings.Compare(a.Node, b.Node) })
	return replicas
}

func (h replicationHandlers) listReplicas(c *call) error {
	record, err := findQueue(c)
	if err != nil {
		return err
	}
	answers, leaders := h.stats.collectQueues(c, nodestats.Question{Replica: record.ID}, listLeaderTimeout, record)
	return sendList(c, replicasOf(record, answers, leaders))
}

// A raftMember is a replica as RabbitMQ's status of a quorum queue has it.
type raftMember struct {
	Node  string `json:"Node Name"`
	State string `json:"Raft State"`
	*raftIndexes
	Lag *uint64 `json:"Lag,omitempty"`
}

type raftIndexes struct {
	Last     uint64 `json:"Last Log Index"`
	Applied  uint64 `json:"Last Applied"`
	Commit   uint64 `json:"Commit Index"`
	Snapshot int64  `json:"Snapshot Index"` // -1 if there is none
	Term     uint64 `json:"Term"`
}

func (h replicationHandlers) getRaftStatus(c *call) error {
	record, err := findQueue(c)
	if err != nil {
		return err
	}
	if len(record.Replicas) == 0 {
		return badRequest("%s is not replicated", record)
	}
	answers, leaders := h.stats.collectQueues(c, nodestats.Question{Replica: record.ID}, listLeaderTimeout, record)
	_, led := leaders[record.ID]
	return send(c, each(replicasOf(record, answers, leaders), func(r replica) raftMember {
		m := raftMember{Node: r.Node, State: "follower", Lag: r.Lag}
		if at := r.logPosition; at != nil {
			m.raftIndexes = &raftIndexes{at.Last, at.Applied, at.Commit, cmp.Or(int64(at.Snapshot), -1), at.Term}
		}
		switch {
		case !r.Online:
			m.State = "noproc"
		case r.Leader:
			m.State = "leader"
		case !led:
			m.State = "unknown"
		}
		return m
	}))
}

type replication struct {
	Vhost      string           `json:"vhost"`
	Name       string           `json:"name"`
	Type       router.QueueType `json:"type"`
	Replicated bool             `json:"replicated"`
	State      string           `json:"state"`
	Leader     *string          `json:"leader"`
	Spare      int              `json:"spare"`   // nodes that may yet stop
	MaxLag     *uint64          `json:"max_lag"` // null unless every replica's is known
	Replicas   []replica        `json:"replicas"`
	*stoppage

	record *router.Queue
}

func (r *replication) Key() (vhost, name string) { return r.Vhost, r.Name }

func (r *replication) healthy() bool {
	return r.MaxLag != nil && *r.MaxLag <= busyLag
}

func maxLag(replicas []replica) *uint64 {
	var most uint64
	for _, r := range replicas {
		if r.Lag == nil {
			return nil
		}
		most = max(most, *r.Lag)
	}
	return &most
}

func (h replicationHandlers) describe(c *call, items []*replication) {
	records := each(items, func(r *replication) *router.Queue { return r.record })
	answers, leaders := h.stats.collectQueues(c, nodestats.Question{}, listLeaderTimeout, records...)
	depths := answers.LastKnown()
	for _, r := range items {
		if _, led := leaders[r.record.ID]; !led {
			r.stoppage = h.stats.stoppageOf(r.record, depths[r.record.ID])
		}
		r.State, r.Replicas = stateOf(r.record, answers, leaders), replicasOf(r.record, answers, leaders)
		r.MaxLag, r.Spare = maxLag(r.Replicas), -(len(r.Replicas)/2 + 1)
		for _, replica := range r.Replicas {
			if replica.Online {
				r.Spare++
			}
			if replica.Leader {
				r.Leader = &replica.Node
			}
		}
	}
}

func (h replicationHandlers) listQueues(c *call) error {
	describe := func(items []*replication) { h.describe(c, items) }
	items := each(visibleQueues(c), func(q *router.Queue) *replication {
		return &replication{Vhost: q.Vhost, Name: q.Name, Type: q.Type, Replicated: len(q.Replicas) > 0, record: q}
	})
	if c.flag("degraded") {
		describe(items)
		items, describe = slices.DeleteFunc(items, (*replication).healthy), func([]*replication) {}
	}
	page, err := selectPage(c, items, describe)
	if err != nil {
		return err
	}
	return sendPage(c, page)
}

// A nodeReplication counts the replicas on one node, and says whether it can be stopped.
type nodeReplication struct {
	Name          string      `json:"name"`
	Running       bool        `json:"running"`
	SafeToStop    *bool       `json:"safe_to_stop"` // null on a node that cannot tell
	Reason        string      `json:"reason"`
	Leaders       int         `json:"leaders"`
	Replicas      int         `json:"replicas"`
	CriticalCount int         `json:"critical_count"`
	Critical      []queueName `json:"critical"`
	Transient     int         `json:"transient_queues"`
	Zone          string      `json:"zone"`
	// ZoneCriticalCount is how many queues would lose their majority with the node's whole zone.
	ZoneCriticalCount int `json:"zone_critical_count"`
}

func (r *nodeReplication) Key() (vhost, name string) { return "", r.Name }

func (h replicationHandlers) listNodes(c *call) error {
	answers, byID := h.stats.collect(c, nodestats.Question{}), map[cluster.NodeID]*nodeReplication{}
	list := each(answers, func(a nodestats.Answer) *nodeReplication {
		byID[a.Member.ID] = &nodeReplication{Name: a.Member.Name, Zone: a.Member.Zone, Running: a.Err == nil, Critical: []queueName{}}
		return byID[a.Member.ID]
	})
	for q := range c.view.Queues() {
		for _, id := range hosts(q) {
			switch r := byID[id]; {
			case r == nil:
			case len(q.Replicas) == 0:
				r.Transient++
			case r.Running && h.leaders.Of(q.ID) == id:
				r.Replicas, r.Leaders = r.Replicas+1, r.Leaders+1
			default:
				r.Replicas++
			}
		}
	}
	voters := each(h.members.Voters(), func(m cluster.Member) string { return m.Name })
	down := slices.DeleteFunc(answers.Missing(), func(name string) bool { return !slices.Contains(voters, name) })
	criticalByZone := map[string]int{}
	for id, r := range byID {
		if _, counted := criticalByZone[r.Zone]; !counted && r.Zone != "" {
			criticalByZone[r.Zone] = len(h.nodes.CriticalInZone(r.Zone))
		}
		r.ZoneCriticalCount = criticalByZone[r.Zone]
		if r.Running {
			critical := h.nodes.Critical(id)
			r.CriticalCount = len(critical)
			for _, q := range critical {
				if len(r.Critical) < maxCriticalNamed && c.may(contentsScope, q.Vhost) {
					r.Critical = append(r.Critical, queueName{q.Name, q.Vhost})
				}
			}
		}
		if c.stale || 2*len(down) >= len(voters) { // the nodes that seem down may be the majority
			r.Reason = "The node that was asked is out of touch with a majority of the cluster, and cannot tell."
			continue
		}
		safe, reason := r.safeToStop(len(answers), voters, down)
		r.SafeToStop, r.Reason = &safe, reason
	}
	return sendList(c, list)
}

func (r *nodeReplication) safeToStop(members int, voters, down []string) (safe bool, reason string) {
	switch decisive := slices.Contains(voters, r.Name) && len(down) >= (len(voters)-1)/2; {
	case !r.Running:
		return true, "It is down already."
	case members == 1:
		return false, "It is the only node: its durable queues keep their messages, but nothing is served until it is back."
	case decisive && len(down) > 0:
		return false, fmt.Sprintf("With %s down, stopping it would leave the cluster without a majority.", english.WordSeries(down, "and"))
	case decisive:
		return false, "Stopping it would leave the cluster without a majority: that takes three nodes."
	case r.CriticalCount > 0:
		return false, fmt.Sprintf("Stopping it would leave %s without a majority.", english.Plural(r.CriticalCount, "queue", ""))
	case r.Transient > 0:
		return true, fmt.Sprintf("Every durable queue keeps its majority. The messages of %s would go with it.",
			english.Plural(r.Transient, "exclusive or non-durable queue", ""))
	}
	return true, "Every queue keeps its majority."
}
