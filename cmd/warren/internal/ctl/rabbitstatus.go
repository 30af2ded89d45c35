package ctl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
	"github.com/warrenmq/warren/internal/compat"
)

// This file and rabbitcluster.go have status and cluster_status as rabbitmqctl lays them out, without what only Erlang has.
// Their JSON is that of warren ctl too.

type listener struct {
	management.Listener
	Interface string `json:"interface"`
	Purpose   string `json:"purpose"`
}

func (l listener) String() string {
	return fmt.Sprintf("%s, port: %d, protocol: %s, purpose: %s", l.Interface, l.Port, l.Protocol, l.Purpose)
}

var purposes = map[string]string{
	"amqp": "AMQP 0-9-1 and AMQP 1.0", "amqp/ssl": "AMQP 0-9-1 and AMQP 1.0 over TLS", "http": "HTTP API", "https": "HTTP API over TLS (HTTPS)",
	"http/prometheus": "Prometheus exporter API over HTTP", "clustering": "inter-node communication",
	compat.MQTT: "MQTT", compat.MQTTTLS: "MQTT over TLS", compat.WebMQTT: "MQTT over WebSockets", compat.WebMQTTTLS: "MQTT over WebSockets and TLS (HTTPS)",
	compat.STOMP: "STOMP", compat.STOMPTLS: "STOMP over TLS", compat.WebSTOMP: "STOMP over WebSockets", compat.WebSTOMPTLS: "STOMP over WebSockets and TLS (HTTPS)",
}

func withPurposes(listeners []management.Listener) []listener {
	described := []listener{}
	for _, l := range listeners {
		address := l.Address
		if strings.Contains(address, ":") {
			address = "[" + address + "]"
		}
		described = append(described, listener{l, address, purposes[l.Protocol]})
	}
	return described
}

func (a alarm) String() string {
	if a.Resource == "disk" {
		return "Free disk space alarm on node " + a.Node
	}
	return "Memory alarm on node " + a.Node
}

func printRabbitAlarms(c *call, raised []alarm) error {
	if c.formatter == "json" {
		encoded, _ := json.Marshal(raised) // strings
		return c.printOK(object{"alarms": encoded})
	}
	c.say("Asking node %s to report any known resource alarms ...", c.nodeName())
	if len(raised) == 0 {
		return c.conclude("Node %s reported no alarms, local or clusterwide", c.nodeName())
	}
	for _, a := range raised {
		terminal.Line(c.out, a.String())
	}
	return nil
}

// A section is a title and its lines.
type section struct {
	title string
	lines []string
}

func (c *call) printSections(sections ...section) {
	for i, s := range sections {
		if i > 0 {
			terminal.Line(c.out, "")
		}
		if len(s.lines) == 0 {
			s.lines = []string{"(none)"}
		}
		for _, line := range append([]string{s.title, ""}, s.lines...) {
			terminal.Line(c.out, line)
		}
	}
}

func linesOf[T any](items []T, line func(T) string) (lines []string) {
	for _, item := range items {
		lines = append(lines, line(item))
	}
	return lines
}

var bytesPerUnit = map[string]float64{"bytes": 1, "mb": 1e6, "megabytes": 1e6, "gb": 1e9, "gigabytes": 1e9}

func inUnit(bytes uint64, unit string) string {
	return strconv.FormatFloat(math.Round(float64(bytes)/bytesPerUnit[unit]*1e4)/1e4, 'f', -1, 64) + " " + unit
}

type memoryPart struct {
	name       string
	Bytes      uint64  `json:"bytes"`
	Percentage float64 `json:"percentage"`
}

