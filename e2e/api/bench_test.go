//go:build unix

package api

import (
	"flag"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

var (
	queueCount   = flag.Int("queues", 5000, "the `number` of queues that BenchmarkListQueues lists")
	messageCount = flag.Int("messages", 1_000_000, "the `number` of messages in the queue of BenchmarkBrowseFarEnd")
)

// BenchmarkListQueues asks one of three nodes about replicated queues whose leaders are spread over all.
func BenchmarkListQueues(b *testing.B) {
	n := testcluster.Start(b, 3).Nodes[0]
	const batch = 500
	for first := 0; first < *queueCount; first += batch {
		var queues []string
		last := min(first+batch, *queueCount)
		for i := first; i < last; i++ {
			queues = append(queues, fmt.Sprintf(`{"name":"queue-%d","durable":true,"arguments":{"x-queue-type":"quorum"}}`, i))
		}
		expect(b, n, "POST /api/definitions/%2F", `{"queues":[`+strings.Join(queues, ",")+`]}`, 204)
		await(b, n, "/api/queues?columns=state", `#(state=="running")#|#`, strconv.Itoa(last))
	}

	for _, c := range []struct {
		name, path string
		depths     int
	}{
		{"all", "/api/queues", *queueCount},
		{"columns", "/api/queues?columns=name,messages", *queueCount},
		{"page", "/api/queues?page=1", min(100, *queueCount)},
		{"deepest", "/api/queues?page=1&sort=messages&sort_reverse=true&diagnose=true", min(100, *queueCount)},
		{"diagnosed", "/api/queues?page=1&diagnose=true&sort=diagnosis.stuck", min(100, *queueCount)},
		{"replication", "/api/replication/queues?page=1&sort=max_lag", 0},
		{"safe-to-stop", "/api/replication/nodes", 0},
		{"map", "/api/map/%2F", min(100, *queueCount)},
		{"overview", "/api/overview?lengths_age=600&msg_rates_age=600", 1},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				if depths := strings.Count(expect(b, n, "GET "+c.path, "", 200).body, `"messages":`); depths != c.depths {
					b.Fatalf("the answer has %d depths, want %d", depths, c.depths)
				}
			}
			b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N), "ms/list")
		})
	}
}

// BenchmarkBrowseFarEnd reads the last page of a long queue through a node that does not lead it.
// Then it consumes the queue, to show that browsing has changed no count, order or flag.
func BenchmarkBrowseFarEnd(b *testing.B) {
	const queue, pageSize = "/api/queues/%2F/long", 50
	c, count := testcluster.Start(b, 3), *messageCount
	leader, asked := c.Nodes[0], c.Nodes[1]
	expect(b, leader, "PUT "+queue, `{"durable":true}`, 201)
	fill(b, leader, "long", count)
	const counts = "[messages_ready,messages_unacknowledged,message_stats.deliver_get,message_stats.redeliver]"
	untouched := fmt.Sprintf("[%d,0,0,0]", count)
	await(b, asked, queue, counts, untouched)

	var slowest time.Duration
	for b.Loop() {
		start := time.Now()
		page := expect(b, asked, fmt.Sprintf("GET %s/messages?offset=%d&limit=%d", queue, count-pageSize, pageSize), "", 200)
		slowest = max(slowest, time.Since(start))
		want := fmt.Sprintf(`[%d,"%d","%d"]`, pageSize, count-pageSize, count-1)
		if got := gjson.Get(page.body, "[messages.#,messages.0.payload,messages.@reverse.0.payload]").Raw; got != want {
			b.Fatalf("the last page has %s, want %s", got, want)
		}
	}
	b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N), "ms/page")
	b.ReportMetric(slowest.Seconds()*1000, "ms/slowest")

	if got := gjson.Get(expect(b, asked, "GET "+queue, "", 200).body, counts).Raw; got != untouched {
		b.Fatalf("%s are %s after browsing, want %s", counts, got, untouched)
	}
	deliveries, err := connect(b, leader, "checker").Consume("long", "", true, false, false, false, nil)
	must(b, err)
	for i := range count {
		if d := <-deliveries; string(d.Body) != strconv.Itoa(i) || d.Redelivered {
			b.Fatalf("delivery %d is %q, redelivered: %t", i, d.Body, d.Redelivered)
		}
	}
}
