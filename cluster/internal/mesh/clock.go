package mesh

import (
	"slices"
	"time"
)

// Every clock is kept as an origin: what it would have shown, in Unix
// nanoseconds, when this mesh was made. Adding the time that has elapsed since then
// reads it, whatever this machine's wall clock has done meanwhile.
const (
	sampleWindow = time.Second
	forgetClock  = time.Minute // of silence
)

// Now returns the median of the members' clocks.
func (m *Mesh) Now() time.Time {
	return time.Unix(0, m.origin.Load()+int64(m.Elapsed()))
}

// Elapsed is the mesh's age. It includes the time for which the machine was suspended, or a node that resumes
// would stamp messages with the time at which it stopped, and they would expire early once it had caught up.
func (m *Mesh) Elapsed() time.Duration { return m.config.uptime() - m.madeAtUptime }

// A peerClock estimates a peer's origin from its pings. Delay only ever makes a
// sample too early, so the latest origin of the last window or two is the best.
type peerClock struct {
	current, previous int64
	windowStart       int64 // awake time
}

func (c *peerClock) sample(origin, awake int64) {
	if time.Duration(awake-c.windowStart) >= sampleWindow {
		*c = peerClock{previous: c.current, windowStart: awake}
	}
	c.current = max(c.current, origin)
}

// origin is 0 until the first sample.
func (c *peerClock) origin() int64 { return max(c.current, c.previous) }

func (m *Mesh) sampleClock(p *peer, clock int64) {
	origin := clock - int64(m.Elapsed())
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clock.sample(origin, m.awake.Load())
}

func (m *Mesh) setClock() {
	origins := make([]int64, 1, 8)
	origins[0] = m.config.WallClock().UnixNano() - int64(m.Elapsed())
	for _, p := range *m.peers.Load() {
		p.mu.Lock()
		origin := p.clock.origin()
		p.mu.Unlock()
		if origin != 0 && m.awakeSince(p.heard.Load()) < forgetClock {
			origins = append(origins, origin)
		}
	}
	m.origin.Store(m.median.of(origins))
}

// A median follows the middle one of a changing set of clocks.
type median struct {
	value int64
	// agreed says that three or more clocks have been compared. The value is
	// then better evidence than either of two clocks that differ.
	agreed bool
}

func (m *median) of(origins []int64) int64 {
	slices.Sort(origins)
	low, high := origins[(len(origins)-1)/2], origins[len(origins)/2]
	if m.agreed {
		m.value = min(max(m.value, low), high)
	} else {
		m.value = low // a late clock expires nothing early
	}
	m.agreed = m.agreed || len(origins) >= 3
	return m.value
}
