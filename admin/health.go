package admin

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/admin/internal/listing"
	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/internal/certificate"
	"github.com/warrenmq/warren/internal/compat"
	"github.com/warrenmq/warren/internal/pattern"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

// healthHandlers are RabbitMQ's health checks.
type healthHandlers struct {
	stats        clusterStats
	router       *router.Router
	node         *cluster.Node
	nodes        *quorum.Nodes
	alarms       *alarm.Monitor
	clients      *session.Service
	ready        func() error
	listeners    []Listener
	certificates func() []certificate.Validity
}

// A healthResult is the result of a health check. It has failed if it has a reason.
type healthResult struct {
	Status string `json:"status"`
	Reason string `json:"reason,omitempty"`

	Alarms      []raisedAlarm  `json:"alarms,omitzero"`
	Queues      []queueAtRisk  `json:"queues,omitzero"`
	Expired     []expiringCert `json:"expired,omitzero"`
	Port        uint16         `json:"port,omitzero"`
	MissingPort uint16         `json:"missing,omitzero"`
	Ports       []uint16       `json:"ports,omitzero"`
}

type raisedAlarm struct {
	Node     string        `json:"node"`
	Resource string        `json:"resource"`
	Heaviest []alarm.Queue `json:"heaviest_queues,omitempty"`
}

type queueAtRisk struct {
	Name         string           `json:"name"`
	ReadableName string           `json:"readable_name"`
	Vhost        string           `json:"virtual_host"`
	Type         router.QueueType `json:"type"`
}

type expiringCert struct {
	Subject   string          `json:"subject"`
	ExpiresOn time.Time       `json:"certfile_expires_on"`
	Use       certificate.Use `json:"use"`
}

// setStatus sets Status from Reason, and returns the HTTP status that goes with it.
func (v *healthResult) setStatus() int {
	if v.Reason == "" {
		v.Status = "ok"
		return http.StatusOK
	}
	v.Status = "failed"
	return http.StatusServiceUnavailable
}

func sendHealth(c *call, v healthResult) error { return sendAs(c, v.setStatus(), &v) }

func sendHealthOf(c *call, err error) error {
	if err != nil {
		return sendHealth(c, healthResult{Reason: err.Error()})
	}
	return sendHealth(c, healthResult{})
}

func (h healthHandlers) checkAlarmsOf(c *call, selected func(node string) bool) error {
	var v healthResult
	for _, a := range h.alarms.Raised() {
		if selected(a.Node) {
			visible := slices.DeleteFunc(slices.Clone(h.alarms.Heaviest(a)), func(q alarm.Queue) bool { return !c.may(monitoringScope, q.Vhost) })
			v.Reason, v.Alarms = "resource alarm(s) in effect", append(v.Alarms, raisedAlarm{a.Node, a.Resource, visible})
		}
	}
	return sendHealth(c, v)
}

func (h healthHandlers) checkAlarms(c *call) error {
	return h.checkAlarmsOf(c, func(string) bool { return true })
}

func (h healthHandlers) checkLocalAlarms(c *call) error {
	return h.checkAlarmsOf(c, func(node string) bool { return node == h.node.Name() })
}

// checkLease serves every check of the metadata store or of the vhosts: a node with a lease has them all.
func (h healthHandlers) checkLease(c *call) error {
	if c.stale {
		return sendHealth(c, healthResult{Reason: "this node is out of touch with a majority of the cluster"})
	}
	return sendHealth(c, healthResult{})
}

func (h healthHandlers) inService() error { return cmp.Or(h.ready(), h.clients.Refusal()) }

func (h healthHandlers) belowConnectionLimit() error {
	if h.clients.Full() {
		return unavailable("node connection limit is reached")
	}
	return nil
}

func (h healthHandlers) checkInService(c *call) error { return sendHealthOf(c, h.inService()) }
func (h healthHandlers) checkConnectionLimit(c *call) error {
	return sendHealthOf(c, h.belowConnectionLimit())
}
func (h healthHandlers) checkReadyToServe(c *call) error {
	return sendHealthOf(c, cmp.Or(h.inService(), h.belowConnectionLimit()))
}

const noListener = "No active listener"

func (h healthHandlers) checkPort(c *call) error {
	number, err := strconv.ParseUint(c.name(), 10, 16)
	if err != nil || number == 0 {
		return badRequest("%.40q is not a port", c.name())
	}
	var ports []uint16
	for _, l := range h.listeners {
		ports = append(ports, l.Address.Port())
	}
	if port := uint16(number); !slices.Contains(ports, port) {
		return sendHealth(c, healthResult{Reason: noListener, MissingPort: port, Ports: ports})
	}
	return sendHealth(c, healthResult{Port: uint16(number)})
}

