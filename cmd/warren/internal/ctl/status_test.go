package ctl

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/cluster"
)

func TestStatusShowsTheFeatureLevel(t *testing.T) {
	startNode(t)
	level := cluster.HighestFeatureLevel
	for line, want := range map[string]string{
		"ctl status":         fmt.Sprintf("%d in the cluster; this node knows up to %[1]d\n", level),
		"ctl cluster_status": fmt.Sprintf("Feature level: %d\n", level),
	} {
		if got := run(t, line); !strings.Contains(got, want) || strings.Contains(got, "upgrade") {
			t.Errorf("%s: want %q and no word of an upgrade in\n%s", line, want, got)
		}
	}
}

// One binary knows one level, so the answers of a cluster in mid-upgrade come from a stand-in.
func TestClusterStatusNamesTheNodesThatAreBehind(t *testing.T) {
	answers := map[string]string{
		"/api/overview": `{"node":"mq1","product_name":"Warren","feature_level":1}`,
		"/api/nodes": `[{"name":"mq1","running":true,"highest_feature_level":2},
{"name":"mq2","running":true,"highest_feature_level":1},{"name":"mq3","highest_feature_level":1}]`,
	}
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, answers[r.URL.Path])
	}))
	defer api.Close()

	line := "ctl --url " + api.URL + " cluster_status"
	if got := run(t, line); !strings.Contains(got, "Feature level: 1\n") || !strings.HasSuffix(got, "level 2 once you upgrade mq2 and mq3.\n") {
		t.Errorf("%s:\n%s", line, got)
	}
	got := run(t, line+" --formatter json")
	if levels := gjson.Get(got, "[feature_level,highest_feature_levels.mq1,highest_feature_levels.mq3]").Raw; levels != "[1,2,1]" {
		t.Errorf("the levels are %s in %s", levels, got)
	}
}

func TestClusterStatusShowsZones(t *testing.T) {
	answers := map[string]string{
		"/api/overview":          `{"node":"mq1","product_name":"Warren"}`,
		"/api/nodes":             `[{"name":"mq1","zone":"east"},{"name":"mq2","zone":"east"},{"name":"mq3","zone":"west"}]`,
		"/api/replication/nodes": `[{"zone":"east","zone_critical_count":2},{"zone":"east","zone_critical_count":2},{"zone":"west"}]`,
	}
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, answers[r.URL.Path])
	}))
	defer api.Close()

	line := "ctl --url " + api.URL + " cluster_status"
	if got := run(t, line); !strings.HasSuffix(got, "west\nWithout zone east, 2 queues would have no majority.\n") {
		t.Errorf("%s:\n%s", line, got)
	}
	if got := run(t, line+" --formatter json"); gjson.Get(got, "zones.mq3").Str != "west" {
		t.Errorf("in JSON: %s", got)
	}
}
