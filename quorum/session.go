package quorum

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

// sessionBytes is how much of a session's messages may be unanswered before it is made to wait.
const sessionBytes = 8 << 20

var errLost = fault.Errorf(fault.Unavailable, "this node was out of touch with one of the connection's queues")

// A Session is one client connection's use of a vhost's queues and exchanges. It is safe for concurrent use.
type Session struct {
	s      *Service
	vhost  string
	guard  *auth.Guard
	owner  router.Owner
	onLost func(error)

	lost       atomic.Bool
	unanswered debt
	progress   work.Signal
	consumers  atomic.Int64

	mu        sync.Mutex // taken before a lane's
	uses      map[router.QueueID]*use
	sweepAt   int // the size of uses at which those of deleted queues are dropped
	unflushed []*use
	exclusive map[router.QueueID]bool
	closed    bool
}

// A use is what a session has sent on a lane.
type use struct {
	lane      *lane
	last      uint64 // the number of its last command
	unflushed bool
}

// NewSession starts a session in a vhost. The guard checks each of its operations; nil allows them all.
// lost is called if a lane that has work of the session ends: the connection must then be closed with
// that error, since what it holds has been requeued.
func (s *Service) NewSession(vhost string, guard *auth.Guard, lost func(error)) *Session {
	owner := router.Owner{Node: s.node.ID(), Incarnation: s.node.Incarnation(), Connection: s.sessions.Add(1)}
	return &Session{s: s, vhost: vhost, guard: guard, owner: owner, onLost: lost, uses: map[router.QueueID]*use{}}
}

// Owner names the session as the owner of its exclusive queues.
func (s *Session) Owner() router.Owner { return s.owner }

// lose marks the session as lost, and appends it to list if it was not before.
func (s *Session) lose(list []*Session) []*Session {
	if s.lost.Swap(true) {
		return list
	}
	return append(list, s)
}

// onLane runs f, which adds commands, under the lock of the queue's lane. It returns errGone instead if
// the queue is.
func (s *Session) onLane(q *router.Queue, f func(*lane)) (*lane, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	u := s.uses[q.ID]
	if u == nil {
		u = s.startUsing(s.s.lane(q))
	}
	for {
		l := u.lane
		l.mu.Lock()
		if s.lost.Load() { // a later command must not overtake those that were lost
			l.mu.Unlock()
			return nil, errLost
		}
		if !l.over.Load() {
			f(l)
			s.used(u)
			l.mu.Unlock()
			return l, nil
		}
		l.mu.Unlock()
		next := s.s.lane(q)
		if next.name.Epoch <= l.name.Epoch {
			return l, errGone
		}
		u.lane, u.last = next, 0
	}
}

func (s *Session) startUsing(l *lane) *use {
	if len(s.uses) >= s.sweepAt {
		maps.DeleteFunc(s.uses, func(_ router.QueueID, u *use) bool { return u.lane.over.Load() })
		s.sweepAt = 2*len(s.uses) + 16
	}
	u := &use{lane: l}
	s.uses[l.queue.ID] = u
	return u
}

// used notes the commands just added. It needs the session's lock and the lane's.
func (s *Session) used(u *use) {
	u.lane.sealIfFull()
	if u.last = u.lane.numbered; !u.unflushed {
		u.unflushed, s.unflushed = true, append(s.unflushed, u)
	}
}

// Flush sends what the session has gathered. Call it before waiting for more input.
func (s *Session) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, u := range s.unflushed {
		u.unflushed = false
		u.lane.mu.Lock()
		u.lane.flush()
		u.lane.mu.Unlock()
	}
	clear(s.unflushed)
	s.unflushed = s.unflushed[:0]
}

// Drain waits until the queues have answered all that the session has sent so far, or its lanes have ended.
func (s *Session) Drain(ctx context.Context) error {
	s.Flush()
	var uses []use
	s.mu.Lock()
	for _, u := range s.uses {
		uses = append(uses, *u)
	}
	s.mu.Unlock()
	for _, u := range uses {
		if err := u.lane.awaitAnswer(ctx, u.last); err != nil {
			return err
		}
	}
	return nil
}

// call sends a command and waits for its reply. command runs under the lane's lock.
func (s *Session) call(ctx context.Context, q *router.Queue, command func(*lane) entry.Command) (machine.Reply, error) {
	var c *call
	if _, err := s.onLane(q, func(l *lane) { l.add(command(l)); c = l.expectCall(s) }); err != nil {
		return machine.Reply{}, err
	}
	s.Flush()
	return s.await(ctx, c)
}

// expectCall returns the call that the reply to the last command will complete. It needs l.mu.
func (l *lane) expectCall(s *Session) *call {
	c := &call{done: make(chan struct{})}
	l.expect(waiter{session: s, call: c})
	return c
}

func (s *Session) await(ctx context.Context, c *call) (machine.Reply, error) {
	select {
	case <-c.done:
		return c.reply, c.err
	case <-ctx.Done():
		return machine.Reply{}, context.Cause(ctx)
	case <-s.s.ctx.Done():
		return machine.Reply{}, errShutdown
	}
}

// own notes an exclusive queue, to be deleted with the session.
func (s *Session) own(id router.QueueID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		s.s.unremoved.Add(id)
		return
	}
	if s.exclusive == nil {
		s.exclusive = map[router.QueueID]bool{}
	}
	// Auto-delete and expiry remove queues behind the session's back; they must not pile up here.
	if n := len(s.exclusive); n >= 16 && n&(n-1) == 0 {
		view := s.s.router.View()
		maps.DeleteFunc(s.exclusive, func(id router.QueueID, _ bool) bool { return view.Removed(id) })
	}
	s.exclusive[id] = true
}

// Close deletes the session's exclusive queues. That goes on in the background if ctx ends first. Its
// consumers must be closed already. What it has published is still sent.
func (s *Session) Close(ctx context.Context) error {
	s.Flush()
	s.mu.Lock()
	ids := slices.Sorted(maps.Keys(s.exclusive))
	s.closed, s.exclusive = true, nil
	s.mu.Unlock()
	if len(ids) == 0 {
		return nil
	}
	return s.s.outlive(ctx, func(ctx context.Context) error {
		for _, id := range ids {
			// A queue with dead letters on their way must be closed first, and given time to send them.
			if q := s.s.router.View().QueueByID(id); q != nil && q.Settings.DeadLetter {
				_, _ = s.delete(ctx, q, &entry.Delete{}) // whatever came of it, the record goes next
			}
		}
		return s.s.router.RemoveQueues(ctx, ids...)
	})
}

// outlive runs a task to its end, even if ctx ends first and the caller stops waiting for it.
func (s *Service) outlive(ctx context.Context, task func(context.Context) error) error {
	done := make(chan error, 1)
	s.spawn(func() { done <- task(s.ctx) })
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-s.ctx.Done():
		return errShutdown
	}
}
