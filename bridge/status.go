package bridge

import (
	"context"
	"time"

	"github.com/warrenmq/warren/bridge/internal/link"
	"github.com/warrenmq/warren/bridge/internal/placement"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/fault"
)

type (
	// A Kind is a kind of link.
	Kind = link.Kind
	// A State is what a link is doing.
	State = link.State
	// An End is where a link takes messages from, or where it puts them.
	End = link.End
	// A Lag is how far a link is behind its source.
	Lag = link.Lag
)

// The kinds.
const (
	Shovel            = link.Shovel
	FederatedExchange = link.FederatedExchange
	FederatedQueue    = link.FederatedQueue
	Standby           = link.Standby
)

// The states.
const (
	Starting = link.Starting
	Running  = link.Running
	Waiting  = link.Waiting
	Down     = link.Down
	Paused   = link.Paused
	Finished = link.Finished
	Unknown  = link.Unknown
)

// A Link is what every node knows of one. It holds no password.
type Link struct {
	ID          string
	Kind        Kind
	Vhost, Name string
	User        string
	From, To    End
	Paused      bool
	// Node is 0 if the link is paused, or has yet to be placed.
	Node       cluster.NodeID
	assignment placement.Assignment
}

// A Status is what only a link's node knows. Its counts begin when the link comes to that node.
type Status struct {
	// Assignment tells the status from that of an earlier placement or restart.
	Assignment  uint64
	State       State
	Since       time.Time
	Reason      string // for Waiting, Down and Unknown
	Carried     uint64
	Lag         *Lag // nil if it is not known
	Failures    uint64
	LastError   string
	LastErrorAt time.Time
}

// Links returns the links of the node's latest view, in order of vhost, kind and name.
func (s *Service) Links() []Link {
	plans := s.catalog.refresh()
	links := make([]Link, len(plans.links))
	for i, p := range plans.links {
		links[i] = describe(p, plans.table.Get(p.id))
	}
	return links
}

func describe(p *plan, a placement.Assignment) Link {
	l := Link{ID: p.id, Kind: p.Kind, Vhost: p.Vhost, Name: p.Name, User: p.User, From: p.From, To: p.To, Paused: p.Paused, assignment: a}
	if !p.Paused {
		l.Node = a.Node
	}
	return l
}

// Statuses returns those of this node's links, by ID.
func (s *Service) Statuses() map[string]Status {
	s.supervisor.mu.Lock()
	defer s.supervisor.mu.Unlock()
	statuses := make(map[string]Status, len(s.supervisor.workers))
	for id, w := range s.supervisor.workers {
		statuses[id] = w.tracker.current()
	}
	return statuses
}

// StatusFrom picks the link's status from the Statuses of its Node, if that has answered.
func (l Link) StatusFrom(statuses map[string]Status, answered bool) Status {
	status := statuses[l.ID]
	switch {
	case l.Paused:
		return Status{State: Paused}
	case l.Node == 0:
		return Status{State: Starting}
	case !answered:
		return Status{State: Unknown, Reason: "its node does not answer"}
	case status.Assignment < l.assignment.Index || status.State == Paused: // the node has yet to act
		return Status{State: Starting}
	}
	return status
}

// Restart has a link's node end its attempt, and begin another at once.
func (s *Service) Restart(ctx context.Context, l Link) error {
	switch {
	case l.Paused:
		return fault.Errorf(fault.PreconditionFailed, "link '%s' in vhost '%s' is paused: start it instead", l.Name, l.Vhost)
	case l.Node == 0:
		return nil // it is about to start
	}
	return s.commit(ctx, []placement.Change{{Link: l.ID, Replaces: l.assignment.Index, To: l.assignment.Process}})
}
