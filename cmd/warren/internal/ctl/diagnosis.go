package ctl

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

var diagnosisCommands = []command{
	{
		use: "diagnose_queue QUEUE", short: "Say why a queue is stuck, how old its next message is, and what it has dropped",
		more:     "It also says which keys are held up, by what and by whom, and whether prepared messages wait for a decision.",
		examples: []string{"-p /orders orders.payment"},
		run: func(c *call) error {
			answer, err := management.Get[json.RawMessage](c.ctx, c.api, path("queues", c.vhost, c.args[0], "diagnosis"))
			if err == nil {
				_, err = present(c, answer, (*diagnosis).lines)
			}
			return ifMissing(err, exitData, noQueue, c.args[0], c.vhost)
		},
	},
	listing{
		defaultColumns: "name why", fields: map[string]string{"why": "diagnosis.summary"},
		fetch: func(c *call) ([]object, error) {
			queues, err := inVhost("queues/*?diagnose=true", "stuck queues")(c)
			return slices.DeleteFunc(queues, func(q object) bool { return !q.Is("diagnosis.stuck") }), err
		},
	}.command("list_stuck_queues", "List a vhost's queues that are stuck, and why", "-p /orders"),
	listing{
		defaultColumns: "last_seen count code user client_name reason differences", more: "kind vhost node connection first_seen",
		fields: map[string]string{"user": "client.user", "client_name": "client.client_name", "connection": "client.connection"},
		fetch:  fetchErrors,
	}.command("list_errors", "List what the cluster has lately refused its clients, in all vhosts unless one is named", "", "-p /orders client_name differences"),
	listAuditTrail(),
	listReplication(),
	listing{defaultColumns: "name running safe_to_stop leaders replicas reason", fetch: everywhere("replication/nodes", "nodes")}.
		command("replication_status", "List each node's share of the queues, and whether it can stop now"),
	{
		use: "check_if_safe_to_stop [NODE]", short: "Succeed if the cluster and every queue would keep their majority without a node",
		examples: []string{"", "mq2"}, run: checkSafeToStop,
	},
}

type diagnosis struct {
	Summary      string
	Findings     []struct{ Cause, Text string }
	OldestAge    *int64 `json:"oldest_message_age_ms"`
	Dropped      map[string]uint64
	DeadLettered map[string]uint64 `json:"dead_lettered"`
	Refused      uint64
}

// nextCommands says, for the cause of a finding, which command to run next.
var nextCommands = map[string]string{
	"no_majority":     "If those nodes are gone for good, revive_queue --even-if-down says what can be saved.",
	"majority_lost":   "revive_queue says what may be missing, and revives it.",
	"unreadable_copy": "If that cannot be mended, revive_queue --even-if-down says what can be saved.",
	"no_copy":         "revive_queue --allow-empty starts it empty. A backup can then be restored into it.",
	"held_keys":       "list_held_keys lists the keys, with the ids of the messages that hold them.",
	"prepared":        "list_prepared lists the undecided IDs, and commit_prepared or rollback_prepared decides one.",
}

func (d *diagnosis) lines() []string {
	lines := []string{d.Summary}
	for _, finding := range d.Findings[min(1, len(d.Findings)):] { // the first is the summary
		lines = append(lines, finding.Text)
	}
	if d.OldestAge != nil {
		lines = append(lines, fmt.Sprintf("The next message has waited for %v.", (time.Duration(*d.OldestAge)*time.Millisecond).Round(time.Second)))
	}
	count := func(what string, byReason map[string]uint64) {
		var parts []string
		for _, reason := range slices.Sorted(maps.Keys(byReason)) {
			parts = append(parts, fmt.Sprintf("%d %s", byReason[reason], reason))
		}
		if len(parts) > 0 {
			lines = append(lines, what+": "+strings.Join(parts, ", "))
		}
	}
	count("Dropped", d.Dropped)
	count("Dead-lettered", d.DeadLettered)
	if d.Refused > 0 {
		lines = append(lines, fmt.Sprintf("Refused while full: %d", d.Refused))
	}
	for _, finding := range d.Findings {
		if hint, ok := nextCommands[finding.Cause]; ok {
			lines = append(lines, hint)
		}
	}
	return lines
}

type setting struct{ Value, Type string }

func (s *setting) String() string {
	if s == nil {
		return "none"
	}
	return fmt.Sprintf("'%s' (%s)", s.Value, s.Type)
}

func fetchErrors(c *call) ([]object, error) {
	fetch := everywhere("errors", "recent errors")
	if c.given("vhost") {
		fetch = inVhost("errors", "recent errors")
	}
	list, err := fetch(c)
	for _, e := range list {
		e["first_seen"], e["last_seen"] = clock(e["first_at"]), clock(e["last_at"])
		var differences []struct {
			Name              string
			Received, Current *setting
		}
		if c.formatter == "json" || json.Unmarshal(e["differences"], &differences) != nil {
			continue
		}
		var parts []string
		for _, d := range differences {
			parts = append(parts, fmt.Sprintf("%s: received %v, current %v", d.Name, d.Received, d.Current))
		}
		e["differences"] = management.JSON(strings.Join(parts, "; "))
	}
	return list, err
}

func listReplication() command {
	cmd := listing{
		defaultColumns: "name state leader nodes spare max_lag", more: "type replicated stopped",
		fetch: func(c *call) ([]object, error) {
			queues, err := inVhost("replication/queues/*?degraded="+c.text("degraded"), "replication")(c)
			for _, q := range queues {
				var replicas []object
				_ = json.Unmarshal(q["replicas"], &replicas) // without them the column is empty
				var nodes []string
				for _, r := range replicas {
					nodes = append(nodes, r.Text("node")+map[bool]string{false: " (down)"}[r.Is("online")])
				}
				q["nodes"] = management.JSON(nodes)
			}
			return queues, err
		},
	}.command("list_replication", "List each queue's leader and copies, how many more may stop, and their lag", "-p /orders --degraded")
	cmd.flags = func(flags *pflag.FlagSet) {
		flags.Bool("degraded", false, "only those with no leader, or a copy that is down or far behind")
	}
	return cmd
}

func checkSafeToStop(c *call) error {
	if len(c.args) > 0 {
		c.node = c.args[0]
	}
	name, err := c.subject()
	if err != nil {
		return err
	}
	nodes, err := c.list(path("replication/nodes"))
	if err != nil {
		return err
	}
	i := slices.IndexFunc(nodes, func(n object) bool { return n.Text("name") == name })
	if i < 0 {
		return errors.New("the node has left the cluster")
	}
	if !nodes[i].Is("safe_to_stop") {
		return fmt.Errorf("node %s is not safe to stop. %s", name, nodes[i].Text("reason"))
	}
	c.say("Node %s is safe to stop. %s", name, nodes[i].Text("reason"))
	return nil
}
