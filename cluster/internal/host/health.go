package host

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

const (
	patrolPause = 100 * time.Millisecond
	// hungAfter is how long a disk may finish no write before its node's groups go on without it.
	hungAfter = 3 * time.Second
	// A disk crawls when, for crawlWindows seconds with writes in a row, a write takes on average at
	// least crawlFloor and crawlFactor times as long as on the typical peer. A load that slows all
	// nodes alike so moves no leader.
	crawlFloor   = 150 * time.Millisecond
	crawlFactor  = 8
	crawlWindows = 3
	// crawlPenalty is how long the verdict stands. A disk looks better once it leads nothing.
	crawlPenalty = 30 * time.Second
)

// A gauge times the writes to one file system's log.
type gauge struct {
	begun, finished, spent atomic.Int64

	// The patrol's own. Times are sums of its pauses, which leave out a freeze of the process.
	seen    int64 // finished, at the last look
	stalled time.Duration
}

func (d *gauge) begin() time.Time {
	d.begun.Add(1)
	return time.Now()
}

func (d *gauge) end(began time.Time) {
	d.spent.Add(int64(time.Since(began)))
	d.finished.Add(1)
}

// hung is called once for each patrolPause.
func (d *gauge) hung() bool {
	if finished := d.finished.Load(); finished != d.seen || finished == d.begun.Load() {
		d.seen, d.stalled = finished, 0
	} else {
		d.stalled += patrolPause
	}
	return d.stalled >= hungAfter
}

// A diskJudge turns the gauges into a verdict. It belongs to the patrol.
type diskJudge struct {
	elapsed         time.Duration // of the present window
	finished, spent int64         // when it began
	mean            time.Duration // of the last window that had writes
	slowWindows     int
	penalty         time.Duration // what is left of it
}

// look is called once for each patrolPause, with the totals so far and the peers' mean write times.
func (j *diskJudge) look(finished, spent int64, peers []time.Duration) (crawling bool) {
	j.penalty = max(j.penalty-patrolPause, 0)
	if j.elapsed += patrolPause; j.elapsed < time.Second || finished == j.finished {
		return j.penalty > 0
	}
	j.mean = time.Duration((spent - j.spent) / (finished - j.finished))
	j.elapsed, j.finished, j.spent = 0, finished, spent
	slices.Sort(peers)
	if len(peers) == 0 || j.mean < max(crawlFloor, crawlFactor*peers[len(peers)/2]) {
		j.slowWindows = 0
	} else if j.slowWindows++; j.slowWindows >= crawlWindows {
		j.penalty = crawlPenalty
	}
	return j.penalty > 0
}

func (h *Host) gaugeOf(id GroupID) *gauge {
	if id == MetadataGroup {
		return &h.metadataDisk
	}
	return &h.queueDisk
}

// judgeDisk brings what the node says of its disk up to date.
func (h *Host) judgeDisk(judge *diskJudge, peers []time.Duration) {
	metadata, queues := &h.metadataDisk, &h.queueDisk
	verdict := mesh.Healthy
	if judge.look(metadata.finished.Load()+queues.finished.Load(), metadata.spent.Load()+queues.spent.Load(), peers) {
		verdict = mesh.Draining
	}
	if first, second := metadata.hung(), queues.hung(); first || second {
		verdict = mesh.DiskStalled
	}
	h.healthMu.Lock()
	defer h.healthMu.Unlock()
	switch verdict {
	case h.disk.Condition:
	case mesh.DiskStalled:
		h.log.Warn("the disk does not answer: other nodes take this one's leaderships", "for", hungAfter)
	case mesh.Draining:
		h.log.Warn("the disk is much slower than the peers': this node gives up its leaderships", "write", judge.mean)
	default:
		h.log.Info("the disk has recovered")
	}
	h.disk = mesh.Health{Condition: verdict, Disk: judge.mean}
	h.tellHealth()
}

// SetCondition says how willing the node is to lead. A bad disk overrules it.
func (h *Host) SetCondition(c mesh.Condition) {
	h.healthMu.Lock()
	defer h.healthMu.Unlock()
	h.wish = c
	h.tellHealth()
}

// tellHealth needs healthMu.
func (h *Host) tellHealth() {
	h.mesh.SetHealth(mesh.Health{Condition: max(h.wish, h.disk.Condition), Disk: h.disk.Disk})
}

// working reports whether a node can take part in a group. One whose disk hangs can neither vote nor commit.
func (h *Host) working(node mesh.NodeID) bool {
	peer := h.mesh.Peer(node)
	return peer.Alive && peer.Condition != mesh.DiskStalled
}
