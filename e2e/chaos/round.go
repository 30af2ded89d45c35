//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/warrenmq/warren/e2e/chaos/internal/history"
	"github.com/warrenmq/warren/e2e/chaos/internal/schedule"
	"github.com/warrenmq/warren/e2e/chaos/internal/workload"
	"github.com/warrenmq/warren/e2e/internal/network"
)

// shownViolations is how many of each rule a failed round prints. All are in its log.
const shownViolations = 3

// A round is one seed's cluster, clients and faults. One goroutine drives it. To testcluster it is the test.
type round struct {
	seed     uint64
	size     int
	distance time.Duration // between the nodes, one way
	dir      string
	log      *log.Logger
	total    *tally
	nodes    []*node // the founders, and one that may join them
	network  *network.Network
	clients  *workload.Workload

	calls   sync.WaitGroup // to the HTTP API, in the background
	drained bool           // every message that will ever arrive has
	usage   string         // the most that a node used in the end

	cleanups   []func()
	violations []string
}

// play runs a round, prints how it went, and reports whether all was well.
func play(o options, seed uint64, total *tally) bool {
	r, start := &round{seed: seed, size: []int{5, 3}[seed%2], total: total, log: log.Default()}, time.Now()
	if seed%4 >= 2 && !o.heavy {
		r.distance = time.Millisecond // which makes the nodes pipeline their appends
	}
	faults := schedule.New(seed, schedule.Options{Size: r.size, Length: o.round, Kinds: o.kinds})
	r.step(func() {
		r.openLog(o.logs)
		r.startCluster(faults)
		r.startClients(o.workloads, o.heavy)
		r.inflict(faults)
		if len(faults) == 0 {
			time.Sleep(o.round)
		}
		r.awaitRecovery()
	})
	for _, cleanup := range slices.Backward(r.cleanups) {
		r.step(cleanup)
	}

	fmt.Printf("seed %d: %d nodes %v apart, %d faults, %v: ", seed, r.size, r.distance, len(faults), time.Since(start).Round(time.Second))
	if len(r.violations) == 0 {
		fmt.Printf("ok (%s)\n", r.usage)
		_ = os.RemoveAll(r.dir)
		return true
	}
	fmt.Printf("FAILED with %d violations\n", len(r.violations))
	seen := map[string]int{}
	for _, violation := range r.violations {
		rule, _, _ := strings.Cut(violation, ":")
		seen[rule]++
		if seen[rule] <= shownViolations {
			fmt.Println("   ", violation)
		}
	}
	fmt.Printf("    logs:  %s\n    again: make chaos ARGS='-seed %d -duration 0 -round %v -heavy=%t -faults %s -workloads %s'\n",
		r.dir, seed, o.round, o.heavy, join(o.kinds), join(o.workloads))
	return false
}

// step runs f on a goroutine of its own, for Fatalf to end.
func (r *round) step(f func()) {
	var done sync.WaitGroup
	done.Go(f)
	done.Wait()
}

func (r *round) openLog(parent string) {
	var err error
	r.dir, err = os.MkdirTemp(parent, fmt.Sprintf("warren-chaos-%d-", r.seed))
	r.must(err)
	r.dir, err = filepath.Abs(r.dir)
	r.must(err)
	file, err := os.Create(filepath.Join(r.dir, "chaos.log"))
	r.must(err)
	r.Cleanup(func() { _ = file.Close() })
	r.log = log.New(file, "", log.Ltime|log.Lmicroseconds)
}

func (r *round) startClients(kinds []workload.Kind, heavy bool) {
	var err error
	r.clients, err = workload.Start(r.seed, addresses(r.nodes), r.size, kinds, heavy)
	r.must(err)
	r.Cleanup(r.checkHistory)
}

// checkHistory checks the history. It does so also if the cluster never recovered, but then cannot tell a lost
// message from one that is stuck.
func (r *round) checkHistory() {
	h := r.clients.Close()
	for _, violation := range history.Check(h) {
		if r.drained || !violation.Rule.NeedsDrain() {
			r.Errorf("%v", violation)
		}
	}
	r.total.work.Add(h)
	if len(r.violations) > 0 {
		text, err := json.Marshal(h)
		r.must(err)
		r.keep("history.json", string(text))
	}
}

// keep adds a file to the round's logs.
func (r *round) keep(name, text string) {
	r.must(os.WriteFile(filepath.Join(r.dir, name), []byte(text), 0o644))
}

func (r *round) must(err error) {
	if err != nil {
		r.Fatalf("%v", err)
	}
}

func (r *round) Helper()                         {}
func (r *round) Cleanup(f func())                { r.cleanups = append(r.cleanups, f) }
func (r *round) Logf(format string, args ...any) { r.log.Printf(format, args...) }

// Failed keeps testcluster from keeping logs of its own: the round has them all in one folder.
func (r *round) Failed() bool { return false }

func (r *round) Errorf(format string, args ...any) {
	r.violations = append(r.violations, fmt.Sprintf(format, args...))
	r.Logf("VIOLATION "+format, args...)
}

func (r *round) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}
