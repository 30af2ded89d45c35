//go:build unix

// Yardstick measures Warren beside RabbitMQ: the same workloads, on fresh three-node
// loopback clusters, one after the other in one run.
//
//	make bench [ARGS='-only one-queue,latency -brokers warren -check']
//
// With -growth it measures Warren beside itself instead: at a usual size, and at a far greater one.
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

var (
	only     = flag.String("only", "", "comma-separated workloads (default all)")
	brokers  = flag.String("brokers", "rabbitmq,warren", "comma-separated brokers")
	tools    = flag.String("tools", "e2e/tools", "folder of the cluster scripts")
	duration = flag.Duration("duration", 10*time.Second, "measured time of each steady workload")
	backlogN = flag.Int("backlog", 1_000_000, "messages in the backlog workload")
	idleN    = flag.Int("idle", 1000, "queues in the idle workload")
	check    = flag.Bool("check", false, "exit 1 where Warren's lead over RabbitMQ is under the target, or a growth figure is past its bound")
	growth   = flag.Bool("growth", false, "run the growth workloads, on Warren alone")
)

// A figure is one measurement. Target is the lead over RabbitMQ that Warren must have,
// as a factor; zero means that the figure is only reported.
type figure struct {
	name   string
	value  float64
	better direction
	target float64
}

type direction bool

const (
	higher direction = true
	lower  direction = false
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	out, run := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0), compare
	if *growth {
		run = grow
	}
	short := run(out)
	out.Flush()
	if *check && len(short) > 0 {
		fmt.Println("under target:", strings.Join(short, "; "))
		os.Exit(1)
	}
}

// chosen returns the workloads that -only names.
func chosen[W any](all []W, name func(W) string) (list []W) {
	if *only == "" {
		return all
	}
	for wanted := range strings.SplitSeq(*only, ",") {
		i := slices.IndexFunc(all, func(w W) bool { return name(w) == wanted })
		if i < 0 {
			log.Fatalf("no workload is named %q", wanted)
		}
		list = append(list, all[i])
	}
	return list
}

// compare runs the workloads on each broker, and returns the figures that miss their targets.
func compare(out io.Writer) (short []string) {
	fmt.Fprintln(out, "workload\tfigure\trabbitmq\twarren\tlead\ttarget")
	for _, w := range chosen(slices.Concat(workloads, habits), func(w workload) string { return w.name }) {
		results := map[string][]figure{}
		var figures []figure
		for broker := range strings.SplitSeq(*brokers, ",") {
			log.Printf("%s on %s", w.name, broker)
			figures = measure(broker, w.run)
			results[broker] = figures
		}
		for i, f := range figures {
			lead := leadOf(results["warren"], results["rabbitmq"], i)
			fmt.Fprintf(out, "%s\t%s\t%s\t%s\t%s\t%s\n", w.name, f.name,
				cell(results["rabbitmq"], i), cell(results["warren"], i), factor(lead), factor(f.target))
			if lead < f.target {
				short = append(short, fmt.Sprintf("%s %s %s of %s", w.name, f.name, factor(lead), factor(f.target)))
			}
		}
	}
	return short
}

// measure runs a workload on a fresh cluster.
func measure[R any](broker string, run func(*cluster) R) R {
	c := startCluster(broker)
	defer c.stop()
	return run(c)
}

func leadOf(warren, rabbit []figure, i int) float64 {
	if warren == nil || rabbit == nil {
		return 0
	}
	if warren[i].better == higher {
		return warren[i].value / rabbit[i].value
	}
	return rabbit[i].value / max(warren[i].value, 1e-3)
}

func cell(figures []figure, i int) string {
	if figures == nil {
		return "-"
	}
	return number(figures[i].value)
}

func number(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.2f", value)
}

func factor(f float64) string {
	if f == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1fx", f)
}
