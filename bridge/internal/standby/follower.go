package standby

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/bridge/internal/link"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/standbyformat"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/linkspec"
)

const (
	// roundInterval is the time from one round to the next, unless there is a backlog.
	roundInterval = 200 * time.Millisecond
	// queuesAtOnce bounds the queues here that are written to at a time, and queueTimeout the wait for each.
	queuesAtOnce = 256
	queueTimeout = 15 * time.Second
	// failureGrace outlasts the start of a queue and a failover, which are no news.
	failureGrace = 2 * time.Second
	// MQTT's state is read whole, so the pause is mqttShare times as long as that took, if that is longer than mqttInterval.
	mqttInterval = 2 * time.Second
	mqttShare    = 20
)

var errOtherSite = errors.New("the first site's address now leads to another cluster, or its vhost has been made anew. " +
	"The standby keeps what it has: promote it, or follow again with --discard")

// A follower is one attempt of a standby's link.
type follower struct {
	Cluster
	vhost    string
	since    uint64
	spec     linkspec.Standby
	attempt  *link.Attempt
	site     *site
	progress *progress
	topology topology
	coverage *coverage

	heads  standbyformat.Heads
	copies map[uint64]*queueCopy // by the first site's IDs
	rounds uint64
	// mqttFailure is that of the goroutine that follows MQTT's state.
	mqttFailure atomic.Pointer[error]
}

func (c Cluster) follow(ctx context.Context, p *router.Parameter, spec linkspec.Standby, attempt *link.Attempt) error {
	view, err := c.Router.Current(ctx)
	if err != nil {
		return err
	}
	if view.StandbySince(p.Vhost) != p.CreatedIndex {
		return quorum.ErrSuperseded
	}
	f := &follower{
		Cluster: c, vhost: p.Vhost, since: p.CreatedIndex, spec: spec, attempt: attempt, coverage: newCoverage(), copies: map[uint64]*queueCopy{},
		progress: &progress{cluster: c, attempt: attempt, record: *view.Standby(p.Vhost)},
	}
	f.topology = topology{cluster: c, vhost: p.Vhost, progress: f.progress}
	if f.site, err = newSite(spec, p.Vhost, c.MaxMessageBytes); err != nil {
		return err
	}
	defer f.site.close()

	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx = event.WithActor(ctx, event.Actor{User: p.Creator.Owner(), Client: "standby"})
	ctx, cancel := context.WithCancel(router.WhileStandby(ctx, p.Vhost, p.CreatedIndex))
	defer cancel()
	helpers.Go(func() { f.progress.keep(ctx) })
	if err := f.accept(ctx); err != nil {
		return err
	}
	mqttSite := *f.site
	helpers.Go(func() { f.followMQTT(ctx, &mqttSite) })
	for {
		began := time.Now()
		more, err := f.round(ctx, began)
		if err == nil && !more {
			err = sleep(ctx, roundInterval-time.Since(began))
		}
		if err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// accept makes sure that the site is the one that the vhost has followed so far, or that the vhost has nothing to lose.
func (f *follower) accept(ctx context.Context) error {
	heads, err := f.site.heads(ctx, 0)
	if err != nil {
		return err
	}
	switch accepted := f.progress.get().Site; {
	case accepted == heads.Site:
		return nil
	case accepted != 0:
		return errOtherSite
	}
	f.progress.change(func(*router.Standby) {})
	if err := f.progress.save(ctx); err != nil { // no queue may follow before every node knows of the standby
		return err
	}
	if err := f.clear(ctx); err != nil {
		return err
	}
	f.progress.change(func(r *router.Standby) { r.Site, r.Started = heads.Site, f.Now().UnixMicro() })
	return f.progress.save(ctx)
}

// clear fails if a queue has messages of its own. If those may be discarded, it deletes the queue instead.
func (f *follower) clear(ctx context.Context) error {
	queues := slices.DeleteFunc(slices.Collect(f.Router.View().QueuesIn(f.vhost)), func(q *router.Queue) bool { return q.Exclusive })
	failures := make([]error, len(queues))
	inParallel(ctx, queues, func(ctx context.Context, i int, q *router.Queue) {
		_, _, failures[i] = f.Queues.Client.Follow(ctx, q, quorum.Following{Since: f.since, Attempt: f.attempt.Number})
	})
	var discarded []router.QueueID
	for i, err := range failures {
		switch _, hasOwn := errors.AsType[quorum.OwnMessagesError](err); {
		case hasOwn && f.spec.Discard:
			discarded = append(discarded, queues[i].ID)
		case hasOwn:
			return fmt.Errorf("cannot follow into %s: %w. Promote the vhost to use them, or follow again with --discard", queues[i], err)
		case err != nil:
			return fmt.Errorf("cannot follow into %s: %w", queues[i], err)
		}
	}
	if len(discarded) == 0 {
		return nil
	}
	f.attempt.Logger.Warn("the standby deletes the queues that held messages of their own, as it was told to", "queues", len(discarded))
	return f.Router.RemoveQueues(ctx, discarded...)
}

// inParallel does something for each of some queues here, within the bounds for that.
func inParallel[T any](ctx context.Context, list []T, do func(context.Context, int, T)) {
	var group errgroup.Group
	group.SetLimit(queuesAtOnce)
	for i, item := range list {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, queueTimeout)
			defer cancel()
			do(ctx, i, item)
			return nil
		})
	}
	_ = group.Wait() // none fails
}

