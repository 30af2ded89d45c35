//go:build unix

// The AMQP 0-9-1 conformance suite. Every expectation holds on a three-node RabbitMQ 4.2.5.
// Test names start with their group: TestCore, TestFeature, TestAccess or TestWire.
//
// It runs twice, on three Warren nodes and on one. To try a broker that is
// already running, list one URL per node in AMQP_URLS, separated by commas, and
// give its management API in HTTP_URL.
package amqp_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func TestMain(m *testing.M) {
	if urls := os.Getenv("AMQP_URLS"); urls != "" {
		os.Exit(harness.Run(m, strings.Split(urls, ",")))
	}
	os.Exit(testcluster.Main(func() (status int) {
		for _, size := range []int{3, 1} {
			fmt.Printf("On a cluster of %d:\n", size)
			status |= testcluster.Share(size, func(c *testcluster.Cluster) int {
				harness.UseAPI(c.Nodes[0].APIURL())
				return harness.Run(m, c.URLs())
			})
		}
		return status
	}))
}
