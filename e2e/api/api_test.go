//go:build unix

// Package api tests the management API on clusters that lose nodes, and measures it on a large one.
package api

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func TestMain(m *testing.M) { os.Exit(testcluster.Main(m.Run)) }

type answer struct {
	status int
	header http.Header
	body   string
}

// request sends a request such as "GET /api/queues", and fails the test if no answer comes.
func request(t testing.TB, n *testcluster.Node, line, body string) answer {
	t.Helper()
	method, path, _ := strings.Cut(line, " ")
	r, err := http.NewRequest(method, n.APIURL()+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	response, err := (&http.Client{Timeout: 5 * time.Minute}).Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return answer{response.StatusCode, response.Header, string(text)}
}

func expect(t testing.TB, n *testcluster.Node, line, body string, status int) answer {
	t.Helper()
	a := request(t, n, line, body)
	if a.status != status {
		t.Fatalf("%s: status %d, want %d: %.500s", line, a.status, status, a.body)
	}
	return a
}

// await repeats a GET until a gjson path finds the given JSON in its answer.
func await(t testing.TB, n *testcluster.Node, path, query, want string) (a answer) {
	t.Helper()
	n.Await(path+" has "+want, func() error {
		a = request(t, n, "GET "+path, "")
		if got := gjson.Get(a.body, query).Raw; got != want {
			return fmt.Errorf("it has %.300s: %d %.500s", got, a.status, a.body)
		}
		return nil
	})
	return a
}

func TestAnswersWhileNodesFail(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	asked, killed, frozen := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	expect(t, asked, "PUT /api/queues/%2F/here", `{"durable":true}`, 201)
	expect(t, frozen, "PUT /api/queues/%2F/there", `{"durable":true}`, 201)
	expect(t, frozen, "PUT /api/queues/%2F/unreplicated", `{"durable":true,"arguments":{"x-quorum-initial-group-size":1}}`, 201)
	for _, q := range []string{"here", "there", "unreplicated"} {
		expect(t, killed, "POST /api/exchanges/%2F/amq.default/publish", `{"routing_key":"`+q+`","payload":"m"}`, 200)
	}
	const queues, summary = "/api/queues", "#.[name,state,messages,online.#]"
	await(t, asked, queues, summary, `[["here","running",1,3],["there","running",1,3],["unreplicated","running",1,1]]`)
	await(t, asked, "/api/queues/%2F/there/replicas", "#.[node,leader,lag]", `[["node0",false,0],["node1",false,0],["node2",true,0]]`)
	await(t, asked, "/api/exchanges/%2F/amq.default", "message_stats.publish_in", "3")

	frozen.Freeze()
	a := await(t, asked, queues, summary, `[["here","running",1,2],["there","running",1,2],["unreplicated","down",0]]`)
	if missing := a.header.Get("Warren-Missing-Nodes"); missing != frozen.Name {
		t.Errorf("the missing nodes are given as %q", missing)
	}
	await(t, asked, queues+"?disable_stats=true", "#.[state,online.#]", `[["running",2],["running",2],["down",0]]`)
	expect(t, asked, "GET /api/nodes/"+frozen.Name+"/memory", "", 503)
	await(t, asked, "/api/nodes", "#.running", "[true,true,false]")
	// The frozen node may or may not have told its peers of the message in "unreplicated".
	await(t, asked, "/api/overview", "queue_totals.[queues_unknown,queues_stopped]", "[1,1]")
	total := 2 + gjson.Get(await(t, asked, queues, "#.stopped", "[true]").body, "2.last_known.messages").Int()
	await(t, asked, "/api/overview", "queue_totals.messages", fmt.Sprint(total))
	if stopped := asked.Metric("warren_queues_unavailable"); stopped != 1 {
		t.Errorf("%v queues are unavailable, and one has all its replicas down", stopped)
	}
	asked.AwaitOutput("a queue has lost its majority")
	await(t, asked, "/api/health/checks/quorum-queues-without-elected-leaders/all-vhosts", "queues.#.name", `["unreplicated"]`)
	// KEDA's two requests fail rather than read as 0.
	expect(t, asked, "GET /api/queues/%2F/unreplicated", "", 503)
	expect(t, asked, "GET /api/queues/%2F?page=1&use_regex=true&pagination=false&name=re&page_size=100", "", 503)
	await(t, asked, "/api/queues/%2F?page=1&use_regex=true&pagination=false&name=here&page_size=100", "items.#.messages", "[1,1]")
	await(t, asked, "/api/queues/%2F/unreplicated?allow_unknown=true", "[state,messages]", `["down"]`)

	// The last node still believes that it leads "here", but cannot know its depth.
	killed.Kill()
	await(t, asked, queues, summary, `[["here","minority",1],["there","minority",1],["unreplicated","down",0]]`)
	await(t, asked, queues+"?disable_stats=true", "#.[state,leader]", `[["minority"],["minority"],["down"]]`)
	await(t, asked, queues, "0.[message_bytes,messages_parked,consumer_capacity]", "[]")
	await(t, asked, "/api/queues/quorum/%2F/here/status", "#.Raft State", `["unknown","noproc","noproc"]`)
	await(t, asked, "/api/vhosts/%2F", "{messages,queues_unknown}", fmt.Sprintf(`{"messages":%d,"queues_unknown":3}`, total))
	await(t, asked, "/api/queues/%2F/here/diagnosis", "summary", `"The queue has no majority: it needs 2 of its 3 nodes, and node1 and node2 are down. Start them: that loses nothing."`)
	await(t, asked, "/api/health/checks/virtual-hosts", "status", `"failed"`)
	if a := expect(t, asked, "GET /api/queues/%2F/perhaps-new", "", 503); a.header.Get("Warren-Stale") != "true" {
		t.Errorf("a stale answer is not marked: %v", a.header)
	}
	expect(t, asked, "POST /api/login", `{"username":"guest","password":"guest"}`, 200)
	if metrics := expect(t, asked, "GET /metrics", "", 200).body; !strings.Contains(metrics, "rabbitmq_unreachable_cluster_peers_count 2") {
		t.Errorf("the metrics do not show two peers out of reach:\n%s", metrics)
	}

	frozen.Thaw()
	await(t, asked, queues, summary, `[["here","running",1,2],["there","running",1,2],["unreplicated","running",1,1]]`)
	asked.AwaitOutput("a queue has a majority again")
	if stopped := asked.Metric("warren_queues_unavailable"); stopped != 0 {
		t.Errorf("%v queues are unavailable, and all run", stopped)
	}
}