// round reports whether there is more to read at once. It fails only if the first site does: what is wrong with one
// queue holds up no other.
func (f *follower) round(ctx context.Context, began time.Time) (more bool, err error) {
	f.rounds++
	heads, err := f.site.heads(ctx, f.heads.Tag)
	if err != nil {
		return false, err
	}
	if heads.Tag != f.heads.Tag {
		f.heads = *heads
	}
	if f.heads.Site != f.progress.get().Site {
		return false, errOtherSite
	}
	if f.heads.Definitions != f.topology.version {
		defs, err := f.site.definitions(ctx, f.heads.Site)
		if err == nil {
			err = f.topology.want(defs)
		}
		if err != nil {
			return false, err
		}
	}
	failure := f.topology.apply(ctx, began)
	copies := f.matchQueues(began)
	inParallel(ctx, chosen(copies, (*queueCopy).needsClaim), func(ctx context.Context, _ int, c *queueCopy) { f.claim(ctx, c) })

	alarmed := f.Alarmed()
	if more, err = f.read(ctx, chosen(copies, (*queueCopy).needsRead), !alarmed); err != nil {
		return false, err
	}
	released := chosen(copies, func(c *queueCopy) bool { return c.canRelease() && f.coverage.endHandOver(c.head.Queue) })
	inParallel(ctx, released, func(ctx context.Context, _ int, c *queueCopy) { c.release(ctx) })
	completed := chosen(copies, func(c *queueCopy) bool { return c.canComplete(f.coverage.through) })
	inParallel(ctx, completed, func(ctx context.Context, _ int, c *queueCopy) { c.dropEarlierCopies(ctx) })
	failure = cmp.Or(failure, f.topology.removeObsolete(ctx, f.coverage.through))
	if ctx.Err() != nil {
		return false, context.Cause(ctx)
	}
	if alarmed {
		failure = errors.New("a memory or disk alarm keeps the standby from taking messages")
	}
	f.report(began, copies, failure)
	return more, nil
}

func chosen(copies []*queueCopy, test func(*queueCopy) bool) []*queueCopy {
	return slices.DeleteFunc(slices.Clone(copies), func(c *queueCopy) bool { return !test(c) })
}

// matchQueues pairs the first site's queues with those here, and begins the round's coverage. Those that have waited
// longest for a read come first.
func (f *follower) matchQueues(began time.Time) []*queueCopy {
	view, old, ends := f.Router.View(), f.copies, map[uint64]uint64{}
	f.copies = make(map[uint64]*queueCopy, len(old))
	for _, head := range f.heads.Queues {
		name, exists := f.topology.names[head.Queue]
		if !exists {
			continue // it has been deleted since the heads were read
		}
		local, _ := view.Queue(f.vhost, name, router.Owner{})
		c := old[head.Queue]
		if c == nil || !c.continues(head, local) {
			if c != nil && c.claimed {
				f.attempt.Logger.Info("the standby starts again from the present in a queue that has been revived or made anew", "queue", name)
			}
			c = &queueCopy{name: name, since: began, failingSince: cmp.Or(c, new(queueCopy)).failingSince}
			f.coverage.restart(head.Queue)
		}
		c.begin(head, local, local != nil && f.Queues.Client.HasLeader(local))
		f.copies[head.Queue], ends[head.Queue] = c, head.Index
	}
	f.coverage.begin(began, ends)
	return slices.SortedFunc(maps.Values(f.copies), func(a, b *queueCopy) int {
		return cmp.Or(cmp.Compare(a.readIn, b.readIn), cmp.Compare(a.head.Queue, b.head.Queue))
	})
}

