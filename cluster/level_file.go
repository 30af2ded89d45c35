package cluster

import (
	"fmt"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

// levelFile repeats the cluster's feature level, once that is above the first. The metadata has it too,
// but a node applies its log only when it has found a leader. With the file, an older release is refused
// before it opens anything else in the folder.
const levelFile = "level.json"

type storedLevel struct {
	Level uint32 `json:"level"`
}

// checkFolderLevel refuses a data folder that has been used at a level that this node does not know.
func (n *Node) checkFolderLevel() error {
	var stored storedLevel
	// Without a readable file the metadata or a peer refuses the node later, or the file is written again.
	_ = n.folder.Read(levelFile, &stored)
	n.recordedLevel = mesh.LevelOf(stored.Level)
	if n.recordedLevel > n.config.level {
		return fmt.Errorf("data folder %s: %w", n.config.DataDir, &mesh.LevelError{Node: n.config.level, Cluster: n.recordedLevel})
	}
	return nil
}

// recordLevel takes a level that the metadata has reached.
func (n *Node) recordLevel(level FeatureLevel) error {
	if level <= n.recordedLevel {
		return nil
	}
	if err := n.folder.Write(levelFile, storedLevel{uint32(level)}); err != nil {
		return fmt.Errorf("record feature level %d: %w", level, err)
	}
	n.config.Logger.Info("the cluster's feature level is raised: older releases are refused from now on", "from", n.recordedLevel, "to", level)
	n.recordedLevel = level
	n.mesh.RaiseClusterLevel(level)
	return nil
}
