package quorum

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/commit"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/headers"
	"github.com/warrenmq/warren/quorum/internal/hosting"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/router"
)

const (
	finishInterval = 100 * time.Millisecond
	// dueAtOnce bounds the checks and repeats that a coordinator makes in one finishInterval.
	dueAtOnce = 1024
	// A queue asks about an ID that it has held for between one and two verifyIntervals. It asks about all again
	// after verifyAllInterval, in case the coordinator has been deleted by force.
	verifyInterval    = 2 * time.Second
	verifyAllInterval = time.Hour
)

// A finisher sees to the prepared work of the queues that this node leads, as their client. All that it sends is
// safe to repeat, so it needs nothing from the node that led them before. It is idle while no queue has such work.
type finisher struct {
	client   *Client
	replicas *hosting.Replicas
	noted    work.Set[router.QueueID]
	wake     chan struct{}

	mu         sync.Mutex
	recovering map[entry.TransactionID]bool // each has a goroutine; bounded by the commits that were under way on dead nodes
}

// A watch is a queue with unfinished work. One goroutine at a time works for it.
type watch struct {
	busy atomic.Bool
	// These belong to whoever has set busy. They are indexes of the queue's log.
	verified, seen        uint64
	seenAt, verifiedAllAt time.Time
	coordinatorGeneration uint64 // a revived coordinator may lack IDs that it had enlisted
}

func newFinisher(client *Client, replicas *hosting.Replicas) *finisher {
	return &finisher{client: client, replicas: replicas, wake: make(chan struct{}, 1), recovering: map[entry.TransactionID]bool{}}
}

// watch does not block.
func (f *finisher) watch(id router.QueueID) {
	f.noted.Add(id)
	work.Wake(f.wake)
}

func (f *finisher) run() {
	ctx, watches := f.client.tasks.Context(), map[router.QueueID]*watch{}
	for {
		var wake <-chan struct{}
		var tick <-chan time.Time
		if len(watches) == 0 {
			wake = f.wake
		} else {
			tick = time.After(finishInterval)
		}
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-tick:
		}
		for id := range f.noted.Take() {
			if watches[id] == nil {
				watches[id] = &watch{verifiedAllAt: time.Now()}
			}
		}
		for id, w := range watches {
			if !f.visit(ctx, id, w) {
				delete(watches, id)
			}
		}
	}
}

// visit starts what is due for a queue, and reports whether to come again.
func (f *finisher) visit(ctx context.Context, id router.QueueID, w *watch) bool {
	local, q := f.replicas.Get(id), f.client.router.View().QueueByID(id)
	if local == nil || q == nil {
		return false
	}
	unfinished, ok := local.Unfinished(dueAtOnce)
	for _, t := range unfinished.Abandoned {
		f.recover(ctx, t)
	}
	if w.busy.Load() {
		return true
	}
	verify := unfinished.Prepared && time.Since(w.seenAt) >= verifyInterval
	if verify || len(unfinished.Due) > 0 {
		w.busy.Store(true)
		f.client.tasks.Go(func() {
			defer w.busy.Store(false)
			f.attendToDue(ctx, q, local, unfinished.Due)
			if verify {
				f.verifyGroups(ctx, q, local, w)
			}
		})
	}
	return ok
}

func (f *finisher) recover(ctx context.Context, t entry.Prepare) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.recovering[t.ID] {
		return
	}
	f.recovering[t.ID] = true
	f.client.tasks.Go(func() {
		if commit.Recover(ctx, f.client.participants(), t) == nil {
			select { // for its Forget to arrive
			case <-ctx.Done():
			case <-time.After(verifyInterval):
			}
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.recovering, t.ID)
	})
}

// attendToDue repeats the decisions, and sends the checks, that are due on a coordinator. It waits for none of
// them, so a queue that cannot answer holds up no other ID. What is lost is due again after a longer wait.
func (f *finisher) attendToDue(ctx context.Context, coordinator *router.Queue, local *replica.Replica, due []machine.OpenID) {
	if len(due) == 0 {
		return
	}
	conn, reader := f.client.operator(), local.Reader()
	for _, open := range due {
		if open.Verdict != entry.Undecided {
			_ = conn.announce(coordinator, entry.Decide{ID: open.ID, Verdict: open.Verdict}, open.Queues, nil)
		} else if open.Checked {
			f.sendCheck(conn, coordinator.Vhost, reader, open.Message)
		}
		_, _ = conn.onLane(coordinator, func(l *lane) { l.add(&entry.Postpone{ID: open.ID, Due: open.Due}) })
	}
	_, _ = conn.mark(ctx, coordinator) // or they would still be due at the next visit
}

// sendCheck asks the application for a decision. The check has none of the traits of its message, so it neither
// expires, nor waits, nor counts as a duplicate of the check before.
func (f *finisher) sendCheck(conn *Conn, vhost string, reader *replica.Reader, enlisted entry.ID) {
	prepared, ok := reader.Prepared(enlisted)
	if !ok {
		return
	}
	check, err := headers.Check(&prepared)
	if err != nil {
		return
	}
	// The default exchange reaches exclusive queues too. It is shown no headers, so that CC adds no queue.
	targets, _ := f.client.router.View().Route(vhost, &check, new(message.Properties), nil)
	for _, t := range targets {
		_, _ = conn.onLane(t.Queue, func(l *lane) {
			if l.hasCapacity() {
				l.identify(conn, t.Queue)
				l.addPublish(entry.Publish{}, &check, waiter{conn: conn})
			}
		})
	}
}

// verifyGroups enlists the IDs that a queue has held for a while, and follows the decision on any that has one.
// That is needed for a message which its decision has overtaken, and which the coordinator would tell no more.
func (f *finisher) verifyGroups(ctx context.Context, q *router.Queue, local *replica.Replica, w *watch) {
	var generation uint64
	if coordinator := f.client.router.View().Coordinator(q.Vhost); coordinator != nil {
		generation = coordinator.Revival.Generation
	}
	if time.Since(w.verifiedAllAt) > verifyAllInterval || generation != w.coordinatorGeneration {
		w.verified, w.verifiedAllAt, w.coordinatorGeneration = 0, time.Now(), generation
	}
	through := w.seen
	w.seen, w.seenAt = local.Applied(), time.Now()
	if through <= w.verified {
		return // which spares an idle queue a walk through all its groups
	}
	for groups := range slices.Chunk(local.Groups(w.verified, through), dueAtOnce) {
		if !f.verify(ctx, q, local.Reader(), groups) {
			return
		}
	}
	w.verified = through
}

// verify reports whether the coordinator knows of all the groups now, and the queue of their decisions.
func (f *finisher) verify(ctx context.Context, q *router.Queue, reader *replica.Reader, groups []machine.Group) bool {
	conn, calls := f.client.operator(), make([]*call, len(groups))
	for i, g := range groups {
		m, ok := reader.Prepared(g.First)
		if !ok {
			continue // it has been decided meanwhile, or is lost
		}
		var err error
		if calls[i], err = conn.enlist(ctx, q.Vhost, &m, []uint64{uint64(q.ID)}); err != nil {
			return false
		}
	}
	conn.Flush()
	complete, decided := true, false
	for i, pending := range calls {
		if pending == nil {
			continue
		}
		result, err := conn.followVerdict(ctx, q, groups[i].ID, pending)
		decided = decided || result.Verdict() != entry.Undecided
		complete = complete && err == nil && result != machine.Refused
	}
	if !decided {
		return complete
	}
	_, err := conn.mark(ctx, q)
	return complete && err == nil
}
