package quorum

import (
	"cmp"
	"slices"
	"time"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/hosting"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

const (
	// The past gives way while the disk is still above its limit: by reliefMargin, plus what fills it in fillTime.
	reliefMargin = 128 << 20
	fillTime     = 4 * time.Second
	// Space that has been asked for counts as free for reclaimTime. If the log is slower than that, more is dropped.
	reclaimTime = time.Second
	// minCutBytes is a segment of the log. Less may free nothing, and each cut costs its queues a snapshot.
	minCutBytes = 32 << 20
	// Above ampleBytes no rate of writing could matter, and nothing is looked at.
	ampleBytes     = 8 << 30
	reliefInterval = 250 * time.Millisecond
)

// A diskRelief has the queues with a replica on this node drop the oldest of what they retain, when the disk nears
// its limit. They do so on all their replicas, as those must stay equal. It is not safe for concurrent use.
type diskRelief struct {
	client   *Client
	replicas *hosting.Replicas
	lookedAt time.Time
	readings diskReadings

	view      *router.View
	retaining []*router.Queue                        // in that view
	newest    map[router.QueueID]machine.ChunkWeight // each one's, at the last look
}

// A diskReading is what one look has found, in bytes.
type diskReading struct {
	at       time.Time
	headroom int64 // by which the disk is above its limit
	retained int64 // since the look before
	cut      int64 // asked for
}

// diskReadings are those of the last fillTime, oldest first.
type diskReadings []diskReading

func (r diskReadings) with(next diskReading) diskReadings {
	return append(slices.DeleteFunc(r, func(old diskReading) bool { return next.at.Sub(old.at) >= fillTime }), next)
}

// shortfall is how much must give way as of the last reading. The disk may be filled by what is retained, which
// does not show while older data gives way, or by anything else.
func (r diskReadings) shortfall() int64 {
	last := r[len(r)-1]
	var retained, fall, awaited int64
	for _, each := range r {
		retained, fall = retained+each.retained, max(fall, each.headroom-last.headroom)
		if last.at.Sub(each.at) < reclaimTime {
			awaited += each.cut
		}
	}
	return reliefMargin + max(retained, fall) - last.headroom - awaited
}

// A retainedChunk is a part of some queue's past.
type retainedChunk struct {
	machine.ChunkWeight
	queue *router.Queue
}

// note takes the bytes by which the disk is above its limit.
func (d *diskRelief) note(headroom int64) {
	if headroom > ampleBytes {
		d.newest = nil
		return
	}
	if time.Since(d.lookedAt) < reliefInterval {
		return
	}
	d.lookedAt = time.Now()
	chunks, added := d.weigh()
	d.readings = d.readings.with(diskReading{at: d.lookedAt, headroom: headroom, retained: added})
	cuts, bytes := chooseCuts(chunks, d.readings.shortfall())
	if len(cuts) == 0 {
		return
	}
	d.readings[len(d.readings)-1].cut = bytes
	conn := d.client.operator()
	for q, through := range cuts {
		_, _ = conn.onLane(q, func(l *lane) { l.add(&entry.GiveWay{Through: through}) })
	}
	conn.Flush()
}

// weigh lists the chunks of this node's replicas, and sums what has been added to them since the last call.
func (d *diskRelief) weigh() (chunks []retainedChunk, added int64) {
	if view := d.client.router.View(); view != d.view {
		d.view, d.retaining = view, slices.DeleteFunc(slices.Collect(view.Queues()), func(q *router.Queue) bool { return !q.Retains() })
	}
	newest := map[router.QueueID]machine.ChunkWeight{}
	for _, q := range d.retaining {
		local := d.replicas.Get(q.ID)
		if local == nil {
			continue
		}
		weights := local.ChunkWeights()
		if len(weights) == 0 {
			continue
		}
		if before, known := d.newest[q.ID]; known {
			added += addedSince(before, weights)
		}
		newest[q.ID] = weights[len(weights)-1]
		chunks = appendChunks(chunks, q, weights)
	}
	d.newest = newest
	return chunks, added
}

// addedSince returns the bytes that a queue has retained since its newest chunk was the given one.
func addedSince(before machine.ChunkWeight, weights []machine.ChunkWeight) (bytes int64) {
	for _, w := range weights {
		if w.Number > before.Number {
			bytes += int64(w.Bytes)
		} else if w.Number == before.Number {
			bytes += int64(w.Bytes) - int64(before.Bytes)
		}
	}
	return bytes
}

// appendChunks makes no chunk older than the one before it. They can go only in order, and a restore may have made
// a later one older.
func appendChunks(chunks []retainedChunk, q *router.Queue, weights []machine.ChunkWeight) []retainedChunk {
	var latest int64
	for _, w := range weights {
		latest = max(latest, w.Latest)
		w.Latest = latest
		chunks = append(chunks, retainedChunk{w, q})
	}
	return chunks
}

// chooseCuts returns the last chunk that each queue is to drop, and the bytes of them all.
func chooseCuts(chunks []retainedChunk, shortfall int64) (cuts map[*router.Queue]uint64, bytes int64) {
	if shortfall <= 0 {
		return nil, 0
	}
	slices.SortStableFunc(chunks, func(a, b retainedChunk) int { return cmp.Compare(a.Latest, b.Latest) })
	cuts = map[*router.Queue]uint64{}
	for _, c := range chunks {
		if bytes >= max(shortfall, minCutBytes) {
			break
		}
		cuts[c.queue], bytes = c.Number, bytes+int64(c.Bytes)
	}
	return cuts, bytes
}
