// Package router knows what exists and where a message goes: vhosts,
// exchanges, bindings, policies and the records of queues. It also
// replicates the state of package auth, so that one command can change both,
// and the audit trail, so that a command and its entry are one commit.
//
// The topology is a section of the cluster's metadata. Each committed command
// turns one immutable [View] into the next, which shares all that did not
// change, so routing takes no lock and a change costs no more as the topology
// grows.
//
// Invariants:
//   - The same commands give the same view on every node, with or without a
//     snapshot in between.
//   - Whatever depends on what exists is decided when its command is applied,
//     clean-up included, so concurrent requests take effect in a serial order.
//   - A command is validated before it is proposed, never while it is applied, so
//     every release that can decode it gets the same view: see txn.go and features.go.
//   - What a release cannot decode stops it, with the view unchanged: see decode.go.
//   - Applying a command never matches a pattern: see matcher.go.
//   - Both ends of every binding exist.
//   - A queue's ID is never used again, so whoever acts on an ID cannot touch a
//     later queue of the same name.
//
// Errors meant for clients are *fault.Error, with RabbitMQ's texts.
//
// Only package broker is a promise to Go programs. This API may change in any release.
package router

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"sync/atomic"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/work"
)

// Metadata is the replicated log that holds the topology. A *cluster.Metadata is one.
type Metadata interface {
	Mount(name string, s cluster.Section)
	// Propose commits a command once, and returns its result when every node with a lease has applied it.
	Propose(ctx context.Context, section string, command []byte) ([]byte, error)
	// Barrier returns when every node with a lease has applied all that this node has.
	Barrier(ctx context.Context) error
	Leased() bool
	AwaitLease(ctx context.Context) error
}

// A Router is one node's access to the topology. It is safe for concurrent
// use. When a method that changes the topology returns, every node routes by
// the change.
type Router struct {
	metadata        Metadata
	features        Features
	view            atomic.Pointer[View]
	published       work.Signal // of each view
	watchers        []func([]QueueID)
	standbyWatchers []func(vhost string)
	observer        *observer // may be nil
	// defaultQueueType is this node's setting, or "".
	defaultQueueType QueueType

	auth          *auth.Service
	accessChanged func(old, next *auth.State, deletedVhosts []string) // the service's subscription
}

// Mount adds the topology to the metadata, and returns its router. The vhost "/" and the user guest exist from the start: see Seed.
func Mount(metadata Metadata, features Features) *Router {
	r := &Router{metadata: metadata, features: features}
	r.view.Store(firstView())
	r.auth = auth.NewService(authStore{r})
	metadata.Mount(sectionName, section{r})
	return r
}

// SetNode says, before the node starts, which node it is. An x-local-random exchange prefers that node's queues.
func (r *Router) SetNode(id cluster.NodeID) {
	view := *r.View()
	view.node = id
	r.view.Store(&view)
}

// View returns the latest view that this node has applied, which may be stale.
func (r *Router) View() *View { return r.view.Load() }

// Current returns a view that holds every change answered so far on any node.
// It waits while this node has no lease.
func (r *Router) Current(ctx context.Context) (*View, error) {
	if !r.metadata.Leased() {
		if err := r.metadata.AwaitLease(ctx); err != nil {
			return nil, err
		}
	}
	return r.View(), nil
}

// AwaitView returns once the latest view satisfies a condition, or with the cause of ctx's end.
func (r *Router) AwaitView(ctx context.Context, holds func(*View) bool) error {
	return r.published.Await(ctx, func() bool { return holds(r.View()) })
}

// Watch registers, before the node starts, a callback that must not block. It
// runs after a view is published, with the queues that were made, changed or removed.
func (r *Router) Watch(watcher func(changed []QueueID)) { r.watchers = append(r.watchers, watcher) }

// DeclareQueue makes a queue, or finds an equivalent one. It calls place only
// if the queue must be made. By the time it returns, someone else may have
// removed the queue.
func (r *Router) DeclareQueue(ctx context.Context, d QueueDeclaration, by Owner, place Placer) (q *Queue, created bool, err error) {
	declare := &declareQueue{Queue: declarationRecord(d, by), ServerNamed: d.Name == ""}
	if declare.ServerNamed {
		declare.Queue.Name = generateQueueName()
	} else if err := checkQueueName(d.Name); err != nil {
		return nil, false, err
	}
	return r.declare(ctx, declare, place)
}

func (r *Router) declare(ctx context.Context, c *declareQueue, place Placer) (q *Queue, created bool, err error) {
	dry, outcome, err := r.perform(ctx, command{DeclareQueue: c}, func(dry *txn) {
		c.place(place(dry.declared.Settings, dry.declared.replicated()))
	})
	if err != nil {
		return nil, false, err
	}
	if !dry.modified {
		return dry.declared, false, nil
	}
	return outcome.Queue.queue(), outcome.Created, nil
}

func generateQueueName() string {
	var random [16]byte
	_, _ = rand.Read(random[:]) // it never fails
	return generatedPrefix + base64.RawURLEncoding.EncodeToString(random[:])
}

// RemoveQueues removes queues with their bindings, and the auto-delete
// exchanges that this leaves unbound. Absent queues are fine.
func (r *Router) RemoveQueues(ctx context.Context, ids ...QueueID) error {
	return r.change(ctx, command{RemoveQueues: ids})
}

