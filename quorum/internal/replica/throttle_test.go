package replica

import (
	"testing"
	"time"
)

func TestPublishersAreThrottledOnlyForConsumersThatWaitForTheLog(t *testing.T) {
	const ms, messageBytes = time.Millisecond, 1000
	for _, c := range []struct {
		name                    string
		ready, held, deliveries uint64
		roundTrip               time.Duration
		window                  uint64
	}{
		{name: "a prefetch for every other commit", ready: 1e6, held: 1000, deliveries: 5000, window: 500 * messageBytes},
		{name: "a small prefetch", ready: 1e6, held: 1, deliveries: 5, window: leastWindowBytes},
		{name: "distant nodes", ready: 1e6, held: 1, deliveries: 5, roundTrip: 5 * ms, window: 5 * leastWindowBytes},
		{name: "no backlog", ready: 10, held: 1000, deliveries: 5000},
		{name: "slow consumers", ready: 1e6, held: 1000, deliveries: 2000},
		{name: "a slow poller", ready: 1e6, deliveries: 2},
		{name: "no consumers", ready: 1e6},
	} {
		began := time.Now()
		throttle := throttle{began: began, deliveries: c.deliveries, deliveredBytes: c.deliveries * messageBytes}
		for range 10 {
			throttle.committed(10 * ms)
		}
		throttle.decide(began.Add(100*ms), c.ready, c.held, c.roundTrip)
		if throttle.window != c.window {
			t.Errorf("%s: the window is %d, want %d", c.name, throttle.window, c.window)
		}
		throttle.committed(10 * ms)
		throttle.decide(began.Add(200*ms), c.ready, c.held, c.roundTrip)
		if throttle.window != 0 {
			t.Errorf("%s: the window outlasts the deliveries", c.name)
		}
	}
}
