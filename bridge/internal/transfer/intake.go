package transfer

import (
	"fmt"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/work"
)

const (
	// linkBytes bounds the messages that one transfer holds, and nodeBytes those of all on a node. Beyond either a
	// transfer may hold reservedBytes or one message, so that the links which wait do not stop the others.
	linkBytes, nodeBytes, reservedBytes = 32 << 20, 128 << 20, 256 << 10
	// readAheadBytes is what may be read from a source besides one message of the largest size.
	readAheadBytes = 1 << 20
)

// A Budget bounds the memory of a node's transfers together.
type Budget struct {
	maxMessageBytes int
	used            atomic.Int64
}

// NewBudget makes the budget of a node that takes bodies up to this size. A larger message waits at its source.
func NewBudget(maxMessageBytes int) *Budget { return &Budget{maxMessageBytes: maxMessageBytes} }

// take reports whether a transfer that holds so many bytes may have more, and if so counts them.
func (b *Budget) take(held, more int) bool {
	if held > 0 && held+more > reservedBytes && (held+more > linkBytes || b.used.Load()+int64(more) > nodeBytes) {
		return false
	}
	b.used.Add(int64(more))
	return true
}

func (b *Budget) release(bytes int) { b.used.Add(-int64(bytes)) }

// deliver adds a message to the window. If it has to wait for room, it pauses the source meanwhile.
// Once it has refused a message it refuses all, and those stay unacked.
func (t *transfer) deliver(m Message, tag uint64, pause func(paused bool)) {
	e := &entry{Message: m, tag: tag}
	e.removeSourceHeaders(t.keepTickets)
	if t.Rewrite != nil && !t.Rewrite(&e.Message) {
		e.state = dropped
		defer work.Wake(t.answered)
	} else if err := t.prepare(&e.Message); err != nil {
		e.unfit = err.Error()
	}
	e.bytes = e.memoryBytes()
	if t.offer(e) {
		return
	}
	pause(true)
	defer pause(false)
	for {
		work.Wake(t.answered)
		select {
		case <-t.freed:
		case <-t.ending:
			return
		}
		if t.offer(e) {
			return
		}
	}
}

func (t *transfer) prepare(m *Message) error {
	if m.fault != nil {
		return fmt.Errorf("the next message cannot be converted from AMQP 1.0: %w", m.fault)
	}
	if t.Check != nil {
		if err := t.Check(m); err != nil {
			return err
		}
	}
	return t.destination.prepare(m)
}

// offer returns false if the entry has to wait for room.
func (t *transfer) offer(e *entry) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.window.isShut || t.Limit > 0 && t.admitted == t.Limit {
		return true
	}
	t.paused = !t.Budget.take(t.bytes, e.bytes)
	if !t.paused {
		t.bytes += e.bytes
		t.admitted++
		t.window.add(e)
		work.Wake(t.sendable)
	}
	return !t.paused
}

// end stops the intake and the publishing.
func (t *transfer) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.window.isShut {
		t.window.shut()
		close(t.ending)
	}
}

// releaseAll gives the transfer's part of the budget back, after its end.
func (t *transfer) releaseAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.Budget.release(t.bytes)
	t.bytes = 0
}
