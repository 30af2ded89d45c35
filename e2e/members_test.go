//go:build unix

package e2e

import (
	"flag"
	"testing"
	"time"
)

var wipePause = flag.Duration("wipe-pause", 0, "wipe the nodes this far apart, instead of as soon as the last is ready")

// The first node goes first: it must not found a second cluster. In the end no copy is one that a client wrote.
func TestEachNodeInTurnIsWipedAndRefills(t *testing.T) {
	t.Parallel()
	e, c := own(t)
	f := newFlow(e, e.Chan(0).Queue(nil), kib)
	f.fill(e.Chan(1), 20_000)
	for _, n := range c.Nodes {
		n.Kill()
		n.Wipe()
		if n.Launch(); *wipePause > 0 {
			time.Sleep(*wipePause)
		} else {
			n.AwaitReady()
		}
	}
	c.Nodes[0].Kill() // the last one was ready, so it must be able to stand in
	f.consume(e.Chan(2))
	f.finish()
}
