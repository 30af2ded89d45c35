//go:build unix

// Yardstick measures Warren beside RabbitMQ: the same workloads, on fresh three-node
// loopback clusters, one after the other in one run.
//
//	make bench [ARGS='-only one-queue,latency -brokers warren -check']
package main

import (
	"flag"
	"fmt"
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
	check    = flag.Bool("check", false, "exit 1 where Warren's lead over RabbitMQ is under the target")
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
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "workload\tfigure\trabbitmq\twarren\tlead\ttarget")
	var short []string
	ran := 0
	for _, w := range workloads {
		if *only != "" && !slices.Contains(strings.Split(*only, ","), w.name) {
			continue
		}
		ran++
		results := map[string][]figure{}
		var figures []figure
		for broker := range strings.SplitSeq(*brokers, ",") {
			log.Printf("%s on %s", w.name, broker)
			figures = measure(broker, w)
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
	if ran == 0 {
		log.Fatalf("no workload is named %q", *only)
	}
	out.Flush()
	if *check && len(short) > 0 {
		fmt.Println("under target:", strings.Join(short, "; "))
		os.Exit(1)
	}
}

func measure(broker string, w workload) []figure {
	c := startCluster(broker)
	defer c.stop()
	return w.run(c)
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
	switch {
	case figures == nil:
		return "-"
	case figures[i].value >= 100:
		return fmt.Sprintf("%.0f", figures[i].value)
	}
	return fmt.Sprintf("%.2f", figures[i].value)
}

func factor(f float64) string {
	if f == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1fx", f)
}
