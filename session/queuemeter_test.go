package session

import (
	"sync"
	"testing"
)

func TestASumOfMetersNeverFallsWhileConsumersComeAndGo(t *testing.T) {
	const channels, consumersEach = 4, 500
	var set meterSet
	var running sync.WaitGroup
	for range channels {
		running.Go(func() {
			var last uint64
			for range consumersEach {
				m := new(deliveryMeter)
				set.add(m)
				m.delivered.Add(1)
				during := set.read().Delivered
				set.remove(m)
				after := set.read().Delivered
				if during <= last || after < during {
					t.Errorf("the sum went from %d to %d to %d", last, during, after)
				}
				last = after
			}
		})
	}
	running.Wait()
	if got := set.read().Delivered; got != channels*consumersEach || len(set.active) != 0 {
		t.Errorf("%d were delivered, and %d meters are left", got, len(set.active))
	}
}
