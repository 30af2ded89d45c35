//go:build links && unix

package links

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

// linkValues returns the value of each parameter in a vhost's export, by component and name.
func (s *site) linkValues() map[string]any {
	s.Helper()
	var file struct {
		Parameters []struct {
			Component, Name string
			Value           any
		}
	}
	s.get(s.path("definitions"), &file)
	values := map[string]any{}
	for _, p := range file.Parameters {
		values[p.Component+" "+p.Name] = p.Value
	}
	return values
}

func (s *site) importFrom(other *site) {
	s.Helper()
	var file json.RawMessage
	other.get(other.path("definitions"), &file)
	s.call(http.MethodPost, s.path("definitions"), file, nil)
}

// This test runs alone. When a set changes, RabbitMQ visits the links of every vhost, and answers 500 if one of them is just ending.
func TestLinksGoFromRabbitMQToWarrenAndBackInDefinitions(t *testing.T) {
	rabbit := rabbitSite(t)
	here := "amqp:///" + rabbit.Vhost
	for _, q := range []string{"from", "to"} {
		rabbit.Chan(0).NamedQueue(q, nil)
	}
	rabbit.putParameter("shovel", "inside", Table{
		"src-uri": here, "src-queue": "from", "src-predeclared": true, "src-consumer-args": Table{"x-priority": 1}, "prefetch-count": 10, "delete-after": "never",
		"dest-uri": []string{here}, "dest-queue": "to", "add-forward-headers": true, "publish-properties": Table{"app_id": "shovel"}, "reconnect-delay": 1,
	})
	rabbit.putParameter("federation-upstream", "old", Table{
		"uri": rabbit.uris()[0] + "?heartbeat=5&connection_timeout=9000", "expires": 60000, "max-hops": 2, "queue-type": "quorum", "bind-nowait": false,
	})
	rabbit.putParameter("federation-upstream-set", "some", []Table{{"upstream": "old", "exchange": "other"}})
	rabbit.putPolicy("federate", "exchanges", "^nothing$", Table{"federation-upstream-set": "some"})
	want := rabbit.linkValues()
	rabbit.Equal("parameters", len(want), 3)

	warren := warrenSite(t, 1).inVhost(t, rabbit.Vhost)
	warren.importFrom(rabbit)
	warren.Equal("Warren's export", warren.linkValues(), want)
	ch := warren.Chan(0)
	ch.Pub("", "from", "waits")
	ch.StaysEmpty("to")
	ch.WaitCounts("from", 1, 0)

	// Whoever starts the shovel lends it their rights, and no more.
	const user = "cannot-read"
	warren.put("users/"+user, Table{"password": user, "tags": "policymaker"})
	warren.put(warren.path("permissions", user), Table{"configure": ".*", "write": ".*", "read": "^$"})
	status, text := warren.request("http://"+user+":"+user+"@"+warren.httpAddresses[0], http.MethodDelete, warren.path("parameters/shovel", "inside", "paused"), nil)
	warren.True(status == http.StatusNoContent, "starting as a policymaker: %d %s", status, text)
	warren.await("the shovel is refused", func() bool {
		var shovels []struct{ State, Reason string }
		warren.get(warren.path("shovels"), &shovels)
		return len(shovels) == 1 && shovels[0].State == "terminated" && strings.Contains(shovels[0].Reason, user)
	})
	ch.WaitCounts("from", 1, 0)
	warren.ctl("start_link", "-p", warren.Vhost, "inside")
	warren.Equal("app_id", ch.Holds("to", "waits")[0].AppId, "shovel")

	rabbit.delete(rabbit.path("parameters/shovel", "inside"))
	rabbit.delete(rabbit.path("parameters/federation-upstream-set", "some"))
	rabbit.delete(rabbit.path("parameters/federation-upstream", "old"))
	rabbit.importFrom(warren)
	rabbit.Equal("RabbitMQ's export", rabbit.linkValues(), want)
}
