package rabbitconf

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// A row says what becomes of keys that no section takes.
type row struct {
	// keys are patterns with spaces between them, in which * stands for any text.
	keys   string
	reason string
	// refused keys bear on access or data, and stop the start. The others are ignored.
	refused bool
	// asWarren are the values that ask for what Warren does anyway. They pass without a word.
	asWarren string
}

const tuning = "it tunes a part of RabbitMQ that Warren does not have"

// tlsKeys spells options of TLS for every port that has them.
func tlsKeys(options string) string {
	var keys []string
	for _, prefix := range []string{"ssl_options.", "management.ssl.", "management.listener.ssl_opts.", "prometheus.ssl.", "web_mqtt.ssl.", "web_stomp.ssl."} {
		for option := range strings.FieldsSeq(options) {
			keys = append(keys, prefix+option)
		}
	}
	return strings.Join(keys, " ")
}

// rows are tried in order.
var rows = []row{
	// Access.
	{keys: "auth_backends.*", refused: true, reason: "expected auth_backends.NUMBER, or that with .authn or .authz"},
	{keys: "default_users.*", refused: true, reason: "put these users in a definitions file, and name that in load_definitions"},
	{keys: "credential_validator.*", refused: true, asWarren: "rabbit_credential_validator_accept_everything", reason: "Warren has no rules for passwords"},
	{keys: "management.restrictions.*", refused: true, asWarren: "false", reason: "Warren cannot take this from an administrator"},
	{keys: "prometheus.authentication.enabled", refused: true, asWarren: "false",
		reason: "the metrics port has no login: remove this line, write prometheus.tcp.listener = none, and scrape the management port, which asks for one"},
	{keys: "proxy_protocol *mqtt.proxy_protocol *stomp.proxy_protocol", refused: true, asWarren: "false", reason: "Warren does not speak the PROXY protocol: turn it off in the proxy too"},
	{keys: "mqtt.ssl_cert_client_id_from", refused: true, reason: "Warren does not compare a client's ID with its certificate"},
	{keys: "web_stomp.use_http_auth", refused: true, asWarren: "false", reason: "a client logs in by its CONNECT frame, and not by the headers of HTTP"},
	{keys: "trust_store.*", refused: true, reason: "Warren trusts the authorities in ssl_options.cacertfile, and has no list of single certificates"},
	{keys: tlsKeys("crl_check"), refused: true, asWarren: "false", reason: "Warren checks no revocation list: delete the user of a certificate instead"},
	{keys: tlsKeys("cert key.* psk_identity"), refused: true, reason: "Warren takes a certificate and its key only from certfile and keyfile"},
	{keys: "auth_ldap.queries.*_access auth_ldap.queries.tags", reason: "no entry of auth_backends takes rights from ldap"},
	{keys: "management.oauth_*", reason: "it needs management.oauth_enabled = true"},
	{keys: "anonymous_login_pass stomp.default_pass", asWarren: none, reason: "no key names its user"},
	{keys: "password_hashing_module", reason: "new passwords are hashed with Argon2id, and imported hashes keep their algorithm"},
	{keys: "management.login_session_timeout", reason: "a login to the console lasts 12 hours"},
	{keys: "management.cors.*", reason: "pages of other origins cannot call the API"},
	{keys: "management.csp.* management.hsts.* management.headers.*", reason: "Warren sets its own headers"},
	{keys: tlsKeys("ciphers.* honor_cipher_order honor_ecc_order dh dhfile"), reason: "Warren offers Go's cipher suites, which all have forward secrecy"},
	{keys: tlsKeys("secure_renegotiate client_renegotiation") + " ssl_allow_poodle_attack", reason: "Warren never renegotiates, and speaks no TLS older than 1.2"},
	{keys: tlsKeys("reuse_sessions log_level log_alert bypass_pem_cache crl_sources.*"), reason: tuning},
	{keys: "management.listener.ssl_opts management.listener.ssl_opts.*", reason: "it needs management.listener.ssl = true"},

	// Data.
	{keys: "default_policies.*", refused: true, reason: "set these as operator policies of each vhost, with warren ctl set_operator_policy"},
	{keys: "message_interceptors.* mqtt.message_interceptors.*", refused: true, reason: "Warren adds no header or timestamp to a message"},
	{keys: "mqtt.sparkplug", refused: true, asWarren: "false", reason: "Warren translates the dot in spBv1.0 as it does any other"},
	{keys: "raft.data_dir stream.data_dir", refused: true, reason: "Warren keeps all its data in one folder: set WARREN_DATA_DIR, and remove this line"},
	{keys: "quorum_queue.initial_cluster_size quorum_queue.continuous_membership_reconciliation.target_group_size", refused: true, asWarren: "1 2 3",
		reason: "a queue has three replicas: for more, set a policy with target-group-size, and remove this line"},
	{keys: "cluster_partition_handling cluster_partition_handling.*", reason: "in a partition, the side with a majority always goes on alone"},
	{keys: "default_limits.*", reason: "set limits on each vhost, with warren ctl set_vhost_limits or in the definitions"},
	{keys: "channel_max_per_node consumer_max_per_channel ranch_connection_max vhost_max cluster_queue_limit cluster_exchange_limit runtime_parameters.* " +
		"queue_types.* exchange_types.*", asWarren: "infinity true", reason: "Warren has no such limit"},
	{keys: "queue_master_locator queue_leader_locator quorum_queue.*", reason: "Warren places and repairs queues by itself"},
	{keys: "definitions.https.* definitions.tls.* definitions.hashing.*", reason: "definitions come from local files"},

	// Protocols and plugins.
	{keys: "stream.*", reason: "Warren does not speak the stream protocol"},
	{keys: "session_max_per_connection link_max_per_session", reason: "the limits of AMQP 1.0 are fixed"},
	{keys: "stomp.implicit_connect", asWarren: "false", reason: "a client must begin with CONNECT"},
	{keys: "mqtt.disconnect_on_unauthorized", asWarren: "true", reason: "Warren has no such choice"},
	{keys: "mqtt.retained_message_store*", reason: "retained messages are replicated with the metadata"},
	{keys: "*mqtt.max_connections *stomp.max_connections", asWarren: "infinity", reason: "connection_max counts the clients of all protocols"},
	{keys: "mqtt.default_user mqtt.default_pass", reason: "anonymous_login_user names the user for clients without credentials"},
	{keys: "mqtt.subscription_ttl", reason: "mqtt.max_session_expiry_interval_seconds has taken its place"},
	{keys: "mqtt.login_timeout stomp.login_timeout mqtt.max_packet_size_unauthenticated stomp.max_frame_size_unauthenticated", reason: "the limits of a handshake are fixed"},
	{keys: "stomp.hide_server_info", asWarren: "false", reason: "CONNECTED always names the server"},
	{keys: "*mqtt.num_acceptors.* *stomp.num_acceptors.* mqtt.tcp_listen_options* stomp.tcp_listen_options* mqtt.mailbox_soft_limit mqtt.ssl_cert_login_san_* " +
		"web_*.backlog web_*.cowboy_opts.* web_*.ws_opts.* web_*.use_file_handle_cache", reason: tuning},
	{keys: "shovel.* federation.* tracing.* aws.* event_exchange.*", reason: "it is for a plugin whose settings Warren does not have"},

	// The rest.
	{keys: "cluster_formation.* distribution.* net_ticktime cluster_keepalive_interval prevent_startup_if_node_was_reset", reason: "Warren's nodes find and watch each other in their own way"},
	{keys: "log.*", reason: "Warren has one log, with a level, a format and a file that is rotated by size"},
	{keys: "collect_statistics collect_statistics_interval management_agent.* management.disable_stats management.enable_queue_totals management.rates_mode " +
		"management.sample_retention_policies.* prometheus.filter_aggregated_queue_metrics_pattern", reason: "Warren always keeps its statistics"},
	{keys: "handshake_timeout ssl_handshake_timeout initial_frame_max", reason: "a handshake has 10 s, and frames of 8 KiB"},
	{keys: "product.* motd_file cluster_tags.* node_tags.* reverse_dns_lookups", reason: "Warren does not show this"},
	{keys: "deprecated_features.*", reason: "Warren has deprecated nothing"},
	{keys: "management.*_timeout management.*.compress management.*.max_keepalive management.ssl.backlog " +
		"prometheus.*_timeout prometheus.*.compress prometheus.*.max_keepalive prometheus.ssl.backlog " +
		"management.http_log_dir management.http.max_body_size management.delegate_count management.db_cache_multiplier " +
		"management.require_auth_for_api_reference http_dispatch.*", reason: "it tunes RabbitMQ's web server"},
	{keys: "tcp_listen_options tcp_listen_options.* num_acceptors.* socket_writer.* erlang.* sysmon_handler.* hipe_compile background_gc_* " +
		"delegate_count default_worker_pool_size vm_memory_high_watermark_paging_ratio vm_memory_calculation_strategy memory_monitor_interval " +
		"raft.* metadata_store.* mnesia_* mirroring_* classic_queue.* queue_index_* msg_store_* message_store_* lazy_queue_* " +
		"vhost_restart_strategy credentials_obfuscation.*", reason: tuning},
}

// rowFor returns nil for an unknown key.
func rowFor(key string) *row {
	for i, r := range rows {
		if slices.ContainsFunc(strings.Fields(r.keys), func(pattern string) bool { return matches(pattern, key) }) {
			return &rows[i]
		}
	}
	return nil
}

// judgeRest deals with the keys that no section has taken. An unknown one may be a misspelt "listeners.tcp = none".
func (t *translation) judgeRest() {
	for _, e := range t.matching("*") {
		if e.taken {
			continue
		}
		switch r := rowFor(e.Key); {
		case r == nil:
			t.refuse(e, "unknown key%s", t.suggestion(e.Key))
		case slices.Contains(strings.Fields(r.asWarren), strings.ToLower(e.value)):
		case r.refused:
			t.refuse(e, "%s", r.reason)
		default:
			t.ignore(e, "%s", r.reason)
		}
	}
}

func (t *translation) suggestion(key string) (text string) {
	const maxEdits = 3
	least := maxEdits + 1
	for _, known := range t.asked {
		if len(key) > len(known)+maxEdits {
			continue
		}
		if edits := levenshtein.ComputeDistance(strings.ToLower(key), known); edits < least {
			least, text = edits, ": did you mean "+known+"?"
		}
	}
	return text
}
