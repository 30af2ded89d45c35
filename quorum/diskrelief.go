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
	// The log takes up to reclaimTime to give the space of dropped messages back. So the past gives way while the disk
	// is still above its limit: by reliefMargin, plus what the node has retained in that time.
	reclaimTime  = 4 * time.Second
	reliefMargin = 128 << 20
	// Above ampleBytes no rate of writing could matter, and nothing is looked at.
	ampleBytes     = 8 << 30
	reliefInterval = 500 * time.Millisecond
)

// A diskRelief has the queues with a replica on this node drop the oldest of what they retain, when the disk nears
// its limit. They do so on all their replicas, as those must stay equal. It is not safe for concurrent use.
type diskRelief struct {
	client   *Client
	replicas *hosting.Replicas
	lookedAt time.Time
	recent   []relief // within reclaimTime
}

// A relief is space that has been asked for, and that the disk may not show yet.
type relief struct {
	at    time.Time
	bytes int64
}

// A retainedChunk is a part of some queue's past.
type retainedChunk struct {
	machine.ChunkWeight
	queue *router.Queue
}

// note takes the bytes by which the disk is above its limit.
func (d *diskRelief) note(headroom int64) {
	if headroom > ampleBytes || time.Since(d.lookedAt) < reliefInterval {
		return
	}
	d.lookedAt = time.Now()
	d.recent = slices.DeleteFunc(d.recent, func(r relief) bool { return time.Since(r.at) > reclaimTime })
	for _, r := range d.recent {
		headroom += r.bytes
	}
	cuts, bytes := chooseCuts(d.chunks(), headroom, d.client.node.Peers.Now().Add(-reclaimTime).UnixMicro())
	if len(cuts) == 0 {
		return
	}
	d.recent = append(d.recent, relief{time.Now(), bytes})
	conn := d.client.operator()
	for q, through := range cuts {
		_, _ = conn.onLane(q, func(l *lane) { l.add(&entry.GiveWay{Through: through}) })
	}
	conn.Flush()
}

func (d *diskRelief) chunks() (chunks []retainedChunk) {
	view := d.client.router.View()
	for _, id := range d.replicas.Queues() {
		q, local := view.QueueByID(id), d.replicas.Get(id)
		if q == nil || local == nil || !q.Retains() {
			continue
		}
		var latest int64
		for _, weight := range local.ChunkWeights() {
			latest = max(latest, weight.Latest) // a queue's chunks can go only in order, and a restore may have made a later one older
			weight.Latest = latest
			chunks = append(chunks, retainedChunk{weight, q})
		}
	}
	return chunks
}

// chooseCuts returns the last chunk that each queue is to drop, and the bytes of them all. What has been
// retained since the given time shows how fast the disk fills.
func chooseCuts(chunks []retainedChunk, headroom, since int64) (cuts map[*router.Queue]uint64, bytes int64) {
	shortfall := reliefMargin - headroom
	for _, c := range chunks {
		if c.Latest >= since {
			shortfall += int64(c.Bytes)
		}
	}
	if shortfall <= 0 {
		return nil, 0
	}
	slices.SortStableFunc(chunks, func(a, b retainedChunk) int { return cmp.Compare(a.Latest, b.Latest) })
	cuts = map[*router.Queue]uint64{}
	for _, c := range chunks {
		if bytes >= shortfall {
			break
		}
		cuts[c.queue], bytes = c.Number, bytes+int64(c.Bytes)
	}
	return cuts, bytes
}
