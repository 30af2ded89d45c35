//go:build unix && clients

package clients

import (
	"os/exec"
	"testing"
)

func TestAlertRulesPassTheirCases(t *testing.T) {
	for _, args := range [][]string{{"check", "rules", "alerts.yml"}, {"test", "rules", "alerts_test.yml"}} {
		promtool := exec.CommandContext(t.Context(), "promtool", args...)
		promtool.Dir = "../../deploy/monitoring"
		if output, err := promtool.CombinedOutput(); err != nil {
			t.Errorf("%v: %v\n%s", promtool, err, output)
		}
	}
}
