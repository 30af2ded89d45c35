package host

import (
	"testing"
	"time"
)

func TestALeaderIsChallengedBeforeAnotherIsElected(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		if !leader.Unchallenged() || c.at(1, 2).Unchallenged() {
			c.Error("the leader, and only the leader, should be unchallenged")
		}
		c.net.isolate(1)
		c.agree(1, time.Second, 2, 3)
		if !leader.Status().Leading || leader.Unchallenged() {
			c.Errorf("the old leader, with %+v, is unchallenged", leader.Status())
		}
	})
}
