package hosting

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/quorum/internal/spill"
)

// NewSpillLog returns a log that shares the budget and the folder of this node's temporary queues. It must be closed.
func (r *Reconciler) NewSpillLog() *spill.Log { return r.spill.NewLog() }

// openSpill opens the store of the temporary queues. It bypasses the disk's reserve, which is for the log:
// on a full disk these queues can keep their messages in memory.
func openSpill(config Config) *spill.Store {
	store := spill.Open(spill.Options{FS: disk.OS, Dir: config.Node.Folder.SpillDir(), Logger: config.Logger})
	factory := promauto.With(config.Metrics)
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "warren_temporary_memory_bytes", Help: "Memory that the messages of this node's temporary queues take.",
	}, func() float64 { return float64(store.Usage().Memory) })
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "warren_temporary_disk_bytes", Help: "Size of the files to which this node's temporary queues have spilled.",
	}, func() float64 { return float64(store.Usage().Disk) })
	factory.NewCounterFunc(prometheus.CounterOpts{
		Name: "warren_temporary_disk_failures_total", Help: "Times that the disk refused to take or to delete what temporary queues spill.",
	}, func() float64 { return float64(store.Failures()) })
	return store
}
