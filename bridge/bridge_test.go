package bridge

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/warrenmq/warren/bridge/internal/link"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/linkspec"
	"github.com/warrenmq/warren/session/sessiontest"
)

const patience = 30 * time.Second

// A call is a Run or a CleanUp that the test has yet to end.
type call struct {
	*link.Attempt
	what   string
	ctx    context.Context
	result chan error
}

// A fixture is a cluster of one, whose shovels do what the test tells them.
type fixture struct {
	*testing.T
	*Service
	calls      chan call
	lastNumber uint64
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, calls: make(chan call, 10)}
	node, err := sessiontest.Open(sessiontest.Options{Dir: t.TempDir()})
	f.must(err)
	c := node.Config
	f.Service = newService(Config{Node: c.Node, Router: c.Router, Logger: c.Logger, Booted: c.Booted}, []link.Planner{f.plans})
	t.Cleanup(func() { f.must(errors.Join(f.Close(), node.Close())) })
	f.must(node.Start())
	f.Start()
	f.await("the cluster can have links", func() bool { return c.Node.Features.Require(feature) == nil })
	return f
}

func (f *fixture) plans(view *router.View, vhost string) (plans []link.Plan) {
	scripted := func(what string) func(context.Context, *link.Attempt) error {
		return func(ctx context.Context, attempt *link.Attempt) error {
			c := call{attempt, what, ctx, make(chan error, 1)}
			f.calls <- c
			select {
			case err := <-c.result:
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	for p := range view.Parameters(vhost, linkspec.ShovelComponent) {
		plans = append(plans, link.Plan{
			Kind: Shovel, Vhost: vhost, Name: p.Name, Version: fmt.Sprint(p.ChangedIndex), Paused: p.Paused,
			Secrets: []string{"s3cret"}, ReconnectDelay: time.Millisecond, Run: scripted("run"), CleanUp: scripted("clean up"),
		})
	}
	return plans
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) await(what string, holds func() bool) {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.Context(), patience)
	defer cancel()
	if work.Poll(ctx, 5*time.Millisecond, holds) != nil {
		f.Fatalf("timed out waiting until %s", what)
	}
}

func (f *fixture) put(queue string, paused bool) {
	f.Helper()
	value := fmt.Appendf(nil, `{"src-uri": "amqp://", "src-queue": %q, "dest-uri": "amqp://"}`, queue)
	_, err := f.config.Router.PutParameter(f.Context(), router.Parameter{Vhost: "/", Component: linkspec.ShovelComponent, Name: "it", Value: value, Paused: paused})
	f.must(err)
}

func (f *fixture) remove() {
	f.Helper()
	f.must(f.config.Router.DeleteParameter(f.Context(), "/", linkspec.ShovelComponent, "it"))
}

// next returns the next call, whose number must be the highest so far.
func (f *fixture) next(what string) (c call) {
	f.Helper()
	select {
	case c = <-f.calls:
	case <-time.After(patience):
		f.Fatalf("no call to %s has come", what)
	}
	if c.what != what || c.Number <= f.lastNumber {
		f.Fatalf("got attempt %d to %s, want one after %d to %s", c.Number, c.what, f.lastNumber, what)
	}
	f.lastNumber = c.Number
	return c
}

func (f *fixture) awaitEnd(c call) {
	f.Helper()
	f.await("the attempt is ended", func() bool { return c.ctx.Err() != nil })
}

func (f *fixture) awaitState(state State, reason string) (status Status) {
	f.Helper()
	f.await(fmt.Sprintf("the link is %s for the reason %q", state, reason), func() bool {
		status = f.Links()[0].StatusFrom(f.Statuses(), true)
		return status.State == state && status.Reason == reason
	})
	return status
}

func TestALinkIsRetriedRestartedPausedAndCleanedUpAfter(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.put("never started", true)
	f.awaitState(Paused, "")
	f.remove()

	f.put("a", false)
	first := f.next("run")
	first.Waiting("for s3cret")
	first.Carried(2)
	f.awaitState(Waiting, "for ***")
	first.result <- errors.New("s3cret is refused")
	second := f.next("run")
	f.awaitState(Down, "*** is refused")
	second.Running()
	second.Carried(3)
	if s := f.awaitState(Running, ""); s.Carried != 5 || s.Failures != 1 || s.LastError != "*** is refused" || second.ID != first.ID {
		t.Errorf("after two attempts the status is %+v", s)
	}
	if s := f.Links()[0].StatusFrom(nil, false); s.State != Unknown {
		t.Errorf("without its node's answer the link is %s", s.State)
	}

	f.must(f.Restart(t.Context(), f.Links()[0]))
	f.next("run")
	f.put("b", false)
	edited := f.next("run")
	f.must(f.config.Router.PauseParameter(t.Context(), "/", linkspec.ShovelComponent, "it"))
	f.awaitEnd(edited)

	f.remove()
	interrupted := f.next("clean up")
	f.put("c", false)
	f.awaitEnd(interrupted)
	f.next("run").result <- nil
	f.awaitState(Finished, "")
	f.remove()
	f.next("clean up").result <- errors.New("the far side is away")
	f.next("clean up").result <- nil
	f.await("the link is forgotten", func() bool {
		return f.table.Load().Len()+len(f.Statuses()) == 0 && f.catalog.lastPlanOf(first.ID) == nil
	})
}

func TestANodeRunsNoLinkWhileItIsDrainedOrHasNoLease(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	node := f.config.Node
	f.put("a", false)
	f.next("run")
	f.must(node.Members.Change(t.Context(), cluster.Drain, node.ID()))
	f.awaitState(Waiting, reasonDrained)
	f.must(node.Members.Change(t.Context(), cluster.Revive, node.ID()))
	revived := f.next("run")

	node.Metadata.ReleaseLease()
	f.awaitEnd(revived)
	f.awaitState(Waiting, reasonNoLease)
}
