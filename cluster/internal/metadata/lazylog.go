package metadata

import (
	"slices"
	"sync"

	"github.com/hashicorp/raft"
)

// A lazyLog lets a leader's write overlap with its followers', which halves the
// syncs that a change waits for in series. The host counts no follower's answer
// before WaitDurable returns.
//
// Invariant: every other write flushes first, so the disk sees them all in order.
type lazyLog struct {
	raft.LogStore
	// flushed is told the last entry of each flush, once that is durable. It must not block.
	flushed func(last *raft.Log)

	flushes  sync.WaitGroup
	flushing sync.Mutex
	err      error // of a failed flush, which fails every later write; under flushing

	mu      sync.Mutex
	pending []*raft.Log // consecutive, and not yet durable; few, as the leader has one entry in flight
}

// StoreLogsLazily implements host.LazyStorage.
func (l *lazyLog) StoreLogsLazily(logs []*raft.Log) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending = append(l.pending, logs...)
	l.flushes.Go(func() { _ = l.flush() }) // WaitDurable returns the error
	return nil
}

// WaitDurable implements host.LazyStorage.
func (l *lazyLog) WaitDurable(index uint64) error {
	if pending := l.unwritten(); len(pending) == 0 || pending[0].Index > index {
		return nil
	}
	return l.flush()
}

func (l *lazyLog) unwritten() []*raft.Log {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.pending
}

func (l *lazyLog) flush() error {
	l.flushing.Lock()
	defer l.flushing.Unlock()
	pending := l.unwritten()
	if l.err != nil || len(pending) == 0 {
		return l.err
	}
	l.err = l.StoreLogs(pending)
	if l.err != nil {
		return l.err
	}
	l.mu.Lock()
	l.pending = slices.Clone(l.pending[len(pending):])
	l.mu.Unlock()
	l.flushed(pending[len(pending)-1])
	return nil
}

// write makes a write after all that are pending.
func (l *lazyLog) write(f func() error) error {
	if err := l.flush(); err != nil {
		return err
	}
	return f()
}

func (l *lazyLog) GetLog(index uint64, log *raft.Log) error {
	if pending := l.unwritten(); len(pending) > 0 && index >= pending[0].Index && index <= pending[len(pending)-1].Index {
		*log = *pending[index-pending[0].Index]
		return nil
	}
	return l.LogStore.GetLog(index, log)
}

func (l *lazyLog) LastIndex() (uint64, error) {
	if pending := l.unwritten(); len(pending) > 0 {
		return pending[len(pending)-1].Index, nil
	}
	return l.LogStore.LastIndex()
}
