package mesh

import (
	"cmp"
	"time"
)

// roundTripWindow is long, so that it holds some moment at which neither node was busy.
const roundTripWindow = time.Minute

// A roundTripMeter times the way to a peer and back. Each ping echoes the last one from the other side, with the
// time added that it was held. Queues and busy nodes only make a sample longer, so the least of the last window
// or two is the network's own. All times are readings of a mesh's Elapsed.
type roundTripMeter struct {
	peerSent, received time.Duration // of the peer's last ping

	current, previous time.Duration // 0 without a sample
	windowStart       time.Duration
}

// echo returns 0 until the peer is heard.
func (r *roundTripMeter) echo(now time.Duration) time.Duration {
	if r.peerSent == 0 {
		return 0
	}
	return r.peerSent + now - r.received
}

// pinged takes a ping's times, and returns the round trip, or 0 if it is not known yet.
func (r *roundTripMeter) pinged(sent, echo, now time.Duration) time.Duration {
	r.peerSent, r.received = sent, now
	if sample := now - echo; echo > 0 && sample > 0 {
		if now-r.windowStart >= roundTripWindow {
			r.current, r.previous, r.windowStart = 0, r.current, now
		}
		r.current = min(cmp.Or(r.current, sample), sample)
	}
	return min(r.current, cmp.Or(r.previous, r.current))
}

func (p *peer) echo(now time.Duration) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.meter.echo(now)
}

func (p *peer) timeRoundTrip(ping ping, now time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.roundTrip.Store(int64(p.meter.pinged(ping.sent, ping.echo, now)))
}
