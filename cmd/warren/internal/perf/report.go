package perf

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"github.com/dustin/go-humanize"

	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
)

// longestLatency is the most that a histogram tells apart.
const longestLatency = time.Hour

// latencies counts events and how long they took, to three digits.
type latencies struct {
	count atomic.Int64

	mu          sync.Mutex
	recent, all *hdrhistogram.Histogram // in microseconds; all lacks what is in recent
}

func newLatencies() *latencies {
	histogram := func() *hdrhistogram.Histogram { return hdrhistogram.New(1, longestLatency.Microseconds(), 3) }
	return &latencies{recent: histogram(), all: histogram()}
}

func (l *latencies) record(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.recent.RecordValue(min(max(d, 0), longestLatency).Microseconds()) // it fails only out of range
	l.count.Add(1)
}

// turn returns the figures since the last turn, and since the start.
func (l *latencies) turn(recently, ever time.Duration) (recent, all Figures) {
	l.mu.Lock()
	defer l.mu.Unlock()
	recent = figures(l.recent, recently)
	l.all.Merge(l.recent)
	l.recent.Reset()
	return recent, figures(l.all, ever)
}

// Figures describe confirms or deliveries. Latencies are from the publish, in milliseconds.
type Figures struct {
	Messages int64   `json:"messages"`
	Rate     float64 `json:"per_second"`
	P50      float64 `json:"p50_ms"`
	P95      float64 `json:"p95_ms"`
	P99      float64 `json:"p99_ms"`
	P999     float64 `json:"p99.9_ms"`
	Max      float64 `json:"max_ms"`
}

func figures(h *hdrhistogram.Histogram, elapsed time.Duration) Figures {
	at := func(percentile float64) float64 { return float64(h.ValueAtPercentile(percentile)) / 1000 }
	return Figures{h.TotalCount(), float64(h.TotalCount()) / elapsed.Seconds(), at(50), at(95), at(99), at(99.9), at(100)}
}

func (f Figures) rate() string { return humanize.Comma(int64(f.Rate + 0.5)) }

func (f Figures) latency(milliseconds float64) string {
	switch {
	case f.Messages == 0:
		return "-"
	case milliseconds < 100:
		return fmt.Sprintf("%.2fms", milliseconds)
	}
	return fmt.Sprintf("%.0fms", milliseconds)
}

// A reporter writes the live lines.
type reporter struct {
	*run
	out   io.Writer
	last  time.Time
	lines int
}

func (r *reporter) line() {
	const format, headerEvery = "%6s  %11s %9s %9s  %11s %9s %9s\n", 20
	if r.lines%headerEvery == 0 {
		fmt.Fprintf(r.out, format, "time", "confirmed/s", "p50", "p99", "delivered/s", "p50", "p99")
	}
	now := time.Now()
	c, _ := r.confirms.turn(now.Sub(r.last), now.Sub(r.start))
	d, _ := r.deliveries.turn(now.Sub(r.last), now.Sub(r.start))
	fmt.Fprintf(r.out, format, now.Sub(r.start).Round(time.Second), c.rate(), c.latency(c.P50), c.latency(c.P99), d.rate(), d.latency(d.P50), d.latency(d.P99))
	r.last, r.lines = now, r.lines+1
}

// A Result sums up a run. Its time and its rates include the wait for the last messages.
type Result struct {
	Seconds   float64 `json:"seconds"`
	Published int64   `json:"published"`
	Refused   int64   `json:"refused"`
	Missing   int64   `json:"missing"`
	Confirmed Figures `json:"confirmed"`
	Delivered Figures `json:"delivered"`
}

func (r *run) result() *Result {
	elapsed := time.Since(r.start)
	_, confirmed := r.confirms.turn(elapsed, elapsed)
	_, delivered := r.deliveries.turn(elapsed, elapsed)
	return &Result{elapsed.Seconds(), r.published.Load(), r.refused.Load(), r.missing(), confirmed, delivered}
}

// Print writes the result for people.
func (r *Result) Print(out io.Writer) error {
	fmt.Fprintf(out, "\nPublished %s messages in %.1fs: %d refused, %d missing.\n\n", humanize.Comma(r.Published), r.Seconds, r.Refused, r.Missing)
	row := func(name string, f Figures) []string {
		return []string{name, humanize.Comma(f.Messages), f.rate(), f.latency(f.P50), f.latency(f.P95), f.latency(f.P99), f.latency(f.P999), f.latency(f.Max)}
	}
	return terminal.Table(out, [][]string{
		{"", "messages", "a second", "p50", "p95", "p99", "p99.9", "max"}, row("confirmed", r.Confirmed), row("delivered", r.Delivered),
	})
}
