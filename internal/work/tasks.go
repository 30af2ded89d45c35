package work

import (
	"context"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/tick"
)

// Tasks owns the goroutines of a component, and ends them together.
type Tasks struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	mu      sync.RWMutex // keeps a task from starting while Stop waits
	running sync.WaitGroup
}

// NewTasks returns an owner that has no task yet.
func NewTasks() *Tasks {
	t := new(Tasks)
	t.ctx, t.cancel = context.WithCancelCause(context.Background())
	return t
}

// Context ends when Stop is called, with its cause.
func (t *Tasks) Context() context.Context { return t.ctx }

// Go runs a task that Stop waits for. After Stop it does nothing.
func (t *Tasks) Go(task func()) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.ctx.Err() == nil {
		t.running.Go(task)
	}
}

// Every calls f at once and then at an interval, in a task of its own.
func (t *Tasks) Every(interval time.Duration, f func()) {
	t.Go(func() {
		f()
		for range tick.Every(t.ctx.Done(), interval) {
			f()
		}
	})
}

// Finish runs a task and waits for it. If ctx ends first, the caller stops waiting and the task goes on.
func (t *Tasks) Finish(ctx context.Context, task func(context.Context) error) error {
	done := make(chan error, 1)
	t.Go(func() { done <- task(t.ctx) })
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-t.ctx.Done():
		return context.Cause(t.ctx)
	}
}

// Stop ends the context, and returns when every task has.
func (t *Tasks) Stop(cause error) {
	t.mu.Lock()
	t.cancel(cause)
	t.mu.Unlock()
	t.running.Wait()
}

// Poll returns when done reports true, or with the cause of ctx's end.
func Poll(ctx context.Context, interval time.Duration, done func() bool) error {
	if done() {
		return nil
	}
	for range tick.Every(ctx.Done(), interval) {
		if done() {
			return nil
		}
	}
	return context.Cause(ctx)
}
