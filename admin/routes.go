package admin

import (
	"net/http"
	"time"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/router/definitions"
)

// A route is one method on one path under /api.
type route struct {
	method, pattern string
	tag             string // that the caller needs, or one that includes it
	handle          func(*call) error
	scope           scope
	readOnly        bool          // though its method is POST
	forStandby      bool          // it may change a vhost that is a standby
	maxBodyBytes    int64         // 0: the constant of that name
	timeout         time.Duration // 0: callTimeout
}

// A scope says who may name a {vhost} in a path. An administrator always may.
type scope uint8

const (
	contentsScope   scope = iota // for what is in the vhost: users with a permission in it
	monitoringScope              // for the vhost itself and its clients: monitoring users too
	uncheckedScope               // anybody with the tag, and the vhost need not exist
)

const (
	anyMethod = "*"
	// anyone is the tag of a route that needs no login. Its handler gets no view, and limits its own body.
	anyone = ""
	// slowTimeout is for calls that move queues or make many.
	slowTimeout = 15 * time.Minute
	// browseTimeout outlasts a failover. A person who looks into a queue without a majority should not wait longer.
	browseTimeout = 10 * time.Second
	// searchTimeout is for calls that read a queue's past, and may first wait for others that do.
	searchTimeout = 2 * time.Minute
)

func on(method, pattern, tag string, handle func(*call) error) route {
	return route{method: method, pattern: pattern, tag: tag, handle: handle}
}

func (r route) in(s scope) route             { r.scope = s; return r }
func (r route) upTo(bytes int64) route       { r.maxBodyBytes = bytes; return r }
func (r route) within(d time.Duration) route { r.timeout = d; return r }
func (r route) reading() route               { r.readOnly = true; return r }
func (r route) evenOnStandby() route         { r.forStandby = true; return r }
func (r route) slow() route                  { return r.within(slowTimeout) }

