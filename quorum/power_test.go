package quorum

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/disk/disktest"
	"github.com/warrenmq/warren/internal/work"
)

// Killing a process loses nothing that it wrote, synced or not. These tests cut the power instead: whole
// clusters run in this process, with their logs on disks that lose and tear whatever is not synced.
var (
	powerCuts = flag.Int("power.cuts", 40, "the number of power cuts")
	powerSeed = flag.Uint64("power.seed", 1, "the seed of the first cluster")
)

const (
	cutsPerCluster = 50
	// Clusters mostly wait for elections, so many run at once.
	clustersAtOnce = 16
	// A log may go long without a step of some kind, so the outage comes anyway when a client has done
	// clientSteps. Those whose nodes are spared go on for clientStepsAfter.
	clientSteps, clientStepsAfter = 60, 4
)

// changingSteps are the steps at which an outage can leave a disk half changed. Recovery also reads.
var (
	changingSteps = []disktest.Op{disktest.Write, disktest.Sync, disktest.Create, disktest.Resize, disktest.Rename, disktest.Remove, disktest.SyncDir}
	recoverySteps = append([]disktest.Op{disktest.List, disktest.Open, disktest.Read}, changingSteps...)
)

func TestPowerCutsLoseNothingConfirmed(t *testing.T) {
	t.Parallel()
	share := min(cutsPerCluster, max(1, *powerCuts/8))
	var mu sync.Mutex
	total := map[string]int{}
	var clusters sync.WaitGroup
	// A cluster's secret keeps it apart from another that has come to use its old ports.
	secrets := make(chan string, clustersAtOnce)
	for i := range clustersAtOnce {
		secrets <- fmt.Sprint("the secret of cluster ", i)
	}
	for seed, left := *powerSeed, *powerCuts; left > 0 && !t.Failed(); seed, left = seed+1, left-share {
		secret := <-secrets
		clusters.Go(func() {
			defer func() { secrets <- secret }()
			t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
				g := newGrid(t, seed, secret, func(*Config) {})
				for g.counts["cuts"] < min(share, left) {
					if err := g.round(g.plan(changingSteps, g.someNodes())); err != nil {
						t.Fatalf("%v\n%s", err, g.story())
					}
				}
				mu.Lock()
				defer mu.Unlock()
				for what, n := range g.counts {
					total[what] += n
				}
			})
		})
	}
	clusters.Wait()
	for _, what := range slices.Sorted(maps.Keys(total)) {
		t.Logf("%8d %s", total[what], what)
	}
}

// unsynced is a disk whose files only claim to sync, once it is told to lie.
type unsynced struct {
	disk.FS
	lies *atomic.Bool
}

type unsyncedFile struct {
	disk.File
	lies *atomic.Bool
}

func (f unsyncedFile) Sync() error {
	if f.lies.Load() {
		return nil
	}
	return f.File.Sync()
}

func (u unsynced) Create(name string) (disk.File, error) {
	f, err := u.FS.Create(name)
	return unsyncedFile{f, u.lies}, err
}

func (u unsynced) Open(name string) (disk.File, error) {
	f, err := u.FS.Open(name)
	return unsyncedFile{f, u.lies}, err
}

// Each node in turn restarts after a failed sync, and goes on confirming. Then all lose their caches at once.
func TestPowerCutsAfterFailedSyncsLoseNothingConfirmed(t *testing.T) {
	t.Parallel()
	g := newGrid(t, 1, t.Name(), func(c *Config) { c.segmentBytes = 8 << 20 })
	for i, n := range g.nodes {
		n.disk.TearNothing()
		if err := g.round(outage{victims: []int{i}, step: disktest.Sync, after: 2, crash: true, failSync: true, calm: true}); err != nil {
			t.Fatalf("%v\n%s", err, g.story())
		}
	}
	if err := g.round(outage{victims: []int{0, 1, 2}, step: disktest.Write, calm: true}); err != nil {
		t.Fatalf("%v\n%s", err, g.story())
	}
}

// A torn record or a lost segment would be noticed as damage. This loss leaves no trace in the logs.
func TestPowerCutsCatchABrokerThatDoesNotSync(t *testing.T) {
	t.Parallel()
	var lies atomic.Bool
	g := newGrid(t, 1, t.Name(), func(c *Config) { c.disk, c.segmentBytes = unsynced{c.disk, &lies}, 1<<20 })
	ctx, all := bounded(t), []int{0, 1, 2}
	succeed(t, g.history.audit(ctx, g.nodes[0].queues))
	lies.Store(true)
	succeed(t, g.history.publish(ctx, g.nodes[0].queues.Client.operator(), g.history.work, 10))
	for _, n := range g.nodes {
		n.disk.TearNothing()
	}
	g.arm(outage{victims: all}).blow("after the confirms")
	g.stop(all)
	succeed(t, g.start(ctx, all, &fuse{}))
	if err := g.history.audit(ctx, g.nodes[0].queues); !errors.Is(err, errMessageLost) {
		t.Fatalf("the audit found %v\n%s", err, g.story())
	}
}

