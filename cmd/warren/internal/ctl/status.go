package ctl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/broker"
	resource "github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
	"github.com/warrenmq/warren/internal/compat"
)

var statusCommands = []command{
	{use: "status", short: "Show a node's version, memory, disk, alarms and ports", examples: []string{"", "-n mq2 --formatter json"}, run: status},
	{use: "cluster_status", short: "Show every node and its state", examples: []string{"", "--formatter json"}, run: clusterStatus},
	{use: "listeners", short: "List a node's ports", run: listListeners},
	{use: "alarms", short: "List the cluster's memory and disk alarms", run: listAlarms},
	{
		use: "memory_breakdown", short: "Show what a node's memory is used for", examples: []string{"", "--unit mb"}, run: memoryBreakdown,
		flags: func(flags *pflag.FlagSet) { flags.String("unit", "gb", "bytes, mb or gb") },
	},
	{
		use: "server_version", short: "Print the version of the node that answers; as rabbitmqctl, that which it stands in for",
		run: func(c *call) error {
			overview, err := c.get(path("overview"))
			version := overview.Text("product_version")
			if err != nil {
				return err
			}
			if c.linked {
				c.say("Asking node %s for its RabbitMQ version...", overview.Text("node"))
				version = overview.Text("rabbitmq_version")
			}
			if c.linked && c.formatter == "json" {
				return c.printOK(object{"value": management.JSON(version)})
			}
			terminal.Line(c.out, version)
			return nil
		},
	},
	{
		use: "version", short: "Print the version of this program; as rabbitmqctl, that which it stands in for",
		run: func(c *call) error {
			version := broker.Version()
			if c.linked {
				version = compat.RabbitMQVersion
			}
			if c.linked && c.formatter == "json" {
				return c.printOK(object{"value": management.JSON(object{"version": management.JSON(version)})})
			}
			terminal.Line(c.out, version)
			return nil
		},
	},
}

func listListeners(c *call) error {
	overview, node, err := c.describe()
	if err != nil {
		return err
	}
	c.say("Asking node %s to report its protocol listeners ...", node.Name)
	listeners := withPurposes(overview.Listeners)
	if c.linked && c.formatter == "json" {
		return printValue(c, struct {
			Result    string     `json:"result"`
			Node      string     `json:"node"`
			Listeners []listener `json:"listeners"`
		}{"ok", node.Name, listeners})
	}
	var rows []object
	for _, l := range listeners {
		if c.linked {
			terminal.Line(c.out, "Interface: "+l.String())
		} else {
			rows = append(rows, object{"protocol": management.JSON(l.Protocol), "interface": management.JSON(l.Address), "port": management.JSON(l.Port)})
		}
	}
	return c.table([]string{"protocol", "interface", "port"}, rows)
}

func listAlarms(c *call) error {
	nodes, err := c.nodes()
	if err != nil {
		return err
	}
	raised := alarms(nodes...)
	if c.linked {
		return printRabbitAlarms(c, raised)
	}
	c.say("Listing alarms ...")
	var rows []object
	for _, a := range raised {
		rows = append(rows, object{"node": management.JSON(a.Node), "resource": management.JSON(a.Resource)})
	}
	return c.table([]string{"node", "resource"}, rows)
}

type alarm struct {
	Node     string `json:"node"`
	Resource string `json:"resource"`
	Type     string `json:"type"`
}

func alarms(nodes ...management.Node) []alarm {
	found := []alarm{}
	for _, node := range nodes {
		for _, resource := range node.Alarms() {
			found = append(found, alarm{node.Name, resource, "resource_limit"})
		}
	}
	return found
}

// heaviest describes a list of the API's, of the queues that weigh most on a node with an alarm.
func heaviest(list json.RawMessage) string {
	var queues []resource.Queue
	if json.Unmarshal(list, &queues) != nil || len(queues) == 0 {
		return ""
	}
	return resource.Describe(queues)
}

