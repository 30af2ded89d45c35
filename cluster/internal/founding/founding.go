// Package founding gives an empty node its cluster: the one that exists, or else
// a new one.
//
// Founding has two steps. A node pledges, by syncing a list of founders, when
// exactly the expected number of names is known and every seed has just answered
// that it has no cluster. It founds when all on the list have made the same pledge.
//
// Invariant: whatever the order of starts, crashes and wipes, the nodes that
// name each other as seeds get at most one working cluster.
package founding

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/warrenmq/warren/cluster/internal/folder"
	"github.com/warrenmq/warren/cluster/internal/gossip"
	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/cluster/internal/meshpb"
)

const (
	minRetryDelay = 10 * time.Millisecond
	maxRetryDelay = 500 * time.Millisecond
	// patience is how long a reason to wait must last to be worth a log line.
	patience = 2 * time.Second
)

// A Candidate is a node as founding sees it.
type Candidate struct {
	Name string
	// Expect is the number of founders. With 0 the node only ever joins.
	Expect int
	Folder *folder.Folder
	Mesh   *mesh.Mesh
	Gossip *gossip.Gossip
	Logger *slog.Logger
}

// Standing is the node's answer to another's question. It tells only what is synced.
func (c *Candidate) Standing() *meshpb.Standing {
	identity := c.Folder.Identity()
	s := &meshpb.Standing{
		Node:            uint64(identity.Node),
		Run:             identity.Incarnation,
		Name:            c.Name,
		Cluster:         identity.Cluster,
		BootstrapExpect: uint32(c.Expect),
	}
	for _, f := range identity.Founders {
		s.Founders = append(s.Founders, &meshpb.Founder{Node: uint64(f.Node), Name: f.Name})
	}
	return s
}

func standingOf(s *meshpb.Standing) standing {
	result := standing{node: mesh.NodeID(s.Node), name: s.Name, expect: int(s.BootstrapExpect), cluster: s.Cluster}
	for _, f := range s.Founders {
		result.founders = append(result.founders, folder.Founder{Node: mesh.NodeID(f.Node), Name: f.Name})
	}
	return result
}

// FoundAlone founds a cluster of this one node.
func (c *Candidate) FoundAlone() error {
	founders := []folder.Founder{{Node: c.Mesh.Self(), Name: c.Name}}
	return c.Folder.SetCluster(clusterID(founders), founders)
}

// Run returns when the folder names a cluster.
func (c *Candidate) Run(ctx context.Context) error {
	asker := c.Mesh.NewAsker()
	defer asker.Close()
	var logged string
	quietUntil := time.Now().Add(patience)
	for delay := minRetryDelay; ; delay = min(2*delay, maxRetryDelay) {
		d := c.deliberate(ctx, asker)
		if d.wait == "" {
			if err := c.Folder.SetCluster(d.cluster, d.founders); err != nil || d.cluster != 0 {
				return err
			}
			delay = minRetryDelay / 2
			continue
		}
		if d.wait != logged && time.Now().After(quietUntil) && ctx.Err() == nil {
			c.Logger.Info("waiting to found or join a cluster", "reason", d.wait)
			logged, quietUntil = d.wait, time.Now().Add(patience)
		}
		select {
		case <-time.After(delay):
		case <-c.Gossip.Changed():
			delay = minRetryDelay / 2
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *Candidate) deliberate(ctx context.Context, asker *mesh.Asker) decision {
	d := c.survey(ctx, asker)
	if d.wait != "" || d.cluster != 0 {
		return d
	}
	// Only a pledge needs every seed. Joining must work while one is down.
	if err := c.Gossip.JoinSeeds(ctx); err != nil {
		return decision{wait: strings.ReplaceAll(err.Error(), "\n", "; ")}
	}
	return c.survey(ctx, asker)
}

// survey asks every node that gossip knows.
func (c *Candidate) survey(ctx context.Context, asker *mesh.Asker) decision {
	self := standingOf(c.Standing())
	contacts := slices.DeleteFunc(c.Gossip.Present(), func(contact gossip.Contact) bool { return contact.Node == self.node })
	answers := make([]*meshpb.Standing, len(contacts))
	var questions sync.WaitGroup
	for i, contact := range contacts {
		questions.Go(func() {
			var err error
			if answers[i], err = asker.Ask(ctx, contact.RPC); err != nil {
				c.Logger.Debug("a node does not say where it stands", "address", contact.RPC, "error", err)
			}
		})
	}
	questions.Wait()

	var others []standing
	unanswered := 0
	for _, answer := range answers {
		if answer == nil {
			unanswered++
			continue
		}
		// A stale contact leads to whichever node has its address now, which may be known already.
		s := standingOf(answer)
		if s.node != self.node && !slices.ContainsFunc(others, func(other standing) bool { return other.node == s.node }) {
			others = append(others, s)
		}
	}
	return decide(self, others, unanswered)
}
