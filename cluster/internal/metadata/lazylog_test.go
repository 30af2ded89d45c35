package metadata

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"
)

// A slowLog finishes each write with the error that the test hands it.
type slowLog struct {
	*raft.InmemStore
	outcomes chan error
}

func (s slowLog) StoreLogs(logs []*raft.Log) error {
	if err := <-s.outcomes; err != nil {
		return err
	}
	return s.InmemStore.StoreLogs(logs)
}

func TestLazyEntriesAreReadableAtOnceAndDurableInOrder(t *testing.T) {
	disk := slowLog{raft.NewInmemStore(), make(chan error, 1)}
	var durable atomic.Uint64
	l := &lazyLog{LogStore: disk, flushed: func(last *raft.Log) { durable.Store(last.Index) }}
	defer l.flushes.Wait()

	var log raft.Log
	err := errors.Join(l.StoreLogsLazily([]*raft.Log{{Index: 1}, {Index: 2, Term: 7}}), l.GetLog(2, &log))
	if last, _ := l.LastIndex(); err != nil || last != 2 || log.Term != 7 || durable.Load() != 0 {
		t.Errorf("before the write, the log ends at %d with %+v: %v", last, log, err)
	}
	disk.outcomes <- nil
	if err := l.write(func() error { return disk.GetLog(2, &log) }); err != nil {
		t.Errorf("a later write overtakes the entries: %v", err)
	}

	broken := errors.New("broken disk")
	disk.outcomes <- broken
	err = errors.Join(l.StoreLogsLazily([]*raft.Log{{Index: 3}}), l.WaitDurable(2))
	if err != nil || !errors.Is(l.WaitDurable(3), broken) {
		t.Errorf("a failed write is not reported for its own entries alone: %v", err)
	}
	if err := l.write(func() error { return nil }); !errors.Is(err, broken) {
		t.Errorf("a write after a failed one gives %v", err)
	}
	if got := durable.Load(); got != 2 {
		t.Errorf("the log is said to be durable up to %d", got)
	}
}
