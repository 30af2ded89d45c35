package cluster

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/warrenmq/warren/cluster/internal/folder"
)

// Replay fills the mounted sections with all that the data folder holds of the metadata, committed or
// not, and returns the member that the folder belongs to. It takes the place of Start.
func (n *Node) Replay() (Member, error) {
	if err := n.metadata.Replay(); err != nil {
		return Member{}, fmt.Errorf("read the metadata: %w", err)
	}
	for _, m := range n.Members.List() {
		if m.ID == n.ID() {
			return m, nil
		}
	}
	return Member{}, fmt.Errorf("data folder %s does not belong to a member of a cluster", n.config.DataDir)
}

// ForceNewCluster follows Replay, and makes the data folder that of a new cluster with the same metadata and
// this one member. The old members are told that they are replaced if they ever call.
func (n *Node) ForceNewCluster(self Member) error {
	// The new cluster's ID comes first: from then on no old member is linked to, whatever else is done.
	if err := n.folder.SetCluster(1+rand.Uint64N(math.MaxUint64), []folder.Founder{{Node: self.ID, Name: self.Name}}); err != nil {
		return err
	}
	return n.metadata.ForceNewCluster()
}
