package compat

// Plugins are those of RabbitMQ's whose work Warren always does.
var Plugins = []string{
	"rabbitmq_amqp1_0", "rabbitmq_auth_backend_cache", "rabbitmq_auth_backend_http", "rabbitmq_auth_backend_ldap",
	"rabbitmq_auth_backend_oauth2", "rabbitmq_auth_mechanism_ssl", "rabbitmq_consistent_hash_exchange",
	"rabbitmq_delayed_message_exchange", "rabbitmq_event_exchange", "rabbitmq_exchange_federation", "rabbitmq_federation",
	"rabbitmq_federation_common", "rabbitmq_federation_management", "rabbitmq_federation_prometheus", "rabbitmq_management",
	"rabbitmq_management_agent", "rabbitmq_message_deduplication", "rabbitmq_peer_discovery_common", "rabbitmq_peer_discovery_k8s",
	"rabbitmq_prometheus", "rabbitmq_queue_federation", "rabbitmq_random_exchange", "rabbitmq_shovel", "rabbitmq_shovel_management",
	"rabbitmq_shovel_prometheus", "rabbitmq_web_dispatch",
}

// A FeatureFlag is one of RabbitMQ's that is always enabled here.
type FeatureFlag struct{ Name, Description string }

const nothingToEnable = "A step in RabbitMQ's own upgrades, which Warren has no need of"

// FeatureFlags lack those for the stream protocol and for stream filters: a tool that found them would use what is not there.
var FeatureFlags = []FeatureFlag{
	{"classic_mirrored_queue_version", nothingToEnable},
	{"classic_queue_type_delivery_support", nothingToEnable},
	{"detailed_queues_endpoint", "The route queues/detailed"},
	{"direct_exchange_routing_v2", nothingToEnable},
	{"drop_unroutable_metric", "Counts of unroutable messages that were dropped"},
	{"empty_basic_get_metric", "Counts of gets that found no message"},
	{"feature_flags_v2", nothingToEnable},
	{"implicit_default_bindings", "Every queue is bound to the default exchange"},
	{"khepri_db", "The metadata is kept in a Raft group"},
	{"listener_records_in_ets", nothingToEnable},
	{"maintenance_mode_status", "Nodes can be drained and revived"},
	{"message_containers", nothingToEnable},
	{"message_containers_deaths_v2", nothingToEnable},
	{"quorum_queue", "Quorum queues"},
	{"quorum_queue_non_voters", "A new replica votes once it has caught up"},
	{"rabbit_exchange_type_local_random", "The exchange type x-local-random"},
	{"rabbitmq_4.0.0", nothingToEnable},
	{"rabbitmq_4.1.0", nothingToEnable},
	{"rabbitmq_4.2.0", nothingToEnable},
	{"stream_queue", "Streams, without the stream protocol"},
	{"stream_update_config_command", "Policies reach streams that exist"},
	{"tracking_records_in_ets", nothingToEnable},
	{"user_limits", "Limits on a user's connections and channels"},
	{"virtual_host_metadata", "A vhost's description, tags and default queue type"},
}
