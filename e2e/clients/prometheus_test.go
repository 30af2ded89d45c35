//go:build unix && clients

package clients

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// A prometheus is the real one, which scrapes a cluster every second and evaluates the shipped rules.
type prometheus struct {
	url  string
	node *testcluster.Node // one that stays up
}

func startPrometheus(e *Env, t *testing.T, c *testcluster.Cluster) prometheus {
	rules, err := filepath.Abs("../../deploy/monitoring/alerts.yml")
	e.Must(err)
	var targets []string
	for _, n := range c.Nodes {
		targets = append(targets, strconv.Quote(n.HTTPAddr))
	}
	dir := t.TempDir()
	config := filepath.Join(dir, "prometheus.yml")
	e.Must(os.WriteFile(config, fmt.Appendf(nil, `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
  - job_name: warren
    static_configs: [{targets: [%s]}]
`, rules, strings.Join(targets, ", ")), 0o600))

	free, err := net.Listen("tcp", "127.0.0.1:0")
	e.Must(err)
	e.Must(free.Close())
	start(t, "Prometheus", "prometheus", "--config.file", config, "--storage.tsdb.path", dir, "--web.listen-address", free.Addr().String())
	return prometheus{"http://" + free.Addr().String(), c.Nodes[0]}
}

// await waits until a query gives one value, or none if want is empty.
func (p prometheus) await(query, want string) {
	p.node.Await(fmt.Sprintf("Prometheus gives %q for %s", want, query), func() error {
		response, err := http.Get(p.url + "/api/v1/query?query=" + url.QueryEscape(query))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		result := gjson.GetBytes(answer, "data.result")
		if err == nil && (!result.Exists() || result.Get("#").Int() > 1 || result.Get("0.value.1").String() != want) {
			err = fmt.Errorf("it says %s", answer)
		}
		return err
	})
}

func TestPrometheusAlertsOnStoppedQueuesUntilTheyAreRevived(t *testing.T) {
	const (
		queues, each = 52, 10
		alert        = `ALERTS{alertname="WarrenQueuesUnavailable", severity="critical", alertstate="firing"}`
		depth, gauge = "sum(rabbitmq_queue_messages)", "min(warren_queues_unavailable)"
	)
	c := testcluster.Start(t, 5)
	e, lost := On(t, c.URLs()), c.Nodes[3:]
	p := startPrometheus(e, t, c)
	ctl := func(status int, args ...string) string {
		t.Helper()
		run := testcluster.Command{Args: append([]string{"ctl", "--data-dir", c.Nodes[0].DataDir}, args...)}.Start(t)
		got := run.Wait()
		e.True(got == status, "%v: exit status %d: %s%s", args, got, run.Stdout(), run.Stderr())
		return run.Stdout()
	}
	ch := e.Chan(0)
	var all []string
	for range queues {
		q := ch.Queue(Table{"x-queue-leader-locator": "balanced"})
		ch.Pub("", q, Numbers(1, each)...)
		all = append(all, q)
	}
	p.await(depth, strconv.Itoa(queues*each))
	p.await(gauge, "0")

	// The survivors must have all that was confirmed, which a confirm promises only of a majority.
	copies := map[string]int{}
	for _, n := range c.Nodes {
		var replicas []testcluster.Replica
		n.Await("its replicas have every message", func() (err error) {
			replicas, err = n.Replicas()
			if i := slices.IndexFunc(replicas, func(r testcluster.Replica) bool { return r.Ready != each }); i >= 0 {
				err = fmt.Errorf("%+v", replicas[i])
			}
			return err
		})
		for _, r := range replicas {
			if slices.Contains(lost, n) {
				copies[r.Queue]++
			}
		}
	}
	stopped := slices.DeleteFunc(slices.Clone(all), func(q string) bool { return copies[q] < 2 })
	e.True(len(stopped) > 0, "no queue has two copies on the nodes to kill")

	for _, n := range lost {
		n.Kill()
	}
	p.await(gauge, strconv.Itoa(len(stopped)))
	p.await(depth, strconv.Itoa(queues*each))
	e.True(strings.Contains(ctl(0, "diagnose_queue", stopped[0]), "node3 and node4 are down"), "the diagnosis does not name the nodes to start")

	for _, n := range lost {
		n.Wipe()
		n.Launch()
	}
	c.AwaitReady()
	p.await(alert, "1")
	p.await("count(warren_queues_unavailable == "+strconv.Itoa(len(stopped))+")", "5")
	p.await(depth, strconv.Itoa(queues*each))
	e.True(strings.Contains(ctl(0, "diagnose_queue", stopped[0]), "lost its majority for good"), "the diagnosis does not say that the majority is lost")

	forecast := ctl(64, "revive_stopped_queues")
	e.Equal("queues that can be revived", strings.Count(forecast, "which holds 10 messages"), len(stopped))
	e.Equal("queues that are revived", strings.Count(ctl(0, "revive_stopped_queues", "--confirm"), "is revived."), len(stopped))
	p.await(alert, "")
	ch = e.Chan(4)
	for _, q := range all {
		ch.Holds(q, Numbers(1, each)...)
	}
}
