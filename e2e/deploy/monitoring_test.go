//go:build deploy

package deploy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// testMonitoring has a Prometheus scrape the Compose cluster. No image can be pulled, so it runs beside the
// containers, and reaches them at their addresses on the bridge.
func testMonitoring(t *testing.T, amqpURL, api string) {
	parkAndPrepare(t, amqpURL)
	addShovel(t, api)
	run(t, "docker compose --profile monitoring config --quiet")
	run(t, `sed 's/15s/2s/' prometheus.yml >../monitoring/prometheus.yml
		for node in warren-0 warren-1 warren-2; do
			address=$(docker inspect --format '{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}' $node)
			sed -i "s/$node:/$address:/" ../monitoring/prometheus.yml
		done`)
	run(t, "cd ../monitoring; promtool check config prometheus.yml; promtool test rules alerts_test.yml")
	prometheus := exec.CommandContext(t.Context(), "prometheus", "--config.file=../monitoring/prometheus.yml", "--storage.tsdb.path="+t.TempDir())
	must(t, prometheus.Start())
	t.Cleanup(func() { _ = prometheus.Wait() }) // it has been killed

	rules, err := os.ReadFile("../monitoring/alerts.yml")
	must(t, err)
	for _, name := range regexp.MustCompile(`\b(warren|rabbitmq)_\w+`).FindAllString(string(rules), -1) {
		awaitSeries(t, name)
	}

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	text, err := os.ReadFile("../monitoring/dashboard.json")
	must(t, err)
	must(t, json.Unmarshal(text, &dashboard))
	variables := strings.NewReplacer("$job", "warren", "$instance", ".*", "$__rate_interval", "1m")
	queries := 0
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			awaitSeries(t, variables.Replace(target.Expr))
			queries++
		}
	}
	if queries == 0 {
		t.Fatal("the dashboard has no query")
	}

	run(t, "docker compose stop warren-2")
	awaitSeries(t, `ALERTS{alertname="WarrenNodeDown"}`)
	awaitSeries(t, `ALERTS{alertname="WarrenPeerUnreachable"}`)
	up(t)
}

// parkAndPrepare leaves messages behind for the series that exist only while there are such.
func parkAndPrepare(t *testing.T, amqpURL string) {
	conn, err := amqp.Dial(amqpURL)
	must(t, err)
	defer conn.Close()
	ch, err := conn.Channel()
	must(t, err)
	_, err = ch.QueueDeclare("aside", true, false, false, false, amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "missing"})
	must(t, err)
	must(t, ch.Publish("", "aside", false, false, amqp.Publishing{}))
	must(t, ch.Publish("", "aside", false, false, amqp.Publishing{Headers: amqp.Table{"x-prepare": "undecided", "x-check-after": 1}}))
	must(t, ch.Close())
}

// addShovel is for the series of links.
func addShovel(t *testing.T, api string) {
	const shovel = `{"value": {"src-uri": "amqp://", "src-queue": "outbound", "dest-uri": "amqp://", "dest-queue": "inbound"}}`
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, api+"/api/parameters/shovel/%2F/watched", strings.NewReader(shovel))
	must(t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	must(t, response.Body.Close())
	if response.StatusCode != http.StatusCreated {
		t.Fatalf("the shovel is refused: %s", response.Status)
	}
}

func awaitSeries(t *testing.T, query string) {
	t.Helper()
	if strings.Contains(query, "warren_certificate_") { // these nodes have no TLS. Package broker tests those series
		query = "absent(" + query + ")"
	}
	type answer struct{ Data struct{ Result []struct{} } }
	eventually(t, func() error {
		a, err := getJSON[answer]("http://127.0.0.1:9090/api/v1/query?query=" + url.QueryEscape(query))
		if err == nil && len(a.Data.Result) == 0 {
			err = fmt.Errorf("no series answers %s", query)
		}
		return err
	})
}
