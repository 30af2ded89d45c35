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
	maxBodyBytes    int64         // 0: the usual
	timeout         time.Duration // 0: the usual
}

// A scope says who may name a {vhost} in a path. An administrator always may.
type scope uint8

const (
	inside  scope = iota // its contents: users with a permission in it
	outside              // itself and its clients: monitoring users too
	anyName              // it need not exist
)

const (
	anyMethod = "*"
	// anyone is the tag of a route that needs no login. Its handler gets no view, and limits its own body.
	anyone = ""
	// slowTimeout is for calls that move queues or make many.
	slowTimeout = 15 * time.Minute
	// browseTimeout outlasts a failover. A person who looks into a queue without a majority should not wait longer.
	browseTimeout = 10 * time.Second
)

func on(method, pattern, tag string, handle func(*call) error) route {
	return route{method: method, pattern: pattern, tag: tag, handle: handle}
}

func (r route) in(s scope) route             { r.scope = s; return r }
func (r route) upTo(bytes int64) route       { r.maxBodyBytes = bytes; return r }
func (r route) within(d time.Duration) route { r.timeout = d; return r }
func (r route) reading() route               { r.readOnly = true; return r }
func (r route) slow() route                  { return r.within(slowTimeout) }

// routes is the whole API. Where two patterns match a path, the first counts.
func routes(maxMessageBytes int) []route {
	const (
		get, put, post, del = http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete

		manager, policymaker = auth.Management, auth.Policymaker
		monitor, admin       = auth.Monitoring, auth.Administrator
	)
	maxPublishBytes := 2*int64(maxMessageBytes) + maxBodyBytes // room for base64, or for escapes
	policies, operatorPolicies := policyKind{}, policyKind{operator: true}
	return []route{
		on(post, "login", anyone, logIn),
		on(post, "logout", anyone, logOut),

		on(get, "overview", manager, getOverview),
		on(get, "version", manager, getVersion),
		on(get, "whoami", manager, getWhoami),
		on(get, "cluster-name", manager, getClusterName),
		on(put, "cluster-name", admin, putClusterName),
		on(get, "arguments", manager, listArguments),

		on(get, "map/{vhost}", manager, getChart),
		on(get, "unroutable", manager, listUnroutable),
		on(get, "unroutable/{vhost}", manager, listUnroutable),
		on(get, "errors", manager, listErrors),
		on(get, "errors/{vhost}", manager, listErrors).in(outside),
		on(get, "replication/nodes", monitor, listRoles),
		on(get, "replication/queues", manager, listReplication),
		on(get, "replication/queues/{vhost}", manager, listReplication),

		on(get, "nodes", monitor, listNodes),
		on(get, "nodes/{name}", monitor, getNode),
		on(del, "nodes/{name}", admin, forgetNode).slow(),
		on(post, "nodes/{name}/drain", admin, drainNode).slow(),
		on(post, "nodes/{name}/revive", admin, reviveNode),
		on(post, "rebalance/queues", admin, rebalanceQueues),

		on(get, "vhosts", manager, listVhosts),
		on(get, "vhosts/{vhost}", manager, getVhost).in(outside),
		on(put, "vhosts/{vhost}", admin, putVhost).in(anyName),
		on(del, "vhosts/{vhost}", admin, deleteVhost),
		on(post, "vhosts/{vhost}/deletion/protection", admin, protectVhost),
		on(del, "vhosts/{vhost}/deletion/protection", admin, protectVhost),
		on(get, "vhosts/{vhost}/permissions", admin, listPermissions),
		on(get, "vhosts/{vhost}/topic-permissions", admin, listTopicPermissions),
		on(get, "vhosts/{vhost}/connections", manager, listConnections).in(outside),
		on(get, "vhosts/{vhost}/channels", manager, listChannels).in(outside),

		on(get, "queues", manager, listQueues),
		on(get, "queues/detailed", manager, listQueues),
		on(get, "queues/{vhost}", manager, listQueues),
		on(get, "queues/{vhost}/{name}", manager, getQueue),
		on(put, "queues/{vhost}/{name}", manager, putQueue),
		on(del, "queues/{vhost}/{name}", manager, deleteQueue),
		on(del, "queues/{vhost}/{name}/contents", manager, purgeQueue),
		on(post, "queues/{vhost}/{name}/get", manager, getMessages),
		on(get, "queues/{vhost}/{name}/bindings", manager, listQueueBindings),
		on(get, "queues/{vhost}/{name}/replicas", manager, listReplicas),
		on(get, "queues/{vhost}/{name}/diagnosis", manager, getDiagnosis),
		on(get, "queues/{vhost}/{name}/messages", manager, browseMessages).within(browseTimeout),
		on(get, "queues/{vhost}/{name}/action", manager, getAction),
		on(post, "queues/{vhost}/{name}/action", manager, startAction),
		on(del, "queues/{vhost}/{name}/action/{count}", manager, haltAction),
		on(get, "queues/{vhost}/{name}/backup", admin, exportMessages).within(exportTimeout),
		on(post, "queues/{vhost}/{name}/backup", admin, importMessages).upTo(int64(maxMessageBytes) + maxImportBytes).slow(),

		on(get, "exchanges", manager, listExchanges),
		on(get, "exchanges/{vhost}", manager, listExchanges),
		on(get, "exchanges/{vhost}/{name}", manager, getExchange),
		on(put, "exchanges/{vhost}/{name}", manager, putExchange),
		on(del, "exchanges/{vhost}/{name}", manager, deleteExchange),
		on(post, "exchanges/{vhost}/{name}/publish", manager, publishMessage).upTo(maxPublishBytes),
		on(post, "exchanges/{vhost}/{name}/explain", manager, explainRoute).reading(),
		on(get, "exchanges/{vhost}/{name}/unroutable", manager, getUnroutable),
		on(get, "exchanges/{vhost}/{name}/bindings/source", manager, listBindingsFrom),
		on(get, "exchanges/{vhost}/{name}/bindings/destination", manager, listBindingsTo),

		on(get, "bindings", manager, listBindings),
		on(get, "bindings/{vhost}", manager, listBindings),
		on(get, "bindings/{vhost}/e/{source}/{kind}/{name}", manager, listBindingsBetween),
		on(post, "bindings/{vhost}/e/{source}/{kind}/{name}", manager, postBinding),
		on(get, "bindings/{vhost}/e/{source}/{kind}/{name}/{key}", manager, getBinding),
		on(del, "bindings/{vhost}/e/{source}/{kind}/{name}/{key}", manager, deleteBinding),

		on(get, "connections", manager, listConnections),
		on(get, "connections/username/{user}", manager, listConnections),
		on(del, "connections/username/{user}", manager, closeUserConnections),
		on(get, "connections/{connection}", manager, getConnection),
		on(del, "connections/{connection}", manager, closeConnection),
		on(get, "connections/{connection}/channels", manager, listConnectionChannels),
		on(get, "channels", manager, listChannels),
		on(get, "channels/{name}", manager, getChannel),
		on(get, "consumers", manager, listConsumers),
		on(get, "consumers/{vhost}", manager, listConsumers),

		on(get, "users", admin, listUsers),
		on(get, "users/without-permissions", admin, listUsersWithoutPermissions),
		on(post, "users/bulk-delete", admin, deleteUsers).slow(),
		on(get, "users/{user}", admin, getUser),
		on(put, "users/{user}", admin, putUser),
		on(del, "users/{user}", admin, deleteUser),
		on(get, "users/{user}/permissions", admin, listPermissions),
		on(get, "users/{user}/topic-permissions", admin, listTopicPermissions),

		on(get, "permissions", admin, listPermissions),
		on(get, "permissions/{vhost}/{user}", admin, getPermission),
		on(put, "permissions/{vhost}/{user}", admin, putPermission),
		on(del, "permissions/{vhost}/{user}", admin, deletePermission),
		on(get, "topic-permissions", admin, listTopicPermissions),
		on(get, "topic-permissions/{vhost}/{user}", admin, getTopicPermissions),
		on(put, "topic-permissions/{vhost}/{user}", admin, putTopicPermission),
		on(del, "topic-permissions/{vhost}/{user}", admin, deleteTopicPermissions),
		on(get, "topic-permissions/{vhost}/{user}/{exchange}", admin, getTopicPermissions),
		on(del, "topic-permissions/{vhost}/{user}/{exchange}", admin, deleteTopicPermissions),

		on(get, "policies", manager, policies.list),
		on(get, "policies/{vhost}", manager, policies.list),
		on(get, "policies/{vhost}/{name}", manager, policies.get),
		on(put, "policies/{vhost}/{name}", policymaker, policies.put),
		on(del, "policies/{vhost}/{name}", policymaker, policies.delete),
		on(get, "operator-policies", manager, operatorPolicies.list),
		on(get, "operator-policies/{vhost}", manager, operatorPolicies.list),
		on(get, "operator-policies/{vhost}/{name}", manager, operatorPolicies.get),
		on(put, "operator-policies/{vhost}/{name}", admin, operatorPolicies.put),
		on(del, "operator-policies/{vhost}/{name}", admin, operatorPolicies.delete),

		on(get, "vhost-limits", manager, listVhostLimits),
		on(get, "vhost-limits/{vhost}", manager, listVhostLimits).in(outside),
		on(put, "vhost-limits/{vhost}/{name}", admin, putVhostLimit),
		on(del, "vhost-limits/{vhost}/{name}", admin, deleteVhostLimit),
		on(get, "user-limits", admin, listUserLimits),
		on(get, "user-limits/{user}", admin, listUserLimits),
		on(put, "user-limits/{user}/{name}", admin, putUserLimit),
		on(del, "user-limits/{user}/{name}", admin, deleteUserLimit),

		on(get, "global-parameters", admin, listGlobalParameters),
		on(get, "global-parameters/{name}", admin, getGlobalParameter),
		on(put, "global-parameters/{name}", admin, putGlobalParameter),
		on(del, "global-parameters/{name}", admin, deleteGlobalParameter),

		on(get, "definitions", admin, exportDefinitions),
		on(get, "definitions/{vhost}", admin, exportDefinitions),
		on(post, "definitions", admin, importDefinitions).upTo(definitions.MaxBytes).slow(),
		on(post, "definitions/{vhost}", admin, importDefinitions).upTo(definitions.MaxBytes).slow(),

		on(get, "aliveness-test/{vhost}", manager, checkInService),
		on(get, "health/checks/alarms", manager, checkAlarms),
		on(get, "health/checks/local-alarms", manager, checkLocalAlarms),
		on(get, "health/checks/virtual-hosts", manager, checkLease),
		on(get, "health/checks/metadata-store/initialized", manager, checkLease),
		on(get, "health/checks/metadata-store/initialized/with-data", manager, checkLease),
		on(get, "health/checks/is-in-service", manager, checkInService),
		on(get, "health/checks/below-node-connection-limit", manager, checkRoom),
		on(get, "health/checks/ready-to-serve-clients", manager, checkReadyToServe),
		on(get, "health/checks/port-listener/{name}", manager, checkPort),
		on(get, "health/checks/protocol-listener/{name}", manager, checkProtocols),
		on(get, "health/checks/certificate-expiration/{count}/{unit}", manager, checkCertificate),
		on(get, "health/checks/node-is-quorum-critical", manager, checkQuorumCritical),
		on(get, "health/checks/quorum-queues-without-elected-leaders/all-vhosts", manager, checkLeaders),
		on(get, "health/checks/quorum-queues-without-elected-leaders/all-vhosts/pattern/{name}", manager, checkLeaders),
		on(get, "health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}", manager, checkLeaders),
		on(get, "health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}/pattern/{name}", manager, checkLeaders),

		on(get, "feature-flags", admin, listNothing),
		on(get, "deprecated-features", admin, listNothing),
		on(get, "deprecated-features/used", admin, listNothing),
		on(get, "parameters", policymaker, listNothing),
		on(anyMethod, "parameters/...", policymaker, lacks("parameters for plugins, such as shovels and federation upstreams")),
		on(anyMethod, "feature-flags/...", admin, lacks("feature flags: all of its features are always on")),
		on(anyMethod, "shovels/...", manager, lacks("shovels")),
		on(anyMethod, "federation-links/...", manager, lacks("federation")),
		on(anyMethod, "stream/...", manager, lacks("stream protocol: use its streams over AMQP")),
		on(anyMethod, "traces/...", manager, lacks("message tracing")),
	}
}

// listNothing is for lists of things that Warren has none of, which tools read as a matter of course.
func listNothing(c *call) error { return send(c, []struct{}{}) }

func lacks(feature string) func(*call) error {
	return func(*call) error { return fail(http.StatusNotImplemented, "Warren has no %s", feature) }
}
