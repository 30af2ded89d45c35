package broker_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/warrenmq/warren/broker"
)

var quiet = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) {
	// The clock that limits policies' patterns belongs to the process, and stops by itself a second after its last use.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock"))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, config broker.Config) *broker.Broker {
	t.Helper()
	config.Logger = quiet
	b, err := broker.Start(config)
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b
}

func connect(t *testing.T, b *broker.Broker) *amqp.Channel {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	must(t, b.AwaitReady(ctx))
	conn, err := amqp.Dial("amqp://guest:guest@" + b.AMQPAddr())
	must(t, err)
	ch, err := conn.Channel()
	must(t, err)
	return ch
}

func TestMessageOutlivesARestart(t *testing.T) {
	config := broker.Config{DataDir: t.TempDir()}
	first := start(t, config)
	ch := connect(t, first)
	_, err := ch.QueueDeclare("q", true, false, false, false, nil)
	must(t, err)
	must(t, ch.Confirm(false))
	confirm, err := ch.PublishWithDeferredConfirm("", "q", false, false, amqp.Publishing{Body: []byte("kept")})
	must(t, err)
	if !confirm.Wait() {
		t.Fatal("the message was not confirmed")
	}
	must(t, first.Close())
	if first.AwaitReady(t.Context()) == nil {
		t.Error("a closed node is ready")
	}

	d, _, err := connect(t, start(t, config)).Get("q", true)
	if err != nil || string(d.Body) != "kept" {
		t.Fatalf("got %q, %v", d.Body, err)
	}
}

func TestFounderWaitsForTheOthersAndSaysSo(t *testing.T) {
	b := start(t, broker.Config{DataDir: t.TempDir(), BootstrapExpect: 3, ClusterSecret: "a secret for three nodes"})
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if err := b.AwaitReady(ctx); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "found or join") {
		t.Fatalf("got %v", err)
	}
}

func TestFailedStartHoldsNothing(t *testing.T) {
	squatter, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer squatter.Close()
	taken, dir := squatter.Addr().String(), t.TempDir()
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o600))
	for _, c := range []struct {
		config broker.Config
		want   string
	}{
		{broker.Config{}, "data folder"},
		{broker.Config{DataDir: file}, file},
		{broker.Config{DataDir: dir, BootstrapExpect: -1}, "founders"},
		{broker.Config{DataDir: dir, BootstrapExpect: 3}, "cluster secret"},
		{broker.Config{DataDir: dir, Founders: []string{"a"}}, "addresses to join"},
		{broker.Config{DataDir: dir, Founders: []string{"a"}, BootstrapExpect: 1}, "not both"},
		{broker.Config{DataDir: dir, Founders: []string{"a", "b", "a"}, Join: []string{taken}}, "a name of their own"},
		{broker.Config{DataDir: dir, StopPatience: -time.Second}, "cannot wait -1s"},
		{broker.Config{DataDir: dir, MaxMessageBytes: 1 << 30}, "message size"},
		{broker.Config{DataDir: dir, AMQPAddr: taken}, taken},
		{broker.Config{DataDir: dir, HTTPAddr: taken}, taken},
		{broker.Config{DataDir: dir, RPCAddr: taken}, taken},
		{broker.Config{DataDir: dir, GossipAddr: taken}, taken},
	} {
		c.config.Logger = quiet
		if _, err := broker.Start(c.config); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Fatalf("%+v: got %v, want %q in it", c.config, err, c.want)
		}
	}
	connect(t, start(t, broker.Config{DataDir: dir}))
}