// A Deletion frees the name of a queue that has closed.
type Deletion struct {
	Queue QueueID
	// Messages waited in it. It is nil if their number is unknown.
	Messages *uint64
	// Forwarding says that it still has dead letters to forward. It then stays under another name, without
	// its bindings, and its leader removes the record after the last.
	Forwarding bool
}

// DeleteQueue carries out a deletion, and reports false if another has come first.
func (r *Router) DeleteQueue(ctx context.Context, d Deletion) (first bool, err error) {
	c := command{RemoveQueues: []QueueID{d.Queue}, Messages: d.Messages}
	if d.Forwarding {
		c = command{RenameDeleted: &d.Queue, Messages: d.Messages}
	}
	_, outcome, err := r.perform(ctx, c, func(*txn) {})
	return outcome.Modified, err
}

// DeclareExchange makes an exchange, or finds an equivalent one.
func (r *Router) DeclareExchange(ctx context.Context, d ExchangeDeclaration) (created bool, err error) {
	return r.put(ctx, command{DeclareExchange: newExchangeRecord(d, 0)})
}

// DeleteExchange removes an exchange with the bindings from and to it. An absent one is fine.
func (r *Router) DeleteExchange(ctx context.Context, vhost, name string, ifUnused bool) error {
	return r.change(ctx, command{DeleteExchange: &deleteExchange{Vhost: vhost, Name: name, IfUnused: ifUnused}})
}

// Bind adds a binding, unless an equal one exists.
func (r *Router) Bind(ctx context.Context, b Binding, by Owner) error {
	return r.change(ctx, command{Bind: &changeBinding{Binding: newBindingRecord(b), By: ownerRecord(by)}})
}

// Unbind removes a binding, and its source too if that is auto-delete and now
// unbound. An absent binding is fine.
func (r *Router) Unbind(ctx context.Context, b Binding, by Owner) error {
	return r.change(ctx, command{Unbind: &changeBinding{Binding: newBindingRecord(b), By: ownerRecord(by)}})
}

func (r *Router) change(ctx context.Context, c command) error {
	_, err := r.put(ctx, c)
	return err
}

func (r *Router) put(ctx context.Context, c command) (created bool, err error) {
	_, outcome, err := r.perform(ctx, c, func(*txn) {})
	return outcome.Created, err
}

// perform gives a command a dry run. If that changes something, it lets prepare
// complete the command, and commits it. It starts over only when another command has got
// in first, so some command always succeeds. It returns the last dry run, if any.
func (r *Router) perform(ctx context.Context, c command, prepare func(dry *txn)) (*txn, result, error) {
	c.WhileStandby, c.Precondition = standbyOf(ctx), preconditionOf(ctx)
	for {
		dry, err := r.dryRun(ctx, c)
		if err != nil || !dry.modified {
			return dry, result{}, err
		}
		prepare(dry)
		c.Level, c.Origin = dry.level, r.observer.origin(ctx)
		if len(dry.matcher.results.Names) > 0 {
			c.MatchResults = &dry.matcher.results
		}
		outcome, err := r.commit(ctx, c)
		if fault.Is(err, fault.PreconditionFailed) && (c.DeclareQueue != nil || c.DeclareExchange != nil) {
			// Another declaration got in first. A result holds only the text, and a dry run has all the differences.
			if _, fuller := r.dryRun(ctx, c); fault.Is(fuller, fault.PreconditionFailed) {
				err = fuller
			}
		}
		if err == nil && outcome.Stale && dry.matcher.newPatterns != nil {
			_, err = r.commit(ctx, command{Expect: dry.matcher.newPatterns, Level: firstLevel})
		}
		if err != nil || !outcome.Stale {
			return dry, outcome, err
		}
	}
}

// dryRun runs a command on a private txn of the current view. If it is
// refused or changes nothing, as most redeclarations do, that is the answer and
// nothing is committed. The answer may rest on a change that is still on its
// way to other nodes, so it waits for them.
func (r *Router) dryRun(ctx context.Context, c command) (*txn, error) {
	view, err := r.Current(ctx)
	if err != nil {
		return nil, err
	}
	dry := &txn{View: *view, level: firstLevel, features: r.features, matcher: newMatcher(c.MatchResults)}
	dry.matcher.ctx = ctx
	for _, name := range c.operations() {
		if _, err := dry.require(feature{commandFeature, name}); err != nil {
			return nil, err
		}
	}
	refusal := dry.run(&c)
	if refusal != nil || !dry.modified {
		if err := r.metadata.Barrier(ctx); err != nil {
			return nil, err
		}
	}
	return dry, refusal
}

func (r *Router) commit(ctx context.Context, c command) (outcome result, err error) {
	encoded := encodeVersioned(c)
	if _, err := decodeCommand(encoded); err != nil {
		// Once committed, it would stop every node. So no gap in validation may let it through.
		return outcome, fault.Errorf(fault.PreconditionFailed, "the change cannot be stored: %v", err)
	}
	data, err := r.metadata.Propose(ctx, sectionName, encoded)
	if err != nil {
		return outcome, err
	}
	if err := decodeVersioned(data, &outcome); err != nil {
		return outcome, err
	}
	if outcome.Fault != 0 {
		return outcome, &fault.Error{Kind: outcome.Fault, Cause: outcome.Text}
	}
	return outcome, nil
}
