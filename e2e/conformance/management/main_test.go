//go:build unix

// Package management checks a broker's HTTP API and Prometheus endpoint from the outside.
// Every expectation holds on a three-node RabbitMQ 4.2.5.
//
// It runs on three Warren nodes of its own. To try a cluster that is already running, set:
//
//	AMQP_URLS    one URL per node, comma-separated
//	HTTP_URL     the first node's HTTP API with an administrator's login, as http://guest:guest@127.0.0.1:15672
//	METRICS_URL  the first node's Prometheus port, as http://127.0.0.1:15692
//
// Tests change only vhosts and users that they create, so that cluster may be in use for other things.
package management

import (
	"errors"
	"flag"
	"log"
	"os"
	"strings"
	"testing"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so the number of cores is too low a default. An explicit -parallel still wins.
	_ = flag.Set("test.parallel", "10")
	if os.Getenv("AMQP_URLS") != "" {
		os.Exit(m.Run())
	}
	os.Exit(testcluster.Main(func() int {
		return testcluster.Share(3, func(c *testcluster.Cluster) int {
			if err := errors.Join(
				os.Setenv("AMQP_URLS", strings.Join(c.URLs(), ",")),
				os.Setenv("HTTP_URL", c.Nodes[0].APIURL()),
				os.Setenv("METRICS_URL", "http://guest:guest@"+c.Nodes[0].HTTPAddr),
			); err != nil {
				log.Print(err)
				return 1
			}
			return m.Run()
		})
	}))
}
