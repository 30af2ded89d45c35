//go:build unix

package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// A shell has the binary on its PATH under all its names, as the image does.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func newShell(t *testing.T, env ...string) shell {
	dir := t.TempDir()
	testcluster.Link(t, dir, "warren", "rabbitmqctl", "rabbitmq-diagnostics", "rabbitmq-queues", "rabbitmq-upgrade", "rabbitmq-plugins")
	return shell{t, dir, append(env, "PATH="+dir, "GORACE=atexit_sleep_ms=0")}
}

// exits runs a line as typed, checks its exit status and returns all that it printed.
func (s shell) exits(status int, line string) string {
	s.t.Helper()
	cmd := exec.Command("/bin/sh", "-ec", line)
	cmd.Dir, cmd.Env = s.dir, s.env
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status {
		s.t.Fatalf("%s: want exit status %d, got %v\n%s", line, status, err, output)
	}
	return string(output)
}

func (s shell) prints(line, want string) {
	s.t.Helper()
	if got := s.exits(0, line); got != want {
		s.t.Errorf("%s printed\n%q, want\n%q", line, got, want)
	}
}

func TestRabbitMQsToolsWorkAsTyped(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	e, sh := On(t, c.URLs()), newShell(t, "WARREN_DATA_DIR="+c.Nodes[0].DataDir)
	e.Chan(1).Pub("", e.Chan(0).NamedQueue("jobs", Table{"x-queue-type": "quorum"}), "one", "two")

	sh.exits(0, `rabbitmqctl add_user app s3cret
		rabbitmqctl set_user_tags app monitoring
		rabbitmqctl add_vhost /orders
		rabbitmqctl set_permissions -p /orders app ".*" ".*" ".*"`)
	sh.prints(`rabbitmqctl list_users`, "Listing users ...\nuser\ttags\napp\t[monitoring]\nguest\t[administrator]\n")
	sh.prints(`rabbitmqctl list_permissions -p /orders`, "Listing permissions for vhost \"/orders\" ...\nuser\tconfigure\twrite\tread\napp\t.*\t.*\t.*\n")
	sh.prints(`rabbitmqctl list_queues name type messages consumers`,
		"Timeout: 60.0 seconds ...\nListing queues for vhost / ...\nname\ttype\tmessages\tconsumers\njobs\tquorum\t2\t0\n")
	e.Must(Err(e.DialAs(2, "app", "s3cret", "/orders")))

	sh.prints(`rabbitmq-diagnostics -q ping
		rabbitmq-diagnostics -q check_running
		rabbitmq-diagnostics -q check_port_connectivity
		rabbitmq-diagnostics -q check_local_alarms
		rabbitmq-plugins -q enable --offline rabbitmq_management`, `Ping succeeded
RabbitMQ on node node0 is fully booted and running
Successfully connected to ports on node node0
Node node0 reported no local alarms
`)
	sh.exits(70, `rabbitmqctl add_user app again`)
	sh.prints(`warren ctl -s list_vhosts --url http://app:s3cret@`+c.Nodes[1].HTTPAddr, "/\n/orders\n")
	e.True(!strings.Contains(sh.exits(77, `warren ctl list_vhosts --url http://app:wr0ng@`+c.Nodes[1].HTTPAddr), "wr0ng"), "a password is shown")

	leader := func() (node string) {
		var replicas []struct {
			Node   string
			Leader bool
		}
		e.Must(json.Unmarshal([]byte(sh.exits(0, `rabbitmq-queues quorum_status jobs --formatter json`)), &replicas))
		e.Equal("replicas", len(replicas), 3)
		for _, replica := range replicas {
			if replica.Leader {
				node = replica.Node
			}
		}
		return node
	}
	e.Equal("leader", leader(), "node0")
	sh.exits(0, `rabbitmq-upgrade await_online_quorum_plus_one; rabbitmq-upgrade drain; rabbitmq-diagnostics check_running`)
	sh.exits(69, `rabbitmq-diagnostics check_if_ready`)
	e.True(leader() != "node0", "a drained node leads")
	sh.exits(0, `rabbitmq-upgrade revive; rabbitmq-queues rebalance all`)

	c.Nodes[2].Kill()
	sh.exits(69, `rabbitmq-diagnostics ping --data-dir `+c.Nodes[2].DataDir)
	sh.exits(69, `rabbitmq-diagnostics ping -n rabbit@node2`)
	sh.exits(0, `rabbitmqctl forget_cluster_node rabbit@node2`)
	var cluster struct {
		Nodes []string `json:"disk_nodes"`
	}
	e.Must(json.Unmarshal([]byte(sh.exits(0, `rabbitmqctl cluster_status --formatter json`)), &cluster))
	e.Equal("nodes", cluster.Nodes, []string{"node0", "node1"})
}

