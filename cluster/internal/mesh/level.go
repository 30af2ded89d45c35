package mesh

import "fmt"

// A FeatureLevel numbers what a release can store and send. A release knows all levels up to its own.
type FeatureLevel uint32

// FirstLevel is the level of whatever names none.
const FirstLevel FeatureLevel = 1

// LevelOf reads a level from a message, in which it may be unset.
func LevelOf(field uint32) FeatureLevel { return max(FeatureLevel(field), FirstLevel) }

// A LevelError says that a node's release is too old for its cluster.
type LevelError struct{ Node, Cluster FeatureLevel }

func (e *LevelError) Error() string {
	return fmt.Sprintf("the cluster is at feature level %d, and this node's release knows only level %d: start it on a newer release", e.Cluster, e.Node)
}

// Level returns the highest feature level that this node knows.
func (m *Mesh) Level() FeatureLevel { return max(m.config.Level, FirstLevel) }

// ClusterLevel returns the level below which peers are refused.
func (m *Mesh) ClusterLevel() FeatureLevel { return LevelOf(m.clusterLevel.Load()) }

// RaiseClusterLevel refuses peers below a level from now on. It does not block.
func (m *Mesh) RaiseClusterLevel(level FeatureLevel) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.clusterLevel.Store(uint32(max(level, m.ClusterLevel())))
}

// cutIfTooOld ends the links to a peer that was accepted before the level rose. It learns the reason
// when it dials again.
func (m *Mesh) cutIfTooOld(p *peer) {
	if level := FeatureLevel(p.level.Load()); level == 0 || level >= m.ClusterLevel() {
		return
	}
	for c := range classCount {
		if in := p.in[c].current.Load(); in != nil {
			in.close()
		}
		if box := p.out[c].box.Load(); box != nil {
			box.reset(errPeerTooOld)
		}
	}
}

// CheckLevel returns a *LevelError if this node is too old for a cluster at the given level.
func (m *Mesh) CheckLevel(cluster FeatureLevel) error {
	if cluster > m.Level() {
		return &LevelError{Node: m.Level(), Cluster: cluster}
	}
	return nil
}
