//go:build linux

package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/e2e/chaos/internal/schedule"
	"github.com/warrenmq/warren/e2e/internal/network"
)

func (r *round) troubleNetwork(f *schedule.Fault, random *rand.Rand) (undo func()) {
	trouble := troubleOf(f, random)
	r.Logf("    %+v", trouble)
	if f.Kind != schedule.Flapping {
		r.network.Set(trouble)
		return func() { r.mend(random) }
	}
	ctx, cancel := context.WithCancel(context.Background())
	var flapping sync.WaitGroup
	flapping.Go(func() {
		// A node suspects its peer after half a second, so some cuts go unnoticed and some do not.
		for cut := true; ctx.Err() == nil; cut = !cut {
			r.clients.Surge()
			if cut {
				time.Sleep(upTo(random, 8*time.Millisecond))
				r.network.Set(trouble)
			}
			select {
			case <-time.After(upTo(random, 900*time.Millisecond)):
			case <-ctx.Done():
			}
			r.mend(random)
		}
	})
	undo = func() { cancel(); flapping.Wait() }
	r.Cleanup(undo)
	return undo
}

// mend ends the trouble. What it has held up either arrives late, or is lost with its connection.
func (r *round) mend(random *rand.Rand) {
	if random.IntN(2) == 0 {
		r.network.Sever()
	}
	r.network.Set(network.Trouble{})
}

func troubleOf(f *schedule.Fault, random *rand.Rand) network.Trouble {
	nodes, half := f.Nodes, len(f.Nodes)/2
	first, rest := nodes[:1], nodes[1:]
	switch f.Kind {
	case schedule.Halves:
		return network.Trouble{Links: between(nodes[:half], nodes[half:])}
	case schedule.Bridge: // the node in the middle sees both sides
		return network.Trouble{Links: between(nodes[:half], nodes[half+1:])}
	case schedule.OneWay:
		mute, deaf := from(first, rest[:1+random.IntN(len(rest))]), from(rest[:1+random.IntN(len(rest))], first)
		return network.Trouble{Links: [][]network.Link{mute, deaf}[random.IntN(2)], Firewall: random.IntN(2) == 0}
	case schedule.Flapping:
		return network.Trouble{Links: between(first, rest[:1+random.IntN(len(rest))])}
	case schedule.Slow:
		return network.Trouble{Links: between(nodes[:1+random.IntN(len(nodes))], nodes), Delay: 20*time.Millisecond + upTo(random, 400*time.Millisecond)}
	}
	return network.Trouble{Links: between(first, rest)}
}

func from(sources, sinks []int) (links []network.Link) {
	for _, source := range sources {
		for _, sink := range sinks {
			if source != sink {
				links = append(links, network.Link{From: source, To: sink})
			}
		}
	}
	return links
}

func between(these, those []int) []network.Link {
	return slices.Concat(from(these, those), from(those, these))
}
