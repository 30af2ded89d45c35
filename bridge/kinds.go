package bridge

import (
	"log/slog"

	"github.com/warrenmq/warren/audit"
	"github.com/warrenmq/warren/bridge/internal/federation"
	"github.com/warrenmq/warren/bridge/internal/link"
	"github.com/warrenmq/warren/bridge/internal/shovel"
	"github.com/warrenmq/warren/bridge/internal/standby"
	"github.com/warrenmq/warren/bridge/internal/transfer"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/session/mqttstate"
)

// Config is what a Service, and each kind of link, is made of.
type Config struct {
	Node     *cluster.Node
	Router   *router.Router
	Queues   *quorum.Service
	Sessions *session.Service
	MQTT     *mqttstate.Store
	Alarms   *alarm.Monitor
	// Local is how links reach this node. The edge of AMQP 0-9-1 must serve it.
	Local *session.LocalListener
	// AMQP10 converts for shovels that have one end in that protocol.
	AMQP10 transfer.Converter
	Audit  *audit.Recorder // may be nil
	Logger *slog.Logger
	// Booted is closed when the node knows its users. No link runs before that.
	Booted <-chan struct{}
}

// planners has one for each kind of link.
func (c Config) planners() (all []link.Planner) {
	budget := transfer.NewBudget(c.Sessions.Limits().MaxMessageBytes)
	all = append(all, shovel.Planner{Router: c.Router, Local: c.Local, Budget: budget, Converter: c.AMQP10, ClusterName: c.Node.ClusterName}.Plans)
	all = append(all, federation.Planner{ClusterName: c.Node.ClusterName, Router: c.Router, Queues: c.Queues.Browser, Local: c.Local, Budget: budget}.Plans)
	all = append(all, standby.Cluster{
		Router: c.Router, Queues: c.Queues, MQTT: c.MQTT, Now: c.Node.Peers.Now, Alarmed: func() bool { return len(c.Alarms.Raised()) > 0 },
		MaxMessageBytes: c.Sessions.Limits().MaxMessageBytes,
	}.Plans)
	return all
}
