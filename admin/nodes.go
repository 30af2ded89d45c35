package admin

import (
	"math"
	"net"
	"runtime"
	"slices"
	"strconv"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/internal/compat"
	"github.com/warrenmq/warren/quorum"
)

// nodeHandlers list the members, and drain, revive and forget them.
type nodeHandlers struct {
	stats  clusterStats
	nodes  *quorum.Nodes
	alarms *alarm.Monitor
}

type node struct {
	Name         string `json:"name"`
	ID           string `json:"id"`
	Type         string `json:"type"`
	Running      bool   `json:"running"`
	BeingDrained bool   `json:"being_drained"`
	// HighestFeatureLevel comes from the metadata, so a node that is down has the one that it last reported.
	HighestFeatureLevel cluster.FeatureLevel `json:"highest_feature_level"`
	// Zone comes from there too. It is empty for a node that has none.
	Zone string `json:"zone"`
	// Error says why a node that is not running gave no answer.
	Error string `json:"error,omitempty"`

	// rabbitmqadmin needs those without omitempty even of a node that is down.
	Version        string   `json:"product_version,omitempty"`
	Uptime         uint32   `json:"uptime"` // milliseconds; it stops at 49 days, as that tool reads 32 bits
	UptimeSeconds  int64    `json:"uptime_seconds,omitempty"`
	PID            string   `json:"os_pid"`
	Processors     int      `json:"processors"`
	RunQueue       int      `json:"run_queue"`
	MaxGoroutines  int      `json:"proc_total"`
	MaxFiles       uint32   `json:"fd_total"`
	MemoryLimit    uint64   `json:"mem_limit"`
	MemoryAlarm    bool     `json:"mem_alarm"`
	DiskFreeLimit  uint64   `json:"disk_free_limit"`
	DiskAlarm      bool     `json:"disk_free_alarm"`
	RatesMode      string   `json:"rates_mode"`
	EnabledPlugins []string `json:"enabled_plugins"`
	// Partitions are the running nodes that this one does not hear.
	Partitions []string `json:"partitions"`

	// These name the queues that weigh most, while an alarm is on.
	MemoryAlarmQueues []alarm.Queue `json:"mem_alarm_queues,omitempty"`
	DiskAlarmQueues   []alarm.Queue `json:"disk_free_alarm_queues,omitempty"`

	*runningNode
	*churnRates
	Memory *memoryUse `json:"memory,omitempty"`

	status *nodestats.Status // nil unless it is running
}

// runningNode has the fields that only a node itself can tell.
type runningNode struct {
	RabbitMQVersion   string        `json:"rabbitmq_version"`
	ErlangVersion     string        `json:"erlang_version"`
	ErlangFullVersion string        `json:"erlang_full_version"`
	Applications      []application `json:"applications"`
	ExchangeTypes     []capability  `json:"exchange_types"`
	AuthMechanisms    []capability  `json:"auth_mechanisms"`
	Contexts          []webContext  `json:"contexts"`
	Links             []clusterLink `json:"cluster_links"`
	DataDir           string        `json:"db_dir"`
	LogFiles          []string      `json:"log_files"` // it logs to a stream
	MemoryStrategy    string        `json:"mem_calculation_strategy"`

	SecretFingerprint         string            `json:"cluster_secret_fingerprint,omitempty"`
	AcceptedSecretFingerprint string            `json:"accepted_cluster_secret_fingerprint,omitempty"`
	Certificates              []nodeCertificate `json:"certificates,omitempty"`

	MemoryUsed            uint64  `json:"mem_used"`
	MemoryUsedDetails     details `json:"mem_used_details"`
	DiskFree              uint64  `json:"disk_free"`
	DiskFreeDetails       details `json:"disk_free_details"`
	OpenFiles             uint64  `json:"fd_used,omitempty"`
	OpenFilesDetails      details `json:"fd_used_details"`
	Goroutines            uint64  `json:"proc_used"`
	GoroutinesDetails     details `json:"proc_used_details"`
	Collections           uint64  `json:"gc_num"`
	CollectionsDetails    details `json:"gc_num_details"`
	CollectedBytes        uint64  `json:"gc_bytes_reclaimed"`
	CollectedBytesDetails details `json:"gc_bytes_reclaimed_details"`
	ReadBytes             uint64  `json:"io_read_bytes"`
	ReadBytesDetails      details `json:"io_read_bytes_details"`
	WrittenBytes          uint64  `json:"io_write_bytes"`
	WrittenBytesDetails   details `json:"io_write_bytes_details"`
}

// A clusterLink stands for the several sockets that a node has to another, so it has no address of its own.
type clusterLink struct {
	Name string `json:"name"`
	Host string `json:"peer_addr"`
	Port int    `json:"peer_port"`
}

func newClusterLinks(links []nodestats.Link) []clusterLink {
	described := make([]clusterLink, len(links))
	for i, link := range links {
		host, port, _ := net.SplitHostPort(link.Address) // a node has been reached there, so it parses
		number, _ := strconv.Atoi(port)
		described[i] = clusterLink{link.Name, host, number}
	}
	return described
}

// An application is where tools that were written for RabbitMQ 3 look for the version.
type application struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Version     string `json:"version"`
}

