package quorum

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/warrenmq/warren/internal/disk"
)

// metrics are observed once for a batch, never for a message.
type metrics struct {
	fsyncs, confirms prometheus.Observer
	elections        prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) metrics {
	factory := promauto.With(registry)
	latencies := prometheus.ExponentialBuckets(0.0001, 2, 17) // 100 µs to 6.5 s
	return metrics{
		fsyncs: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "warren_fsync_duration_seconds", Help: "Time that a sync of the shared log took.", Buckets: latencies,
		}),
		confirms: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "warren_confirm_duration_seconds", Help: "Time from the first publish of a batch to its queue's answer.", Buckets: latencies,
		}),
		elections: factory.NewCounter(prometheus.CounterOpts{
			Name: "warren_elections_won_total", Help: "Times that this node became the leader of a queue.",
		}),
	}
}

// timedFS times the syncs of its files.
type timedFS struct {
	disk.FS
	syncs prometheus.Observer
}

func (t timedFS) Create(name string) (disk.File, error) { return t.timed(t.FS.Create(name)) }
func (t timedFS) Open(name string) (disk.File, error)   { return t.timed(t.FS.Open(name)) }

func (t timedFS) timed(file disk.File, err error) (disk.File, error) {
	if err != nil {
		return nil, err
	}
	return timedFile{file, t.syncs}, nil
}

type timedFile struct {
	disk.File
	syncs prometheus.Observer
}

func (t timedFile) Sync() error {
	start := time.Now()
	err := t.File.Sync()
	t.syncs.Observe(time.Since(start).Seconds())
	return err
}
