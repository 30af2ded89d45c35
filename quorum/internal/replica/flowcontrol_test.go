package replica

import (
	"testing"
	"time"
)

// race has a leader propose a GiB as fast as its flow control allows, to a follower that stores an entry in
// each step. It returns the most bytes that the follower lacked, and how long the leader waited in all.
func race(entryBytes int, step time.Duration) (lacked int, waited time.Duration) {
	var p flowControl
	began, stored := time.Unix(1, 0), uint64(0)
	within := func(from, to uint64) bool { return from <= stored && stored < to }
	for index := uint64(1); index <= uint64(1<<30/entryBytes); index++ {
		for p.wait(began.Add(waited), within) > 0 {
			waited += time.Millisecond
			stored = min(index-1, uint64(waited/step))
		}
		p.proposed(index, entryBytes, began.Add(waited))
		lacked = max(lacked, int(index-stored)*entryBytes)
	}
	return lacked, waited
}

func TestAFollowerThatIsALittleSlowIsKeptClose(t *testing.T) {
	for _, size := range []int{300 << 10, 1 << 20, 16 << 20} {
		if lacked, _ := race(size, timeFor(size)/2); lacked > 2*(windowBytes+size) {
			t.Errorf("with entries of %d bytes it lacked %d", size, lacked)
		}
	}
}

func TestAFollowerThatCrawlsCostsOnePause(t *testing.T) {
	for _, size := range []int{300 << 10, 1 << 20, 16 << 20, 256 << 20} {
		if _, waited := race(size, time.Hour); waited > timeFor(windowBytes+size)+time.Millisecond || waited > time.Second {
			t.Errorf("with entries of %d bytes the leader waited %v", size, waited)
		}
	}
}
