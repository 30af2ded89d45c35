//go:build unix

package e2e

import (
	"os"
	"testing"
	"time"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

func TestMain(m *testing.M) {
	os.Exit(testcluster.Main(func() int {
		return testcluster.Share(3, func(c *testcluster.Cluster) int { return Run(m, c.URLs()) })
	}))
}

// own starts three nodes for a test that hurts or measures them. Its queues are
// quorum queues, each led by the node through which it is declared.
func own(t *testing.T) (*Env, *testcluster.Cluster) {
	c := testcluster.Start(t, 3)
	e := On(t, c.URLs())
	e.QueueType = "quorum"
	return e, c
}

// clockError is how early a timer may seem. The nodes share the test's clock,
// but estimate each other's from pings, and headers carry whole milliseconds.
const clockError = 10 * time.Millisecond

// notBefore fails if it is not yet due.
func notBefore(e *Env, what string, due time.Time) {
	e.Helper()
	early := time.Until(due)
	e.True(early <= clockError, "%s came %v early", what, early)
}

// deliverAt is a message that is held until due.
func deliverAt(due time.Time) Msg { return Msg{Headers: Table{"x-deliver-at": due.UnixMilli()}} }
