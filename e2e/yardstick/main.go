//go:build linux

// Yardstick measures Warren beside RabbitMQ and NATS JetStream: the same workloads, on fresh
// three-node loopback clusters, one after the other in one run.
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
	only         = flag.String("only", "", "comma-separated workloads (default all)")
	brokers      = flag.String("brokers", "rabbitmq,warren,jetstream-sync,jetstream", "comma-separated brokers")
	tools        = flag.String("tools", "e2e/tools", "folder of the cluster scripts")
	portOffset   = flag.Int("offset", 200, "added to the usual ports, so that a broker which is running already is no obstacle")
	duration     = flag.Duration("duration", 10*time.Second, "measured time of each steady workload")
	backlogN     = flag.Int("backlog", 1_000_000, "messages in the backlog workload, and four times those that a shovel carries")
	idleN        = flag.Int("idle", 1000, "queues in the idle workload")
	mqttClientsN = flag.Int("mqtt-clients", 10_000, "clients in the mqtt-clients workloads")
	check        = flag.Bool("check", false, "exit 1 where Warren misses a target, or a growth figure is past its bound")
	growth       = flag.Bool("growth", false, "run the growth workloads, on Warren alone")
)

// A figure is one measurement.
type figure struct {
	name   string
	value  float64
	better direction
	target target
}

// A target is what Warren must reach. The zero target only reports a figure.
type target struct {
	lead  float64 // over RabbitMQ, as a factor
	limit float64 // the worst value allowed, whatever RabbitMQ's is
}

func lead(times float64) target  { return target{lead: times} }
func limit(worst float64) target { return target{limit: worst} }

// goal describes the figure's target.
func (f figure) goal() string {
	switch {
	case f.target.limit == 0:
		return factor(f.target.lead)
	case f.better == higher:
		return fmt.Sprintf(">= %g", f.target.limit)
	}
	return fmt.Sprintf("<= %g", f.target.limit)
}

// meets reports whether a figure of Warren's, which has the given lead over RabbitMQ, meets its target.
func (f figure) meets(lead float64) bool {
	switch {
	case f.target.limit == 0:
		return f.target.lead == 0 || lead >= f.target.lead
	case f.better == higher:
		return f.value >= f.target.limit
	}
	return f.value <= f.target.limit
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
		fmt.Println("missed:", strings.Join(short, "; "))
		os.Exit(1)
	}
}

// chosen returns the items that a comma-separated list names, or all if it is empty.
func chosen[T any](kind, names string, all []T, name func(T) string) (list []T) {
	if names == "" {
		return all
	}
	for wanted := range strings.SplitSeq(names, ",") {
		i := slices.IndexFunc(all, func(item T) bool { return name(item) == wanted })
		if i < 0 {
			log.Fatalf("no %s is named %q", kind, wanted)
		}
		list = append(list, all[i])
	}
	return list
}

// compare runs the workloads on each broker, and returns the figures that miss their targets.
func compare(out io.Writer) (short []string) {
	measured := chosen("broker", *brokers, allBrokers, func(b broker) string { return b.name })
	jetStreams := slices.DeleteFunc(slices.Clone(measured), func(b broker) bool { return !b.jetStream })
	header := []string{"workload", "figure", rabbitMQ.name, warren.name, "lead", "target"}
	for _, b := range jetStreams {
		header = append(header, b.name, "lead")
	}
	fmt.Fprintln(out, strings.Join(header, "\t"))
	for _, w := range chosen("workload", *only, slices.Concat(workloads, habits, hardCases), func(w workload) string { return w.name }) {
		results := map[string][]figure{}
		var figures []figure
		for _, b := range measured {
			if b.jetStream && !w.jetStream {
				continue
			}
			if w.mqtt {
				b.env = slices.Concat(b.env, mqttEnv)
			}
			if w.shovels && b.name == rabbitMQ.name {
				b.env = slices.Concat(b.env, []string{"EXTRAS=1"})
			}
			log.Printf("%s on %s", w.name, b.name)
			figures = measure(b, w.roundTrip, w.run)
			results[b.name] = figures
			for _, f := range figures { // the table comes last, and a later failure would lose it
				log.Printf("  %s: %s", f.name, number(f.value))
			}
		}
		ours, theirs := results[warren.name], results[rabbitMQ.name]
		for i, f := range figures {
			lead := leadOf(ours, theirs, i)
			row := []string{w.name, f.name, cell(theirs, i), cell(ours, i), factor(lead), f.goal()}
			for _, b := range jetStreams {
				row = append(row, cell(results[b.name], i), factor(leadOf(ours, results[b.name], i)))
			}
			fmt.Fprintln(out, strings.Join(row, "\t"))
			if ours != nil && !ours[i].meets(lead) {
				short = append(short, fmt.Sprintf("%s %s is %s (lead %s, target %s)", w.name, f.name, cell(ours, i), factor(lead), f.goal()))
			}
		}
	}
	return short
}

// measure runs a workload on a fresh cluster, whose nodes are a round trip apart.
func measure[R any](b broker, roundTrip time.Duration, run func(*cluster) R) R {
	c := startCluster(b, roundTrip)
	defer func() { c.stop() }() // the workload may add to it
	return run(c)
}

func leadOf(ours, theirs []figure, i int) float64 {
	if ours == nil || theirs == nil {
		return 0
	}
	if ours[i].better == higher {
		return ours[i].value / theirs[i].value
	}
	return theirs[i].value / max(ours[i].value, 1e-3)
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
