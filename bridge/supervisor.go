package bridge

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/warrenmq/warren/bridge/internal/placement"
)

const (
	// leaseGrace is how long links go on without a lease, so that an election of the metadata's leader does not interrupt them.
	leaseGrace = time.Second
	// maxRunning bounds the links that hold connections on one node. Further ones wait.
	maxRunning = 5000
	// attemptsPerSecond keeps thousands of links from connecting at once.
	attemptsPerSecond = 200

	reasonNoLease = "its node is out of touch with a majority of the cluster"
	reasonDrained = "its node is drained, and no other can take it"
)

// A supervisor has a worker for each link that is assigned to this process, and tells it what to do. It never
// waits for anything, so it stops links on time.
type supervisor struct {
	service *Service
	wake    chan struct{}
	pace    *rate.Limiter
	running chan struct{} // a semaphore
	// drained says that the node is out of service, and that its links have stopped.
	drained atomic.Bool

	leasedAt time.Duration // when a lease was last seen, or 0
	// settled is what the workers were last told from, if none has to be looked at again.
	settled orders

	mu      sync.Mutex
	workers map[string]*worker
	asked   []placement.Change // by workers, and not yet proposed
}

// orders are all that decides the workers' jobs.
type orders struct {
	table, planned placement.Table
	links          *linkSet
	suspension     string // why no link may run, or ""
}

func (v *supervisor) init(s *Service) {
	v.service, v.wake, v.workers = s, make(chan struct{}, 1), map[string]*worker{}
	v.pace, v.running = rate.NewLimiter(attemptsPerSecond, attemptsPerSecond), make(chan struct{}, maxRunning)
}

func (v *supervisor) run() { v.service.loop(v.wake, v.step) }

func (v *supervisor) suspension() string {
	node := v.service.config.Node
	now := node.Peers.Elapsed() // before the lease is seen, in case the process stands still in between
	switch {
	case node.Metadata.Leased():
		v.leasedAt = now
	case v.leasedAt == 0 || now-v.leasedAt > leaseGrace:
		return reasonNoLease
	}
	if v.service.outOfService(node.ID()) {
		return reasonDrained
	}
	return ""
}

func (v *supervisor) step(context.Context) {
	s := v.service
	plans := s.catalog.latest()
	now := orders{suspension: v.suspension(), table: *s.table.Load(), planned: plans.table, links: plans.linkSet}
	if now == v.settled {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	for id, a := range now.planned.All {
		if a.Process == s.self && v.workers[id] == nil && now.table.Get(id) == a {
			v.workers[id] = &worker{service: s, id: id}
		}
	}
	stopping := false
	maps.DeleteFunc(v.workers, func(id string, w *worker) bool {
		a := now.table.Get(id)
		ours := a.Process == s.self
		switch {
		case !ours:
			w.give(job{})
		case now.suspension != "":
			w.give(job{index: a.Index, plan: now.links.byID[id], suspension: now.suspension})
		case a == now.planned.Get(id): // if not, the catalog has yet to catch up
			w.give(jobOf(a, now.links.byID[id]))
		}
		busy := w.isBusy()
		stopping = stopping || busy && (!ours || now.suspension != "")
		return !ours && !busy
	})
	v.drained.Store(now.suspension == reasonDrained && !stopping)
	v.settled = now
	if stopping {
		v.settled = orders{}
	}
}

func jobOf(a placement.Assignment, p *plan) job {
	switch {
	case p == nil:
		return job{index: a.Index, task: cleanUp}
	case p.Paused:
		return job{index: a.Index, plan: p}
	}
	return job{index: a.Index, task: carry, plan: p}
}

// ask has a change proposed.
func (v *supervisor) ask(change placement.Change) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.asked = append(v.asked, change)
}

// requests returns the changes that workers have asked for, and that have neither taken effect nor been overtaken.
func (v *supervisor) requests() (changes []placement.Change) {
	v.mu.Lock()
	defer v.mu.Unlock()
	table := v.service.table.Load()
	for _, c := range v.asked {
		if table.Get(c.Link).Index == c.Replaces {
			changes = append(changes, c)
		}
	}
	v.asked = append(v.asked[:0], changes...)
	return changes
}
