package wal

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/work"
)

const (
	tickInterval = 5 * time.Second
	// passInterval spaces the passes, so that one serves a burst of snapshots. In
	// a large log they are further apart: restRatio times what measuring took.
	passInterval = 20 * time.Millisecond
	restRatio    = 20
	// idleTicks without a new segment make the log idle. It then gives up the
	// recent segments, the slack and the spares.
	idleTicks = 3

	// recentSegments are left alone, for followers that are a little behind.
	recentSegments = 2
	// The older ones may take 7/4 of their live bytes, plus slackSegments.
	slackSegments = 2
	// A segment with no more than this fraction live is always worth rewriting.
	trivialFraction = 64
	// One with more than this fraction live is left while it is draining, which
	// is for drainTicks after it last lost a drainFraction of its size.
	cheapFraction = 8
	drainFraction = 16
	drainTicks    = 2
)

// The reclaimer makes disk use follow live data. In each pass it measures the
// old segments, asks for the snapshots that would empty them, and frees those
// that are worth it.
type reclaimer struct {
	log     *Log
	woken   chan struct{}
	quit    chan struct{}
	running sync.WaitGroup

	ticks uint64 // guarded by Log.mu

	head        uint64        // as last seen
	rolledAt    uint64        // the tick at which that changed
	measuring   time.Duration // in the latest pass
	moves       []move
	movingBytes int64
}

// usage is what the reclaimer knows of a segment.
type usage struct {
	size       int64  // what it takes of the disk: its file is no smaller for being sealed early
	live       int64  // at most size, though shared bodies count for each record
	awaited    bool   // a snapshot that was asked for may yet lower live
	level      int64  // live, when it last fell by much
	drainUntil uint64 // a tick
	failed     bool   // it could not be read, which has been logged
	retryAt    uint64 // a tick
}

// A measure is a part's live bytes, and what they were worked out from.
type measure struct {
	live            int64
	revision, after uint64
	taken           bool
}

func newReclaimer(l *Log) *reclaimer {
	return &reclaimer{log: l, woken: make(chan struct{}, 1), quit: make(chan struct{})}
}

func (r *reclaimer) start() { r.running.Go(r.loop) }

func (r *reclaimer) stop() {
	close(r.quit)
	r.running.Wait()
}

func (r *reclaimer) stopped() bool { return work.Closed(r.quit) }

func (r *reclaimer) wake() { work.Wake(r.woken) }

func (r *reclaimer) loop() {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for {
		select {
		case <-r.quit:
			return
		case <-ticker.C:
			r.tick()
		case <-r.woken:
		}
		if err := r.pass(); err != nil {
			return // the log has failed or is closing
		}
		select {
		case <-r.quit:
		case <-time.After(min(max(passInterval, restRatio*r.measuring), tickInterval)):
		}
	}
}

func (r *reclaimer) tick() {
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	r.ticks++
	l.records.relax()
}

func (r *reclaimer) pass() error {
	if err := r.replaceDamaged(); err != nil {
		return err
	}
	began := time.Now()
	old, idle := r.oldSegments()
	if len(old) > 0 {
		pinned := make(map[*Store]int64)
		for _, g := range old {
			if err := r.attempt(g, func() error { return r.measure(g, pinned) }); err != nil {
				return err
			}
		}
		r.askForSnapshots(old, pinned)
	}
	r.measuring = time.Since(began)
	var moved int64
	for _, g := range r.choose(old, idle) {
		if moved >= r.log.options.SegmentBytes {
			r.wake() // measure again first: less may be live by now
			break
		}
		if err := r.attempt(g, func() error { return r.evacuate(g) }); err != nil {
			return err
		}
		moved += g.usage.live
	}
	if idle {
		return r.log.fail(r.log.files.removeSpares())
	}
	return nil
}

// attempt does some work on a segment. If the segment cannot be read it is kept,
// and tried again at the next tick: what is damaged in it may no longer be needed by then.
func (r *reclaimer) attempt(g *segment, do func() error) error {
	if r.ticks < g.usage.retryAt {
		return nil
	}
	err := do()
	if err == nil || errors.Is(err, ErrClosed) {
		return err
	}
	r.moves, r.movingBytes = nil, 0
	r.log.mu.Lock()
	failure := r.log.err
	r.log.mu.Unlock()
	if failure == nil && !g.usage.failed {
		r.log.options.Logger.Warn("cannot empty a log segment yet", "error", err)
	}
	g.usage.failed, g.usage.retryAt = true, r.ticks+1
	return failure
}

