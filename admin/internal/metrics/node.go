package metrics

import (
	"runtime"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/compat"
	"github.com/warrenmq/warren/session/connstats"
)

// identity is the series that every panel of RabbitMQ's dashboards joins on.
func (s *scrape) identity(endpoint string) {
	node := s.Collector.Node
	s.gauge("rabbitmq_identity_info", "The names of the node and its cluster.", 1,
		label{"rabbitmq_node", node.Name()}, label{"rabbitmq_cluster", s.ClusterName()},
		label{"rabbitmq_cluster_permanent_id", node.ClusterName()}, label{"rabbitmq_endpoint", endpoint})
	s.gauge("rabbitmq_build_info", "The RabbitMQ release that the node stands in for, and its runtime.", 1,
		label{"rabbitmq_version", compat.RabbitMQVersion}, label{"erlang_version", runtime.Version()})
	s.gauge("warren_build_info", "The release of Warren.", 1, label{"version", s.Collector.Version})
}

// node collects what is the same whether or not queues are listed one by one.
func (s *scrape) node(endpoint string) *nodestats.Report {
	report := s.Collector.Local(nodestats.Question{Status: true, Queues: true})
	s.identity(endpoint)
	s.process(&report.Status)
	s.gauge("rabbitmq_queues", "Queues that this node leads.", float64(len(report.Queues)))
	s.unavailable()

	totals := s.Collector.Clients.Totals()
	s.clients(&totals)
	for name, clients := range s.Collector.ClientsByProtocol(&totals) {
		s.clientsOf(label{"protocol", name}, clients)
	}

	losses := s.Collector.Losses()
	for reason, n := range losses.Dropped {
		s.counter("warren_messages_dropped_total", "Messages that queues dropped while this node led them.", n, label{"reason", reason})
	}
	for reason, n := range losses.DeadLettered {
		s.counter("warren_messages_dead_lettered_total", "Messages that queues dead-lettered while this node led them.", n, label{"reason", reason})
	}
	s.counter("warren_retained_gave_way_total", "Retained messages that were dropped for want of disk space while this node led their queues.", losses.GaveWay)
	return report
}

func (s *scrape) process(status *nodestats.Status) {
	resources, node := status.Resources, s.Collector.Node
	s.gauge("rabbitmq_erlang_uptime_seconds", "Time since the node started.", status.Uptime.Seconds())
	s.gauge("rabbitmq_process_resident_memory_bytes", "Memory in use, as the alarm counts it.", float64(resources.MemoryUsed))
	s.gauge("rabbitmq_resident_memory_limit_bytes", "Memory in use at which publishers are blocked.", float64(resources.MemoryLimit))
	s.gauge("rabbitmq_disk_space_available_bytes", "Free space on the data folder's disk.", float64(resources.DiskFree))
	s.gauge("rabbitmq_disk_space_available_limit_bytes", "Free space below which publishers are blocked.", float64(resources.DiskFreeLimit))
	s.gauge("rabbitmq_process_open_fds", "Open files and sockets.", float64(status.OpenFiles))
	s.gauge("rabbitmq_process_max_fds", "The limit on open files and sockets.", float64(status.MaxFiles))
	s.flag("rabbitmq_alarms_memory_used_watermark", "1 while this node's memory alarm is on.", resources.Memory)
	s.flag("rabbitmq_alarms_free_disk_space_watermark", "1 while this node's disk alarm is on.", resources.Disk)
	s.gauge("rabbitmq_unreachable_cluster_peers_count", "Members that this node does not hear.", float64(len(status.Unreachable)))
	for _, source := range s.Collector.Router.Auth().Sources() {
		of := label{"source", source.Name}
		failing := 0.0
		if source.Failing {
			failing = 1
		}
		s.gauge("warren_login_source_failing", "1 if this node's latest call to an outside source of logins has failed.", failing, of)
		for outcome, n := range map[string]uint64{"accepted": source.Accepted, "refused": source.Refused, "failed": source.Failed} {
			s.counter("warren_login_source_calls_total", "Calls to an outside source of logins.", n, of, label{"outcome", outcome})
		}
	}
	for _, logins := range status.Logins {
		by := label{"protocol", logins.Protocol}
		s.counter("rabbitmq_auth_attempts_total", "Logins that were accepted or refused.", logins.Succeeded+logins.Failed, by)
		s.counter("rabbitmq_auth_attempts_succeeded_total", "Logins that were accepted.", logins.Succeeded, by)
		s.counter("rabbitmq_auth_attempts_failed_total", "Logins that were refused.", logins.Failed, by)
	}
	for _, v := range status.Certificates {
		labels := []label{{"use", string(v.Use)}, {"subject", v.Subject}, {"serial", v.Serial}}
		s.gauge("warren_certificate_not_after_timestamp_seconds", "When a certificate that is in force expires.", float64(v.NotAfter.Unix()), labels...)
		s.gauge("warren_certificate_not_before_timestamp_seconds", "When it became valid.", float64(v.NotBefore.Unix()), labels...)
	}
	s.flag("warren_leased", "1 while this node is in touch with a majority.", node.Metadata.InTouch())
	s.flag("warren_metadata_leader", "1 on the node that leads the metadata.", node.Metadata.Leading())
	s.flag("warren_accepts_second_secret", "1 while this node accepts a second cluster secret.", status.Secrets.Accepted != "")
	s.gauge("warren_cluster_feature_level", "The feature level that the cluster has committed.", float64(node.Features.Level()))
	s.gauge("warren_node_feature_level", "The highest feature level that this node's release knows.", float64(cluster.HighestFeatureLevel))
	if zone := node.Zone(); zone != "" {
		s.gauge("warren_zone_info", "The zone of this node.", 1, label{"zone", zone})
		s.gauge("warren_zone_critical_queues", "Queues that would have no majority without this node's zone.",
			float64(len(s.Collector.Queues.Nodes.CriticalInZone(zone))), label{"zone", zone})
	}
}

