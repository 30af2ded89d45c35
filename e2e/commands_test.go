//go:build unix

package e2e

import (
	"regexp"
	"strings"
	"syscall"
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func warren(t *testing.T, args ...string) *testcluster.Process {
	t.Helper()
	return testcluster.Command{Args: args}.Start(t)
}

// succeeds waits for exit status 0 and returns the standard output.
func succeeds(t *testing.T, p *testcluster.Process) string {
	t.Helper()
	if status := p.Wait(); status != 0 {
		t.Fatalf("exit status %d: %s", status, p.Stderr())
	}
	return p.Stdout()
}

func TestDevCarriesAMessageAcrossARestart(t *testing.T) {
	dev := testcluster.Command{Args: []string{"dev", "--port", "0"}, Dir: t.TempDir()}
	// tryNext runs the command that dev suggests.
	tryNext := func(p *testcluster.Process, verb string) string {
		p.AwaitOutput("Ctrl-C")
		line := regexp.MustCompile(verb + ` --url .*`).FindString(p.Stdout())
		return succeeds(t, warren(t, strings.Fields(strings.ReplaceAll(line, `"`, ""))...))
	}
	first := dev.Start(t)
	tryNext(first, "publish")
	list := testcluster.Command{Args: []string{"ctl", "list_queues", "-s"}, Dir: dev.Dir}
	if got := succeeds(t, list.Start(t)); got != "hello  1\n" {
		t.Errorf("ctl printed %q", got)
	}
	first.Stop(syscall.SIGINT)

	second := dev.Start(t)
	if got := tryNext(second, "consume"); got != "Hi\n" {
		t.Errorf("consume printed %q", got)
	}
	second.Stop(syscall.SIGINT)
	if said := first.Stderr() + second.Stderr(); said != "" {
		t.Errorf("dev complained: %s", said)
	}
}

func TestPublishAndConsume(t *testing.T) {
	e := New(t)
	e.Case("consume takes only its count", func(e *Env) {
		ch := e.Chan(0)
		q := ch.Queue(Table{"x-queue-type": "quorum", "x-max-length": 1000})
		ch.Pub("", q, Numbers(1, 153)...)
		e.Equal("output", strings.Fields(succeeds(e.T, warren(e.T, "consume", "--url", e.URL(1), "-q", q, "-n", "150"))), Numbers(1, 150))
		for _, d := range ch.Holds(q, "151", "152", "153") {
			e.True(!d.Redelivered, "message %s was taken and given back", d.Body)
		}
	})
	e.Case("bytes pass unchanged through pipes, until Ctrl-C", func(e *Env) {
		const body = "\x1b[2J\x00\xff\nline"
		q := e.Unique("q")
		consumer := warren(e.T, "consume", "--url", e.URL(2), "--queue", q)
		succeeds(e.T, testcluster.Command{Args: []string{"publish", "--url", e.URL(0), "--queue", q}, Stdin: body}.Start(e.T))
		consumer.AwaitOutput(body + "\n")
		consumer.Stop(syscall.SIGINT)
	})
	e.Case("to an exchange, with headers", func(e *Env) {
		ch := e.Chan(0)
		x := ch.Exchange("direct", nil)
		q := ch.BoundQueue(x, "key", nil)
		succeeds(e.T, warren(e.T, "publish", "--url", e.URL(1), "-e", x, "-k", "key", "-H", "region=eu", "Hi"))
		e.Equal("header", ch.Holds(q, "Hi")[0].Headers["region"], "eu")
	})
	e.Case("faults", func(e *Env) {
		full := e.Chan(0).Queue(Table{"x-max-length": 1, "x-overflow": "reject-publish"})
		e.Chan(0).Pub("", full, "first")
		nobody := testcluster.New(e.T, 1).Nodes[0]
		for text, args := range map[string][]string{
			"reached no queue":      {"--url", e.URL(0), "--exchange", "amq.direct", "--key", e.Unique("nowhere")},
			"no exchange 'missing'": {"--url", e.URL(0), "--exchange", "missing"},
			"not confirmed":         {"--url", e.URL(0), "--queue", full},
			"either --queue":        {"--url", e.URL(0)},
			"warren dev":            {"--url", nobody.URL(), "--queue", "q"},
			"password":              {"--url", strings.Replace(e.URL(0), ":guest@", ":s3cret@", 1), "--queue", "q"},
			"must look like":        {"--url", strings.Replace(e.URL(0), ":guest@", ":s3cret%@", 1), "--queue", "q"},
		} {
			p := warren(e.T, append([]string{"publish", "Hi"}, args...)...)
			failsWith(e.T, p, text)
			e.True(!strings.Contains(p.Stderr(), "s3cret"), "a password is shown: %s", p.Stderr())
		}
	})
}
