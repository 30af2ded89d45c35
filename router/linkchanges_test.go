package router_test

import (
	"fmt"
	"testing"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

func TestOnlyChangesThatMatterToLinksAreReported(t *testing.T) {
	n, ctx := newNode(t), t.Context()
	var last *router.Queue
	queue := func(name string) (err error) {
		last, _, err = n.DeclareQueue(ctx, router.QueueDeclaration{Vhost: "/", Name: name, Durable: true}, router.Owner{},
			func(router.Settings, bool) router.Placement {
				return router.Placement{Home: 1, Replicas: []cluster.NodeID{1}}
			})
		return err
	}
	exchange := func(name string) error {
		return errOf(n.DeclareExchange(ctx, router.ExchangeDeclaration{Vhost: "/", Name: name, Type: "topic", Durable: true}))
	}
	policy := func(upstream string) error {
		definition := field.Table{{Name: router.UpstreamKey, Value: field.String(upstream)}}
		return errOf(n.PutPolicy(ctx, router.Policy{Vhost: "/", Name: "federate", Pattern: "^fed", Definition: definition}))
	}
	old := n.View()
	after := func(change string, err error, want string) {
		t.Helper()
		n.must(err)
		equal(t, "after "+change, fmt.Sprint(n.View().VhostsWithOtherLinks(old)), want)
		old = n.View()
	}
	after("a policy with no upstream", policy("eu"), "[]")
	after("an upstream", errOf(n.PutParameter(ctx, upstream("/", "eu", "a"))), "[/]")
	after("a plain queue", queue("plain"), "[]")
	after("a plain exchange", exchange("plain"), "[]")
	after("a federated queue", queue("fed"), "[/]")
	after("a federated exchange", exchange("fed"), "[/]")
	after("a binding", n.Bind(ctx, router.Binding{Vhost: "/", Source: "fed", Destination: "fed"}, router.Owner{}), "[]")
	after("another policy", policy("us"), "[/]")
	after("the queue's deletion", n.RemoveQueues(ctx, last.ID), "[/]")
	lists := upstream("/", "lists", "a")
	lists.Value = []byte(`{"uri": "amqp://", "queues": ["listed"]}`)
	after("an upstream that lists a queue", errOf(n.PutParameter(ctx, lists)), "[/]")
	after("another plain queue", queue("unlisted"), "[]")
	after("the listed queue", queue("listed"), "[/]")
	after("the listed queue's deletion", n.RemoveQueues(ctx, last.ID), "[/]")
	after("a new name", errOf(n.PutGlobalParameter(ctx, router.GlobalParameter{Name: "cluster_name", Value: []byte(`"a"`)})), "[/]")
	after("the vhost's deletion", n.DeleteVhost(ctx, "/"), "[/]")
}
