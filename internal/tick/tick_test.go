package tick

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestLoopsShareTheirTicksAndDropTheMissedOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		origin = time.Now()
		const ms = time.Millisecond
		time.Sleep(130 * ms)
		done := make(chan struct{})
		time.AfterFunc(820*ms, func() { close(done) })
		var ticks []time.Duration
		for count := range Every(done, 100*ms) {
			ticks = append(ticks, time.Since(origin))
			if count == 2 {
				time.Sleep(350 * ms)
			}
		}
		if want := []time.Duration{200 * ms, 300 * ms, 650 * ms, 700 * ms, 800 * ms, 900 * ms}; !slices.Equal(ticks, want) {
			t.Errorf("got ticks at %v, want %v", ticks, want)
		}
	})
}
