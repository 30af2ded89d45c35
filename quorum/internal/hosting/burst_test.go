package hosting

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/router"
)

func TestOnlyABurstOfUnusedQueuesIsGathered(t *testing.T) {
	const queues = 100
	for name, c := range map[string]struct {
		pause    time.Duration
		used     func(router.QueueID) bool
		deferred int
	}{
		"declared in a burst": {time.Millisecond, func(router.QueueID) bool { return false }, queues - burstReplicas},
		"declared slowly":     {burstWindow / 10, func(router.QueueID) bool { return false }, 0},
		"each one used":       {time.Millisecond, func(router.QueueID) bool { return true }, 0},
		"one of them used":    {time.Millisecond, func(id router.QueueID) bool { return id == 50 }, queues - 2*burstReplicas},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var started [queues]atomic.Int32
				g := &burstGatherer{used: c.used, start: func(ids ...router.QueueID) {
					for _, id := range ids {
						started[id].Add(1)
					}
				}}
				deferred := 0
				for id := range router.QueueID(queues) {
					g.add(id)
					if started[id].Load() == 0 {
						deferred++
					}
					time.Sleep(c.pause)
					synctest.Wait()
				}
				if deferred != c.deferred {
					t.Errorf("%d starts were deferred, want %d", deferred, c.deferred)
				}
				time.Sleep(2 * burstInterval)
				synctest.Wait()
				for id := range started {
					if n := started[id].Load(); n != 1 || !g.idle() {
						t.Fatalf("queue %d was started %d times", id, n)
					}
				}
			})
		})
	}
}
