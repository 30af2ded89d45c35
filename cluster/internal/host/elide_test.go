package host

import (
	"bytes"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

// An echo elides the bodies of the entries that node 2 "sent". That node has kept only the first of them.
type echo struct{}

func (echo) ElideBodies(data []byte, to mesh.NodeID) []byte {
	if short, ok := bytes.CutPrefix(data, []byte("from 2: ")); ok && to == 2 {
		return short
	}
	return nil
}

func (echo) RestoreBodies(short []byte) []byte {
	if string(short) != "kept" {
		return nil
	}
	return []byte("from 2: kept")
}

func TestAFollowerIsSentOnlyWhatItLacks(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.elider = echo{}
		leader := c.found(1, 1, 2, 3)
		c.commit(leader, 1)
		var mu sync.Mutex
		sent := map[route][]string{}
		c.net.watchTraffic(func(r route, m message) bool {
			mu.Lock()
			defer mu.Unlock()
			for _, e := range m.entries {
				sent[r] = append(sent[r], string(e.Data))
			}
			return true
		})
		proposals := []string{"from 2: kept", "from 2: gone", "from 1"}
		for _, data := range proposals {
			c.must(leader.Propose([]byte(data)))
			time.Sleep(time.Second)
		}
		c.converge(leader, time.Second, 2, 3)
		mu.Lock()
		defer mu.Unlock()
		if !slices.Equal(sent[route{1, 2}], []string{"kept", "gone", "from 2: gone", "from 1"}) || !slices.Equal(sent[route{1, 3}], proposals) {
			c.Errorf("sent %v", sent)
		}
		if got := leader.machine.applied()[1:]; !slices.Equal(got, proposals) {
			c.Errorf("applied %q", got)
		}
	})
}
