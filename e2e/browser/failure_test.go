//go:build linux && browser

package browser

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/warrenmq/warren/e2e/internal/network"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// The scenarios pause and kill nodes by their process IDs. For a partition they call back.
func TestFailures(t *testing.T) {
	t.Parallel()
	cluster := testcluster.New(t, 3, testcluster.AllProtocols)
	between := network.StartCluster(t, cluster)
	connect(t, cluster.Nodes[2], "far-away")

	partitions := http.NewServeMux()
	partitions.HandleFunc("PUT /", func(http.ResponseWriter, *http.Request) {
		between.Set(network.Trouble{Links: []network.Link{{From: 0, To: 1}, {From: 1, To: 0}, {From: 0, To: 2}, {From: 2, To: 0}}})
	})
	partitions.HandleFunc("DELETE /", func(http.ResponseWriter, *http.Request) { between.Set(network.Trouble{}) })
	server := httptest.NewServer(partitions)
	defer server.Close()

	runScenarios(t, cluster, "failure.test.js", "PARTITION_URL="+server.URL)
	for _, killed := range cluster.Nodes[1:] { // any other exit fails the test
		killed.Wait()
	}
}
