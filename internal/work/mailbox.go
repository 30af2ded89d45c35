package work

import "sync"

// A Mailbox gathers items for one goroutine, which takes all of them at a time. Its senders bound it. The
// zero value is empty.
type Mailbox[T any] struct {
	mu    sync.Mutex
	items []T
	busy  bool // Take has not come up empty since the last Put
}

// Put adds items, and does not block. It reports whether the receiver is idle, and so must be woken or started.
func (m *Mailbox[T]) Put(items ...T) (wasIdle bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.items = append(m.items, items...)
	wasIdle = !m.busy
	m.busy = true
	return wasIdle
}

// Take empties the mailbox, and returns what it held in order. If that is nothing, the receiver counts as idle.
func (m *Mailbox[T]) Take() []T {
	m.mu.Lock()
	defer m.mu.Unlock()
	items := m.items
	m.items, m.busy = nil, len(items) > 0
	return items
}

// Len is the number of items that wait.
func (m *Mailbox[T]) Len() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.items)
}
