//go:build unix

package management

import (
	"fmt"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

type sample struct {
	name   string
	labels map[string]string
	value  float64
}

type samples []sample

var (
	sampleLine = regexp.MustCompile(`^([a-zA-Z_:][\w:]*)(?:\{(.*)\})? (\S+)(?: \d+)?$`)
	labelPair  = regexp.MustCompile(`(\w+)="((?:[^"\\]|\\.)*)"`)
	unescape   = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\n`, "\n")
)

// scrape reads a path under /metrics without credentials and keeps the rabbitmq_ series.
func scrape(t *testing.T, path string) (all samples) {
	t.Helper()
	base := strings.TrimSuffix(strings.TrimSuffix(setting(t, "METRICS_URL"), "/"), "/metrics")
	res, err := client.Get(base + "/metrics" + path)
	must(t, err)
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	must(t, err)
	if kind := res.Header.Get("Content-Type"); res.StatusCode != 200 || !strings.HasPrefix(kind, "text/plain") {
		t.Fatalf("/metrics%s: status %d, Content-Type %q", path, res.StatusCode, kind)
	}
	for line := range strings.SplitSeq(string(text), "\n") {
		if !strings.HasPrefix(line, "rabbitmq_") {
			continue
		}
		m := sampleLine.FindStringSubmatch(line)
		if m == nil {
			t.Fatalf("not a Prometheus sample: %q", line)
		}
		s := sample{name: m[1], labels: map[string]string{}}
		s.value, err = strconv.ParseFloat(m[3], 64)
		must(t, err)
		for _, pair := range labelPair.FindAllStringSubmatch(m[2], -1) {
			s.labels[pair[1]] = unescape.Replace(pair[2])
		}
		all = append(all, s)
	}
	return all
}

// only selects by name and by pairs of label and value.
func (all samples) only(name string, labels ...string) (kept samples) {
	for _, s := range all {
		ok := s.name == name
		for pair := range slices.Chunk(labels, 2) {
			ok = ok && s.labels[pair[0]] == pair[1]
		}
		if ok {
			kept = append(kept, s)
		}
	}
	return kept
}

func (all samples) sum() (total float64) {
	for _, s := range all {
		total += s.value
	}
	return total
}

// grows waits until each series has risen by at least its amount. Other clients can only add to it.
func grows(t *testing.T, before samples, by map[string]float64) {
	t.Helper()
	eventually(t, func() error {
		now := scrape(t, "")
		for name, want := range by {
			name = "rabbitmq_" + name
			if got := now.only(name).sum() - before.only(name).sum(); got < want {
				return fmt.Errorf("%s rose by %v, want at least %v", name, got, want)
			}
		}
		return nil
	})
}

// Every panel of the RabbitMQ-Overview dashboard joins on this series, so there must be exactly one.
func TestMetricsIdentity(t *testing.T) {
	overview := admin(t).get("/overview", 200)
	all := scrape(t, "")
	identity := all.only("rabbitmq_identity_info", "rabbitmq_node", overview.text("node"), "rabbitmq_cluster", overview.text("cluster_name"), "rabbitmq_endpoint", "aggregated")
	if identity.sum() != 1 || len(all.only("rabbitmq_identity_info")) != 1 {
		t.Errorf("identity: %v", all.only("rabbitmq_identity_info"))
	}
	if all.only("rabbitmq_build_info", "rabbitmq_version", overview.text("rabbitmq_version")).sum() != 1 {
		t.Errorf("build: %v", all.only("rabbitmq_build_info"))
	}
}

func TestMetricsDashboardSeries(t *testing.T) {
	t.Parallel()
	all := scrape(t, "")
	for name := range strings.FieldsSeq(`process_resident_memory_bytes resident_memory_limit_bytes disk_space_available_bytes
		disk_space_available_limit_bytes process_max_fds process_open_fds`) {
		if got := all.only("rabbitmq_" + name); len(got) != 1 || got.sum() <= 0 {
			t.Errorf("rabbitmq_%s: %v, want one series above 0", name, got)
		}
	}
	for name := range strings.FieldsSeq(`connections channels queues global_consumers global_publishers
		connections_opened_total connections_closed_total channels_opened_total channels_closed_total
		queues_declared_total queues_created_total queues_deleted_total
		global_messages_received_total global_messages_received_confirm_total global_messages_confirmed_total
		global_messages_routed_total global_messages_unroutable_dropped_total global_messages_unroutable_returned_total
		global_messages_delivered_total global_messages_redelivered_total global_messages_acknowledged_total
		global_messages_delivered_consume_auto_ack_total global_messages_delivered_consume_manual_ack_total
		global_messages_delivered_get_auto_ack_total global_messages_delivered_get_manual_ack_total global_messages_get_empty_total
		alarms_memory_used_watermark alarms_free_disk_space_watermark unreachable_cluster_peers_count`) {
		if len(all.only("rabbitmq_"+name)) == 0 {
			t.Errorf("rabbitmq_%s is missing", name)
		}
	}
}

func TestMetricsCountMessages(t *testing.T) {
	a := start(t)
	a.queue("q")
	before := scrape(t, "")
	ch := a.channel()
	ch.send("", "q", 4)
	ch.send("amq.topic", "nobody.listens", 2)
	deliveries := ch.consume("q", "", 1)
	for range 4 {
		must(t, receive(t, deliveries).Ack(false))
	}
	grows(t, before, map[string]float64{
		"global_messages_received_total": 6, "global_messages_received_confirm_total": 6, "global_messages_confirmed_total": 6,
		"global_messages_routed_total": 4, "global_messages_unroutable_dropped_total": 2, "global_messages_delivered_total": 4,
		"global_messages_delivered_consume_manual_ack_total": 4, "global_messages_acknowledged_total": 4,
		"message_size_bytes_count": 6, "message_size_bytes_sum": 6,
	})
	bounds := map[float64]bool{}
	for _, s := range scrape(t, "").only("rabbitmq_message_size_bytes_bucket") {
		bound, _ := strconv.ParseFloat(s.labels["le"], 64)
		bounds[bound] = true
	}
	for _, bound := range []float64{1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 5e7, 1e8} {
		if !bounds[bound] {
			t.Errorf("the dashboard needs a size bucket at %v; there are %v", bound, bounds)
		}
	}
}

func TestMetricsCountChurn(t *testing.T) {
	a := start(t)
	before := scrape(t, "")
	conn := a.connect(0)
	ch, err := conn.Channel()
	must(t, err)
	_, err = ch.QueueDeclare("q", true, false, false, false, nil)
	must(t, err)
	_, err = ch.QueueDelete("q", false, false, false)
	must(t, err)
	must(t, ch.Close())
	must(t, conn.Close())
	grows(t, before, map[string]float64{"connections_opened_total": 1, "connections_closed_total": 1, "channels_opened_total": 1,
		"channels_closed_total": 1, "queues_declared_total": 1, "queues_created_total": 1, "queues_deleted_total": 1})
}

// A queue is reported by its leader's node, and a new queue's leader is the node that it was declared on.
func TestMetricsQueueDepth(t *testing.T) {
	a := start(t)
	const queue = `jobs "größe" \1`
	a.queue(queue)
	ch := a.channel()
	ch.send("", queue, 5)
	ch.consume(queue, "", 2)
	detailed := "/detailed?family=queue_coarse_metrics&family=queue_consumer_count&vhost=" + url.QueryEscape(a.vhost)
	for _, c := range [][2]string{{detailed, "rabbitmq_detailed_"}, {"/per-object", "rabbitmq_"}} {
		eventually(t, func() error {
			all := scrape(t, c[0])
			for name, want := range map[string]float64{"queue_messages": 5, "queue_messages_ready": 3, "queue_messages_unacked": 2, "queue_consumers": 1} {
				if got := all.only(c[1]+name, "vhost", a.vhost, "queue", queue); len(got) != 1 || got.sum() != want {
					return fmt.Errorf("%s%s is %v, want %v", c[1], name, got, want)
				}
			}
			return nil
		})
	}
	all := scrape(t, "")
	for name, least := range map[string]float64{"queue_messages_ready": 3, "queue_messages_unacked": 2, "connections": 1, "channels": 1} {
		if got := all.only("rabbitmq_" + name); got.sum() < least {
			t.Errorf("rabbitmq_%s is %v, want at least %v", name, got, least)
		}
	}
}
