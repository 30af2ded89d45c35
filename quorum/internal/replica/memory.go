package replica

import (
	"sync"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

// Memory is the only replica of a queue that lives and dies with this run of its node. An entry is
// committed by applying it.
type Memory struct {
	Replica
	last uint64 // touched by the leader's goroutine only

	entriesMu sync.RWMutex
	entries   map[uint64][]byte // those that hold a live message
}

// NewMemory returns an empty queue. It serves once it is started.
func NewMemory(host Host, id router.QueueID) *Memory {
	m := &Memory{Replica: Replica{host: host, id: id, queue: machine.New()}, entries: map[uint64][]byte{}}
	m.log = m
	return m
}

// Start makes it lead.
func (m *Memory) Start() {
	m.leadership.Lock()
	defer m.leadership.Unlock()
	m.lead(1)
}

// Stop ends the queue.
func (m *Memory) Stop() {
	m.retire()
	m.leaders.Wait()
}

func (m *Memory) propose(data []byte) error {
	m.last++
	m.entriesMu.Lock()
	defer m.entriesMu.Unlock()
	var e entry.Entry
	if e.Decode(data) == nil && e.Bodies() > 0 {
		m.entries[m.last] = data
	}
	for _, index := range m.apply(m.last, 1, data) {
		delete(m.entries, index)
	}
	return nil
}

func (m *Memory) read(index uint64) ([]byte, error) {
	m.entriesMu.RLock()
	defer m.entriesMu.RUnlock()
	if data, ok := m.entries[index]; ok {
		return data, nil
	}
	return nil, entry.ErrNoBody
}

func (*Memory) stored(cluster.NodeID) uint64 { return 0 }

func (*Memory) followerWithin(_, _ uint64) bool { return false }
