//go:build unix

package protocols

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// nodes are those of the cluster that all tests share.
var nodes []*testcluster.Node

func TestMain(m *testing.M) {
	os.Exit(testcluster.Main(func() int {
		return testcluster.Share(3, func(c *testcluster.Cluster) int {
			nodes = c.Nodes
			UseAPI(nodes[0].APIURL())
			return Run(m, c.URLs())
		}, testcluster.AllProtocols)
	}))
}

// ask calls the management API.
func ask[T any](e *Env, method, path, body string) (answer T) {
	e.Helper()
	request, err := http.NewRequestWithContext(e.Context(), method, nodes[0].APIURL()+"/api/"+path, strings.NewReader(body))
	e.Must(err)
	response, err := http.DefaultClient.Do(request)
	e.Must(err)
	defer response.Body.Close()
	e.True(response.StatusCode == http.StatusOK, "%s %s: %s", method, path, response.Status)
	e.Must(json.NewDecoder(response.Body).Decode(&answer))
	return answer
}

func get[T any](e *Env, path string) T {
	e.Helper()
	return ask[T](e, http.MethodGet, path, "")
}

// warren runs a command that must succeed, and returns its output.
func warren(e *Env, args ...string) string {
	e.Helper()
	p := testcluster.Command{Args: args}.Start(e.T)
	e.True(p.Wait() == 0, "warren %s: %s%s", args[0], p.Stdout(), p.Stderr())
	return p.Stdout()
}
