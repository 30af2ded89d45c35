package mesh

import (
	"fmt"
	"time"

	wire "github.com/warrenmq/warren/internal/codec"
)

// notHearingAfter is the silence after which a node tells a peer that it does not hear it. It is longer
// than suspectAfter, so that a node that is merely busy is not treated as cut off.
const notHearingAfter = time.Second

// A ping is what a node tells each peer, ten times a second.
type ping struct {
	clock      int64         // Unix nanoseconds
	notHearing bool          // it does not hear the receiver
	sent, echo time.Duration // see roundTripMeter
	selfReport
}

// A selfReport is what a node says of itself.
type selfReport struct {
	Health
	reach int
}

func (p ping) encode() []byte {
	b := wire.AppendBool(make([]byte, 0, 48), p.notHearing)
	return wire.AppendUint(b, uint64(p.clock), uint64(p.Condition), uint64(p.Disk), uint64(p.reach), uint64(p.sent), uint64(p.echo))
}

func decodePing(data []byte) (ping, error) {
	r := wire.NewReader(data)
	notHearing, clock, condition := r.Bool(), int64(r.Uint()), r.Uint()
	disk, reach := time.Duration(r.Uint()), int(r.Uint())
	sent, echo := time.Duration(r.Uint()), time.Duration(r.Uint())
	switch {
	case r.Err() != nil:
		return ping{}, fmt.Errorf("a ping: %w", r.Err())
	case r.Len() > 0:
		return ping{}, fmt.Errorf("a ping has %d bytes after its end", r.Len())
	case condition > uint64(DiskStalled):
		return ping{}, fmt.Errorf("condition %d in a ping is unknown to this release", condition)
	}
	return ping{clock, notHearing, sent, echo, selfReport{Health{Condition(condition), disk}, reach}}, nil
}

// SetHealth changes what this node tells its peers of itself.
func (m *Mesh) SetHealth(h Health) { m.health.Store(&h) }

func (m *Mesh) selfReport() selfReport {
	a := selfReport{Health: *m.health.Load()}
	for _, p := range *m.peers.Load() {
		if p.inTouch() {
			a.reach++
		}
	}
	return a
}

func (m *Mesh) pinged(p *peer, data []byte) {
	ping, err := decodePing(data)
	if err != nil {
		m.ReportDropped(p.id, err)
		return
	}
	m.sampleClock(p, ping.clock)
	p.timeRoundTrip(ping, m.Elapsed())
	if *p.selfReport.Load() != ping.selfReport {
		p.selfReport.Store(&ping.selfReport)
	}
	if ping.notHearing == p.notHearing.Load() {
		return
	}
	m.events.Lock()
	defer m.events.Unlock()
	p.notHearingSince.Store(m.awake.Load())
	p.notHearing.Store(ping.notHearing)
	if ping.notHearing {
		m.announce(PeerEvent{p.id, PeerSuspected})
	} else {
		m.announce(PeerEvent{p.id, PeerLinked})
	}
}
