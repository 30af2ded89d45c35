package router_test

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/linkspec"
)

var alice, bob = auth.Delegate{Name: "alice", CreatedIndex: 1}, auth.Delegate{Name: "bob", Authn: auth.OAuth2, Tags: auth.Tags{"policymaker"}}

func upstream(vhost, name, host string) router.Parameter {
	value := fmt.Appendf(nil, `{"uri": "amqp://app:s3cret@%s", "ack-mode": "on-confirm"}`, host)
	return router.Parameter{Vhost: vhost, Component: linkspec.UpstreamComponent, Name: name, Value: value, Creator: alice}
}

func (n *node) upstream(name string) *router.Parameter {
	return n.View().Parameter("/", linkspec.UpstreamComponent, name)
}

func TestALinksLife(t *testing.T) {
	n, ctx := newNode(t), t.Context()
	replica, w := join(t, n.log), observe(n, 1, 1)
	n.must(errOf(n.PutParameter(ctx, upstream("/", "eu", "a"))))
	first := n.upstream("eu")
	n.must(errOf(n.PutParameter(ctx, upstream("/", "eu", "a"))))
	equal(t, "after the same value", n.upstream("eu"), first)

	n.must(n.PauseParameter(ctx, "/", linkspec.UpstreamComponent, "eu"))
	n.must(errOf(n.PutParameter(ctx, upstream("/", "eu", "b"))))
	equal(t, "paused after an edit", n.upstream("eu").Paused, true)
	n.fails(n.StartParameter(ctx, first, bob), fault.PreconditionFailed, "has just been changed")
	n.must(n.DeleteParameterIfUnchanged(ctx, first))
	n.must(n.StartParameter(ctx, n.upstream("eu"), bob))
	started := n.upstream("eu")
	equal(t, "started", fmt.Sprint(started.Paused, started.Creator.Equal(bob), started.CreatedIndex, started.ChangedIndex), "false true 1 4")

	restored := newNode(t)
	restored.must(restored.section.Restore(bytes.NewReader(n.snapshot())))
	equal(t, "on a replica", reflect.DeepEqual(replica.upstream("eu"), started), true)
	equal(t, "from a snapshot", reflect.DeepEqual(restored.upstream("eu"), started), true)

	n.must(n.DeleteParameterIfUnchanged(ctx, started))
	n.fails(n.DeleteParameter(ctx, "/", linkspec.UpstreamComponent, "eu"), fault.NotFound, "no federation-upstream 'eu' in vhost '/'")
	if details := w.events[0].Details.String(); !strings.Contains(details, "amqp://app@a") {
		t.Errorf("the first event has %s", details)
	}
	equal(t, "events", w.take(), strings.Repeat("parameter.set eu, ", 4)+"parameter.cleared eu")
	equal(t, "entries", len(n.View().AuditTrail()), 5)
	equal(t, "a password is left in the trail", bytes.Contains(n.snapshot(), []byte("s3cret")), false)
}

func TestAVhostsLinksAreBoundedAndGoWithIt(t *testing.T) {
	n, ctx := newNode(t), t.Context()
	large := func(vhost string, i int) router.Parameter {
		value := []byte(`{"a": "` + strings.Repeat("x", 60_000) + `"}`)
		return router.Parameter{Vhost: vhost, Component: linkspec.StandbyComponent, Name: fmt.Sprint(i), Value: value}
	}
	fill := func(vhost string, parameter func(string, int) router.Parameter) (stored int, err error) {
		n.must(errOf(n.PutVhost(ctx, router.VhostChange{Name: vhost})))
		for ; err == nil; stored++ {
			_, err = n.PutParameter(ctx, parameter(vhost, stored))
		}
		return stored - 1, err
	}
	stored, err := fill("many", func(vhost string, i int) router.Parameter { return upstream(vhost, fmt.Sprint(i), "a") })
	n.fails(err, fault.PreconditionFailed, "the vhost has 1000 parameters")
	equal(t, "stored", stored, 1000)
	n.must(errOf(n.PutParameter(ctx, upstream("many", "0", "edited"))))

	for _, vhost := range []string{"a", "b", "c", "d"} {
		_, err = fill(vhost, large)
		n.fails(err, fault.PreconditionFailed, "the vhost would have more than 4 MiB")
	}
	n.must(n.section.Restore(bytes.NewReader(n.snapshot())))
	_, err = fill("e", large)
	n.fails(err, fault.PreconditionFailed, "the cluster would have more than 16 MiB")
	n.must(n.DeleteVhost(ctx, "a"))
	n.must(errOf(n.PutVhost(ctx, router.VhostChange{Name: "a"})))
	equal(t, "links of a new vhost of the same name", len(slices.Collect(n.View().Parameters("a", linkspec.StandbyComponent))), 0)
	n.must(errOf(n.PutParameter(ctx, large("a", 0))))
}

