//go:build unix

package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func TestNodesStartInAnyOrder(t *testing.T) {
	for _, order := range [][3]int{{0, 1, 2}, {2, 1, 0}, {1, 2, 0}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			c := testcluster.New(t, 3)
			e := On(t, c.URLs())
			for _, i := range order[:2] {
				n := c.Nodes[i]
				n.Launch()
				n.Await("it lives", n.Healthy)
				time.Sleep(2 * Silence)
				e.True(n.Ready() != nil, "%s is ready before its cluster is founded", n.Name)
			}
			c.Nodes[order[2]].Launch()
			c.AwaitReady()

			q := e.Chan(0).Queue(nil)
			e.Chan(1).Pub("", q, "one cluster")
			e.Chan(2).Holds(q, "one cluster")
		})
	}
}

// failsWith checks that the process exits with status 1, having said one line that holds each of texts.
func failsWith(t *testing.T, p *testcluster.Process, texts ...string) {
	t.Helper()
	status, said := p.Wait(), p.Stderr()
	if status != 1 || !strings.HasPrefix(said, "warren: ") || strings.Count(said, "\n") != 1 {
		t.Errorf("got status %d and %q, want 1 and one line", status, said)
	}
	for _, text := range texts {
		if !strings.Contains(said, text) {
			t.Errorf("%q does not say %q", said, text)
		}
	}
}

func TestStartUpFaultIsOneLine(t *testing.T) {
	for name, address := range map[string]func(*testcluster.Node) string{
		"AMQP":   func(n *testcluster.Node) string { return n.AMQPAddr },
		"HTTP":   func(n *testcluster.Node) string { return n.HTTPAddr },
		"RPC":    func(n *testcluster.Node) string { return n.RPCAddr },
		"gossip": func(n *testcluster.Node) string { return n.GossipAddr },
		"debug":  func(n *testcluster.Node) string { return n.DebugAddr },
	} {
		t.Run(name+" port in use", func(t *testing.T) {
			n := testcluster.New(t, 1).Nodes[0]
			listener, err := net.Listen("tcp", address(n))
			if err != nil {
				t.Fatal(err)
			}
			defer listener.Close()
			n.Launch()
			failsWith(t, n.Process, address(n), "already in use")
		})
	}
	t.Run("data folder in use", func(t *testing.T) {
		owner, n := testcluster.Start(t, 1).Nodes[0], testcluster.New(t, 1).Nodes[0]
		n.DataDir = owner.DataDir
		n.Launch()
		failsWith(t, n.Process, n.DataDir, "in use")
		owner.AwaitReady()
	})
	t.Run("data folder unwritable", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "file") // permissions would not stop root
		if err := os.WriteFile(file, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		n := testcluster.New(t, 1).Nodes[0]
		n.DataDir = filepath.Join(file, "data")
		n.Launch()
		failsWith(t, n.Process, "data folder", file)
	})
	t.Run("no cluster secret", func(t *testing.T) {
		n := testcluster.New(t, 3).Nodes[0]
		n.Secret = ""
		n.Launch()
		failsWith(t, n.Process, "cluster secret")
	})
	for text, flags := range map[string][]string{
		"unknown flag: --jion": {"--jion", "x"},
		"--log-level":          {"--log-level", "loud"},
		"message size":         {"--max-message-size", "999999999999"},
	} {
		t.Run(text, func(t *testing.T) {
			n := testcluster.New(t, 1).Nodes[0]
			n.Flags = flags
			n.Launch()
			failsWith(t, n.Process, text)
		})
	}
}

// A node cannot tell whose secret is the wrong one, so it says so and keeps trying.
func TestWrongClusterSecretIsReported(t *testing.T) {
	c := testcluster.New(t, 3)
	outsider := c.Nodes[2]
	secret := outsider.Secret
	outsider.Secret = "not the secret of the others"
	for _, n := range c.Nodes {
		n.Launch()
	}
	outsider.AwaitOutput("cluster secret")
	for _, n := range c.Nodes {
		if n.Ready() == nil {
			t.Errorf("%s is ready, though only two founders share a secret", n.Name)
		}
		if strings.Contains(n.Stderr(), n.Secret) {
			t.Errorf("%s has logged its secret", n.Name)
		}
	}
	outsider.Kill()
	outsider.Secret = secret
	outsider.Launch()
	c.AwaitReady()
}

func TestSingleNodeIsConfiguredByVariables(t *testing.T) {
	n, dir := testcluster.New(t, 1).Nodes[0], t.TempDir()
	e := On(t, []string{n.URL()})
	serve := testcluster.Command{Args: []string{"serve"}, Dir: dir, Env: []string{
		"WARREN_AMQP_ADDR=" + n.AMQPAddr, "WARREN_HTTP_ADDR=" + n.HTTPAddr,
		"WARREN_RPC_ADDR=" + n.RPCAddr, "WARREN_GOSSIP_ADDR=" + n.GossipAddr, "WARREN_MAX_MESSAGE_SIZE=1000",
	}}
	p := serve.Start(t)
	p.Await("it is ready", n.Ready)
	ch := e.Chan(0)
	q := ch.Queue(nil)
	ch.Pub("", q, "kept")
	ch.Fails(ch.Publish("", q, false, false, Msg{Body: make([]byte, 1001)}), amqp.PreconditionFailed, "1000")
	p.Kill()
	e.Must(Err(os.Stat(filepath.Join(dir, "warren-data"))))

	serve.Start(t).Await("it is ready", n.Ready)
	e.Chan(0).Holds(q, "kept")
}
