package main

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/warrenmq/warren/internal/tick"
)

const (
	// A burst is over when a second passes in which less than quietBytes are allocated. It is worth a
	// collection if it allocated burstBytes.
	quietBytes = 4 << 20
	burstBytes = 64 << 20
)

// returnMemory gives back the garbage of each burst of work once it is over. Go would keep up to as much
// again as is live for minutes, which a container pays for.
func returnMemory(ctx context.Context) {
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var previous, returned uint64
	for range tick.Every(ctx.Done(), time.Second) {
		metrics.Read(allocated)
		total := allocated[0].Value.Uint64()
		if total-previous < quietBytes && total-returned >= burstBytes {
			runtime.GC() // a collection only halves the stacks that have grown, and empties a sync.Pool only the second time
			debug.FreeOSMemory()
			returned = total
		}
		previous = total
	}
}
