package session

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// A testNode is a node without its listeners.
type testNode struct {
	Config
	service *Service
}

// startCluster returns nodes that are ready.
func startCluster(t *testing.T, size int) (nodes []testNode) {
	var join []string
	for i := range size {
		dir, logger := t.TempDir(), slog.New(slog.DiscardHandler)
		node, err := cluster.Open(cluster.Config{
			Name: fmt.Sprint("node", i), DataDir: dir, RPCAddr: "127.0.0.1:0", GossipAddr: "127.0.0.1:0",
			Secret: "a secret for the tests", Join: slices.Clone(join), BootstrapExpect: size, Logger: logger,
		})
		succeed(t, err)
		topology := router.Mount(node.Metadata, node.Features)
		queues, err := quorum.Open(quorum.Config{Node: node, Router: topology, DataDir: dir, Logger: logger})
		succeed(t, err)
		booted := make(chan struct{})
		close(booted)
		config := Config{Node: node, Router: topology, Queues: queues, Logger: logger, Booted: booted}
		service := NewService(config)
		t.Cleanup(func() {
			succeed(t, service.Shutdown(context.Background()))
			succeed(t, queues.Close())
			succeed(t, node.Close())
		})
		succeed(t, node.Start())
		queues.Start()
		nodes, join = append(nodes, testNode{config, service}), append(join, node.GossipAddr())
	}
	for _, n := range nodes {
		succeed(t, work.Poll(bounded(t), time.Millisecond, func() bool { return len(n.Node.Members.List()) == size && n.Queues.Readiness.Ready() }))
	}
	return nodes
}

func (n testNode) connect(t *testing.T) *Session {
	return newSession(&n.Config, "/", incident.Client{}, event.Actor{}, nil, func(err error) { t.Errorf("a session was lost: %v", err) })
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
