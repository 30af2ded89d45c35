package ctl

import (
	"slices"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

// The columns of a queue's replicas, in Warren's words and in RabbitMQ's.
var (
	replicaColumns = []string{"node", "leader", "online", "lag", "term", "last_index", "commit_index", "applied_index", "snapshot_index"}
	raftColumns    = []string{"Node Name", "Raft State", "Last Log Index", "Last Applied", "Commit Index", "Snapshot Index", "Term"}
)

func replicaStatus(name, kind string) command {
	return command{
		use: name + " QUEUE", short: "Show a " + kind + "'s replicas, and how far each has come in the log", examples: []string{"-p /orders orders.payment"},
		run: func(c *call) error {
			c.say("Status of %s '%s' in vhost '%s' ...", kind, c.args[0], c.vhost)
			replicas, err := c.list(path("queues", c.vhost, c.args[0], "replicas"))
			if err != nil {
				return ifMissing(err, exitData, noQueue, c.args[0], c.vhost)
			}
			if !c.linked {
				return c.table(replicaColumns, replicas)
			}
			for _, r := range replicas {
				addRaftColumns(r)
			}
			if c.formatter == "json" {
				return c.table(slices.Concat(replicaColumns, raftColumns), replicas)
			}
			return c.table(raftColumns, replicas)
		},
	}
}

func addRaftColumns(r object) {
	r["Node Name"], r["Raft State"], r["Term"] = r["node"], management.JSON(raftState(r)), r["term"]
	r["Last Log Index"], r["Last Applied"], r["Commit Index"] = r["last_index"], r["applied_index"], r["commit_index"]
	r["Snapshot Index"] = r["snapshot_index"]
	if index, known := r.Int("snapshot_index"); known && index == 0 {
		r["Snapshot Index"] = management.JSON(-1)
	}
}

func raftState(replica object) string {
	_, led := replica.Int("lag")
	switch {
	case !replica.Is("online"):
		return "noproc"
	case replica.Is("leader"):
		return "leader"
	case led:
		return "follower"
	}
	return "unknown"
}
