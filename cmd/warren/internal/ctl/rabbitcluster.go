package ctl

import (
	"fmt"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/internal/compat"
)

type versions struct {
	Name     string `json:"rabbitmq_name"`
	RabbitMQ string `json:"rabbitmq_version"`
	Erlang   string `json:"erlang_version"`
	Product  string `json:"product_version"`
}

type flagState struct {
	Name  string `json:"name"`
	State string `json:"state"`
}

type wholeStatus struct {
	Name        string                `json:"cluster_name"`
	Nodes       []string              `json:"disk_nodes"`
	InMemory    []string              `json:"ram_nodes"`
	Running     []string              `json:"running_nodes"`
	Versions    map[string]versions   `json:"versions"`
	Cores       map[string]int64      `json:"cpu_cores"`
	Maintenance map[string]string     `json:"maintenance_status"`
	Alarms      []alarm               `json:"alarms"`
	Listeners   map[string][]listener `json:"listeners"`
	Partitions  struct{}              `json:"partitions"` // a minority never serves clients
	Flags       []flagState           `json:"feature_flags"`
	Level       int64                 `json:"feature_level"`
	NodeLevels  map[string]int64      `json:"highest_feature_levels"`
	Zones       map[string]string     `json:"zones,omitempty"`
}

func (c *call) wholeStatus(overview management.Overview, nodes []management.Node) (*wholeStatus, error) {
	more, err := c.list(path("nodes") + "?columns=name,running,processors,rabbitmq_version,erlang_version,product_version")
	if err != nil {
		return nil, err
	}
	s := &wholeStatus{
		Name: overview.ClusterName, Nodes: names(nodes, isAny), InMemory: []string{}, Running: names(nodes, isRunning), Alarms: alarms(nodes...),
		Versions: map[string]versions{}, Cores: map[string]int64{}, Maintenance: map[string]string{}, Listeners: map[string][]listener{},
		Level: overview.FeatureLevel, NodeLevels: map[string]int64{}, Zones: map[string]string{},
	}
	for _, n := range nodes {
		s.NodeLevels[n.Name], s.Maintenance[n.Name] = n.HighestFeatureLevel, "not under maintenance"
		if n.Zone != "" {
			s.Zones[n.Name] = n.Zone
		}
		if n.Drained {
			s.Maintenance[n.Name] = "under maintenance"
		}
	}
	for _, n := range more {
		if name := n.Text("name"); n.Is("running") {
			s.Versions[name] = versions{overview.ProductName, n.Text("rabbitmq_version"), n.Text("erlang_version"), n.Text("product_version")}
			s.Cores[name], _ = n.Int("processors")
		}
	}
	for _, l := range withPurposes(overview.Listeners) {
		s.Listeners[l.Node] = append(s.Listeners[l.Node], l)
	}
	for _, flag := range compat.FeatureFlags {
		s.Flags = append(s.Flags, flagState{flag.Name, "enabled"})
	}
	return s, nil
}

func printClusterStatus(c *call, overview management.Overview, nodes []management.Node) error {
	s, err := c.wholeStatus(overview, nodes)
	if err != nil {
		return err
	}
	if c.formatter == "json" {
		return printValue(c, s)
	}
	var cores int64
	for _, n := range s.Cores {
		cores += n
	}
	c.say("Cluster status of node %s ...", overview.Node)
	c.printSections(
		section{"Basics", []string{
			"Cluster name: " + s.Name, fmt.Sprint("Total CPU cores available cluster-wide: ", cores), fmt.Sprint("Feature level: ", s.Level),
		}},
		section{"Disk Nodes", s.Nodes},
		section{"Running Nodes", s.Running},
		section{"Versions", linesOf(s.Running, func(node string) string {
			v := s.Versions[node]
			return fmt.Sprintf("%s: RabbitMQ %s on %s %s", node, v.RabbitMQ, v.Name, v.Product)
		})},
		section{"CPU Cores", linesOf(s.Running, func(node string) string { return fmt.Sprintf("Node: %s, available CPU cores: %d", node, s.Cores[node]) })},
		section{"Maintenance status", linesOf(s.Nodes, func(node string) string { return "Node: " + node + ", status: " + s.Maintenance[node] })},
		section{"Alarms", append(linesOf(s.Alarms, alarm.String), c.heaviestQueues(nodes...)...)},
		section{"Network Partitions", nil},
		section{"Listeners", linesOf(withPurposes(overview.Listeners), func(l listener) string { return "Node: " + l.Node + ", interface: " + l.String() })},
		section{"Feature flags", linesOf(s.Flags, func(f flagState) string { return "Flag: " + f.Name + ", state: " + f.State })},
	)
	sayWhoIsBehind(c, nodes)
	return nil
}