// memoryParts reads the API's account of a node's memory, and puts the largest part first.
func memoryParts(memory object) (parts []memoryPart) {
	total, _ := memory.Int("total.allocated")
	for _, name := range slices.Sorted(maps.Keys(memory)) {
		if bytes, isPart := memory.Int(name); isPart {
			parts = append(parts, memoryPart{name, uint64(bytes), math.Round(1e4*float64(bytes)/float64(max(1, total))) / 100})
		}
	}
	slices.SortStableFunc(parts, func(a, b memoryPart) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return parts
}

func memoryBreakdown(c *call) error {
	unit := strings.ToLower(c.text("unit"))
	if bytesPerUnit[unit] == 0 {
		return usageError(c.cmd, fmt.Errorf("--unit must be bytes, mb or gb, not %q", unit))
	}
	node, err := c.subject()
	if err != nil {
		return err
	}
	c.say("Reporting memory breakdown on node %s...", node)
	answer, err := c.get(path("nodes", node, "memory"))
	if err != nil {
		return err
	}
	byName := map[string]memoryPart{}
	for _, part := range memoryParts(answer.Object("memory")) {
		byName[part.name] = part
		if c.formatter != "json" {
			terminal.Line(c.out, fmt.Sprintf("%s: %s (%v%%)", part.name, inUnit(part.Bytes, unit), part.Percentage))
		}
	}
	if c.formatter == "json" {
		return printValue(c, byName)
	}
	return nil
}

type nodeStatus struct {
	Node            string           `json:"node"`
	ProductName     string           `json:"product_name"`
	ProductVersion  string           `json:"product_version"`
	RabbitMQVersion string           `json:"rabbitmq_version"`
	ErlangVersion   string           `json:"erlang_version"`
	PID             json.Number      `json:"pid"`
	Uptime          int64            `json:"uptime"`
	Drained         bool             `json:"is_under_maintenance"`
	RunQueue        int64            `json:"run_queue"`
	Processes       map[string]int64 `json:"processes"`
	Plugins         json.RawMessage  `json:"active_plugins"`
	DataDir         string           `json:"data_directory"`
	LogFiles        json.RawMessage  `json:"log_files"`
	Memory          object           `json:"memory"`
	MemoryUsed      uint64           `json:"mem_used"`
	MemoryStrategy  string           `json:"vm_memory_calculation_strategy"`
	MemoryLimit     uint64           `json:"vm_memory_high_watermark_limit"`
	Files           map[string]int64 `json:"file_descriptors"`
	DiskFree        uint64           `json:"disk_free"`
	DiskFreeLimit   uint64           `json:"disk_free_limit"`
	Alarms          []alarm          `json:"alarms"`
	Listeners       []listener       `json:"listeners"`
	Totals          map[string]int64 `json:"totals"`
	FeatureLevel    int64            `json:"feature_level"`
	HighestLevel    int64            `json:"highest_feature_level"`
}

func (c *call) nodeStatus(overview management.Overview, node management.Node) (*nodeStatus, error) {
	more, err := c.get(path("nodes", node.Name) + "?memory=true")
	if err != nil {
		return nil, err
	}
	vhosts, err := c.list(path("vhosts") + "?columns=name")
	if err != nil {
		return nil, err
	}
	number := func(name string) int64 {
		n, _ := more.Int(name)
		return n
	}
	totals := map[string]int64{
		"connection_count": number("connection_created") - number("connection_closed"), // this node's, as in RabbitMQ
		"queue_count":      overview.ObjectTotals["queues"], "virtual_host_count": int64(len(vhosts)),
	}
	maps.Copy(totals, overview.ObjectTotals)
	return &nodeStatus{
		Node: node.Name, ProductName: overview.ProductName, ProductVersion: cmp.Or(more.Text("product_version"), overview.ProductVersion),
		RabbitMQVersion: more.Text("rabbitmq_version"), ErlangVersion: more.Text("erlang_version"),
		PID: json.Number(cell(node.PID)), Uptime: max(number("uptime_seconds"), node.UptimeMillis/1000), Drained: node.Drained,
		RunQueue: number("run_queue"), Processes: map[string]int64{"used": number("proc_used"), "limit": number("proc_total")},
		Plugins: more["enabled_plugins"], DataDir: more.Text("db_dir"), LogFiles: more["log_files"],
		Memory: more.Object("memory"), MemoryUsed: node.MemoryUsed, MemoryStrategy: more.Text("mem_calculation_strategy"), MemoryLimit: node.MemoryLimit,
		Files: map[string]int64{"total_used": number("fd_used"), "total_limit": number("fd_total")}, DiskFree: node.DiskFree, DiskFreeLimit: node.DiskFreeLimit,
		Alarms: alarms(node), Listeners: withPurposes(overview.Listeners), Totals: totals,
		FeatureLevel: overview.FeatureLevel, HighestLevel: node.HighestFeatureLevel,
	}, nil
}

func printNodeStatus(c *call, overview management.Overview, node management.Node) error {
	s, err := c.nodeStatus(overview, node)
	if err != nil {
		return err
	}
	if c.formatter == "json" {
		return printValue(c, s)
	}
	c.say("Status of node %s ...", s.Node)
	c.printSections(
		section{"Runtime", []string{
			"OS PID: " + s.PID.String(),
			fmt.Sprint("Uptime (seconds): ", s.Uptime),
			fmt.Sprint("Is under maintenance?: ", s.Drained),
			"Product name: " + s.ProductName,
			"Product version: " + s.ProductVersion,
			"RabbitMQ version: " + s.RabbitMQVersion,
			"Node name: " + s.Node,
			fmt.Sprintf("Feature level: %d in the cluster; this node knows up to %d", s.FeatureLevel, s.HighestLevel),
			fmt.Sprint("Scheduler run queue: ", s.RunQueue),
		}},
		section{"Plugins", append([]string{"Enabled plugins:", ""}, linesOf(runningPlugins(overview.Listeners), func(name string) string { return " * " + name })...)},
		section{"Data directory", []string{"Node data directory: " + s.DataDir}},
		section{"Alarms", append(linesOf(s.Alarms, alarm.String), c.heaviestQueues(node)...)},
		section{"Memory", append([]string{
			"Total memory used: " + inUnit(s.MemoryUsed, "gb"),
			"Calculation strategy: " + s.MemoryStrategy,
			"Memory high watermark setting: " + inUnit(s.MemoryLimit, "gb") + ", computed to: " + inUnit(s.MemoryLimit, "gb"),
			"",
		}, linesOf(memoryParts(s.Memory), func(p memoryPart) string {
			return fmt.Sprintf("%s: %s (%v %%)", p.name, inUnit(p.Bytes, "gb"), p.Percentage)
		})...)},
		section{"File Descriptors", []string{fmt.Sprintf("Total: %d, limit: %d", s.Files["total_used"], s.Files["total_limit"])}},
		section{"Free Disk Space", []string{
			"Low free disk space watermark: " + inUnit(s.DiskFreeLimit, "gb"),
			"Free disk space: " + inUnit(s.DiskFree, "gb"),
		}},
		section{"Totals", []string{
			fmt.Sprint("Connection count: ", s.Totals["connection_count"]),
			fmt.Sprint("Queue count: ", s.Totals["queue_count"]),
			fmt.Sprint("Virtual host count: ", s.Totals["virtual_host_count"]),
		}},
		section{"Listeners", linesOf(s.Listeners, func(l listener) string { return "Interface: " + l.String() })},
	)
	return nil
}
