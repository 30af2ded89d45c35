package auth

import (
	"context"
	"net/netip"
	"sync"

	"github.com/warrenmq/warren/internal/fault"
)

// lines serves the logins of each lineID one at a time, in order of arrival. A line exists while someone is in it.
type lines struct {
	mu   sync.Mutex
	byID map[lineID]*line
}

type lineID struct {
	from netip.Addr
	user string // "" for all users
}

type line struct {
	turn   chan struct{}
	length int
}

func (ls *lines) enter(ctx context.Context, id lineID) (leave func(), err error) {
	l := ls.resize(id, +1)
	release, err := take(ctx, l.turn)
	if err != nil {
		ls.resize(id, -1)
		return nil, err
	}
	return func() {
		release()
		ls.resize(id, -1)
	}, nil
}

func (ls *lines) resize(id lineID, by int) *line {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.byID[id]
	if l == nil {
		if ls.byID == nil {
			ls.byID = make(map[lineID]*line)
		}
		l = &line{turn: make(chan struct{}, 1)}
		ls.byID[id] = l
	}
	if l.length += by; l.length == 0 {
		delete(ls.byID, id)
	}
	return l
}

// take waits for room in a channel that serves as a semaphore.
func take(ctx context.Context, slots chan struct{}) (release func(), err error) {
	select {
	case slots <- struct{}{}:
		return func() { <-slots }, nil
	case <-ctx.Done():
		return nil, fault.Errorf(fault.Overloaded, "this node is busy checking other passwords: try again")
	}
}
