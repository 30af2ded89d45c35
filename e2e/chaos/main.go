//go:build linux

// Command chaos hurts real clusters of Warren while stock clients use them, and checks that every promise
// was kept. Each seed is a round on a new cluster: of three nodes if the seed is odd, and else of five.
//
// It needs Linux, and no privilege.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/e2e/chaos/internal/history"
	"github.com/warrenmq/warren/e2e/chaos/internal/schedule"
	"github.com/warrenmq/warren/e2e/chaos/internal/workload"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

type options struct {
	duration, round  time.Duration
	seed             uint64
	kinds            []schedule.Kind
	workloads        []workload.Kind
	binary, logs     string
	keepGoing, heavy bool
}

func main() {
	o := options{kinds: schedule.Kinds(), workloads: workload.Kinds()}
	flag.DurationVar(&o.duration, "duration", 5*time.Minute, "start rounds for this long; 0 runs one")
	flag.DurationVar(&o.round, "round", time.Minute, "how long the faults of one round go on")
	flag.Uint64Var(&o.seed, "seed", rand.Uint64N(1e9), "the first round's seed; the next rounds count up from it")
	flag.Func("faults", "`kinds` of fault, separated by commas, or none (default "+join(o.kinds)+")", o.setFaults)
	flag.Func("workloads", "`kinds` of client, separated by commas (default "+join(o.workloads)+")", o.setWorkloads)
	flag.StringVar(&o.binary, "binary", "", "`path` of a warren binary (default: build one)")
	flag.StringVar(&o.logs, "logs", "", "`folder` in which a failed round's logs, history and data are kept (default: the temporary one)")
	flag.BoolVar(&o.keepGoing, "keep-going", false, "go on after a round has failed")
	flag.BoolVar(&o.heavy, "heavy", false, "saturate the cluster, with a flood of small messages and 48 publishers of 1 MiB bodies")
	flag.Parse()

	if o.logs != "" {
		if err := os.MkdirAll(o.logs, 0o750); err != nil {
			fmt.Fprintln(os.Stderr, "The folder for -logs cannot be made:", err)
			os.Exit(2)
		}
	}
	if slices.Contains(o.kinds, schedule.FullDisk) {
		if err := enterNamespace(); err != nil {
			fmt.Fprintf(os.Stderr, "The fault %s needs a user namespace (%v). Leave it out with -faults.\n", schedule.FullDisk, err)
			os.Exit(2)
		}
	}
	os.Exit(testcluster.Main(o.run))
}

// none is a list of no faults.
const none = "none"

func (o *options) setFaults(list string) (err error) {
	o.kinds = nil
	if list != none {
		o.kinds, err = split(list, "fault", schedule.Kinds())
	}
	return err
}

func (o *options) setWorkloads(list string) (err error) {
	o.workloads, err = split(list, "workload", workload.Kinds())
	return err
}

func split[Kind ~string](list, what string, known []Kind) (kinds []Kind, err error) {
	for name := range strings.SplitSeq(list, ",") {
		if !slices.Contains(known, Kind(name)) {
			return nil, fmt.Errorf("no %s is called %q", what, name)
		}
		kinds = append(kinds, Kind(name))
	}
	return kinds, nil
}

func join[Kind ~string](kinds []Kind) string {
	var names []string
	for _, kind := range kinds {
		names = append(names, string(kind))
	}
	return cmp.Or(strings.Join(names, ","), none)
}

// A tally counts what rounds have done.
type tally struct {
	seeds, failed int
	faults        map[schedule.Kind]int
	work          history.Counts
}

func (o options) run() (status int) {
	if o.binary != "" {
		path, err := filepath.Abs(o.binary)
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 2
		}
		testcluster.UseBinary(path)
	}
	if _, err := testcluster.Binary(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 2
	}
	total, start := tally{faults: map[schedule.Kind]int{}}, time.Now()
	for seed := o.seed; total.seeds == 0 || time.Since(start) < o.duration && (o.keepGoing || total.failed == 0); seed++ {
		total.seeds++
		if !play(o, seed, &total) {
			total.failed++
		}
	}
	total.print(time.Since(start))
	return min(total.failed, 1)
}

func (t *tally) print(elapsed time.Duration) {
	faults, byKind := 0, []string{}
	for _, kind := range slices.Sorted(maps.Keys(t.faults)) {
		faults, byKind = faults+t.faults[kind], append(byKind, fmt.Sprint(kind, " ", t.faults[kind]))
	}
	fmt.Printf("\nseeds:    %d in %v, %d failed\n", t.seeds, elapsed.Round(time.Second), t.failed)
	fmt.Printf("faults:   %d (%s)\n", faults, strings.Join(byKind, ", "))
	fmt.Print(&t.work)
}
