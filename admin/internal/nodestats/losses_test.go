package nodestats

import (
	"testing"

	"github.com/warrenmq/warren/quorum"
)

func TestANodeCountsOnlyWhatGaveWayWhileItLed(t *testing.T) {
	s := &Collector{losses: newLossTotals()}
	s.losses.update(&quorum.Report{Queue: 1, GaveWay: 100}, true)
	s.losses.update(&quorum.Report{Queue: 1, GaveWay: 103}, true)
	s.losses.update(&quorum.Report{Queue: 2, GaveWay: 4}, false)
	s.losses.forget(1)
	if n := s.Losses().GaveWay; n != 7 {
		t.Errorf("%d gave way, want 7", n)
	}
}
