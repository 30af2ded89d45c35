//go:build unix

package e2e

import (
	"math"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// nextRelease knows one feature level more than this one, and at that level an exchange type.
var nextRelease = []testcluster.Patch{
	{File: "cluster/features.go", Old: "HighestFeatureLevel FeatureLevel = 1", New: "HighestFeatureLevel FeatureLevel = 2"},
	{File: "router/exchange.go", Old: "map[string]match.Table{\n", New: "map[string]match.Table{\n\"x-next\": match.Fanout{},\n"},
	{File: "router/features.go", Old: "map[feature]cluster.FeatureLevel{\n", New: "map[feature]cluster.FeatureLevel{\n{exchangeTypeFeature, \"x-next\"}: 2,\n"},
}

func TestUpgradeNodeByNodeUnlocksAFeatureWithTheLast(t *testing.T) {
	next := testcluster.BuildPatched(t, nextRelease...)
	e, c := own(t)
	f := newFlow(e, e.Chan(0).Queue(nil), kib)
	declare := func(ch *Chan) error { return ch.ExchangeDeclare("next", "x-next", true, false, false, false, nil) }

	for i, behind := range []string{"node1 (level 1), node2 (level 1)", "node2 (level 1)", ""} {
		out := e.Chan((i + 2) % 3)
		consumer := f.consume(out)
		f.publish(e.Chan((i+1)%3), math.MaxInt32)
		f.advance(1000)
		c.Nodes[i].Stop(syscall.SIGTERM)
		f.advance(1000)
		c.Nodes[i].Binary = next
		c.Nodes[i].Start()
		f.advance(1000)
		if behind != "" {
			ch := e.Chan(i)
			ch.Fails(declare(ch), amqp.PreconditionFailed, "'x-next' needs feature level 2, and the cluster is at level 1: upgrade "+behind)
		}
		f.stop()
		e.Must(out.Cancel(consumer.Tag, false))
		e.Must(out.Close()) // its acks are committed before its node stops
	}

	e.Eventually("the feature is there", func() bool { return declare(e.Chan(0)) == nil })
	ch := e.Chan(1)
	q := ch.BoundQueue("next", "", nil)
	e.Chan(2).Pub("next", "", "routed")
	ch.Holds(q, "routed")

	c.Nodes[0].Stop(syscall.SIGTERM)
	c.Nodes[0].Binary = ""
	c.Nodes[0].Launch()
	c.Nodes[0].AwaitOutput("feature level 2")
	c.Nodes[0].AwaitOutput("level 1")
	e.True(c.Nodes[0].Wait() != 0, "a node below the cluster's level did not fail")
}
