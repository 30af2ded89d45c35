//go:build unix && browser

package browser

import (
	"testing"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func TestConsoleWarnsBeforeItDestroys(t *testing.T) {
	t.Parallel()
	runScenarios(t, testcluster.Start(t, 1), "losses.test.js")
}
