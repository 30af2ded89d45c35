//go:build linux

package broker_test

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/admin/control"
	"github.com/warrenmq/warren/broker"
)

var fileLimit = flag.Uint64("files", 512, "the node's limit on open files in TestIdleConnectionsLeaveFilesForTheLog")

const limitedNodeVariable = "LIMITED_NODE_DATA_DIR"

// runLimitedNode is the child process. It prints its addresses, and runs until its input ends.
func runLimitedNode(t *testing.T, dataDir string) {
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: *fileLimit, Max: *fileLimit}))
	node, err := broker.Start(broker.Config{DataDir: dataDir, MetricsAddr: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	must(t, node.AwaitReady(t.Context()))
	fmt.Println(node.AMQPAddr(), node.HTTPAddr(), node.MetricsAddr(), node.RPCAddr(), node.GossipAddr())
	_, _ = io.Copy(io.Discard, os.Stdin)
	must(t, node.Ready())
	must(t, node.Close())
}

func TestIdleConnectionsLeaveFilesForTheLog(t *testing.T) {
	if dataDir := os.Getenv(limitedNodeVariable); dataDir != "" {
		runLimitedNode(t, dataDir)
		return
	}
	dataDir := t.TempDir()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", fmt.Sprint("-files=", *fileLimit))
	child.Env = append(os.Environ(), limitedNodeVariable+"="+dataDir)
	input, err := child.StdinPipe()
	must(t, err)
	pipe, err := child.StdoutPipe()
	must(t, err)
	must(t, child.Start())
	output := bufio.NewReader(pipe)
	var amqpAddr, httpAddr, metricsAddr, rpcAddr, gossipAddr string
	_, err = fmt.Fscanln(output, &amqpAddr, &httpAddr, &metricsAddr, &rpcAddr, &gossipAddr)
	must(t, err)

	client, err := amqp.Dial("amqp://guest:guest@" + amqpAddr)
	must(t, err)
	channel, err := client.Channel()
	must(t, err)

	dialControl := func(ctx context.Context, _, _ string) (net.Conn, error) { return control.Dial(ctx, dataDir) }
	var idle []net.Conn
	for _, address := range []string{httpAddr, metricsAddr, rpcAddr, gossipAddr, amqpAddr, "the control socket"} {
		dial := new(net.Dialer).DialContext
		if !strings.Contains(address, ":") {
			dial = dialControl
		}
		for range *fileLimit - 6 {
			conn, err := dial(t.Context(), "tcp", address)
			must(t, err)
			idle = append(idle, conn)
		}
	}

	// The wait is shorter than the time after which the node closes a silent connection in any case.
	for url, transport := range map[string]*http.Transport{
		httpAddr + "/healthz": {}, metricsAddr + "/readyz": {}, "guest:guest@" + httpAddr + "/api/overview": {},
		"node/api/overview": {DialContext: dialControl},
	} {
		response, err := (&http.Client{Transport: transport, Timeout: 8 * time.Second}).Get("http://" + url)
		must(t, err)
		must(t, response.Body.Close())
		transport.CloseIdleConnections()
		if response.StatusCode != http.StatusOK {
			t.Errorf("%s: %s", url, response.Status)
		}
	}
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", child.Process.Pid))
	must(t, err)
	t.Logf("%d of %d files are open", len(open), *fileLimit)
	if len(open) > int(*fileLimit)-200 {
		t.Error("too few files are left for the log")
	}
	_, err = channel.QueueDeclare("q", true, false, false, false, nil)
	must(t, err)
	must(t, channel.Confirm(false))
	confirm, err := channel.PublishWithDeferredConfirm("", "q", false, false, amqp.Publishing{Body: []byte("m")})
	must(t, err)
	if !confirm.Wait() {
		t.Error("a publish was not confirmed")
	}

	for _, conn := range idle {
		_ = conn.Close()
	}
	must(t, client.Close())
	must(t, input.Close())
	said, _ := io.ReadAll(output)
	if err := child.Wait(); err != nil {
		t.Errorf("the node: %v\n%s", err, said)
	}
}