func newRunningNode(s *nodestats.Status) *runningNode {
	certifies := slices.ContainsFunc(s.Listeners, func(l nodestats.Listener) bool { return l.Protocol == "amqp/ssl" })
	n, p := &runningNode{
		RabbitMQVersion: compat.RabbitMQVersion, ErlangVersion: runtime.Version(), ErlangFullVersion: runtime.Version(),
		Applications: []application{{"rabbit", "What Warren stands in for", compat.RabbitMQVersion}, {"warren", "Warren", s.Version}},
		AuthMechanisms: []capability{
			{"PLAIN", "A name and a password", true}, {"AMQPLAIN", "A name and a password, in a table", true},
			{"EXTERNAL", "A client's certificate, if its authority is trusted", certifies},
		},
		ExchangeTypes: exchangeTypes, Contexts: webContexts("", s.Listeners), DataDir: s.DataDir, LogFiles: []string{}, MemoryStrategy: memoryStrategy,
		Links: newClusterLinks(s.Links), SecretFingerprint: s.Secrets.Used, AcceptedSecretFingerprint: s.Secrets.Accepted,
		Certificates: each(s.Certificates, newNodeCertificate),
	}, &s.Process
	n.MemoryUsed, n.MemoryUsedDetails = split(p.MemoryUsed)
	n.DiskFree, n.DiskFreeDetails = split(p.DiskFree)
	n.OpenFiles, n.OpenFilesDetails = split(p.OpenFiles)
	n.Goroutines, n.GoroutinesDetails = split(p.Goroutines)
	n.Collections, n.CollectionsDetails = split(p.Collections)
	n.CollectedBytes, n.CollectedBytesDetails = split(p.CollectedBytes)
	n.ReadBytes, n.ReadBytesDetails = split(p.ReadBytes)
	n.WrittenBytes, n.WrittenBytesDetails = split(p.WrittenBytes)
	return n
}

func (n node) Key() (vhost, name string) { return "", n.Name }

func (h nodeHandlers) describe(c *call) (nodes []node) {
	answers, running := h.stats.collect(c, nodestats.Question{Status: true}), map[string]bool{}
	for member := range answers.Reports() {
		running[member.Name] = true
	}
	for _, a := range answers {
		n := node{
			Name: a.Member.Name, ID: a.Member.ID.String(), Type: "disc", Running: a.Err == nil, BeingDrained: h.nodes.Drained(a.Member.ID),
			HighestFeatureLevel: a.Member.Level, Zone: a.Member.Zone,
			PID: "0", MaxGoroutines: math.MaxInt32, RatesMode: "basic", EnabledPlugins: compat.Plugins, Partitions: []string{},
		}
		if a.Err != nil {
			n.Error = a.Err.Error()
		} else {
			n.describe(&a.Status, running)
			n.churnRates = newChurnRates(&a.Churn)
			n.MemoryAlarmQueues = h.alarms.Heaviest(alarm.Alarm{Node: n.Name, Resource: alarm.Memory})
			n.DiskAlarmQueues = h.alarms.Heaviest(alarm.Alarm{Node: n.Name, Resource: alarm.Disk})
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func (n *node) describe(s *nodestats.Status, running map[string]bool) {
	n.status, n.runningNode = s, newRunningNode(s)
	n.EnabledPlugins = compat.RunningPlugins(each(s.Listeners, func(l nodestats.Listener) string { return l.Protocol }))
	n.Version, n.PID, n.Processors, n.RunQueue = s.Version, strconv.Itoa(s.PID), s.Processors, int(s.Process.Runnable)
	n.Uptime, n.UptimeSeconds = uint32(min(s.Uptime.Milliseconds(), math.MaxUint32)), int64(s.Uptime.Seconds())
	n.MaxFiles = uint32(min(s.MaxFiles, math.MaxUint32))
	n.MemoryLimit, n.MemoryAlarm = s.Resources.MemoryLimit, s.Resources.Memory
	n.DiskFreeLimit, n.DiskAlarm = s.Resources.DiskFreeLimit, s.Resources.Disk
	for _, name := range s.Unreachable {
		if running[name] {
			n.Partitions = append(n.Partitions, name)
		}
	}
}

func (h nodeHandlers) list(c *call) error { return sendList(c, h.describe(c)) }

// find describes the node in the path.
func (h nodeHandlers) find(c *call) (node, error) {
	for _, n := range h.describe(c) {
		if n.Name == c.name() {
			return n, nil
		}
	}
	return node{}, notFound("no node '%s'", c.name())
}

// findRunning is find for what only the node itself can answer.
func (h nodeHandlers) findRunning(c *call) (node, error) {
	n, err := h.find(c)
	if err == nil && !n.Running {
		err = unavailable("node '%s' is not running: %s", n.Name, n.Error)
	}
	return n, err
}

func (h nodeHandlers) get(c *call) error {
	n, err := h.find(c)
	if err != nil {
		return err
	}
	if n.Running && c.flag("memory") {
		n.Memory = newMemoryUse(n.status.Process.Memory)
	}
	return send(c, n)
}

// check is the oldest of RabbitMQ's health checks, which asks only that a node answers.
func (h nodeHandlers) check(c *call) error {
	if c.param("name") == nil {
		return sendHealth(c, healthResult{})
	}
	n, err := h.find(c)
	if err != nil {
		return err
	}
	return sendHealth(c, healthResult{Reason: n.Error})
}

func (h nodeHandlers) drain(c *call) error     { return c.done(h.nodes.Drain(c.ctx, c.name())) }
func (h nodeHandlers) revive(c *call) error    { return c.done(h.nodes.Revive(c.ctx, c.name())) }
func (h nodeHandlers) forget(c *call) error    { return c.done(h.nodes.Forget(c.ctx, c.name())) }
func (h nodeHandlers) rebalance(c *call) error { return c.done(h.nodes.Rebalance(c.ctx)) }