// oldSegments returns the sealed segments that may be freed, oldest first.
func (r *reclaimer) oldSegments() (old []*segment, idle bool) {
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if head := l.head().number; head != r.head {
		r.head, r.rolledAt = head, r.ticks
	}
	idle = r.ticks >= r.rolledAt+idleTicks
	if l.lossPending {
		return nil, idle
	}
	for _, g := range l.segments {
		if g.sealed && !g.damaged.Load() && (idle || g.number+recentSegments < r.head) {
			old = append(old, g)
		}
	}
	return old, idle
}

// measure brings a segment's usage up to date, and adds it to each replica's total.
func (r *reclaimer) measure(g *segment, pinned map[*Store]int64) error {
	u := &g.usage
	u.size = max(g.size, r.log.fullBytes())
	var live int64
	for _, p := range g.parts {
		bytes, err := r.measurePart(p)
		if err != nil {
			u.live = u.size
			return err
		}
		live += bytes
		pinned[p.store] += p.measure.live
	}
	live = min(live, u.size)
	if u.level-live >= u.size/drainFraction {
		u.level, u.drainUntil = live, r.ticks+drainTicks
	}
	u.live, u.level = live, max(u.level, live)
	return nil
}

// measurePart returns a part's live bytes, its state record included.
func (r *reclaimer) measurePart(p *part) (int64, error) {
	l, s := r.log, p.store
	l.mu.Lock()
	var stateBytes int64
	if s.statePart == p && (!s.dropped || s.parts > 1) {
		stateBytes = recordBytes(p.state.length)
	}
	now := measure{live: p.measure.live, revision: s.revision, after: s.neededAfter(), taken: true}
	if now == p.measure {
		l.mu.Unlock()
		return now.live + stateBytes, nil
	}
	needs := p.needs()
	l.mu.Unlock()
	var err error
	now.live, err = l.liveBytes(needs.pieces())
	if err != nil {
		return 0, err
	}
	p.measure = now
	return now.live + stateBytes, nil
}

func (r *reclaimer) askForSnapshots(old []*segment, pinned map[*Store]int64) {
	l, epoch := r.log, r.head+r.ticks
	awaited := make(map[*Store]bool)
	for s, bytes := range pinned {
		if bytes == 0 {
			continue
		}
		l.mu.Lock()
		ask := false
		if s.snapshotDue(old[len(old)-1].number, bytes, r.ticks) {
			ask = s.snapshotRequests.ask(epoch, s.last)
		}
		if s.snapshotRequests.awaited(epoch) {
			awaited[s] = true
		}
		l.mu.Unlock()
		if ask {
			l.options.WantSnapshot(s.key)
		}
	}
	for _, g := range old {
		g.usage.awaited = len(awaited) > 0 &&
			slices.ContainsFunc(g.parts, func(p *part) bool { return p.measure.live > 0 && awaited[p.store] })
	}
}

// choose returns the segments to free now, the emptiest first.
func (r *reclaimer) choose(old []*segment, idle bool) []*segment {
	var excess int64
	if !idle {
		excess = -slackSegments * r.log.options.SegmentBytes
	}
	for _, g := range old {
		excess += g.excess()
	}
	slices.SortStableFunc(old, func(a, b *segment) int {
		return cmp.Compare(float64(a.usage.live)/float64(a.usage.size), float64(b.usage.live)/float64(b.usage.size))
	})
	var chosen []*segment
	for _, g := range old {
		u := &g.usage
		if r.ticks < u.retryAt {
			continue
		}
		draining := r.ticks < u.drainUntil && u.live > u.size/cheapFraction
		if !u.awaited && !draining && (u.live <= u.size/trivialFraction || excess > 0 && g.excess() > 0) {
			chosen = append(chosen, g)
		}
		// One that is about to empty by itself is no reason to rewrite a fuller one.
		excess -= max(g.excess(), 0)
	}
	return chosen
}

// excess is how much more space the segment takes than its live bytes justify.
func (g *segment) excess() int64 { return g.usage.size - g.usage.live*7/4 }
