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
	"errors"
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
	// logWaitAfter is how long a reason to wait must last to be worth a log line.
	logWaitAfter = 2 * time.Second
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

// Status is the node's answer to Ask. It tells only what is synced.
func (c *Candidate) Status() *meshpb.NodeStatus {
	identity := c.Folder.Identity()
	s := &meshpb.NodeStatus{
		Node:            uint64(identity.Node),
		Incarnation:     identity.Incarnation,
		Name:            c.Name,
		Cluster:         identity.Cluster,
		BootstrapExpect: uint32(c.Expect),
		ClusterLevel:    uint32(c.Mesh.ClusterLevel()),
	}
	for _, f := range identity.Founders {
		s.Founders = append(s.Founders, &meshpb.Founder{Node: uint64(f.Node), Name: f.Name})
	}
	return s
}

func statusOf(s *meshpb.NodeStatus) nodeStatus {
	result := nodeStatus{node: mesh.NodeID(s.Node), name: s.Name, expect: int(s.BootstrapExpect), cluster: s.Cluster}
	result.clusterLevel = mesh.LevelOf(s.ClusterLevel)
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

// Run returns when the folder names a cluster. If this node is too old for the cluster that it finds,
// the error is a *mesh.LevelError, and the folder stays as it was.
func (c *Candidate) Run(ctx context.Context) error {
	asker := c.Mesh.NewAsker()
	defer asker.Close()
	var logged string
	quietUntil := time.Now().Add(logWaitAfter)
	for delay := minRetryDelay; ; delay = min(2*delay, maxRetryDelay) {
		d := c.nextStep(ctx, asker)
		if err := c.Mesh.CheckLevel(d.clusterLevel); err != nil {
			return err
		}
		if d.wait == "" {
			if err := c.Folder.SetCluster(d.cluster, d.founders); err != nil || d.cluster != 0 {
				return err
			}
			delay = minRetryDelay / 2
			continue
		}
		if d.wait != logged && time.Now().After(quietUntil) && ctx.Err() == nil {
			c.Logger.Info("waiting to found or join a cluster", "reason", d.wait)
			logged, quietUntil = d.wait, time.Now().Add(logWaitAfter)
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

func (c *Candidate) nextStep(ctx context.Context, asker *mesh.Asker) decision {
	d := c.askAndDecide(ctx, asker)
	if d.wait != "" || d.cluster != 0 {
		return d
	}
	// Only a pledge needs every seed. Joining must work while one is down.
	if err := c.Gossip.JoinSeeds(ctx); err != nil {
		return decision{wait: strings.ReplaceAll(err.Error(), "\n", "; ")}
	}
	return c.askAndDecide(ctx, asker)
}

// askAndDecide asks every node that gossip knows.
func (c *Candidate) askAndDecide(ctx context.Context, asker *mesh.Asker) decision {
	self := statusOf(c.Status())
	contacts := slices.DeleteFunc(c.Gossip.Present(), func(contact gossip.Contact) bool { return contact.Node == self.node })
	answers := make([]*meshpb.NodeStatus, len(contacts))
	failures := make([]error, len(contacts))
	var questions sync.WaitGroup
	for i, contact := range contacts {
		questions.Go(func() {
			answers[i], failures[i] = asker.Ask(ctx, contact.RPC)
			if failures[i] != nil {
				c.Logger.Debug("a node does not tell its status", "address", contact.RPC, "error", failures[i])
			}
		})
	}
	questions.Wait()

	var others []nodeStatus
	unanswered := 0
	for _, answer := range answers {
		if answer == nil {
			unanswered++
			continue
		}
		// A stale contact leads to whichever node has its address now, which may be known already.
		s := statusOf(answer)
		if s.node != self.node && !slices.ContainsFunc(others, func(other nodeStatus) bool { return other.node == s.node }) {
			others = append(others, s)
		}
	}
	d := decide(self, others, unanswered)
	if d.wait != "" && errors.Is(errors.Join(failures...), mesh.ErrOtherProtocol) {
		return waitFor("a known node runs a release with another peer protocol")
	}
	return d
}
