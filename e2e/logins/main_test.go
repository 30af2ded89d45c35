//go:build unix && logins

package logins

import (
	"os"
	"testing"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func TestMain(m *testing.M) { os.Exit(testcluster.Main(m.Run)) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