func (s *scrape) clients(t *connstats.Totals) {
	s.gauge("rabbitmq_connections", "Open connections.", float64(t.Connections))
	s.gauge("rabbitmq_channels", "Open channels.", float64(t.Channels))
	s.gauge("rabbitmq_consumers", "Consumers connected to this node.", float64(t.Consumers))
	s.counter("rabbitmq_connections_opened_total", "Connections opened.", t.Churn.ConnectionsOpened)
	s.counter("rabbitmq_connections_closed_total", "Connections closed.", t.Churn.ConnectionsClosed)
	s.counter("rabbitmq_channels_opened_total", "Channels opened.", t.Churn.ChannelsOpened)
	s.counter("rabbitmq_channels_closed_total", "Channels closed.", t.Churn.ChannelsClosed)
	s.counter("rabbitmq_queues_declared_total", "Declarations of queues, new or not.", t.Churn.QueuesDeclared)
	s.counter("rabbitmq_queues_created_total", "Queues created.", t.Churn.QueuesCreated)
	s.counter("rabbitmq_queues_deleted_total", "Queues deleted.", t.Churn.QueuesDeleted)
	s.counter("warren_direct_replies_dropped_total", "Direct replies whose requester was gone or too slow.", t.DroppedReplies)
}

func (s *scrape) clientsOf(protocol label, c *connstats.Clients) {
	s.gauge("warren_connections", "Open connections of one protocol.", float64(c.Connections), protocol)
	s.gauge("rabbitmq_global_consumers", "Consumers connected to this node.", float64(c.Consumers), protocol)
	s.gauge("rabbitmq_global_publishers", "Open channels that have published.", float64(c.Publishers), protocol)
	s.published(&c.Traffic, protocol)
	for i, queueType := range connstats.QueueTypes {
		s.delivered(&c.Traffic.Out[i], protocol, label{"queue_type", "rabbit_" + queueType + "_queue"})
	}
}

func (s *scrape) published(t *connstats.Traffic, protocol label) {
	count := func(name, help string, n uint64) {
		s.counter("rabbitmq_global_messages_"+name+"_total", help, n, protocol)
	}
	count("received", "Messages received from publishers.", t.Published)
	count("received_confirm", "Messages received from publishers that expect a confirm.", t.PublishedForConfirm)
	count("confirmed", "Messages confirmed to publishers.", t.Confirmed)
	count("routed", "Messages routed, once for each queue reached.", t.Routed)
	count("unroutable_dropped", "Messages that reached no queue and were dropped.", t.Dropped)
	count("unroutable_returned", "Messages that reached no queue and were returned.", t.Returned)

	var total uint64
	buckets := map[float64]uint64{}
	for i, n := range t.Sizes {
		total += n
		if i < len(connstats.SizeBounds) {
			buckets[float64(connstats.SizeBounds[i])] = total
		}
	}
	desc, values := s.describe("rabbitmq_message_size_bytes", "Sizes of the bodies received from publishers.", []label{protocol})
	s.out <- prometheus.MustNewConstHistogram(desc, total, float64(t.BodyBytes), buckets, values...)
}

func (s *scrape) delivered(d *connstats.Deliveries, protocol, queueType label) {
	count := func(name, help string, n uint64) {
		s.counter("rabbitmq_global_messages_"+name+"_total", help, n, protocol, queueType)
	}
	count("delivered", "Messages sent to clients.", d.Delivered+d.DeliveredNoAck+d.Got+d.GotNoAck)
	count("delivered_consume_manual_ack", "Messages sent to consumers that ack.", d.Delivered)
	count("delivered_consume_auto_ack", "Messages sent to consumers that do not ack.", d.DeliveredNoAck)
	count("delivered_get_manual_ack", "Messages fetched with basic.get, to be acked.", d.Got)
	count("delivered_get_auto_ack", "Messages fetched with basic.get, with no ack.", d.GotNoAck)
	count("get_empty", "Times that basic.get found nothing.", d.GetEmpty)
	count("redelivered", "Messages sent to clients again.", d.Redelivered)
	count("acknowledged", "Messages acked by clients.", d.Acked)
}

// exchanges collects those of some vhosts, or with nil of all.
func (s *scrape) exchanges(vhosts []string) {
	for _, x := range s.Collector.Clients.Exchanges() {
		if vhosts != nil && !slices.Contains(vhosts, x.Vhost) {
			continue
		}
		labels := []label{{"vhost", x.Vhost}, {"exchange", x.Name}}
		s.counter("warren_exchange_messages_in_total", "Messages published to the exchange through this node.", x.In, labels...)
		s.counter("warren_exchange_messages_out_total", "Messages that the exchange routed, once for each queue reached.", x.Out, labels...)
		s.counter("warren_exchange_messages_unroutable_total", "Messages that the exchange routed to no queue.", x.Dropped+x.Returned, labels...)
	}
}
