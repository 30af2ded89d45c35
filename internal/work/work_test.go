package work

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestQueueGivesAKeyToOneWorkerAndForgetsNoRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, finish := NewQueue[string](), map[string]chan bool{"a": make(chan bool), "b": make(chan bool), "c": make(chan bool)}
		started := make(chan string, 10)
		expect := func(want ...string) {
			t.Helper()
			synctest.Wait()
			var got []string
			for len(started) > 0 {
				got = append(got, <-started)
			}
			slices.Sort(got)
			if !slices.Equal(got, want) {
				t.Errorf("%v started, want %v", got, want)
			}
		}
		q.Add("a", "a", "b", "c")
		go q.Run(t.Context(), 2, func(key string) { started <- key; <-finish[key] })
		expect("a", "b")
		q.Add("a", "a", "c")
		finish["b"] <- true
		expect("c")
		finish["c"] <- true
		expect()
		finish["a"] <- true
		expect("a")
		if q.Idle() {
			t.Error("it is idle while a key is being handled")
		}
		finish["a"] <- true
		expect()
		if !q.Idle() {
			t.Error("it is not idle")
		}
	})
}

func TestRunWaitsForItsCallsAndStartsNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		q, finish := NewQueue[int](), make(chan bool)
		var returned atomic.Bool
		q.Add(1, 2)
		go func() { q.Run(ctx, 1, func(int) { <-finish }); returned.Store(true) }()
		synctest.Wait()
		cancel()
		synctest.Wait()
		if returned.Load() {
			t.Error("it returned before its call")
		}
		finish <- true
		synctest.Wait()
		if !returned.Load() {
			t.Error("it has not returned")
		}
	})
}

// A missed notification would leave both sides waiting, which synctest reports.
func TestSignalMissesNoNotification(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Signal
		var turn atomic.Int64
		var players sync.WaitGroup
		for player := range int64(3) {
			players.Go(func() {
				for mine := player; mine < 3000; mine += 3 {
					if err := s.Await(t.Context(), func() bool { return turn.Load() == mine }); err != nil {
						t.Error(err)
					}
					turn.Add(1)
					s.Notify()
				}
			})
		}
		players.Wait()
	})
}

func TestAwaitEndsWithTheCause(t *testing.T) {
	cause := errors.New("the cause")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(cause)
	var s Signal
	if err := s.Await(ctx, func() bool { return false }); !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
	if err := s.Await(ctx, func() bool { return true }); err != nil {
		t.Errorf("with its condition met: got %v", err)
	}
}
