package mesh

import (
	"testing"
	"time"
)

func TestOneWayCutIsACutAtBothEnds(t *testing.T) {
	t.Parallel()
	var network proxy
	a, b := newMesh(t, 1), newMesh(t, 2, network.before(t))
	join(t, a, b)
	network.flowing.Lock() // a still hears b
	eventually(t, "both have given the other up", func() bool {
		return !a.Peer(2).Alive && !b.Peer(1).Alive && a.Peer(2).Silent > suspectAfter && a.Peer(1).Reach == 0
	})
	linked := a.linked.Load()
	network.flowing.Unlock()
	eventually(t, "both are in touch, and a is told to resend", func() bool {
		return a.Peer(2).Alive && b.Peer(1).Alive && a.linked.Load() > linked
	})
}

func TestPeersLearnHealthAndReach(t *testing.T) {
	t.Parallel()
	a, b, c := newMesh(t, 1), newMesh(t, 2), newMesh(t, 3)
	join(t, a, b, c)
	health := Health{Draining, time.Second}
	b.SetHealth(health)
	eventually(t, "a knows how b is", func() bool { return a.Peer(2).Health == health && a.Peer(2).Reach == 2 })
	b.Ban(3)
	eventually(t, "a knows that b reaches fewer", func() bool { return a.Peer(2).Reach == 1 })
	if !b.Peer(3).Banned || a.Peer(3).Banned {
		t.Errorf("b has %+v, and a has %+v", b.Peer(3), a.Peer(3))
	}
}

func TestPingRefusesWhatItDoesNotKnow(t *testing.T) {
	good := ping{clock: 7, selfReport: selfReport{Health{DiskStalled, time.Second}, 2}}
	if got, err := decodePing(good.encode()); err != nil || got != good {
		t.Errorf("got %+v, %v", got, err)
	}
	unknown := good
	unknown.Condition++
	for name, data := range map[string][]byte{"short": good.encode()[:2], "long": append(good.encode(), 0), "of an unknown condition": unknown.encode()} {
		if _, err := decodePing(data); err == nil {
			t.Errorf("a ping that is %s is taken", name)
		}
	}
}
