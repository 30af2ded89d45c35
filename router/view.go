package router

import (
	"encoding/json"
	"iter"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/tree"
)

// A View is the topology at one moment. It and all that it returns are immutable.
type View struct {
	vhosts      tree.Map[string, *vhost]
	queues      tree.Map[QueueID, *Queue]
	lastQueueID QueueID
	access      *auth.State
	parameters  tree.Map[string, json.RawMessage]
	holds       tree.Map[string, int64]    // when each ends: see hold.go
	standbys    tree.Map[string, *Standby] // by vhost
	seeded      bool
	trail       trail
	// parameterLoad is the sum of the vhosts'.
	parameterLoad parameterLoad
	// eventVhosts are those whose EventExchange has, or once had, a binding.
	eventVhosts tree.Map[string, struct{}]
	// node is the one that holds the view. It is no part of the replicated state.
	node cluster.NodeID
}

// Exchange finds an exchange, or fails with NotFound. The default exchange is named "".
func (v *View) Exchange(vhost, name string) (*Exchange, error) {
	if x := v.vhost(vhost).exchanges.Get(name); x != nil {
		return x, nil
	}
	return nil, errNotFound(resource{"exchange", vhost, name})
}

// Exchanges returns a vhost's exchanges in order of name.
func (v *View) Exchanges(vhost string) iter.Seq[*Exchange] { return v.vhost(vhost).exchanges.Values() }

// Publishable finds an exchange for a publisher. It fails with NotFound for a missing one, and with AccessRefused for an internal one.
func (v *View) Publishable(vhost string, exchange []byte) (*Exchange, error) {
	x := v.vhost(vhost).exchange(exchange)
	switch {
	case x == nil:
		return nil, errNotFound(resource{"exchange", vhost, string(exchange)})
	case x.Internal:
		return nil, fault.Errorf(fault.AccessRefused, "cannot publish to internal %s", x)
	}
	return x, nil
}

// Queue finds a queue. It fails with NotFound, or with Locked if the queue is
// exclusive to a connection other than by. An operator is never locked out.
func (v *View) Queue(vhost, name string, by Owner) (*Queue, error) {
	q := v.queueNamed(vhost, name)
	if q == nil {
		return nil, errNotFound(resource{"queue", vhost, name})
	}
	if q.locksOut(by) {
		return nil, errLocked(q)
	}
	return q, nil
}

func (v *View) queueNamed(vhost, name string) *Queue {
	return v.queues.Get(v.vhost(vhost).queues.Get(name))
}

// QueueByID returns a queue, or nil.
func (v *View) QueueByID(id QueueID) *Queue { return v.queues.Get(id) }

// Removed reports whether a queue was made and a committed command has removed
// it. That is proof, unlike absence: this view may be older than the queue.
func (v *View) Removed(id QueueID) bool {
	return id != 0 && id <= v.lastQueueID && v.queues.Get(id) == nil
}

// LastQueueID returns the highest ID given so far.
func (v *View) LastQueueID() QueueID { return v.lastQueueID }

// Queues returns the queues of all vhosts in order of ID.
func (v *View) Queues() iter.Seq[*Queue] { return v.queues.Values() }

// QueuesIn returns a vhost's queues in order of name.
func (v *View) QueuesIn(vhost string) iter.Seq[*Queue] {
	return func(yield func(*Queue) bool) {
		v.vhost(vhost).queues.All(func(_ string, id QueueID) bool { return yield(v.queues.Get(id)) })
	}
}

// BindingsFrom is the exchange's Bindings, and for the default exchange the one that each queue has from it.
func (v *View) BindingsFrom(x *Exchange) iter.Seq[*Binding] {
	if x.Name != "" {
		return x.Bindings()
	}
	return func(yield func(*Binding) bool) {
		v.vhost(x.Vhost).queues.All(func(name string, _ QueueID) bool { return yield(implicitBinding(x.Vhost, name)) })
	}
}

// BindingsTo returns the bindings to a queue or an exchange, without the default exchange's.
func (v *View) BindingsTo(vhost, destination string, toExchange bool) iter.Seq[*Binding] {
	b := Binding{Destination: destination, ToExchange: toExchange}
	return v.vhost(vhost).inbound.Get(b.destination()).Values()
}
