package admin

import (
	"math"
	"strconv"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum"
)

// nodeHandlers list the members, and drain, revive and forget them.
type nodeHandlers struct {
	stats clusterStats
	nodes *quorum.Nodes
}

type node struct {
	Name         string `json:"name"`
	ID           string `json:"id"`
	Type         string `json:"type"`
	Running      bool   `json:"running"`
	BeingDrained bool   `json:"being_drained"`
	// HighestFeatureLevel comes from the metadata, so a node that is down has the one that it last reported.
	HighestFeatureLevel cluster.FeatureLevel `json:"highest_feature_level"`
	// Error says why a node that is not running gave no answer.
	Error string `json:"error,omitempty"`

	// rabbitmqadmin needs those without omitempty even of a node that is down.
	Version        string   `json:"product_version,omitempty"`
	Uptime         uint32   `json:"uptime"` // milliseconds; it stops at 49 days, as that tool reads 32 bits
	UptimeSeconds  int64    `json:"uptime_seconds,omitempty"`
	PID            string   `json:"os_pid"`
	Processors     int      `json:"processors"`
	RunQueue       int      `json:"run_queue"`
	Goroutines     int      `json:"proc_used,omitempty"`
	MaxGoroutines  int      `json:"proc_total"`
	OpenFiles      uint64   `json:"fd_used,omitempty"`
	MaxFiles       uint32   `json:"fd_total"`
	MemoryUsed     uint64   `json:"mem_used,omitempty"`
	MemoryLimit    uint64   `json:"mem_limit"`
	MemoryAlarm    bool     `json:"mem_alarm"`
	DiskFree       *uint64  `json:"disk_free,omitempty"`
	DiskFreeLimit  uint64   `json:"disk_free_limit"`
	DiskAlarm      bool     `json:"disk_free_alarm"`
	RatesMode      string   `json:"rates_mode"`
	EnabledPlugins []string `json:"enabled_plugins"`
	// Partitions are the running nodes that this one does not hear.
	Partitions []string `json:"partitions"`
}

func (n node) Key() (vhost, name string) { return "", n.Name }

// builtIn names the plugins of RabbitMQ whose work Warren does.
var builtIn = []string{"rabbitmq_consistent_hash_exchange", "rabbitmq_delayed_message_exchange", "rabbitmq_management", "rabbitmq_prometheus"}

func (h nodeHandlers) describe(c *call) (nodes []node) {
	answers, running := h.stats.collect(c, nodestats.Question{Status: true}), map[string]bool{}
	for member := range answers.Reports() {
		running[member.Name] = true
	}
	for _, a := range answers {
		n := node{
			Name: a.Member.Name, ID: a.Member.ID.String(), Type: "disc", Running: a.Err == nil, BeingDrained: h.nodes.Drained(a.Member.ID),
			HighestFeatureLevel: a.Member.Level, PID: "0", MaxGoroutines: math.MaxInt32, RatesMode: "basic", EnabledPlugins: builtIn, Partitions: []string{},
		}
		if a.Err != nil {
			n.Error = a.Err.Error()
		} else {
			n.describe(&a.Status, running)
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func (n *node) describe(s *nodestats.Status, running map[string]bool) {
	n.Version, n.PID, n.Processors, n.Goroutines = s.Version, strconv.Itoa(s.PID), s.Processors, s.Goroutines
	n.Uptime, n.UptimeSeconds = uint32(min(s.Uptime.Milliseconds(), math.MaxUint32)), int64(s.Uptime.Seconds())
	n.OpenFiles, n.MaxFiles = s.OpenFiles, uint32(min(s.MaxFiles, math.MaxUint32))
	n.MemoryUsed, n.MemoryLimit, n.MemoryAlarm = s.Resources.MemoryUsed, s.Resources.MemoryLimit, s.Resources.Memory
	n.DiskFree, n.DiskFreeLimit, n.DiskAlarm = &s.Resources.DiskFree, s.Resources.DiskFreeLimit, s.Resources.Disk
	for _, name := range s.Unreachable {
		if running[name] {
			n.Partitions = append(n.Partitions, name)
		}
	}
}

func (h nodeHandlers) list(c *call) error { return sendList(c, h.describe(c)) }

func (h nodeHandlers) get(c *call) error {
	for _, n := range h.describe(c) {
		if n.Name == c.name() {
			return send(c, n)
		}
	}
	return notFound("no node '%s'", c.name())
}

func (h nodeHandlers) drain(c *call) error     { return c.done(h.nodes.Drain(c.ctx, c.name())) }
func (h nodeHandlers) revive(c *call) error    { return c.done(h.nodes.Revive(c.ctx, c.name())) }
func (h nodeHandlers) forget(c *call) error    { return c.done(h.nodes.Forget(c.ctx, c.name())) }
func (h nodeHandlers) rebalance(c *call) error { return c.done(h.nodes.Rebalance(c.ctx)) }
