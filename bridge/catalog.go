package bridge

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/bridge/internal/link"
	"github.com/warrenmq/warren/bridge/internal/placement"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/router"
)

const (
	// restFactor is how many times as long as planning took the catalog then rests, so that churn in a vhost with
	// thousands of links takes a small share of one core.
	restFactor = 20
	maxRest    = 2 * time.Second
)

// A plan is a link's plan with its ID.
type plan struct {
	link.Plan
	id string
}

// plans are the links of one view. They are immutable.
type plans struct {
	view *router.View
	// table was read before the view. So a link that it has and the view lacks has been deleted, and is not just new.
	table placement.Table
	*linkSet
}

// A linkSet is replaced only when a vhost has been planned again.
type linkSet struct {
	links []*plan // in order of vhost, kind, name and key
	byID  map[string]*plan
}

// A catalog keeps the plans up to date with the topology.
type catalog struct {
	service  *Service
	planners []link.Planner
	wake     chan struct{}
	current  atomic.Pointer[plans]

	mu      sync.Mutex
	byVhost map[string][]*plan // of the current view
	// deleted has the last plans of the links that are gone and still assigned, since any node may have to clean up.
	deleted map[string]*plan
}

func (c *catalog) init(s *Service, planners []link.Planner) {
	c.service, c.planners, c.wake = s, planners, make(chan struct{}, 1)
	c.byVhost, c.deleted = map[string][]*plan{}, map[string]*plan{}
	c.current.Store(&plans{view: new(router.View), linkSet: new(linkSet)})
}

func (c *catalog) latest() *plans { return c.current.Load() }

func (c *catalog) mayBeStale() bool {
	last := c.latest()
	return last.view != c.service.config.Router.View() || last.table != *c.service.table.Load()
}

func (c *catalog) run() {
	c.service.loop(c.wake, func(ctx context.Context) {
		if !c.service.config.Node.Metadata.Leased() {
			return // the view may be from a replay of the log
		}
		began := time.Now()
		c.refresh()
		select {
		case <-time.After(min(restFactor*time.Since(began), maxRest)):
		case <-ctx.Done():
		}
	})
}

// refresh returns the plans of the node's latest view.
func (c *catalog) refresh() *plans {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.latest()
	next := &plans{table: *c.service.table.Load(), linkSet: last.linkSet}
	next.view = c.service.config.Router.View()
	if c.replan(last.view, next.view) {
		next.linkSet = c.gather()
		for _, p := range last.links {
			if next.byID[p.id] == nil {
				c.deleted[p.id] = p
			}
		}
	}
	maps.DeleteFunc(c.deleted, func(id string, _ *plan) bool { return next.byID[id] != nil || next.table.Get(id).Index == 0 })
	c.current.Store(next)
	if next.linkSet != last.linkSet || next.table != last.table {
		c.service.wake()
	}
	return next
}

// replan plans the vhosts whose links may differ between two views, and reports whether there were any.
func (c *catalog) replan(old, view *router.View) (changed bool) {
	for _, vhost := range view.VhostsWithOtherLinks(old) {
		changed = true
		var all []*plan
		for _, planner := range c.planners {
			for _, p := range planner(view, vhost) {
				all = append(all, &plan{p, c.idOf(&p)})
			}
		}
		slices.SortFunc(all, func(a, b *plan) int {
			return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Key, b.Key))
		})
		c.byVhost[vhost] = slices.CompactFunc(all, func(a, b *plan) bool { return a.id == b.id })
		if len(all) == 0 {
			delete(c.byVhost, vhost)
		}
	}
	return changed
}

func (c *catalog) gather() *linkSet {
	set := &linkSet{byID: map[string]*plan{}}
	for _, vhost := range slices.Sorted(maps.Keys(c.byVhost)) {
		set.links = append(set.links, c.byVhost[vhost]...)
	}
	for _, p := range set.links {
		set.byID[p.id] = p
	}
	return set
}

// idOf must never change: far sides keep what they know of a link under its ID.
func (c *catalog) idOf(p *link.Plan) string {
	var named []byte
	for _, part := range []string{c.service.config.Node.ClusterName(), string(p.Kind), p.Vhost, p.Name, p.Key} {
		named = codec.AppendBytes(named, part)
	}
	sum := sha256.Sum256(named)
	return hex.EncodeToString(sum[:16])
}

// lastPlanOf returns the plan of a deleted link, or nil if this process has never seen it.
func (c *catalog) lastPlanOf(id string) *plan {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.deleted[id]
}
