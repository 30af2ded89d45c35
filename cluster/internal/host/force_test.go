package host

import (
	"slices"
	"testing"
	"time"
)

// The old group goes on beside the survivor, with a majority, a longer log and later terms.
func TestForcedSoleVoterIsDeafToItsOldGroup(t *testing.T) {
	onBothDisks(t, func(c *cluster) {
		old := c.found(1, 1, 2, 3)
		c.commit(old, 3)
		c.converge(old, time.Second, 3)
		kept := c.at(1, 3).machine.applied()
		c.kill(3)
		c.commit(old, 20)
		for range 3 {
			c.kill(1)
			c.boot(1)
			c.agree(1, 5*time.Second, 1, 2)
		}

		var storage Storage = c.at(1, 3).disk
		if !c.plain {
			storage = sharedLog{c.at(1, 3).disk}
		}
		for range 2 { // as after a crash
			c.must(ForceSoleVoter(storage, on(3)[0], 0, 0, func(uint64) []byte { return nil }))
		}
		c.oldestPeer = on(3)[0].Number + 1
		c.boot(3)
		c.agree(1, time.Second, 3)
		survivor := c.at(1, 3)
		term := survivor.Status().Term

		c.commit(c.at(1, c.agree(1, time.Second, 1, 2)), 5)
		time.Sleep(time.Minute)
		c.commit(survivor, 1)
		if got := survivor.machine.applied(); !slices.Equal(got[:len(got)-1], kept) || survivor.Status().Term != term {
			c.Fatalf("the survivor has %v in term %d, and had %v in term %d", got, survivor.Status().Term, kept, term)
		}
	})
}
