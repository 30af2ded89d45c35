package bridge

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/warrenmq/warren/bridge/internal/link"
	"github.com/warrenmq/warren/bridge/internal/placement"
	"github.com/warrenmq/warren/internal/work"
)

const (
	// An attempt's number is its assignment's index, followed by so many bits that count the attempts under it.
	countBits = 24
	// minReconnectDelay keeps a link that fails at once from spinning.
	minReconnectDelay = 100 * time.Millisecond

	// The pause after a clean-up that has failed doubles, so that the tries span over four hours. A link is often
	// deleted just because its far side is away.
	cleanUpTries      = 15
	firstCleanUpDelay = time.Second
	cleanUpTimeout    = 30 * time.Second

	reasonFull = "its node already runs as many links as one may"
)

type task uint8

const (
	rest task = iota
	carry
	cleanUp
)

// A job is what a worker is to do under one assignment.
type job struct {
	index      uint64
	task       task
	plan       *plan  // nil if the link is deleted or is no longer this node's
	suspension string // why it rests, unless it is paused
}

func (j job) same(other job) bool {
	return j.index == other.index && j.task == other.task && j.suspension == other.suspension &&
		(j.task != carry || j.plan.Version == other.plan.Version)
}

// A worker does one link's jobs, one after the other, so that two attempts never overlap on a node.
type worker struct {
	service *Service
	id      string
	tracker tracker

	mu     sync.Mutex
	job    job
	due    bool // the job has not been begun
	busy   bool // the goroutine runs
	cancel context.CancelFunc

	// lastNumber is that of the latest attempt. Only the goroutine uses it.
	lastNumber uint64
}

// give ends the present job, unless it is the same.
func (w *worker) give(j job) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if j.same(w.job) {
		return
	}
	w.job, w.due = j, true
	if w.cancel != nil {
		w.cancel()
	}
	if !w.busy {
		w.busy = true
		w.service.tasks.Go(w.work)
	}
}

func (w *worker) isBusy() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.busy
}

func (w *worker) work() {
	for {
		ctx, j, ok := w.take()
		if !ok {
			work.Wake(w.service.supervisor.wake)
			return
		}
		switch j.task {
		case rest:
			w.rest(j)
		case carry:
			w.carry(ctx, j)
		case cleanUp:
			w.cleanUp(ctx, j)
		}
	}
}

func (w *worker) take() (ctx context.Context, j job, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cancel != nil {
		w.cancel()
	}
	if !w.due {
		w.busy = false
		return nil, job{}, false
	}
	ctx, w.cancel = context.WithCancel(w.service.tasks.Context())
	w.due = false
	return ctx, w.job, true
}

func (w *worker) rest(j job) {
	switch {
	case j.plan == nil:
	case j.plan.Paused:
		w.tracker.enter(w.service, j, link.Paused, "")
	default:
		w.tracker.enter(w.service, j, link.Waiting, j.suspension)
	}
}

func (w *worker) carry(ctx context.Context, j job) {
	s := w.service
	w.tracker.enter(s, j, link.Starting, "")
	// After the barrier, a node that had the link and still has a lease knows that it has lost it.
	if s.config.Node.Metadata.Barrier(ctx) != nil {
		return
	}
	for {
		err := w.runOnce(ctx, j)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			w.tracker.enter(s, j, link.Finished, "")
			return
		}
		w.tracker.enter(s, j, link.Down, err.Error())
		if j.plan.ReconnectDelay == 0 || !sleep(ctx, max(j.plan.ReconnectDelay, minReconnectDelay)) {
			return
		}
	}
}

func (w *worker) runOnce(ctx context.Context, j job) error {
	s := w.service
	if !work.Offer(s.supervisor.running, struct{}{}) {
		w.tracker.enter(s, j, link.Waiting, reasonFull)
		select {
		case s.supervisor.running <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer func() { <-s.supervisor.running }()
	attempt, err := w.newAttempt(ctx, j.index, j.plan)
	if err != nil {
		return err
	}
	w.tracker.follow(s, j, attempt)
	defer w.tracker.unfollow()
	return j.plan.Run(ctx, attempt)
}

// newAttempt waits for its turn. It fails only when ctx ends.
func (w *worker) newAttempt(ctx context.Context, index uint64, p *plan) (*link.Attempt, error) {
	s := w.service
	number := max(w.lastNumber, index<<countBits) + 1
	if number>>countBits != index { // the assignment has no number left, and the next one ends this job
		s.supervisor.ask(placement.Change{Link: w.id, Replaces: index, To: s.self})
		<-ctx.Done()
	}
	if err := s.supervisor.pace.Wait(ctx); err != nil {
		return nil, err
	}
	w.lastNumber = number
	return &link.Attempt{ID: w.id, Number: number, Logger: s.loggerOf(p)}, nil
}

func (s *Service) loggerOf(p *plan) *slog.Logger {
	return s.config.Logger.With("kind", string(p.Kind), "vhost", p.Vhost, "link", p.Name, "from", p.From.String(), "to", p.To.String())
}

// cleanUp removes what a deleted link has left, and then has its assignment forgotten.
func (w *worker) cleanUp(ctx context.Context, j job) {
	s := w.service
	if p := s.catalog.lastPlanOf(w.id); p == nil {
		s.config.Logger.Warn("a link was deleted before this node started, so any queue that it has left at its source must be deleted by hand", "id", w.id)
	} else {
		s.announceRemoval(p)
		w.keepCleaningUp(ctx, j.index, p)
	}
	if ctx.Err() == nil {
		s.supervisor.ask(placement.Change{Link: w.id, Replaces: j.index})
	}
}

func (w *worker) keepCleaningUp(ctx context.Context, index uint64, p *plan) {
	if p.CleanUp == nil {
		return
	}
	logger := w.service.loggerOf(p)
	for try, delay := 1, firstCleanUpDelay; ; try, delay = try+1, 2*delay {
		err := w.cleanUpOnce(ctx, index, p)
		if err == nil || ctx.Err() != nil {
			return
		}
		if try == cleanUpTries {
			logger.Warn("cannot remove what a deleted link has left at its source: delete it by hand", "error", p.conceal(err.Error()))
			return
		}
		logger.Warn("cannot yet remove what a deleted link has left at its source", "error", p.conceal(err.Error()), "retry_in", delay.String())
		if !sleep(ctx, delay) {
			return
		}
	}
}

func (w *worker) cleanUpOnce(ctx context.Context, index uint64, p *plan) error {
	attempt, err := w.newAttempt(ctx, index, p)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, cleanUpTimeout)
	defer cancel()
	return p.CleanUp(ctx, attempt)
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