// routes is the whole API. Where two patterns match a path, the first counts.
func routes(h *handlers, maxMessageBytes int) []route {
	const (
		get, put, post, del = http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete

		manager, policymaker = auth.Management, auth.Policymaker
		monitor, admin       = auth.Monitoring, auth.Administrator
	)
	const placedByHand = "replicas that are placed by hand: they follow the nodes by themselves"
	maxPublishBytes := 2*int64(maxMessageBytes) + maxBodyBytes // base64 and JSON escapes make a body longer
	return []route{
		on(post, "login", anyone, h.logins.logIn),
		on(post, "logout", anyone, h.logins.logOut),
		on(post, "sign-on", anyone, h.logins.withProvider(h.logins.beginSignOn)),
		on(post, "sign-on-finish", anyone, h.logins.withProvider(h.logins.finishSignOn)),
		on(post, "sign-on-renew", anyone, h.logins.withProvider(h.logins.renewSignOn)),
		on(post, "sign-on-logout", anyone, h.logins.withProvider(h.logins.getProviderLogout)),

		on(get, "overview", manager, h.overview.get),
		on(get, "version", manager, h.overview.getVersion),
		on(get, "whoami", manager, h.logins.getWhoami),
		on(get, "cluster-name", manager, h.overview.getClusterName),
		on(put, "cluster-name", admin, h.overview.putClusterName),
		on(get, "arguments", manager, listArguments),

		on(get, "map/{vhost}", manager, h.routing.getMap),
		on(get, "unroutable", manager, h.routing.listUnroutable),
		on(get, "unroutable/{vhost}", manager, h.routing.listUnroutable),
		on(get, "errors", manager, h.recentErrors.list),
		on(get, "errors/{vhost}", manager, h.recentErrors.list).in(monitoringScope),
		on(get, "audit", monitor, listAuditTrail),
		on(get, "audit/{vhost}", monitor, listAuditTrail).in(uncheckedScope),
		on(get, "replication/nodes", monitor, h.replication.listNodes),
		on(get, "replication/queues", manager, h.replication.listQueues),
		on(get, "replication/queues/{vhost}", manager, h.replication.listQueues),
		on(get, "stopped-queues", manager, h.revival.list),
		on(get, "stopped-queues/{vhost}", manager, h.revival.list),
		on(post, "revive/queues", admin, h.revival.reviveAll).slow(),
		on(post, "revive/queues/{vhost}", admin, h.revival.reviveAll).slow().evenOnStandby(),
		on(post, "queues/{vhost}/{name}/revive", admin, h.revival.reviveOne).slow().evenOnStandby(),

		on(get, "nodes", monitor, h.nodes.list),
		on(get, "nodes/{name}", monitor, h.nodes.get),
		on(get, "nodes/{name}/memory", monitor, h.nodes.getMemory),
		on(get, "nodes/{name}/memory/relative", monitor, h.nodes.getMemoryShares),
		on(del, "nodes/{name}", admin, h.nodes.forget).slow(),
		on(post, "nodes/{name}/drain", admin, h.nodes.drain).slow(),
		on(post, "nodes/{name}/revive", admin, h.nodes.revive),
		on(post, "rebalance/queues", admin, h.nodes.rebalance),

		on(get, "vhosts", manager, h.vhosts.list),
		on(get, "vhosts/{vhost}", manager, h.vhosts.get).in(monitoringScope),
		on(put, "vhosts/{vhost}", admin, conditional(h.vhosts.put)).in(uncheckedScope),
		on(del, "vhosts/{vhost}", admin, h.vhosts.delete).evenOnStandby(),
		on(post, "vhosts/{vhost}/deletion/protection", admin, h.vhosts.protect),
		on(del, "vhosts/{vhost}/deletion/protection", admin, h.vhosts.protect),
		on(post, "vhosts/{vhost}/start/{name}", admin, h.vhosts.start),
		on(get, "vhosts/{vhost}/permissions", admin, h.permissions.list),
		on(get, "vhosts/{vhost}/topic-permissions", admin, h.permissions.listTopic),
		on(get, "vhosts/{vhost}/connections", manager, h.connections.list).in(monitoringScope),
		on(get, "vhosts/{vhost}/channels", manager, h.connections.listChannels).in(monitoringScope),

		on(get, "queues", manager, h.queues.list),
		on(get, "queues/detailed", manager, h.queues.list),
		on(get, "queues/{vhost}", manager, h.queues.list),
		on(get, "queues/{vhost}/{name}", manager, h.queues.get),
		on(put, "queues/{vhost}/{name}", manager, h.queues.put),
		on(del, "queues/{vhost}/{name}", manager, h.queues.delete),
		on(del, "queues/{vhost}/{name}/contents", manager, h.queues.purge),
		on(post, "queues/{vhost}/{name}/get", manager, withAbsent("queue_not_found", h.messages.get)),
		on(get, "queues/{vhost}/{name}/bindings", manager, h.bindings.listToQueue),
		on(get, "queues/{vhost}/{name}/policies", manager, listPoliciesOfQueue),
		on(get, "queues/{vhost}/{name}/auto-deletes", manager, getAutoDeletedWithQueue),
		on(get, "queues/{vhost}/{name}/replicas", manager, h.replication.listReplicas),
		on(get, "queues/quorum/{vhost}/{name}/status", manager, h.replication.getRaftStatus),
		on(get, "queues/{vhost}/{name}/diagnosis", manager, h.queues.getDiagnosis),
		on(get, "queues/{vhost}/{name}/messages", manager, h.messages.browse).within(browseTimeout),
		on(get, "queues/{vhost}/{name}/keys", manager, h.messages.listHeldKeys).within(browseTimeout),
		on(post, "queues/{vhost}/{name}/rewind", manager, h.messages.rewind).within(searchTimeout),
		on(get, "queues/{vhost}/{name}/action", manager, h.messages.getAction),
		on(post, "queues/{vhost}/{name}/action", manager, h.messages.startAction),
		on(del, "queues/{vhost}/{name}/action/{count}", manager, h.messages.haltAction),
		on(get, "queues/{vhost}/{name}/backup", admin, h.backup.exportMessages).within(exportTimeout),
		on(post, "queues/{vhost}/{name}/backup", admin, h.backup.importMessages).upTo(int64(maxMessageBytes) + maxImportBytes).slow(),
		on(put, "backup-holds/{name}", admin, h.backup.putHold),
		on(del, "backup-holds/{name}", admin, h.backup.deleteHold),

		on(get, "trace/{vhost}", manager, h.messages.trace).within(searchTimeout),
		on(get, "prepared/{vhost}", manager, h.prepared.list).within(browseTimeout),
		on(post, "prepared/{vhost}", manager, h.prepared.decide),

		on(get, "exchanges", manager, h.exchanges.list),
		on(get, "exchanges/{vhost}", manager, h.exchanges.list),
		on(get, "exchanges/{vhost}/{name}", manager, h.exchanges.get),
		on(put, "exchanges/{vhost}/{name}", manager, h.exchanges.put),
		on(del, "exchanges/{vhost}/{name}", manager, h.exchanges.delete),
		on(post, "exchanges/{vhost}/{name}/publish", manager, h.messages.publish).upTo(maxPublishBytes),
		on(post, "exchanges/{vhost}/{name}/explain", manager, h.routing.explain).reading(),
		on(get, "exchanges/{vhost}/{name}/policies", manager, listPoliciesOfExchange),
		on(get, "exchanges/{vhost}/{name}/auto-deletes", manager, getAutoDeletedWithExchange),
		on(get, "exchanges/{vhost}/{name}/unroutable", manager, h.routing.getUnroutable),
		on(get, "exchanges/{vhost}/{name}/bindings/source", manager, h.bindings.listFrom),
		on(get, "exchanges/{vhost}/{name}/bindings/destination", manager, h.bindings.listToExchange),

		on(get, "bindings", manager, h.bindings.list),
		on(get, "bindings/{vhost}", manager, h.bindings.list),
		on(get, "bindings/{vhost}/e/{source}/{kind}/{name}", manager, h.bindings.listBetween),
		on(post, "bindings/{vhost}/e/{source}/{kind}/{name}", manager, h.bindings.post),
		on(get, "bindings/{vhost}/e/{source}/{kind}/{name}/{key}", manager, h.bindings.get),
		on(get, "bindings/{vhost}/e/{source}/{kind}/{name}/{key}/auto-deletes", manager, getAutoDeletedWithBinding),
		on(del, "bindings/{vhost}/e/{source}/{kind}/{name}/{key}", manager, h.bindings.delete),

		on(get, "connections", manager, h.connections.list),
		on(get, "connections/username/{user}", manager, h.connections.list),
		on(del, "connections/username/{user}", manager, h.connections.closeAllOfUser),
		on(get, "connections/{connection}", manager, h.connections.get),
		on(del, "connections/{connection}", manager, h.connections.closeOne),
		on(get, "connections/{connection}/channels", manager, h.connections.listChannelsOfOne),
		on(get, "connections/{connection}/sessions", manager, h.connections.listSessions),
		on(get, "channels", manager, h.connections.listChannels),
		on(get, "channels/{name}", manager, h.connections.getChannel),
		on(get, "consumers", manager, h.connections.listConsumers),
		on(get, "consumers/{vhost}", manager, h.connections.listConsumers),

		on(get, "mqtt/sessions", manager, h.mqtt.listSessions),
		on(get, "mqtt/sessions/{vhost}", manager, h.mqtt.listSessions),
		on(get, "mqtt/sessions/{vhost}/{name}", manager, h.mqtt.getSession),
		on(del, "mqtt/sessions/{vhost}/{name}", manager, h.mqtt.deleteSession),
		on(get, "mqtt/retained", manager, h.mqtt.listRetained),
		on(get, "mqtt/retained/{vhost}", manager, h.mqtt.listRetained),
		on(del, "mqtt/retained/{vhost}", manager, h.mqtt.deleteMatchingRetained),
		on(get, "mqtt/retained/{vhost}/{name}", manager, h.mqtt.getRetained),
		on(del, "mqtt/retained/{vhost}/{name}", manager, h.mqtt.deleteRetained),
		on(get, "vhosts/{vhost}/mqtt/backup", admin, h.mqtt.exportState).slow(),
		on(post, "vhosts/{vhost}/mqtt/backup", admin, h.mqtt.importState).upTo(maxMQTTImportBytes).slow(),

		on(get, "users", admin, h.users.list),
		on(get, "users/without-permissions", admin, h.users.listWithoutPermissions),
		on(post, "users/bulk-delete", admin, h.users.deleteMany).slow(),
		on(get, "users/{user}", admin, h.users.get),
		on(put, "users/{user}", admin, conditional(h.users.put)),
		on(del, "users/{user}", admin, h.users.delete),
		on(get, "users/{user}/permissions", admin, h.permissions.list),
		on(get, "users/{user}/topic-permissions", admin, h.permissions.listTopic),

		on(get, "permissions", admin, h.permissions.list),
		on(get, "permissions/{vhost}/{user}", admin, h.permissions.get),
		on(put, "permissions/{vhost}/{user}", admin, conditional(h.permissions.put)),
		on(del, "permissions/{vhost}/{user}", admin, h.permissions.delete),
		on(get, "topic-permissions", admin, h.permissions.listTopic),
		on(get, "topic-permissions/{vhost}/{user}", admin, h.permissions.getTopic),
		on(put, "topic-permissions/{vhost}/{user}", admin, conditional(h.permissions.putTopic)),
		on(del, "topic-permissions/{vhost}/{user}", admin, h.permissions.deleteTopic),
		on(get, "topic-permissions/{vhost}/{user}/{exchange}", admin, h.permissions.getTopic),
		on(del, "topic-permissions/{vhost}/{user}/{exchange}", admin, h.permissions.deleteTopic),

		on(get, "policies", manager, h.policies.list),
		on(get, "policies/{vhost}", manager, h.policies.list),
		on(get, "policies/{vhost}/{name}", manager, h.policies.get),
		on(put, "policies/{vhost}/{name}", policymaker, conditional(h.policies.put)),
		on(del, "policies/{vhost}/{name}", policymaker, h.policies.delete),
		on(post, "policies/{vhost}/{name}/dry-run", policymaker, h.policies.dryRun).reading(),
		on(get, "operator-policies", manager, h.operatorPolicies.list),
		on(get, "operator-policies/{vhost}", manager, h.operatorPolicies.list),
		on(get, "operator-policies/{vhost}/{name}", manager, h.operatorPolicies.get),
		on(put, "operator-policies/{vhost}/{name}", admin, conditional(h.operatorPolicies.put)),
		on(del, "operator-policies/{vhost}/{name}", admin, h.operatorPolicies.delete),
		on(post, "operator-policies/{vhost}/{name}/dry-run", admin, h.operatorPolicies.dryRun).reading(),

		on(get, "vhost-limits", manager, h.vhosts.listLimits),
		on(get, "vhost-limits/{vhost}", manager, h.vhosts.listLimits).in(monitoringScope),
		on(put, "vhost-limits/{vhost}", admin, h.vhosts.putLimits),
		on(put, "vhost-limits/{vhost}/{name}", admin, h.vhosts.putLimit),
		on(del, "vhost-limits/{vhost}/{name}", admin, h.vhosts.deleteLimit),
		on(get, "user-limits", admin, h.users.listLimits),
		on(get, "user-limits/{user}", admin, h.users.listLimits),
		on(put, "user-limits/{user}", admin, h.users.putLimits),
		on(put, "user-limits/{user}/{name}", admin, h.users.putLimit),
		on(del, "user-limits/{user}/{name}", admin, h.users.deleteLimit),

		on(get, "global-parameters", admin, h.parameters.list),
		on(get, "global-parameters/{name}", admin, h.parameters.get),
		on(put, "global-parameters/{name}", admin, conditional(h.parameters.put)),
		on(del, "global-parameters/{name}", admin, h.parameters.delete),

		on(get, "parameters", policymaker, h.components.list),
		on(get, "parameters/{component}", policymaker, h.components.list),
		on(get, "parameters/{component}/{vhost}", policymaker, h.components.list),
		on(get, "parameters/{component}/{vhost}/{name}", policymaker, h.components.get),
		on(put, "parameters/{component}/{vhost}/{name}", policymaker, conditional(h.components.put)),
		on(del, "parameters/{component}/{vhost}/{name}", policymaker, h.components.delete),
		on(put, "parameters/{component}/{vhost}/{name}/paused", policymaker, h.components.pause).evenOnStandby(),
		on(del, "parameters/{component}/{vhost}/{name}/paused", policymaker, h.components.start),

		on(get, "standbys", manager, h.standbys.list),
		on(get, "standbys/{vhost}", manager, h.standbys.get),
		on(put, "standbys/{vhost}", admin, h.standbys.follow).in(uncheckedScope).evenOnStandby(),
		on(post, "standbys/{vhost}/promote", admin, h.standbys.promote).evenOnStandby(),
		on(get, "vhosts/{vhost}/follow/heads", admin, h.followed.getHeads),
		on(get, "vhosts/{vhost}/follow/definitions", admin, h.followed.getDefinitions),
		on(post, "vhosts/{vhost}/follow/changes", admin, h.followed.readChanges).reading(),

		on(get, "links", manager, h.links.list),
		on(get, "links/{vhost}", manager, h.links.list),
		on(post, "links/{vhost}/{name}/restart", policymaker, h.links.restart).evenOnStandby(),
		on(get, "shovels", manager, h.links.listShovels),
		on(get, "shovels/{vhost}", manager, h.links.listShovels),
		on(get, "shovels/vhost/{vhost}/{name}", manager, h.links.getShovel),
		on(del, "shovels/vhost/{vhost}/{name}", policymaker, h.links.deleteShovel),
		on(del, "shovels/vhost/{vhost}/{name}/restart", policymaker, h.links.restartShovel),
		on(get, "federation-links", manager, h.links.listFederationLinks),
		on(get, "federation-links/state/down", manager, h.links.listFederationLinksDown),
		on(get, "federation-links/{vhost}", manager, h.links.listFederationLinks),
		on(get, "federation-links/{vhost}/state/down", manager, h.links.listFederationLinksDown),
		on(del, "federation-links/vhost/{vhost}/{name}/{key}/restart", policymaker, h.links.restartFederationLink),

		on(get, "all-configuration", admin, h.definitions.get),
		on(post, "all-configuration", admin, h.definitions.post).upTo(definitions.MaxBytes).slow(),
		on(get, "definitions", admin, h.definitions.get),
		on(get, "definitions/{vhost}", admin, h.definitions.get),
		on(post, "definitions", admin, h.definitions.post).upTo(definitions.MaxBytes).slow(),
		on(post, "definitions/{vhost}", admin, h.definitions.post).upTo(definitions.MaxBytes).slow(),

		on(get, "aliveness-test/{vhost}", manager, h.health.checkInService),
		on(get, "healthchecks/node", monitor, h.nodes.check),
		on(get, "healthchecks/node/{name}", monitor, h.nodes.check),
		on(get, "health/checks/reached-target-cluster-size", manager, h.health.checkLease),
		on(get, "health/checks/alarms", manager, h.health.checkAlarms),
		on(get, "health/checks/local-alarms", manager, h.health.checkLocalAlarms),
		on(get, "health/checks/virtual-hosts", manager, h.health.checkLease),
		on(get, "health/checks/metadata-store/initialized", manager, h.health.checkLease),
		on(get, "health/checks/metadata-store/initialized/with-data", manager, h.health.checkLease),
		on(get, "health/checks/is-in-service", manager, h.health.checkInService),
		on(get, "health/checks/below-node-connection-limit", manager, h.health.checkConnectionLimit),
		on(get, "health/checks/ready-to-serve-clients", manager, h.health.checkReadyToServe),
		on(get, "health/checks/port-listener/{name}", manager, h.health.checkPort),
		on(get, "health/checks/protocol-listener/{name}", manager, h.health.checkProtocols),
		on(get, "health/checks/certificate-expiration/{count}/{unit}", manager, h.health.checkCertificate),
		on(get, "health/checks/node-is-quorum-critical", manager, h.health.checkQuorumCritical),
		on(get, "health/checks/quorum-queues-without-elected-leaders/all-vhosts", manager, h.health.checkLeaders),
		on(get, "health/checks/quorum-queues-without-elected-leaders/all-vhosts/pattern/{name}", manager, h.health.checkLeaders),
		on(get, "health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}", manager, h.health.checkLeaders),
		on(get, "health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}/pattern/{name}", manager, h.health.checkLeaders),

		on(get, "auth", anyone, h.logins.getSettings),
		on(post, "auth/explain", admin, h.logins.explain).reading(),
		on(get, "auth/hash_password/{name}", admin, hashPassword),
		on(get, "auth/attempts/{name}", monitor, h.nodes.listLoginAttempts),
		on(get, "auth/attempts/{name}/source", monitor, h.nodes.listLoginSources),
		on(get, "feature-flags", admin, listFeatureFlags),
		on(put, "feature-flags/{name}/enable", admin, enableFeatureFlag),
		on(get, "extensions", manager, listExtensions),
		on(get, "deprecated-features", admin, listNothing),
		on(get, "deprecated-features/used", admin, listNothing),
		on(anyMethod, "queues/quorum/{vhost}/{name}/replicas/...", admin, notSupported(placedByHand)),
		on(anyMethod, "queues/quorum/replicas/on/{name}/{kind}", admin, notSupported(placedByHand)),
		on(anyMethod, "reset/...", admin, notSupported("database of statistics to reset")),
		on(del, "auth/attempts/...", admin, notSupported("way to reset its counts of logins")),
		on(get, "config/effective", admin, notSupported("Erlang application environment")),
		on(anyMethod, "stream/...", manager, notSupported("stream protocol: use its streams over AMQP")),
		on(anyMethod, "traces/...", manager, notSupported("firehose: find a message with /api/trace")),
	}
}
