package host

import (
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

func TestLeaderDoesNotReadAnEntryForItsTerm(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		c.commit(leader, 1)
		c.converge(leader, time.Second, 2, 3)
		leader.disk.damage(leader.store.last().index)
		c.commit(leader, 1)
		c.converge(leader, time.Second, 2, 3)
	})
}

// One refusal makes raft step back, and send an entry that all followers hold.
func TestUnreadEntryIsSentWhole(t *testing.T) {
	onBothDisks(t, func(c *cluster) {
		leader := c.found(1, 1, 2, 3)
		c.commit(leader, 1)
		c.converge(leader, time.Second, 2, 3)
		last, want := leader.store.last(), leader.machine.applied()[0]
		if _, ok := leader.unreadEntry(last.index); !ok {
			c.Fatal("the last entry would be read")
		}
		sent := make(chan raft.Log, 16)
		c.net.watchTraffic(func(r route, m message) bool {
			if r.to != 3 || m.kind != kindAppend {
				return true
			}
			if m.position == last {
				go leader.answered(&message{kind: kindReply, sender: on(3)[0], call: m.call, term: m.term, position: last, noBackoff: true})
				return false
			}
			if i := slices.IndexFunc(m.entries, func(e *raft.Log) bool { return e.Index == last.index }); i >= 0 {
				sent <- *m.entries[i]
			}
			return true
		})
		c.commit(leader, 1)
		c.converge(leader, time.Second, 2, 3)
		if e, _ := tryReceive(sent); e.Type != raft.LogCommand || e.Term != last.term || string(e.Data) != want {
			c.Errorf("the entry was sent again as %+v", e)
		}
	})
}
