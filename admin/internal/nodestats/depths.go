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

// depths are ready, unacked, delayed and parked messages.
type depths [4]uint64

type queueDepths struct {
	vhost string
	depths
}

func newDepthTotals() *depthTotals {
	return &depthTotals{map[router.QueueID]queueDepths{}, map[string]depths{}}
}

func (t *depthTotals) update(vhost string, r *quorum.Report) {
	t.forget(r.Queue)
	now, sum := depths{r.Ready, r.Unacked, r.Delayed, r.Parked}, t.vhosts[vhost]
	for i, n := range now {
		sum[i] += n
	}
	t.queues[r.Queue], t.vhosts[vhost] = queueDepths{vhost, now}, sum
}

func (t *depthTotals) forget(id router.QueueID) {
	old, known := t.queues[id]
	if !known {
		return
	}
	sum := t.vhosts[old.vhost]
	for i, n := range old.depths {
		sum[i] -= n
	}
	t.vhosts[old.vhost] = sum
	delete(t.queues, id)
}

func (t *depthTotals) record(into *rate.Table[string], view *router.View, now time.Time) {
	for vhost, sum := range t.vhosts {
		if sum == (depths{}) && !view.HasVhost(vhost) {
			delete(t.vhosts, vhost)
		} else {
			into.Record(vhost, now, 0, []*rate.Meter{{Count: sum[0]}, {Count: sum[1]}, {Count: sum[2]}, {Count: sum[3]}})
		}
	}
	into.EndRound(now)
}
