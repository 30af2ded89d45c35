package ctl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
)

var statusCommands = []command{
	{use: "status", short: "Show a node's version, memory, disk, alarms and ports", examples: []string{"", "-n mq2 --formatter json"}, run: status},
	{use: "cluster_status", short: "Show every node and its state", examples: []string{"", "--formatter json"}, run: clusterStatus},
	listing{defaultColumns: "protocol interface port", fields: map[string]string{"interface": "ip_address"}, fetch: func(c *call) ([]object, error) {
		_, node, err := c.describe()
		if err != nil {
			return nil, err
		}
		c.say("Asking node %s to report its protocol listeners ...", node.Name)
		overview, err := management.Get[struct{ Listeners []object }](c.ctx, c.api, path("overview"))
		return slices.DeleteFunc(overview.Listeners, func(l object) bool { return l.Text("node") != node.Name }), err
	}}.command("listeners", "List a node's ports"),
	listing{defaultColumns: "node resource", fetch: func(c *call) (found []object, err error) {
		c.say("Listing alarms ...")
		nodes, err := c.nodes()
		for _, a := range alarms(nodes...) {
			found = append(found, object{"node": management.JSON(a.Node), "resource": management.JSON(a.Resource)})
		}
		return found, err
	}}.command("alarms", "List the cluster's memory and disk alarms"),
	{
		use: "server_version", short: "Print the version of the node that answers",
		run: func(c *call) error {
			overview, err := c.overview()
			if err == nil {
				terminal.Line(c.out, overview.ProductVersion)
			}
			return err
		},
	},
	{
		use: "version", short: "Print the version of this program",
		run: func(c *call) error {
			_, err := fmt.Fprintln(c.out, broker.Version())
			return err
		},
	},
	listing{defaultColumns: "name state", more: "stability desc", fetch: everywhere("feature-flags", "feature flags")}.
		command("list_feature_flags", "List feature flags"),
	{
		use: "enable_feature_flag NAME", short: "Succeed: all that Warren has is always on", examples: []string{"all"},
		run: func(c *call) error {
			c.say("Warren has no feature flags to enable.")
			return c.check("/healthz")
		},
	},
}

type alarm struct {
	Node     string `json:"node"`
	Resource string `json:"resource"`
}

func alarms(nodes ...management.Node) []alarm {
	found := []alarm{}
	for _, node := range nodes {
		for _, resource := range node.Alarms() {
			found = append(found, alarm{node.Name, resource})
		}
	}
	return found
}

// describe returns the node that a command is about, which must be running, and an overview with its listeners alone.
func (c *call) describe() (management.Overview, management.Node, error) {
	overview, err := c.overview()
	if err != nil {
		return overview, management.Node{}, err
	}
	name := overview.Node
	if c.aboutAnother() {
		name = c.node
	}
	node, err := c.member(name)
	if err == nil && !node.Running {
		err = fmt.Errorf("node %s is not running", node.Name)
	}
	overview.Listeners = slices.DeleteFunc(overview.Listeners, func(l management.Listener) bool { return l.Node != node.Name })
	return overview, node, err
}

func status(c *call) error {
	overview, node, err := c.describe()
	if err != nil {
		return err
	}
	if c.formatter == "json" {
		return printValue(c, struct {
			Node           string                `json:"node"`
			ProductName    string                `json:"product_name"`
			ProductVersion string                `json:"product_version"`
			PID            json.RawMessage       `json:"pid"`
			Uptime         int64                 `json:"uptime"`
			Drained        bool                  `json:"is_under_maintenance"`
			MemoryUsed     uint64                `json:"mem_used"`
			MemoryLimit    uint64                `json:"vm_memory_high_watermark_limit"`
			DiskFree       uint64                `json:"disk_free"`
			DiskFreeLimit  uint64                `json:"disk_free_limit"`
			Alarms         []alarm               `json:"alarms"`
			Listeners      []management.Listener `json:"listeners"`
			Totals         map[string]int64      `json:"totals"`
			FeatureLevel   int64                 `json:"feature_level"`
			HighestLevel   int64                 `json:"highest_feature_level"`
		}{
			node.Name, overview.ProductName, overview.ProductVersion, node.PID, node.UptimeMillis / 1000, node.Drained,
			node.MemoryUsed, node.MemoryLimit, node.DiskFree, node.DiskFreeLimit, alarms(node), overview.Listeners, overview.ObjectTotals,
			overview.FeatureLevel, node.HighestFeatureLevel,
		})
	}
	c.say("Status of node %s ...", node.Name)
	totals := overview.ObjectTotals
	rows := [][]string{
		{"Node name:", node.Name},
		{"Cluster name:", overview.ClusterName},
		{"Version:", overview.ProductName + " " + overview.ProductVersion},
		{"Feature level:", fmt.Sprintf("%d in the cluster; this node knows up to %d", overview.FeatureLevel, node.HighestFeatureLevel)},
		{"State:", state(node)},
		{"OS PID:", cell(node.PID)},
		{"Uptime:", uptime(node)},
		{"Memory:", memory(node)},
		{"Free disk:", fmt.Sprintf("%s (alarm below %s)", humanize.IBytes(node.DiskFree), humanize.IBytes(node.DiskFreeLimit))},
		{"Alarms:", alarmText(node)},
		{"Cluster totals:", fmt.Sprintf("%d connections, %d channels, %d queues, %d consumers",
			totals["connections"], totals["channels"], totals["queues"], totals["consumers"])},
	}
	for _, l := range overview.Listeners {
		rows = append(rows, []string{"Listener:", net.JoinHostPort(l.Address, strconv.Itoa(l.Port)) + " " + l.Protocol})
	}
	return c.rows(rows)
}

