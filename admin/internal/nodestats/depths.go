package nodestats

import (
	"time"

	"github.com/warrenmq/warren/admin/internal/rate"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// depthTotals adds up, for each vhost, the depths of the queues that this node leads. It is told
// only of those that change. A queue that moves leaves one node's sum for another's, so the
// sum over the cluster stays right. Only the sampling goroutine uses it.
type depthTotals struct {
	queues map[router.QueueID]queueDepths
	vhosts map[string]depths
}

// depths are ready, unacked and delayed messages.
type depths [3]uint64

type queueDepths struct {
	vhost string
	depths
}

func newDepthTotals() *depthTotals {
	return &depthTotals{map[router.QueueID]queueDepths{}, map[string]depths{}}
}

func (t *depthTotals) update(vhost string, r *quorum.Report) {
	t.forget(r.Queue)
	t.queues[r.Queue] = queueDepths{vhost, depths{r.Ready, r.Unacked, r.Delayed}}
	sum := t.vhosts[vhost]
	t.vhosts[vhost] = depths{sum[0] + r.Ready, sum[1] + r.Unacked, sum[2] + r.Delayed}
}

func (t *depthTotals) forget(id router.QueueID) {
	if old, known := t.queues[id]; known {
		sum := t.vhosts[old.vhost]
		t.vhosts[old.vhost] = depths{sum[0] - old.depths[0], sum[1] - old.depths[1], sum[2] - old.depths[2]}
		delete(t.queues, id)
	}
}

func (t *depthTotals) record(into *rate.Table[string], view *router.View, now time.Time) {
	for vhost, sum := range t.vhosts {
		if sum == (depths{}) && !view.HasVhost(vhost) {
			delete(t.vhosts, vhost)
		} else {
			into.Record(vhost, now, 0, []*rate.Meter{{Count: sum[0]}, {Count: sum[1]}, {Count: sum[2]}})
		}
	}
	into.EndRound(now)
}