// heaviestQueues has a line for each alarm of the nodes that names queues.
func (c *call) heaviestQueues(nodes ...management.Node) (lines []string) {
	for _, n := range nodes {
		if len(n.Alarms()) == 0 {
			continue
		}
		node, _ := c.get(path("nodes", n.Name)) // the alarm is shown even without them
		if queues := heaviest(node["mem_alarm_queues"]); queues != "" {
			lines = append(lines, "Heaviest in memory on "+n.Name+": "+queues)
		}
		if queues := heaviest(node["disk_free_alarm_queues"]); queues != "" {
			lines = append(lines, "Heaviest on disk on "+n.Name+": "+queues)
		}
	}
	return lines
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
	if c.formatter == "json" || c.linked {
		return printNodeStatus(c, overview, node)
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
	for _, line := range c.heaviestQueues(node) {
		rows = append(rows, []string{"", line})
	}
	for _, l := range overview.Listeners {
		rows = append(rows, []string{"Listener:", net.JoinHostPort(l.Address, strconv.Itoa(l.Port)) + " " + l.Protocol})
	}
	for _, certificate := range node.Certificates {
		rows = append(rows, []string{"Certificate:", describeCertificate(certificate)})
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
	if c.formatter == "json" || c.linked {
		return printClusterStatus(c, overview, nodes)
	}
	c.say("Cluster status of node %s ...", overview.Node)
	c.say("Cluster name: %s", overview.ClusterName)
	c.say("Feature level: %d", overview.FeatureLevel)
	var rows []object
	for _, n := range nodes {
		row := object{"node": management.JSON(n.Name), "state": management.JSON(state(n)), "highest_feature_level": management.JSON(n.HighestFeatureLevel)}
		row["zone"] = management.JSON(n.Zone)
		if n.Running {
			row["uptime"], row["memory"] = management.JSON(uptime(n)), management.JSON(memory(n))
			row["free_disk"], row["alarms"] = management.JSON(humanize.IBytes(n.DiskFree)), management.JSON(alarmText(n))
		}
		rows = append(rows, row)
	}
	columns := []string{"node", "state", "uptime", "memory", "free_disk", "alarms", "highest_feature_level"}
	zoned := slices.ContainsFunc(nodes, func(n management.Node) bool { return n.Zone != "" })
	if zoned {
		columns = append(columns, "zone")
	}
	if err := c.table(columns, rows); err != nil {
		return err
	}
	for _, line := range c.heaviestQueues(nodes...) {
		c.say("%s", line)
	}
	sayWhatToRenew(c, nodes)
	sayWhoIsBehind(c, nodes)
	if zoned {
		return sayCriticalZones(c)
	}
	return nil
}

func sayCriticalZones(c *call) error {
	nodes, err := c.list(path("replication/nodes"))
	if err != nil {
		return err
	}
	critical := map[string]int64{}
	for _, n := range nodes {
		if count, _ := n.Int("zone_critical_count"); count > 0 {
			critical[n.Text("zone")] = count
		}
	}
	for _, zone := range slices.Sorted(maps.Keys(critical)) {
		c.say("Without zone %s, %s would have no majority.", zone, english.Plural(int(critical[zone]), "queue", ""))
	}
	return nil
}

func sayWhoIsBehind(c *call, nodes []management.Node) {
	if behind, newest := nodesBehind(nodes); len(behind) > 0 {
		c.say("An upgrade is unfinished. The cluster takes feature level %d once you upgrade %s.", newest, english.WordSeries(behind, "and"))
	}
}

// nodesBehind names the nodes that do not know the newest feature level of any member.
func nodesBehind(nodes []management.Node) (behind []string, newest int64) {
	for _, n := range nodes {
		newest = max(newest, n.HighestFeatureLevel)
	}
	return names(nodes, func(n management.Node) bool { return n.HighestFeatureLevel < newest }), newest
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