func TestAnImportPausesWhatItMakesOrChanges(t *testing.T) {
	n, ctx := newNode(t), t.Context()
	standby := router.Parameter{Vhost: "/", Component: linkspec.StandbyComponent, Name: "s", Value: []byte(`{}`)}
	for _, p := range []router.Parameter{upstream("/", "same", "a"), upstream("/", "changed", "a"), standby} {
		n.must(errOf(n.PutParameter(ctx, p)))
	}
	equal(t, "exported", len(n.exported().Parameters), 2)
	equal(t, "changes by its export", len(n.load(n.exported()).Changes), 0)

	standby.Name = "other"
	file := &router.Definitions{Parameters: []router.Parameter{
		upstream("/", "same", "a"), upstream("/", "changed", "b"), upstream("/", "new", "a"), upstream("/", "bad", "a:0"), standby,
		{Vhost: "/", Component: linkspec.UpstreamSetComponent, Name: "set", Value: []byte(`[{"upstream": "new"}]`)},
	}}
	const paused = "[federation-upstream 'changed' in vhost '/' federation-upstream 'new' in vhost '/']"
	dry, err := n.PlanImport(ctx, file)
	n.must(err)
	equal(t, "paused in the dry run", fmt.Sprint(dry.Paused), paused)
	equal(t, "made by the dry run", n.upstream("new"), nil)
	plan := n.load(file)
	equal(t, "paused", fmt.Sprint(plan.Paused), paused)
	equal(t, "ignored", fmt.Sprint(len(plan.Ignored), " ", plan.Ignored[0].Name, " ", plan.Ignored[1].Name), "2 bad other")
	equal(t, "state", fmt.Sprint(n.upstream("same").Paused, n.upstream("changed").Paused, n.upstream("new").Paused), "false true true")
	equal(t, "a changed link keeps its creator's rights", n.upstream("changed").Creator.Equal(alice), false)

	n.must(n.StartParameter(ctx, n.upstream("new"), bob))
	equal(t, "changes by the file again", len(n.load(file).Changes), 0)
	equal(t, "paused by the file again", n.upstream("new").Paused, false)
}

func TestWhatAPolicyFederates(t *testing.T) {
	n, ctx := newNode(t), t.Context()
	p := router.Policy{Name: "p"}
	n.fails(n.tryPolicy(p, "federation-upstream", "a", "federation-upstream-set", "all"), fault.PreconditionFailed, "only one of")
	n.fails(n.tryPolicy(p, "federation-upstream-pattern", "("), fault.PreconditionFailed, "not a valid regular expression")
	n.fails(n.tryPolicy(p, "federation-upstream", 1), fault.PreconditionFailed, "must be a string")
	n.fails(n.tryPolicy(router.Policy{Name: "p", Operator: true}, "federation-upstream", "a"), fault.PreconditionFailed, "an operator policy cannot")
	n.must(n.tryPolicy(router.Policy{Name: "p", ApplyTo: "exchanges"}, "federation-upstream", "a"))

	n.queue("plain")
	n.queue("quorum", "x-queue-type", "quorum")
	n.queue("stream", "x-queue-type", "stream")
	n.queue("buffer", "x-internal-purpose", "federation")
	n.must(errOf(n.EnsureCoordinator(ctx, "/", place)))
	n.exchange("x", "topic")
	n.exchange("helper", "fanout", "x-internal-purpose", "federation")
	n.must(errOf(n.DeclareExchange(ctx, router.ExchangeDeclaration{Vhost: "/", Name: "internal", Type: "fanout", Internal: true})))
	n.policy("p", "", "federation-upstream-set", "all")

	var federated []string
	want := router.UpstreamChoice{Key: router.UpstreamSetKey, Value: "all"}
	for q := range n.View().QueuesIn("/") {
		if choice, is := q.Upstreams(); is && choice == want {
			federated = append(federated, q.Name)
		}
	}
	for x := range n.View().Exchanges("/") {
		if choice, is := x.Upstreams(); is && choice == want {
			federated = append(federated, x.Name)
		}
	}
	equal(t, "federated", strings.Join(federated, " "), "plain quorum amq.direct amq.fanout amq.headers amq.match amq.topic x")
}
