//go:build unix

package e2e

import (
	"crypto/rand"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// secretChangesNodeByNode follows docs/security.md, while confirmed messages pass between the nodes that stay up.
func secretChangesNodeByNode(t *testing.T) {
	e, c := own(t)
	old, next := c.Nodes[0].Secret, rand.Text()
	f := newFlow(e, e.Chan(0).Queue(nil), kib)
	check := func() *testcluster.Process { return order(t, c.Nodes[0], "check_cluster_secret") }
	checkFails := func(reason string) {
		t.Helper()
		p := check()
		e.True(p.Wait() == 69 && strings.Contains(p.Stderr(), reason), "the check says %q and %q, want %q", p.Stdout(), p.Stderr(), reason)
	}
	configure := func(n *testcluster.Node, uses, accepts string) {
		n.Secret, n.Flags = uses, nil
		if accepts != "" {
			file := filepath.Join(t.TempDir(), "accepted")
			e.Must(os.WriteFile(file, []byte(accepts+"\n"), 0o600))
			n.Flags = []string{"--accepted-cluster-secret-file", file}
		}
	}
	// step returns the fingerprints that all nodes have afterwards.
	step := func(uses, accepts string) (used, accepted string) {
		for i, n := range c.Nodes {
			out := e.Chan((i + 2) % 3)
			consumer := f.consume(out)
			f.publish(e.Chan((i+1)%3), math.MaxInt32)
			n.Stop(syscall.SIGTERM)
			f.advance(100)
			configure(n, uses, accepts)
			n.Start()
			f.advance(100)
			f.stop()
			e.Must(out.Cancel(consumer.Tag, false))
			e.Must(out.Close()) // its acks are committed before its node stops
			if i == 1 {
				checkFails("the nodes differ")
			}
		}
		report := succeeds(t, check())
		found := regexp.MustCompile(`Every node uses (\w+), and (?:also accepts (\w+)|accepts no other)`).FindStringSubmatch(report)
		if found == nil {
			t.Fatalf("the check says %q", report)
		}
		for _, n := range c.Nodes {
			e.True(!strings.Contains(n.Stderr(), "wrong cluster secret"), "%s has met a wrong secret", n.Name)
			e.True(!strings.Contains(n.Stderr(), old) && !strings.Contains(n.Stderr(), next), "%s has logged a secret", n.Name)
			e.Equal("whether the metrics show a second secret", n.Metric("warren_accepts_second_secret") == 1, accepts != "")
		}
		return found[1], found[2]
	}

	oldPrint, nextPrint := step(old, next)
	e.True(nextPrint != "" && nextPrint != oldPrint, "the fingerprints are %q and %q", oldPrint, nextPrint)
	used, accepted := step(next, old)
	e.Equal("the fingerprints after the second step", []string{used, accepted}, []string{nextPrint, oldPrint})
	used, accepted = step(next, "")
	e.Equal("the fingerprints after the last step", []string{used, accepted}, []string{nextPrint, ""})

	// The old secret admits no member, not even one that accepts the new.
	late := c.Nodes[2]
	late.Stop(syscall.SIGTERM)
	configure(late, old, next)
	late.Launch()
	late.AwaitOutput("wrong cluster secret")
	c.Nodes[0].AwaitOutput("wrong cluster secret")
	e.True(late.Ready() != nil, "a node with the old secret is ready")
	checkFails("no answer from node2")
	f.pass(e.Chan(0), e.Chan(1), 100)
}