// protocolAliases are the other names that RabbitMQ's check takes.
var protocolAliases = map[string]string{
	"amqp091": "amqp", "amqp0-9-1": "amqp", "amqps": "amqp/ssl", "amqp091/ssl": "amqp/ssl", "amqp+tls": "amqp/ssl",
	"management": "http", "http_api": "http", "prometheus": "http/prometheus", "cli": "clustering", "distribution": "clustering",
	"amqp10": "amqp", "amqp1.0": "amqp", "amqp10/ssl": "amqp/ssl", "amqp1.0/ssl": "amqp/ssl",
	"mqtt3.1": compat.MQTT, "mqtt3.1.1": compat.MQTT, "mqtt5": compat.MQTT, "mqtts": compat.MQTTTLS, "mqtt+tls": compat.MQTTTLS, "mqtt+ssl": compat.MQTTTLS,
	"stomp1.0": compat.STOMP, "stomp1.1": compat.STOMP, "stomp1.2": compat.STOMP, "stomps": compat.STOMPTLS, "stomp+tls": compat.STOMPTLS, "stomp+ssl": compat.STOMPTLS,
	"web-mqtt": compat.WebMQTT, "web_mqtt": compat.WebMQTT, "webmqtt": compat.WebMQTT, "web-mqtt/ssl": compat.WebMQTTTLS, "web-mqtt+tls": compat.WebMQTTTLS,
	"web-stomp": compat.WebSTOMP, "web_stomp": compat.WebSTOMP, "webstomp": compat.WebSTOMP, "web-stomp/ssl": compat.WebSTOMPTLS, "web-stomp+tls": compat.WebSTOMPTLS,
}

func (h healthHandlers) checkProtocols(c *call) error {
	var v struct {
		healthResult
		Missing   []string `json:"missing,omitzero"`
		Protocols []string `json:"protocols"`
	}
	for _, l := range h.listeners {
		v.Protocols = append(v.Protocols, l.Protocol)
	}
	for protocol := range strings.SplitSeq(strings.ToLower(c.name()), ",") {
		if !slices.Contains(v.Protocols, cmp.Or(protocolAliases[protocol], protocol)) {
			v.Reason, v.Missing = noListener, append(v.Missing, protocol)
		}
	}
	return sendAs(c, v.setStatus(), &v)
}

var unitDays = map[string]int{"days": 1, "weeks": 7, "months": 31, "years": 365}

func (h healthHandlers) checkCertificate(c *call) error {
	n, err := strconv.ParseUint(c.params["count"], 10, 16)
	days := unitDays[strings.ToLower(c.params["unit"])]
	if err != nil || days == 0 {
		return badRequest("the period must be a number and days, weeks, months or years")
	}
	var v healthResult
	for _, each := range h.certificates() {
		if each.NotAfter.Before(time.Now().AddDate(0, 0, int(n)*days)) {
			v.Reason, v.Expired = "Certificates expiring", append(v.Expired, expiringCert{each.Subject, each.NotAfter, each.Use})
		}
	}
	return sendHealth(c, v)
}

// sendQueuesAtRisk fails if there are any, and names those that the caller can see.
func sendQueuesAtRisk(c *call, queues []*router.Queue, problem string) error {
	if len(queues) == 0 {
		return sendHealth(c, healthResult{})
	}
	v := healthResult{Reason: fmt.Sprintf("queues that %s: %d", problem, len(queues)), Queues: []queueAtRisk{}}
	for _, q := range queues {
		if c.may(contentsScope, q.Vhost) {
			v.Queues = append(v.Queues, queueAtRisk{q.Name, q.String(), q.Vhost, q.Type})
		}
	}
	return sendHealth(c, v)
}

func (h healthHandlers) checkQuorumCritical(c *call) error {
	if len(h.node.Members.List()) == 1 { // as in RabbitMQ, or a lone node could never be stopped
		return sendHealth(c, healthResult{})
	}
	return sendQueuesAtRisk(c, h.nodes.Critical(h.node.ID()), "would lose their majority if this node stopped")
}

func (h healthHandlers) checkLeaders(c *call) error {
	var queues []*router.Queue
	for _, vhost := range c.vhosts(monitoringScope) {
		queues = slices.AppendSeq(queues, c.view.QueuesIn(vhost.Name))
	}
	queues = slices.DeleteFunc(queues, func(q *router.Queue) bool { return len(q.Replicas) == 0 })
	queues, err := listing.Matching(pattern.New(c.name()), queues, func(q *router.Queue) string { return q.Name })
	if err != nil {
		return badRequest("%v", err)
	}
	_, leaders := h.stats.collectQueues(c, nodestats.Question{}, listLeaderTimeout, queues...)
	view := h.router.View()
	return sendQueuesAtRisk(c, slices.DeleteFunc(queues, func(q *router.Queue) bool {
		_, led := leaders[q.ID]
		return led || view.Removed(q.ID)
	}), "have no leader")
}
