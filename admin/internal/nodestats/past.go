package nodestats

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/admin/internal/rate"
	"github.com/warrenmq/warren/cluster"
)

// takeoverTime is how long after a node's last sign of life the others are taken to count its queues.
const takeoverTime = 5 * time.Second

// takenOverAt is the time from which sums are whole without a node that does not answer.
func (s *Collector) takenOverAt(id cluster.NodeID) int64 {
	return s.Node.Peers.Now().Add(takeoverTime - s.Node.Peers.Peer(id).Silent).UnixMilli()
}

// pastSince is 0 in a node's first incarnation, before which it has counted nothing.
func (s *Collector) pastSince() int64 {
	if s.Node.Incarnation() == 1 {
		return 0
	}
	return s.Node.Peers.Now().Add(takeoverTime - time.Since(s.started)).UnixMilli()
}

// cutPast drops from sums over the nodes the samples that lack a node's share. They would pass for a smaller count.
func (as Answers) cutPast(sums []*rate.Meter) {
	var since int64
	for _, a := range as {
		since = max(since, a.pastSince)
	}
	for _, m := range sums {
		if i := slices.IndexFunc(m.Past, func(s rate.Sample) bool { return s.At < since }); i >= 0 {
			m.Past = m.Past[:i]
		}
	}
}
