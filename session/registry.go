package session

import (
	"cmp"
	"errors"
	"sync"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session/connstats"
	"github.com/warrenmq/warren/session/internal/directreply"
)

// A Registry holds the connections that have entered a vhost. It admits them, closes them for operators,
// and adds up their statistics.
type Registry struct {
	config    *Config
	replies   *directreply.Router
	incidents *incident.Log
	churn     churn

	queueMeters queueMeters

	mu               sync.Mutex
	refusal          error
	connections      map[*Connection]struct{}
	byName           map[string]*Connection
	admissions       uint64
	closed           connstats.Clients             // the counts of connections that have left
	closedByVhost    map[string]*connstats.Clients // the same, for each vhost that exists
	closedByProtocol map[string]connstats.Clients  // and for each Terms.Protocol
}

func newRegistry(config *Config, replies *directreply.Router) *Registry {
	r := &Registry{
		config: config, replies: replies, incidents: incident.NewLog(), churn: churn{config: config, view: config.Router.View()},
		connections: map[*Connection]struct{}{}, byName: map[string]*Connection{}, closedByVhost: map[string]*connstats.Clients{},
		closedByProtocol: map[string]connstats.Clients{}, queueMeters: queueMeters{byQueue: map[router.QueueID]*queueMeter{}},
	}
	config.Router.Watch(r.churn.countQueues)
	config.Router.Auth().Watch(r.accessChanged)
	config.Router.WatchStandbys(r.closeStandby)
	return r
}

// Incidents is the node's log of recent errors.
func (r *Registry) Incidents() *incident.Log { return r.incidents }

// Refuse closes every client, and refuses new ones until it is called with nil. A reason that is no
// *fault.Error becomes one of the kind Unavailable.
func (r *Registry) Refuse(reason error) {
	if _, isFault := errors.AsType[*fault.Error](reason); reason != nil && !isFault {
		reason = fault.Errorf(fault.Unavailable, "%v", reason)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refusal = reason
	if reason == nil {
		return
	}
	for c := range r.connections {
		c.Abort(expected{reason})
	}
}

// Refusal returns why clients are refused, or nil.
func (r *Registry) Refusal() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.refusal
}

// Full reports whether the node has as many connections as it may.
func (r *Registry) Full() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.connections) >= r.config.MaxConnections
}

// CloseConnection closes a client as Unavailable, with the reason, and reports whether it was found.
func (r *Registry) CloseConnection(name, reason string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.byName[name]
	if c != nil {
		c.Abort(fault.Errorf(fault.Unavailable, "%s", reason))
	}
	return c != nil
}

// admit makes a connection one of the node's clients, until remove.
func (r *Registry) admit(c *Connection) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.refusal != nil:
		return r.refusal
	case len(r.connections) >= r.config.MaxConnections:
		return fault.Errorf(fault.NotAllowed, "connection refused: node connection limit (%d) is reached", r.config.MaxConnections)
	}
	// A deletion or a standby that this view lacks will find the connection admitted.
	view := r.config.Router.View()
	if err := cmp.Or(c.identity.deleted(view), view.CheckActive(c.identity.vhost)); err != nil {
		return err
	}
	r.connections[c], r.byName[c.identity.client.Connection] = struct{}{}, c
	r.admissions++
	return nil
}

// remove forgets a connection that has no channels left, and keeps its counts.
func (r *Registry) remove(c *Connection) (wasAdmitted bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, ok := r.connections[c]; !ok {
		return false
	}
	id := &c.identity
	delete(r.connections, c)
	if r.byName[id.client.Connection] == c { // a client may have its port again by now
		delete(r.byName, id.client.Connection)
	}
	last := c.totals()
	counts := connstats.Clients{Traffic: last.Traffic, BytesIn: last.BytesIn, BytesOut: last.BytesOut}
	r.closed.Add(&counts)
	addClients(r.closedByProtocol, c.terms.Protocol, &counts)
	if !id.vhostExists(r.config.Router.View()) {
		return true
	}
	if r.closedByVhost[id.vhost] == nil {
		r.closedByVhost[id.vhost] = new(connstats.Clients)
	}
	r.closedByVhost[id.vhost].Add(&counts)
	return true
}
