//go:build unix

package api

import (
	"flag"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

var queueCount = flag.Int("queues", 5000, "the `number` of queues that BenchmarkListQueues lists")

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
		{"deepest", "/api/queues?page=1&sort=messages&sort_reverse=true", min(100, *queueCount)},
		{"overview", "/api/overview", 1},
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
