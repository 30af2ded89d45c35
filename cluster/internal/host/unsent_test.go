package host

import (
	"bytes"
	"runtime"
	"sync"
	"testing"
	"time"
	"weak"
)

// reads gives each reader of an entry a copy, as a real disk does, and knows which of those are still in memory.
type reads struct {
	mu     sync.Mutex
	copies map[weak.Pointer[byte]]int // with their sizes
}

func (r *reads) copy(data []byte) []byte {
	if r == nil || len(data) == 0 {
		return data
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	data = bytes.Clone(data)
	r.copies[weak.Make(&data[0])] = len(data)
	return data
}

func (r *reads) held() (total int) {
	runtime.GC()
	r.mu.Lock()
	defer r.mu.Unlock()
	for p, size := range r.copies {
		if p.Value() != nil {
			total += size
		}
	}
	return total
}

func TestEntriesThatWaitForAPeerAreNotAllKeptInMemory(t *testing.T) {
	const groups, entryBytes = 32, 4 << 20
	for name, fail := range map[string]func(*cluster){
		"frozen": func(c *cluster) { c.net.freeze(3) },
		"without its replicas": func(c *cluster) {
			for group := range GroupID(groups) {
				c.at(group+1, 3).Stop()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, func(c *cluster) {
				leaders, read := c.foundMany(groups), &reads{copies: map[weak.Pointer[byte]]int{}}
				for _, leader := range leaders {
					leader.disk.mu.Lock()
					leader.disk.reads = read
					leader.disk.mu.Unlock()
				}
				fail(c)
				c.proposeToAll(leaders, bytes.Repeat([]byte("x"), entryBytes))
				time.Sleep(time.Second)
				if held := read.held(); held > largeBudgetBytes+waitingBudgetBytes {
					c.Errorf("the leader holds %d MiB", held>>20)
				}
				c.net.heal()
				for _, leader := range leaders {
					if c.at(leader.id, 3).stopped() {
						c.start(leader.id, 3, on(1, 2, 3))
					}
					c.converge(leader, time.Second, 3)
				}
				c.wantWholeBudgets()
			})
		})
	}
}

func TestEntryThatIsCompactedWhileItWaitsIsReplacedByASnapshot(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		leader := c.foundMany(1)[0]
		waiting := c.hosts[1].budgets.of(3).waiting
		c.must(waiting.Acquire(c.Context(), waitingBudgetBytes))
		c.at(1, 3).Stop()
		c.commit(leader, 5)
		c.must(leader.Snapshot())
		c.commit(leader, 1)
		c.start(1, 3, on(1, 2, 3))
		c.converge(leader, time.Second, 3)
		if c.at(1, 3).machine.restored() == 0 {
			c.Error("no snapshot was sent")
		}
	})
}
