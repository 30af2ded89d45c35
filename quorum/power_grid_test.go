package quorum

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/disk/disktest"
	"github.com/warrenmq/warren/router"
)

// Segments are so small that they are sealed, rewritten and recycled all the time.
const gridSegmentBytes = 32 << 10

// A grid is three nodes whose power can be cut. Their metadata stays on the real disk.
type grid struct {
	t       *testing.T
	random  *rand.Rand
	secret  string
	adjust  func(*Config)
	nodes   [3]*gridNode
	history *promises
	counts  map[string]int
	logger  *slog.Logger
	logFile string
}

type gridNode struct {
	dir            string
	disk, nextDisk *disktest.Disk
	node           *cluster.Node // nil while it is down, like queues
	queues         *Service
}

func newGrid(t *testing.T, seed uint64, secret string, adjust func(*Config)) *grid {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	succeed(t, err)
	g := &grid{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), adjust: adjust, counts: map[string]int{},
		secret: secret, logger: slog.New(slog.NewTextHandler(log, nil)), logFile: log.Name(),
	}
	for i := range g.nodes {
		g.nodes[i] = &gridNode{dir: t.TempDir(), disk: disktest.New(g.random.Uint64())}
	}
	all := []int{0, 1, 2}
	t.Cleanup(func() {
		g.stop(all)
		succeed(t, log.Close())
	})
	succeed(t, g.start(bounded(t), all, &fuse{}))
	g.history = newHistory(t, g)
	return g
}

// start returns when every node is ready, or the fuse has blown.
func (g *grid) start(ctx context.Context, nodes []int, f *fuse) error {
	for _, i := range nodes {
		if err := g.open(i); err != nil {
			return fmt.Errorf("node %d does not start: %w", i, err)
		}
	}
	for i, n := range g.nodes {
		for len(n.node.Members.List()) < len(g.nodes) || !n.node.Metadata.Leased() || !n.queues.Readiness.Ready() {
			if err := g.failure(); err != nil || f.isBlown() {
				return err
			}
			select {
			case <-ctx.Done():
				return fmt.Errorf("node %d does not get ready", i)
			case <-time.After(10 * time.Millisecond):
			}
		}
	}
	return nil
}

// open starts a node, at new addresses.
func (g *grid) open(i int) (err error) {
	var join []string
	for _, other := range g.nodes {
		if other.node != nil {
			join = append(join, other.node.GossipAddr())
		}
	}
	n, logger := g.nodes[i], g.logger.With("node", i)
	n.node, err = cluster.Open(cluster.Config{
		Name: fmt.Sprint("node", i), DataDir: n.dir, RPCAddr: "127.0.0.1:0", GossipAddr: "127.0.0.1:0",
		Secret: g.secret, Join: join, BootstrapExpect: len(g.nodes), Logger: logger,
	})
	if err != nil {
		return err
	}
	config := Config{Node: n.node, Router: router.Mount(n.node.Metadata, n.node.Features), DataDir: n.dir, Logger: logger, disk: n.disk, segmentBytes: gridSegmentBytes}
	g.adjust(&config)
	if n.queues, err = Open(config); err != nil {
		return err
	}
	if err := n.node.Start(); err != nil {
		return err
	}
	n.queues.Start()
	return nil
}

// stop ends what is left of nodes whose disks have stopped, and gives them the disks that the outage left.
func (g *grid) stop(nodes []int) {
	var stops sync.WaitGroup
	for _, i := range nodes {
		n := g.nodes[i]
		stops.Go(func() {
			if n.queues != nil {
				_ = n.queues.Close() // it fails, as its disk is gone
			}
			if n.node != nil {
				_ = n.node.Close()
			}
			n.node, n.queues, n.disk = nil, nil, n.nextDisk
		})
	}
	stops.Wait()
}

// failure is why a node has given up, if one has.
func (g *grid) failure() error {
	for i, n := range g.nodes {
		select {
		case err := <-n.queues.Failed():
			return fmt.Errorf("node %d: %w", i, err)
		case err := <-n.node.Failed():
			return fmt.Errorf("node %d: %w", i, err)
		default:
		}
	}
	return nil
}

// story is the end of what the nodes have logged.
func (g *grid) story() []byte {
	text, _ := os.ReadFile(g.logFile)
	return text[max(0, len(text)-16<<10):]
}