func (f *follower) claim(ctx context.Context, c *queueCopy) {
	following := quorum.Following{Since: f.since, Attempt: f.attempt.Number, Site: f.heads.Site, Queue: c.head.Queue, Generation: c.head.Generation}
	c.claim(ctx, f.Queues.Client, following)
	if errors.Is(c.failure, quorum.ErrOtherStream) {
		c.failure = cmp.Or(f.topology.removeAtOnce(ctx, c.local.ID), c.failure) // the next round declares it again
	}
}

// read asks for the changes of some queues, and stores them.
func (f *follower) read(ctx context.Context, copies []*queueCopy, withMessages bool) (more bool, err error) {
	more, copies = len(copies) > standbyformat.MaxQueries, copies[:min(len(copies), standbyformat.MaxQueries)]
	queries, hold := make([]standbyformat.Query, len(copies)), withMessages && f.coverage.needsHold()
	for i, c := range copies {
		queries[i] = c.query(withMessages, hold)
	}
	var answers map[uint64]*standbyformat.Changes
	if len(queries) > 0 {
		if answers, err = f.site.changes(ctx, f.heads.Site, queries); err != nil {
			return false, err
		}
	}
	answered := chosen(copies, func(c *queueCopy) bool { return answers[c.head.Queue] != nil })
	inParallel(ctx, answered, func(ctx context.Context, _ int, c *queueCopy) { c.store(ctx, answers[c.head.Queue], f.MaxMessageBytes) })

	more, progressed := more || len(answered) < len(copies), false
	var forwarded []uint64
	for _, c := range answered {
		changes := answers[c.head.Queue]
		if c.readIn = f.rounds; c.failure != nil {
			continue
		}
		f.attempt.Carried(len(changes.Messages))
		f.coverage.noteRead(c.head.Queue, changes.Reached, changes.Targets, changes.Escaped)
		if changes.Forwarded {
			forwarded = append(forwarded, c.head.Queue)
		}
		more = more || len(changes.Messages) > 0 && changes.Remaining > 0 || changes.Next.Recheck != 0 && c.deferred == nil
		progressed = true
	}
	f.coverage.end()
	for _, queue := range forwarded {
		f.coverage.beginHandOver(queue)
	}
	return more && progressed, nil
}

func (f *follower) report(began time.Time, copies []*queueCopy, failure error) {
	var missing uint64
	var failed []*queueCopy
	for _, c := range copies {
		missing += c.missing()
		if c.failure == nil {
			c.failingSince = time.Time{}
		} else if c.failingSince.IsZero() {
			c.failingSince = began
		} else if began.Sub(c.failingSince) > failureGrace {
			failed = append(failed, c)
		}
	}
	f.progress.noteRound(began, f.coverage.through, missing)
	f.progress.report()
	if mqtt := f.mqttFailure.Load(); failure == nil && mqtt != nil {
		failure = *mqtt
	}
	if failure == nil && len(failed) > 0 {
		first := slices.MinFunc(failed, func(a, b *queueCopy) int { return cmp.Compare(a.name, b.name) })
		failure = fmt.Errorf("queue '%s' is not being copied: %w", first.name, first.failure)
		if len(failed) > 1 {
			failure = fmt.Errorf("%w; the same goes for %d more", failure, len(failed)-1)
		}
	}
	if failure != nil {
		f.attempt.Waiting(failure.Error())
	} else {
		f.attempt.Running()
	}
}

// followMQTT mirrors the sessions and retained messages until ctx ends.
func (f *follower) followMQTT(ctx context.Context, from *site) {
	for pause := time.Duration(0); sleep(ctx, pause) == nil; {
		began := time.Now()
		err := f.mirrorMQTT(ctx, from)
		if err != nil {
			err = fmt.Errorf("MQTT's sessions and retained messages are not all copied: %w", err)
		}
		f.mqttFailure.Store(&err)
		pause = max(mqttInterval, min(mqttShare*time.Since(began), time.Minute))
	}
}

func (f *follower) mirrorMQTT(ctx context.Context, from *site) error {
	records, err := from.mqtt(ctx)
	if err != nil {
		return err
	}
	heads, err := from.heads(ctx, 0) // the records do not say which site they are of
	if err != nil {
		return err
	}
	if heads.Site != f.progress.get().Site {
		return errOtherSite
	}
	return f.MQTT.Mirror(ctx, f.vhost, records)
}
