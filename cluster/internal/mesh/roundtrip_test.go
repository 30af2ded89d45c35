package mesh

import (
	"testing"
	"time"
)

func TestRoundTripIsTheLeastOfLateWhateverTheClocksShow(t *testing.T) {
	const ms, peerAhead = time.Millisecond, 5 * time.Hour
	var own, peers roundTripMeter
	now := time.Second
	exchange := func(oneWay time.Duration) time.Duration {
		peers.pinged(now, own.echo(now), now+oneWay+peerAhead)
		now += pingInterval
		return own.pinged(now+peerAhead, peers.echo(now+peerAhead), now+oneWay)
	}
	if got := new(roundTripMeter).pinged(now, peers.echo(now), now); got != 0 {
		t.Errorf("a ping without an echo gives %v", got)
	}
	for _, step := range []struct{ after, oneWay, want time.Duration }{
		{0, 7 * ms, 14 * ms}, {0, 5 * ms, 10 * ms}, {0, 40 * ms, 10 * ms}, {roundTripWindow, 20 * ms, 10 * ms}, {roundTripWindow, 30 * ms, 40 * ms},
	} {
		now += step.after + pingInterval
		if got := exchange(step.oneWay); got != step.want {
			t.Errorf("at %v each way, the round trip is %v, want %v", step.oneWay, got, step.want)
		}
	}
}

func TestPeersTimeTheirRoundTrip(t *testing.T) {
	t.Parallel()
	a, b := newMesh(t, 1), newMesh(t, 2)
	join(t, a, b)
	eventually(t, "both know it", func() bool { return a.Peer(2).RoundTrip > 0 && b.Peer(1).RoundTrip > 0 })
}
