package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/quorum/internal/spill"
	"github.com/warrenmq/warren/router"
)

// Memory is the only replica of a temporary queue, which lives and dies with this incarnation of its node.
// An entry is committed by applying it.
type Memory struct {
	Replica
	last    uint64     // touched by the leader's goroutine only
	entries *spill.Log // those that hold a live message

	running context.Context
	stop    context.CancelFunc
}

// NewMemory returns an empty queue, whose entries count toward a store's budget. It serves once it is started.
func NewMemory(host Host, id router.QueueID, store *spill.Store) *Memory {
	m := &Memory{Replica: Replica{host: host, id: id, queue: machine.New()}, entries: store.NewLog()}
	m.running, m.stop = context.WithCancel(context.Background())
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
	m.stop()
	m.leaders.Wait()
	m.entries.Close()
}

func (m *Memory) propose(data []byte) error {
	m.last++
	var e entry.Entry
	if e.Decode(data) == nil && e.Bodies() > 0 {
		if err := m.entries.Add(m.running, m.last, data); err != nil {
			return err
		}
	}
	m.entries.Free(m.apply(m.last, 1, data)...)
	return nil
}

func (m *Memory) read(index uint64, _ bool) ([]byte, error) {
	data, err := m.entries.Read(index)
	switch {
	case errors.Is(err, spill.ErrNoEntry):
		return nil, entry.ErrNoBody
	case errors.Is(err, spill.ErrLost):
		return nil, fmt.Errorf("%w: %w", ErrLost, err)
	}
	return data, err
}

func (*Memory) unchallenged() bool { return true }

func (*Memory) stored(cluster.NodeID) uint64 { return 0 }

func (*Memory) followerWithin(_, _ uint64) bool { return false }

func (*Memory) roundTrip() time.Duration { return 0 }
