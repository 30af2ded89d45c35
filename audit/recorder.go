// Package audit records what happens in a cluster, and who did it. Each event goes three ways: to this node's
// log, to the exchange amq.rabbitmq.event if anything is bound to that, and to the replicated audit trail
// if it has a class.
//
// A change of the topology needs no call: package router reports it, and adds it to the trail in the change's
// own commit. For anything else, call [Recorder.Record]. Either way the actor comes from the context: see
// event.WithActor.
//
// Invariants:
//   - Only the node on which something was done reports it, so the cluster reports it once.
//   - Recording waits for no queue and no commit. What does not fit its buffer is dropped, and counted.
//
// Only package broker is a promise to Go programs. This one may change in any release.
package audit

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/router"
)

const (
	maxUnpublishedBytes = 16 << 20
	maxUncommittedBytes = 1 << 20
	// commitPause follows each commit to the trail, so that a flood of purges takes few of the metadata's commits.
	commitPause = 100 * time.Millisecond
)

// Config is what a Recorder is made of.
type Config struct {
	Node    *cluster.Node
	Router  *router.Router
	Logger  *slog.Logger
	Metrics prometheus.Registerer // may be nil
}

// A Recorder takes one node's events. It is safe for concurrent use. Record and Amend do nothing on a nil one.
type Recorder struct {
	// Unpublished holds the events for the exchange, until package session publishes them.
	Unpublished *Buffer

	config      Config
	log         *eventLog
	uncommitted *Buffer
	tasks       *work.Tasks
}

// NewRecorder starts a recorder. Call it before the node starts.
func NewRecorder(config Config) *Recorder {
	counter := func(name, help string) prometheus.Counter {
		return promauto.With(config.Metrics).NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	r := &Recorder{
		Unpublished: newBuffer(maxUnpublishedBytes,
			counter("warren_events_dropped_total", "Events of this node that did not reach a queue which is bound to amq.rabbitmq.event.")),
		uncommitted: newBuffer(maxUncommittedBytes,
			counter("warren_audit_entries_dropped_total", "Events of this node that did not reach the audit trail.")),
		config: config, log: newEventLog(config.Logger), tasks: work.NewTasks(),
	}
	config.Router.Observe(topologyObserver{r}, config.Node.ID(), config.Node.Incarnation())
	r.tasks.Go(func() { r.uncommitted.Drain(r.tasks.Context(), r.commit) })
	return r
}

// Record reports that the context's actor has just done something. It does not block.
func (r *Recorder) Record(ctx context.Context, e event.Event) {
	if r != nil {
		r.publish(r.keep(ctx, e))
	}
}

// Amend is Record for an event that has been published already, with less known about it.
func (r *Recorder) Amend(ctx context.Context, e event.Event) {
	if r != nil {
		r.keep(ctx, e)
	}
}

// Publishing reports whether anything is bound to the exchange. If not, an Unaudited event is not worth making.
func (r *Recorder) Publishing() bool { return r != nil && r.config.Router.View().WantsEvents() }

// keep completes an event, and gives it to the log and the trail.
func (r *Recorder) keep(ctx context.Context, e event.Event) event.Event {
	e.Stamp = r.stamp(ctx)
	e = e.Bounded()
	r.log.write(&e)
	if e.Class != event.Unaudited {
		r.uncommitted.add(e)
	}
	return e
}

func (r *Recorder) publish(e event.Event) {
	if r.Publishing() {
		r.Unpublished.add(e)
	}
}

func (r *Recorder) stamp(ctx context.Context) event.Stamp {
	node := r.config.Node
	return event.Stamp{Actor: event.ActorOf(ctx), Node: node.Name(), UnixMicro: node.Peers.Now().UnixMicro()}
}

// commit waits for as long as the metadata has no majority.
func (r *Recorder) commit(ctx context.Context, events []event.Event) {
	if err := r.config.Router.Audit(ctx, events); err != nil {
		r.uncommitted.CountDropped(len(events))
		r.config.Logger.Warn("events may be missing from the audit trail", "count", len(events), "error", err)
	}
	select {
	case <-time.After(commitPause):
	case <-ctx.Done():
	}
}

// Flush returns when all that has been recorded is in the trail, and has been handed to its queues.
func (r *Recorder) Flush(ctx context.Context) error {
	if err := r.uncommitted.awaitEmpty(ctx); err != nil {
		return err
	}
	return r.Unpublished.awaitEmpty(ctx)
}

// Close gives up what has not reached the trail, and logs the summaries that are due.
func (r *Recorder) Close() error {
	r.tasks.Stop(context.Canceled)
	r.log.summarize()
	return nil
}

// A topologyObserver takes the events that are in the trail already. It implements router.Observer.
type topologyObserver struct{ recorder *Recorder }

func (o topologyObserver) Stamp(ctx context.Context) event.Stamp { return o.recorder.stamp(ctx) }

func (o topologyObserver) Committed(e event.Event) {
	o.recorder.log.write(&e)
	o.recorder.publish(e)
}
