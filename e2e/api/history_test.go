//go:build unix

package api

import (
	"testing"

	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func TestTheHistoryThatARestartLosesIsNotZero(t *testing.T) {
	t.Parallel()
	n := testcluster.Start(t, 1).Nodes[0]
	histories := map[string]string{
		"/api/overview?lengths_age=600":                  "queue_totals.messages_details.samples.#",
		"/api/vhosts/%2F?msg_rates_age=600":              "message_stats.publish_details.samples.#",
		"/api/exchanges/%2F/amq.topic?msg_rates_age=600": "message_stats.publish_in_details.samples.#",
	}
	const whole = 121
	for path, samples := range histories {
		if got := gjson.Get(expect(t, n, "GET "+path, "", 200).body, samples).Int(); got != whole {
			t.Errorf("%s has %d samples on a new node, want %d", path, got, whole)
		}
	}
	n.Kill()
	n.Start()
	for path, samples := range histories {
		if got := gjson.Get(expect(t, n, "GET "+path, "", 200).body, samples).Int(); got > whole/2 {
			t.Errorf("%s has %d samples, most of them from before the restart", path, got)
		}
	}
}
