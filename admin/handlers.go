package admin

import (
	"golang.org/x/time/rate"

	"github.com/warrenmq/warren/admin/internal/nodestats"
)

// handlers are the API's subjects. The table in routes.go maps paths to their methods.
type handlers struct {
	logins           loginHandlers
	overview         overviewHandlers
	nodes            nodeHandlers
	replication      replicationHandlers
	revival          revivalHandlers
	health           healthHandlers
	recentErrors     recentErrorHandlers
	vhosts           vhostHandlers
	users            userHandlers
	permissions      permissionHandlers
	policies         policyHandlers
	operatorPolicies policyHandlers
	parameters       parameterHandlers
	components       componentHandlers
	links            linkHandlers
	standbys         standbyHandlers
	followed         *followedHandlers
	queues           queueHandlers
	exchanges        exchangeHandlers
	bindings         bindingHandlers
	routing          routingHandlers
	messages         messageHandlers
	prepared         preparedHandlers
	connections      connectionHandlers
	mqtt             mqttHandlers
	definitions      definitionHandlers
	backup           backupHandlers
}

func newHandlers(config Config, parts Parts, collector *nodestats.Collector) *handlers {
	stats := clusterStats{collector: collector, now: parts.Node.Peers.Now}
	asCaller := callerSessions{clients: parts.Clients, auth: parts.Router.Auth()}
	links := linkHandlers{stats: stats, links: parts.Links, router: parts.Router}
	return &handlers{
		logins: loginHandlers{
			auth: parts.Router.Auth(), router: parts.Router, node: parts.Node, incidents: parts.Clients.Incidents(), logger: config.Logger,
			audit: parts.Audit, refusals: rate.NewLimiter(1, 20), signOn: parts.SignOn, provider: parts.SignOn.client(),
		},
		overview:    overviewHandlers{stats: stats, router: parts.Router, node: parts.Node, version: parts.Version},
		nodes:       nodeHandlers{stats: stats, nodes: parts.Queues.Nodes, alarms: parts.Alarms},
		replication: replicationHandlers{stats: stats, members: parts.Node.Members, nodes: parts.Queues.Nodes, leaders: parts.Queues.Leaders},
		revival:     revivalHandlers{stats: stats, reviver: parts.Queues.Reviver},
		health: healthHandlers{
			stats: stats, router: parts.Router, node: parts.Node, nodes: parts.Queues.Nodes, alarms: parts.Alarms,
			clients: parts.Clients, ready: config.Ready, listeners: parts.Listeners, certificates: parts.Certificates,
		},
		recentErrors:     recentErrorHandlers{stats: stats},
		vhosts:           vhostHandlers{stats: stats, router: parts.Router},
		users:            userHandlers{auth: parts.Router.Auth()},
		permissions:      permissionHandlers{auth: parts.Router.Auth()},
		policies:         policyHandlers{stats: stats, router: parts.Router},
		operatorPolicies: policyHandlers{stats: stats, router: parts.Router, operator: true},
		parameters:       parameterHandlers{router: parts.Router},
		components:       componentHandlers{router: parts.Router},
		links:            links,
		standbys: standbyHandlers{
			router: parts.Router, browser: parts.Queues.Browser, mqtt: parts.MQTT, links: links, audit: parts.Audit, now: parts.Node.Peers.Now,
		},
		followed: &followedHandlers{node: parts.Node, browser: parts.Queues.Browser},
		queues: queueHandlers{
			stats: stats, sessions: asCaller, router: parts.Router, leaders: parts.Queues.Leaders, alarms: parts.Alarms, now: parts.Node.Peers.Now,
			reviver: parts.Queues.Reviver,
		},
		exchanges: exchangeHandlers{stats: stats, sessions: asCaller},
		bindings:  bindingHandlers{sessions: asCaller},
		routing:   routingHandlers{stats: stats, links: links, auth: parts.Router.Auth()},
		messages: messageHandlers{
			stats: stats, sessions: asCaller, alarms: parts.Alarms, audit: parts.Audit, maxMessageBytes: parts.MaxMessageBytes,
		},
		prepared:    preparedHandlers{sessions: asCaller, audit: parts.Audit},
		connections: connectionHandlers{stats: stats, audit: parts.Audit},
		mqtt:        mqttHandlers{store: parts.MQTT, members: parts.Node.Members, auth: parts.Router.Auth(), audit: parts.Audit},
		definitions: newDefinitionHandlers(config, parts),
		backup: backupHandlers{
			queues: parts.Queues.Client, router: parts.Router, now: parts.Node.Peers.Now, alarms: parts.Alarms, audit: parts.Audit,
			maxMessageBytes: parts.MaxMessageBytes,
		},
	}
}
