package cluster

import (
	"fmt"
	"strings"

	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/cluster/internal/metadata"
	"github.com/warrenmq/warren/internal/fault"
)

// A FeatureLevel numbers what a release can store and send. A release knows all levels up to its own.
type FeatureLevel = mesh.FeatureLevel

// HighestFeatureLevel is the highest level that this binary knows. A release raises it by one if it
// stores or sends anything that the release before would not understand.
const HighestFeatureLevel FeatureLevel = 1

// A Feature is something that may be used only once the cluster has a level.
type Feature struct {
	// Name is for the client that is refused, and is the subject of a sentence.
	Name  string
	Level FeatureLevel
}

// Features tells what every member of the cluster understands.
//
// Each member reports the highest level that it knows, and the metadata leader commits the cluster's
// level when all of them, up or down, have it. The level never falls, so a check that has passed
// stays true. Before this node's first lease, the answers may be out of date.
type Features struct {
	group   *metadata.Group
	members *Members
}

// Level returns the cluster's level. It takes no lock.
func (f *Features) Level() FeatureLevel { return f.group.Level() }

// Reported returns the level that each member has last reported, which is also its Member.Level.
func (f *Features) Reported() map[NodeID]FeatureLevel {
	levels := make(map[NodeID]FeatureLevel)
	for _, m := range f.group.Members() {
		levels[m.ID] = m.Level
	}
	return levels
}

// Require returns a fault.PreconditionFailed unless the cluster has a feature's level. Call it before
// proposing or sending anything that uses the feature, and never while applying.
func (f *Features) Require(feature Feature) error {
	level := f.Level()
	if feature.Level <= level {
		return nil
	}
	var behind []string
	for _, m := range f.members.List() {
		if m.Level < feature.Level {
			behind = append(behind, fmt.Sprintf("%s (level %d)", m.Name, m.Level))
		}
	}
	advice := "try again shortly"
	if len(behind) > 0 {
		advice = "upgrade " + strings.Join(behind, ", ")
	}
	return fault.Errorf(fault.PreconditionFailed, "%s needs feature level %d, and the cluster is at level %d: %s",
		feature.Name, feature.Level, level, advice)
}
