package directreply

import (
	"math/rand/v2"
	"testing"
)

func TestWindowBoundsAPeerThatDoesNotRead(t *testing.T) {
	for _, size := range []int64{200, 1 << 20, 16 << 20, 120 << 20, 512 << 20} {
		var w window
		var queued int64
		for w.reserve(size) {
			queued += size
		}
		if queued > min(windowBytes+size, maxInFlightBytes) || size <= maxInFlightBytes && queued < windowBytes {
			t.Errorf("with replies of %d bytes, %d wait", size, queued)
		}
		w.reset()
		if !w.reserve(1) {
			t.Error("the window stays shut after a reset")
		}
	}
}

func TestReceiptsReopenTheWindow(t *testing.T) {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	r := rand.New(rand.NewPCG(seed, 0))
	var sender, receiver window
	for range 1000 {
		var link []int64
		for size := 1 + r.Int64N(1<<r.IntN(25)); sender.reserve(size); size = 1 + r.Int64N(1<<r.IntN(25)) {
			link = append(link, size)
		}
		if r.IntN(10) == 0 { // the link breaks, and some of what it held has arrived all the same
			link = link[:r.IntN(len(link))]
			sender.reset()
		}
		for _, size := range link {
			sender.release(receiver.received(size))
		}
		if left := sender.inFlight.Load(); left < 0 || left >= receiptBytes {
			t.Fatalf("%d bytes count as in flight on an empty link", left)
		}
	}
}
