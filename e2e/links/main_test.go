//go:build links && unix

package links

import (
	"flag"
	"os"
	"testing"

	"github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

var keptRabbitMQ = flag.Int("rabbitmq-offset", -1, "use the node that EXTRAS=1 rabbitmq-reference has started at this port offset, and start none")

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // the tests mostly wait
	harness.UseAPI("call-the-site:")   // each site has its own API. Without one here, Env.API would skip its test
	os.Exit(testcluster.Main(func() int {
		defer reference.stop()
		return m.Run()
	}))
}
