package bridge

import (
	"sync"

	"github.com/warrenmq/warren/bridge/internal/link"
)

// A tracker keeps the status of one link on its node, over all its attempts, and announces the changes.
type tracker struct {
	mu      sync.Mutex
	status  Status        // its Carried leaves out the present attempt's
	attempt *link.Attempt // nil between two
}

// enter records a state. The reason for Down is the attempt's error.
func (t *tracker) enter(s *Service, j job, state link.State, reason string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.enterLocked(s, j, state, reason)
}

func (t *tracker) enterLocked(s *Service, j job, state link.State, reason string) {
	now, old := s.config.Node.Peers.Now(), t.status
	t.status.Assignment, t.status.State, t.status.Reason = j.index, state, j.plan.conceal(reason)
	if state == link.Down {
		t.status.LastError, t.status.LastErrorAt = t.status.Reason, now
		t.status.Failures++
	}
	if state != old.State {
		t.status.Since = now
	}
	if state != old.State || t.status.Reason != old.Reason {
		s.announce(j.plan, t.status, old.State)
	}
}

// follow takes an attempt's reports. A link that has failed stays Down until the attempt says otherwise, so that one
// that keeps failing does not seem to be starting.
func (t *tracker) follow(s *Service, j job, attempt *link.Attempt) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.attempt = attempt
	attempt.Changed = func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if report := attempt.Report(); t.attempt == attempt {
			t.enterLocked(s, j, report.State, report.Reason)
		}
	}
}

func (t *tracker) unfollow() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.status.Carried += t.attempt.Report().Carried
	t.attempt = nil
}

func (t *tracker) current() Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	status := t.status
	if t.attempt != nil {
		report := t.attempt.Report()
		status.Carried, status.Lag = status.Carried+report.Carried, report.Lag
	} else if status.State == link.Running { // it was deleted, and is asked for because it has been defined again
		status.State = link.Starting
	}
	return status
}