func clusterStatus(c *call) error {
	overview, err := c.overview()
	if err != nil {
		return err
	}
	nodes, err := c.nodes()
	if err != nil {
		return err
	}
	if c.formatter == "json" {
		return printClusterJSON(c, overview, nodes)
	}
	c.say("Cluster status of node %s ...", overview.Node)
	c.say("Cluster name: %s", overview.ClusterName)
	c.say("Feature level: %d", overview.FeatureLevel)
	var rows []object
	for _, n := range nodes {
		row := object{"node": management.JSON(n.Name), "state": management.JSON(state(n)), "highest_feature_level": management.JSON(n.HighestFeatureLevel)}
		if n.Running {
			row["uptime"], row["memory"] = management.JSON(uptime(n)), management.JSON(memory(n))
			row["free_disk"], row["alarms"] = management.JSON(humanize.IBytes(n.DiskFree)), management.JSON(alarmText(n))
		}
		rows = append(rows, row)
	}
	if err := c.table([]string{"node", "state", "uptime", "memory", "free_disk", "alarms", "highest_feature_level"}, rows); err != nil {
		return err
	}
	if behind, newest := nodesBehind(nodes); len(behind) > 0 {
		c.say("An upgrade is unfinished. The cluster takes feature level %d once you upgrade %s.", newest, english.WordSeries(behind, "and"))
	}
	return nil
}

// nodesBehind names the nodes that do not know the newest feature level of any member.
func nodesBehind(nodes []management.Node) (behind []string, newest int64) {
	for _, n := range nodes {
		newest = max(newest, n.HighestFeatureLevel)
	}
	return names(nodes, func(n management.Node) bool { return n.HighestFeatureLevel < newest }), newest
}

// printClusterJSON has the fields that scripts read from rabbitmqctl's, and the feature levels.
func printClusterJSON(c *call, overview management.Overview, nodes []management.Node) error {
	maintenance, listeners := map[string]string{}, map[string][]management.Listener{}
	levels := map[string]int64{}
	for _, n := range nodes {
		levels[n.Name] = n.HighestFeatureLevel
		maintenance[n.Name] = "not under maintenance"
		if n.Drained {
			maintenance[n.Name] = "under maintenance"
		}
	}
	for _, l := range overview.Listeners {
		listeners[l.Node] = append(listeners[l.Node], l)
	}
	return printValue(c, struct {
		Name        string                           `json:"cluster_name"`
		Nodes       []string                         `json:"disk_nodes"`
		Running     []string                         `json:"running_nodes"`
		Maintenance map[string]string                `json:"maintenance_status"`
		Alarms      []alarm                          `json:"alarms"`
		Listeners   map[string][]management.Listener `json:"listeners"`
		Partitions  struct{}                         `json:"partitions"` // a minority never serves clients
		Level       int64                            `json:"feature_level"`
		NodeLevels  map[string]int64                 `json:"highest_feature_levels"`
	}{
		overview.ClusterName, names(nodes, isAny), names(nodes, isRunning), maintenance, alarms(nodes...), listeners, struct{}{},
		overview.FeatureLevel, levels,
	})
}

func state(n management.Node) string {
	switch {
	case !n.Running:
		return "down"
	case n.Drained:
		return "drained"
	}
	return "running"
}

func uptime(n management.Node) string {
	return (time.Duration(n.UptimeMillis) * time.Millisecond).Round(time.Second).String()
}

func memory(n management.Node) string {
	return humanize.IBytes(n.MemoryUsed) + " of " + humanize.IBytes(n.MemoryLimit)
}

func alarmText(n management.Node) string { return cmp.Or(strings.Join(n.Alarms(), ", "), "none") }
