package quorum

import (
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/quorum/internal/keypage"
	"github.com/warrenmq/warren/router"
)

// A replicaHost is this node as its replicas see it. It implements replica.Host.
type replicaHost struct {
	service    *Service
	dispatcher *dispatcher
	logger     *slog.Logger
	elections  prometheus.Counter
	keyFilters *keypage.Filters
}

func (h *replicaHost) ID() cluster.NodeID                      { return h.dispatcher.self }
func (h *replicaHost) Now() time.Time                          { return h.service.node.Peers.Now() }
func (h *replicaHost) Elapsed() time.Duration                  { return h.service.node.Peers.Elapsed() }
func (h *replicaHost) Peer(id cluster.NodeID) cluster.Peer     { return h.service.node.Peers.Peer(id) }
func (h *replicaHost) Leased() bool                            { return h.service.node.Metadata.Leased() }
func (h *replicaHost) View() *router.View                      { return h.service.router.View() }
func (h *replicaHost) Leader(id router.QueueID) cluster.NodeID { return h.service.Leaders.Of(id) }
func (h *replicaHost) Remove(id router.QueueID)                { h.service.reconciler.Remove(id) }
func (h *replicaHost) Stale(id router.QueueID)                 { h.service.reconciler.Stale(id) }
func (h *replicaHost) Unfinished(id router.QueueID)            { h.service.finisher.watch(id) }
func (h *replicaHost) CannotApply(id router.QueueID)           { h.service.reconciler.Reconcile(id) }
func (h *replicaHost) Fail(err error)                          { work.Offer(h.service.failed, err) }
func (h *replicaHost) Logger() *slog.Logger                    { return h.logger }
func (h *replicaHost) KeyFilters() *keypage.Filters            { return h.keyFilters }

func (h *replicaHost) Send(to cluster.NodeID, queue router.QueueID, f frame.Frame) {
	h.dispatcher.send(to, queue, f)
}

func (h *replicaHost) Admit(to cluster.NodeID, queue router.QueueID, bytes int) (release func(), ok bool) {
	return h.dispatcher.admit(to, queue, bytes)
}

func (h *replicaHost) Unanswered(queue router.QueueID, first uint64) entry.Sealed {
	if l := h.dispatcher.lanes.get(queue); l != nil {
		return l.batchFrom(first)
	}
	return entry.Sealed{}
}

func (h *replicaHost) Announce(queue router.QueueID, term uint64) {
	if h.service.replicas.Durable(queue) != nil {
		h.elections.Inc()
		h.service.reconciler.Elected(queue)
	}
	h.dispatcher.broadcast(queue, &frame.Leading{Term: term})
}

func (h *replicaHost) Resign(queue router.QueueID, term uint64) {
	if !h.View().Removed(queue) {
		h.dispatcher.broadcast(queue, &frame.Resigned{Term: term})
	}
}
