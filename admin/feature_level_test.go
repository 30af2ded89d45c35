package admin_test

import (
	"fmt"
	"testing"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/cluster"
)

func TestFeatureLevelIsShown(t *testing.T) {
	n, level := start(t, broker.Config{}), fmt.Sprint(cluster.HighestFeatureLevel)
	n.guest.do("GET /api/overview", "").is(200).has("feature_level", level)
	n.guest.do("GET /api/nodes", "").is(200).has("0.highest_feature_level", level)
	n.guest.do("GET /metrics", "").is(200).
		mentions("\nwarren_cluster_feature_level " + level + "\n").mentions("\nwarren_node_feature_level " + level + "\n")
}
