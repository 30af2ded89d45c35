package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session/mqttstate"
)

// A Survivor is what a stopped node's data folder holds of its cluster.
type Survivor struct {
	Name string
	// Others are the other members, as far as this node knew.
	Others []string
	// Copies counts the durable queues that it has a copy of. Missing describes the rest.
	Copies  int
	Missing []string
}

// Recover turns the data folder of a stopped node into a working cluster of one, for when a majority
// is lost for good. Whatever had not reached this node is lost, confirmed or not, and the other members
// can rejoin only with empty folders. Nothing of that happens unless approve returns nil.
//
// After a failure it may be run again.
func Recover(ctx context.Context, dataDir string, logger *slog.Logger, approve func(Survivor) error) error {
	if _, err := os.Stat(dataDir); err != nil {
		return err
	}
	var self cluster.Member
	err := openApart(dataDir, "survivor", logger, func(node *cluster.Node, topology *router.Router, queues *quorum.Service) (err error) {
		if self, err = node.Replay(); err != nil {
			return err
		}
		if err := approve(describeSurvivor(self, node.Members.List(), topology.View(), queues)); err != nil {
			return err
		}
		return node.ForceNewCluster(self)
	})
	if err != nil {
		return err
	}
	return openApart(dataDir, self.Name, logger, func(node *cluster.Node, _ *router.Router, queues *quorum.Service) error {
		if err := node.Start(); err != nil {
			return err
		}
		if err := node.Members.Change(ctx, cluster.Revive, self.ID); err != nil {
			return err
		}
		return queues.Recover(ctx)
	})
}

func describeSurvivor(self cluster.Member, members []cluster.Member, view *router.View, queues *quorum.Service) Survivor {
	s := Survivor{Name: self.Name}
	for _, m := range members {
		if m.ID != self.ID {
			s.Others = append(s.Others, m.Name)
		}
	}
	for q := range view.Queues() {
		if queues.Holds(q) {
			s.Copies++
		} else if len(q.Replicas) > 0 {
			s.Missing = append(s.Missing, q.String())
		}
	}
	return s
}

// openApart opens a data folder with a secret that no other node has.
func openApart(dataDir, name string, logger *slog.Logger, use func(*cluster.Node, *router.Router, *quorum.Service) error) (err error) {
	const anyPort = "127.0.0.1:0"
	node, err := cluster.Open(cluster.Config{Name: name, DataDir: dataDir, RPCAddr: anyPort, GossipAddr: anyPort, Secret: rand.Text(), Logger: logger})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	topology := router.Mount(node.Metadata, node.Features)
	mqttstate.New(mqttstate.Config{Node: node, Router: topology}) // so that its section of the metadata is kept
	queues, err := quorum.Open(quorum.Config{Node: node, Router: topology, DataDir: dataDir, Logger: logger})
	if err != nil {
		return err
	}
	return errors.Join(use(node, topology, queues), queues.Close())
}
