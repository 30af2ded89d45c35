package admin

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlySlowClientsAreCutOffAndOnlyForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newTransferPool(100)
		reserve := func(bytes int64) (room *transfer, cut *atomic.Bool) {
			cut = new(atomic.Bool)
			room, err := pool.reserve(t.Context(), bytes, func() {
				cut.Store(true)
				room.release()
			})
			if err != nil {
				t.Fatal(err)
			}
			return room, cut
		}
		_, stalled := reserve(30)
		received, receivedCut := reserve(30)
		received.complete()
		time.Sleep(time.Minute)
		steady, steadyCut := reserve(30)
		if stalled.Load() {
			t.Fatal("a client was cut off while there was room")
		}

		next, _ := reserve(40)
		next.complete()
		if !stalled.Load() || steadyCut.Load() {
			t.Fatal("the stalled client alone should have made room")
		}

		go func() {
			for !steadyCut.Load() {
				steady.movedChunk()
				time.Sleep(chunkGrace / 2)
			}
		}()
		start := time.Now()
		reserve(30)
		if waited := time.Since(start); waited < transferGrace/2 || waited > 2*transferGrace || receivedCut.Load() {
			t.Errorf("a client that keeps moving made room after %v", waited)
		}
		time.Sleep(chunkGrace) // for the goroutine to end
	})
}
