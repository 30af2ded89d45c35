package host

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

const (
	monitorInterval = 100 * time.Millisecond
	// stalledAfter is how long a disk may finish no write before its node's groups go on without it.
	stalledAfter = 3 * time.Second
	// A disk is slow when, for slowWindowsInARow seconds with writes in a row, a write takes on average at
	// least slowWriteFloor and slowWriteFactor times as long as on the typical peer. So a load that slows all
	// nodes alike moves no leader.
	slowWriteFloor    = 150 * time.Millisecond
	slowWriteFactor   = 8
	slowWindowsInARow = 3
	// slowDiskPenalty is how long a disk goes on counting as slow. It looks faster once its node leads nothing.
	slowDiskPenalty = 30 * time.Second
)

// A writeTimer times the writes to one file system's log.
type writeTimer struct {
	begun, finished, spent atomic.Int64

	// Only the monitor touches these. It adds up its own intervals, so that a pause of the whole
	// process does not count as a stalled disk.
	seen    int64 // finished, at the last look
	waiting time.Duration
}

func (d *writeTimer) begin() time.Time {
	d.begun.Add(1)
	return time.Now()
}

func (d *writeTimer) end(began time.Time) {
	d.spent.Add(int64(time.Since(began)))
	d.finished.Add(1)
}

// stalled reports whether a write has been waiting for too long. It is called once for each monitorInterval.
func (d *writeTimer) stalled() bool {
	if finished := d.finished.Load(); finished != d.seen || finished == d.begun.Load() {
		d.seen, d.waiting = finished, 0
	} else {
		d.waiting += monitorInterval
	}
	return d.waiting >= stalledAfter
}

// A slowDiskDetector compares this node's write times with its peers'. Only the monitor touches it.
type slowDiskDetector struct {
	elapsed         time.Duration // of the present window
	finished, spent int64         // when it began
	mean            time.Duration // of the last window that had writes
	slowWindows     int
	penalty         time.Duration // what is left of it
}

// observe is called once for each monitorInterval, with the totals so far and the peers' mean write times.
func (d *slowDiskDetector) observe(finished, spent int64, peers []time.Duration) (slow bool) {
	d.penalty = max(d.penalty-monitorInterval, 0)
	d.elapsed += monitorInterval
	if d.elapsed < time.Second || finished == d.finished {
		return d.penalty > 0
	}
	d.mean = time.Duration((spent - d.spent) / (finished - d.finished))
	d.elapsed, d.finished, d.spent = 0, finished, spent
	slices.Sort(peers)
	if len(peers) == 0 || d.mean < max(slowWriteFloor, slowWriteFactor*peers[len(peers)/2]) {
		d.slowWindows = 0
	} else {
		d.slowWindows++
	}
	if d.slowWindows >= slowWindowsInARow {
		d.penalty = slowDiskPenalty
	}
	return d.penalty > 0
}

func (h *Host) writeTimerOf(id GroupID) *writeTimer {
	if id == MetadataGroup {
		return &h.metadataDisk
	}
	return &h.queueDisk
}

// checkDisk brings what the node says of its disk up to date.
func (h *Host) checkDisk(detector *slowDiskDetector, peers []time.Duration) {
	metadata, queues := &h.metadataDisk, &h.queueDisk
	condition := mesh.Healthy
	if detector.observe(metadata.finished.Load()+queues.finished.Load(), metadata.spent.Load()+queues.spent.Load(), peers) {
		condition = mesh.Draining
	}
	metadataStalled, queuesStalled := metadata.stalled(), queues.stalled()
	if metadataStalled || queuesStalled {
		condition = mesh.DiskStalled
	}
	h.healthMu.Lock()
	defer h.healthMu.Unlock()
	switch condition {
	case h.disk.Condition:
	case mesh.DiskStalled:
		h.log.Warn("the disk does not answer: other nodes take this one's leaderships", "for", stalledAfter)
	case mesh.Draining:
		h.log.Warn("the disk is much slower than the peers': this node gives up its leaderships", "write", detector.mean)
	default:
		h.log.Info("the disk has recovered")
	}
	h.disk = mesh.Health{Condition: condition, Disk: detector.mean}
	h.publishHealth()
}

// SetCondition says how willing the node is to lead. A bad disk overrules it.
func (h *Host) SetCondition(c mesh.Condition) {
	h.healthMu.Lock()
	defer h.healthMu.Unlock()
	h.requestedCondition = c
	h.publishHealth()
}

// publishHealth needs healthMu.
func (h *Host) publishHealth() {
	h.mesh.SetHealth(mesh.Health{Condition: max(h.requestedCondition, h.disk.Condition), Disk: h.disk.Disk})
}

// working reports whether a node can take part in a group. One whose disk is stalled can neither vote nor commit.
func (h *Host) working(node mesh.NodeID) bool {
	peer := h.mesh.Peer(node)
	return peer.Alive && peer.Condition != mesh.DiskStalled
}