// An outage strikes its victims at once, just before a step of the first one's disk.
type outage struct {
	victims []int
	step    disktest.Op
	after   int  // so many such steps pass first
	crash   bool // only the processes die, and leave their unsynced writes for a later cut to lose
	// failSync makes the step, a sync, fail first. The crash then leaves writes that no later sync covers.
	failSync bool
	calm     bool // no further outage strikes the recovery
}

func (g *grid) someNodes() []int { return g.random.Perm(3)[:1+g.random.IntN(3)] }

func (g *grid) plan(steps []disktest.Op, victims []int) outage {
	o := outage{victims: victims, step: steps[g.random.IntN(len(steps))], after: g.random.IntN(3), crash: g.random.IntN(6) == 0}
	if g.random.IntN(5) == 0 {
		o.step, o.crash, o.failSync = disktest.Sync, true, true
	}
	if o.step == disktest.Write || o.step == disktest.Sync || o.step == disktest.Read {
		o.after = g.random.IntN(1 << g.random.IntN(8))
	}
	return o
}

// round runs clients until the outage strikes, brings its victims back, and checks what the queues hold.
func (g *grid) round(o outage) error {
	ctx, cancel := context.WithTimeout(g.t.Context(), 2*time.Minute)
	defer cancel()
	serving, stopServing := context.WithCancel(ctx)
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stopServing()

	first, wornOut := g.arm(o), make(chan struct{}, 2)
	for _, role := range g.history.roles() {
		n, random := g.nodes[g.random.IntN(3)], rand.New(rand.NewPCG(g.random.Uint64(), 0))
		conn := n.queues.Client.operator()
		clients.Go(func() {
			for left := clientSteps; left > 0 && serving.Err() == nil && role(serving, conn, random) == nil; left-- {
				if first.isBlown() {
					left = min(left, clientStepsAfter)
				}
			}
			wornOut <- struct{}{}
		})
	}
	select {
	case <-first.blown:
	case <-wornOut:
		first.blow("between steps")
	}

	for fuse, phase := first, ""; fuse.isBlown(); phase = " during recovery" {
		g.count(o, fuse, phase)
		g.stop(o.victims)
		calm := o.calm || g.random.IntN(2) == 0
		o = g.plan(recoverySteps, o.victims)
		if calm {
			o.step = ""
		}
		fuse = g.arm(o)
		err := g.start(ctx, o.victims, fuse)
		fuse.disarm()
		if err != nil && !fuse.isBlown() {
			return err
		}
	}
	stopServing()
	clients.Wait()
	return cmp.Or(g.failure(), g.history.audit(ctx, g.nodes[g.random.IntN(3)].queues))
}

func (g *grid) count(o outage, f *fuse, phase string) {
	g.logger.Info("outage"+phase, "victims", o.victims, "at", f.at, "crash", o.crash)
	if o.crash {
		g.counts["crashes"]++
		if f.at == afterFailedSync {
			g.counts["crashes "+f.at+phase]++
		}
		return
	}
	g.counts["cuts"]++
	g.counts[fmt.Sprintf("cuts of %d nodes", len(o.victims))]++
	g.counts["cuts "+f.at+phase]++
}

// A fuse carries out an outage, at most once.
type fuse struct {
	once   sync.Once
	strike func()
	at     string
	blown  chan struct{}
}

func (g *grid) arm(o outage) *fuse {
	f := &fuse{blown: make(chan struct{}), strike: func() {
		for _, i := range o.victims {
			if n := g.nodes[i]; o.crash {
				n.nextDisk = n.disk.Kill()
			} else {
				n.nextDisk = n.disk.PowerCut()
			}
		}
	}}
	var mu sync.Mutex
	first := g.nodes[o.victims[0]].disk
	first.Intercept(func(step disktest.Op, name string) error {
		mu.Lock()
		defer mu.Unlock()
		if step != o.step {
			return nil
		}
		o.after--
		if o.after < 0 && o.failSync {
			f.blowAfter(func() { first.FailSync(name) }, afterFailedSync)
		} else if o.after < 0 {
			f.blow("at " + string(step))
		}
		return nil
	})
	return f
}

const afterFailedSync = "after a failed sync"

func (f *fuse) blow(at string) { f.blowAfter(func() {}, at) }

func (f *fuse) blowAfter(fault func(), at string) {
	f.once.Do(func() {
		fault()
		f.strike()
		f.at = at
		close(f.blown)
	})
}

func (f *fuse) disarm() { f.once.Do(func() {}) }

func (f *fuse) isBlown() bool { return work.Closed(f.blown) }