func TestOneFileConfiguresServeAndCtl(t *testing.T) {
	t.Parallel()
	n, dir := testcluster.New(t, 1).Nodes[0], t.TempDir()
	e, file, password := On(t, []string{n.URL()}), filepath.Join(dir, "warren.yaml"), filepath.Join(dir, "password")
	text := strings.Join([]string{
		"\ufeffdata-dir: data", "amqp-addr: " + n.AMQPAddr, "http-addr: " + n.HTTPAddr,
		"rpc-addr: " + n.RPCAddr, "gossip-addr: " + n.GossipAddr, "default-vhost: shop", "",
	}, "\r\n")
	e.Must(os.WriteFile(password, []byte("s3cret\r\n"), 0o600))
	serve := testcluster.Command{Args: []string{"serve", "--config", file}, Env: []string{"RABBITMQ_DEFAULT_USER=admin", "RABBITMQ_DEFAULT_PASS_FILE=" + password}}

	e.Must(os.WriteFile(file, []byte(text+"bootstrap-except: 1\r\n"), 0o600))
	failsWith(t, serve.Start(t), file, `"bootstrap-except"`, `"bootstrap-expect"`)

	e.Must(os.WriteFile(file, []byte(text), 0o600))
	node, sh := serve.Start(t), newShell(t, "WARREN_CONFIG="+file)
	sh.prints(`warren ctl -q await_startup; warren ctl -q list_users`, "user   tags\nadmin  [administrator]\n")
	node.AwaitOutput("Server startup complete") // as Testcontainers does
	e.Must(Err(e.DialAs(0, "admin", "s3cret", "shop")))
	node.Stop(syscall.SIGTERM)
	e.True(!strings.Contains(node.Stderr(), "s3cret"), "the password is in the log")
}

func TestPerf(t *testing.T) {
	e := New(t)
	for _, kind := range []string{"quorum", "stream"} {
		var result struct {
			Confirmed, Delivered struct {
				Messages int
				P50      float64 `json:"p50_ms"`
			}
		}
		e.Must(json.Unmarshal([]byte(succeeds(t, warren(t, "perf", "--url", e.URL(0), "--url", e.URL(1), "--formatter", "json",
			"--count", "300", "--queues", "2", "--publishers", "2", "--consumers", "2", "--prefetch", "20", "--queue-type", kind))), &result))
		e.Equal("confirmed", result.Confirmed.Messages, 300)
		e.Equal("delivered", result.Delivered.Messages, map[string]int{"quorum": 300, "stream": 600}[kind])
		e.True(!slices.Contains([]float64{result.Confirmed.P50, result.Delivered.P50}, 0), "no latency in %+v", result)
	}

	p := warren(t, "perf", "--url", e.URL(2), "--rate", "50")
	p.AwaitOutput("confirmed/s")
	p.Stop(syscall.SIGINT)
	e.True(strings.Contains(p.Stdout(), "0 refused, 0 missing"), "it printed %s", p.Stdout())
	e.Conn(0).WaitQueueGone(regexp.MustCompile(`perf-\w+-`).FindString(p.Stdout()) + "0")
}
