package mqttstate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

func TestTakeoverAndTheDeathOfTheLeader(t *testing.T) {
	nodes := startCluster(t, 3)
	nodes[0].await("a leader", func() bool {
		i := slices.IndexFunc(nodes, func(n *testNode) bool { return n.config.Node.Metadata.Leading() })
		if i >= 0 {
			nodes[0], nodes[i] = nodes[i], nodes[0]
		}
		return i >= 0
	})
	doomed, a, b := nodes[0], nodes[1], nodes[2]
	a.declare("wills")

	// The new connection waits for the old, and then for its will.
	evicted := make(chan error, 1)
	first := a.claimed(Request{ClientID: "c", Expiry: time.Hour, Will: will("taken over", 0), Evict: func(cause error) { evicted <- cause }})
	subscription := Subscription{Filter: "a/+", QoS: 2, NoLocal: true, RetainHandling: 1, ID: 7}
	succeed(t, first.Subscribe(bounded(t), subscription))
	a.declare("c")
	go func() {
		if cause := <-evicted; !errors.Is(cause, ErrTakenOver) {
			t.Errorf("evicted with %v", cause)
		}
		first.Release(true, time.Hour)
	}()
	second := doomed.claimed(Request{ClientID: "c", Expiry: time.Hour, Will: will("withdrawn", time.Minute)})
	expect(t, second.Subscriptions, subscription)
	b.await("the will", func() bool { return b.Usage().Wills == 1 })
	b.expectWills("taken over")

	lastWords := will("died", 0)
	lastWords.Retain = true
	doomed.claimed(Request{ClientID: "clean", Will: lastWords})
	short := doomed.claimed(Request{ClientID: "short", Expiry: 100 * time.Millisecond, Will: will("expired", time.Hour)})
	succeed(t, short.Subscribe(bounded(t), Subscription{Filter: "$share/g/x", SharedQueue: "shared"}))
	a.declare("short")
	a.declare("shared")
	succeed(t, doomed.Retain(bounded(t), "/", retained("a/b", "kept")).Wait(bounded(t)))
	doomed.kill()

	third := b.claimed(Request{ClientID: "c", Expiry: time.Hour})
	expect(t, third.Subscriptions, subscription)
	a.awaitNoWills()
	a.expectWills("died", "expired")
	a.await("the queues' deletion", func() bool { return !a.hasQueue("short") && !a.hasQueue("shared") })
	expect(t, a.topics("/", "#"), "a/b=kept", "wills=died")
	if u := a.Usage(); !third.Present || !a.hasQueue("c") || u.Sessions != 1 || u.Connected != 1 {
		t.Errorf("present: %v; usage: %+v", third.Present, u)
	}
}

func TestOneOfManyRivalsKeepsTheClientID(t *testing.T) {
	n, ctx := startCluster(t, 1)[0], bounded(t)
	const rivals = 20
	var beaten, holding atomic.Int32
	for range rivals {
		go func() {
			evicted, evict := context.WithCancelCause(ctx)
			defer evict(nil)
			c, err := n.Claim(ctx, Request{Vhost: "/", ClientID: "c", User: "guest", Expiry: time.Hour, Evict: evict})
			if err == nil {
				holding.Add(1)
				<-evicted.Done()
				holding.Add(-1)
				c.Release(true, time.Hour)
				err = context.Cause(evicted)
			}
			if errors.Is(err, ErrTakenOver) {
				beaten.Add(1)
			}
		}()
	}
	n.await("one winner", func() bool { return beaten.Load() == rivals-1 && holding.Load() == 1 })
}

func TestARestartKeepsTheStateAndPublishesTheWills(t *testing.T) {
	n := startCluster(t, 1)[0]
	n.declare("wills")
	c := n.claimed(Request{ClientID: "c", Expiry: time.Hour, Will: will("restarted", 0)})
	succeed(t, c.Subscribe(bounded(t), Subscription{Filter: "x"}))
	for i := range 4 { // enough for a snapshot
		succeed(t, n.Retain(bounded(t), "/", retained(fmt.Sprint(i), strings.Repeat("x", 500_000))).Wait(bounded(t)))
	}
	n.kill()

	n = startNode(t, n.cluster)
	n.await("readiness", n.config.Queues.Readiness.Ready)
	n.awaitNoWills()
	n.expectWills("restarted")
	s, _ := n.Session("/", "c")
	if s.Node != 0 || s.Expiry != time.Hour || s.SubscriptionCount() != 1 || n.Usage().Retained != 4 {
		t.Errorf("session %+v, usage %+v", s, n.Usage())
	}
}

func TestRights(t *testing.T) {
	n, ctx := startCluster(t, 1)[0], bounded(t)
	users := n.config.Router.Auth()
	_, err := users.PutUser(ctx, auth.UserChange{Name: "eve"})
	succeed(t, err)
	_, err = users.PutPermission(ctx, auth.Permission{User: "eve", Vhost: "/", Configure: "^eve", Write: ".*", Read: ".*"})
	succeed(t, err)
	_, err = users.PutTopicPermission(ctx, auth.TopicPermission{User: "eve", Vhost: "/", Exchange: "amq.topic", Write: "^{client_id}$"})
	succeed(t, err)

	n.claimed(Request{ClientID: "c", Expiry: time.Hour, Evict: func(cause error) { t.Errorf("evicted: %v", cause) }})
	n.declare("c")
	for _, cleanStart := range []bool{true, false} {
		_, err := n.claim(Request{ClientID: "c", User: "eve", CleanStart: cleanStart})
		refuse(t, err, fault.AccessRefused, "user 'eve' may not take over")
	}

	forbidden := will("forbidden", 0)
	forbidden.Retain = true
	n.claimed(Request{ClientID: "eve", User: "eve", Will: forbidden}).Release(true, 0)
	n.awaitNoWills()
	expect(t, n.topics("/", "#"))
	if recent := n.config.Sessions.Incidents().Recent(); len(recent) != 1 || !strings.Contains(recent[0].Reason, "topic 'wills'") {
		t.Errorf("the errors are %+v", recent)
	}
}

func TestQueuesGoWithTheirSessions(t *testing.T) {
	n, ctx := startCluster(t, 1)[0], bounded(t)
	shared := Subscription{Filter: "$share/g/x", SharedQueue: "shared"}
	lasting, clean := n.claimed(Request{ClientID: "lasting", Expiry: time.Hour}), n.claimed(Request{ClientID: "clean"})
	succeed(t, lasting.Subscribe(ctx, shared))
	succeed(t, clean.Subscribe(ctx, shared, Subscription{Filter: "not recorded"}))
	n.declare("lasting")
	n.declare("shared")
	lasting.Release(false, time.Hour)

	evicted := make(chan error, 1)
	lasting = n.claimed(Request{ClientID: "lasting", CleanStart: true, Expiry: time.Hour, Evict: func(cause error) { evicted <- cause }})
	if lasting.Present || n.hasQueue("lasting") || !n.hasQueue("shared") || n.Usage().Subscriptions != 1 {
		t.Fatalf("after a clean start: %+v", n.Usage())
	}
	succeed(t, clean.Unsubscribe(ctx, shared.Filter))
	succeed(t, lasting.Subscribe(ctx, shared))
	if n.hasQueue("shared") {
		t.Fatal("a new group has the queue of the old")
	}

	n.declare("lasting")
	go func() {
		if cause := <-evicted; !errors.Is(cause, ErrDeleted) {
			t.Errorf("evicted with %v", cause)
		}
		lasting.Release(true, time.Hour)
	}()
	s, _ := n.Session("/", "lasting")
	succeed(t, n.DeleteSession(ctx, s))
	n.await("the session's end", func() bool { return n.Usage().Sessions == 0 && !n.hasQueue("lasting") })
}

func TestRetainedMessages(t *testing.T) {
	n, ctx := startCluster(t, 1)[0], bounded(t)
	_, err := n.config.Router.PutVhost(ctx, router.VhostChange{Name: "v"})
	succeed(t, err)
	for _, topic := range []string{"a", "a/b", "a/b/c", "ab", "$SYS/a", "gone"} {
		n.Retain(ctx, "v", retained(topic, "old"))
		n.Retain(ctx, "v", retained(topic, "1"))
	}
	brief := retained("brief", "1")
	brief.Expires = n.Now().Add(50 * time.Millisecond)
	n.Retain(ctx, "v", brief)
	succeed(t, n.Retain(ctx, "v", retained("gone", "")).Wait(ctx))
	n.await("the expiry", func() bool { return n.Usage().Retained == 5 })
	expect(t, n.topics("v", "#"), "a=1", "a/b=1", "a/b/c=1", "ab=1")
	expect(t, n.topics("v", "a/#"), "a=1", "a/b=1", "a/b/c=1")
	expect(t, n.topics("v", "+/a"))
	expect(t, n.topics("v", "$SYS/+"), "$SYS/a=1")
	expect(t, n.topics("v", "a/b"), "a/b=1")
	expect(t, n.topics("v", "a/"))
	expect(t, n.topics("/", "#"))
	refuse(t, n.Retain(ctx, "v", retained("a", strings.Repeat("x", 1<<20))).Wait(ctx), fault.PreconditionFailed, "the limit for a retained message is 1048576")

	succeed(t, n.config.Router.DeleteVhost(ctx, "v"))
	_, err = n.config.Router.PutVhost(ctx, router.VhostChange{Name: "v"})
	succeed(t, err)
	expect(t, n.topics("v", "#"))
	n.await("the vhost's messages to go", func() bool { return n.Usage() == Usage{} })
}

func TestABurstOfClientsSharesItsCommits(t *testing.T) {
	const clients = 2000
	n, ctx := startCluster(t, 1)[0], bounded(t)
	commandIndex := func(name string) uint64 {
		_, err := n.config.Router.PutVhost(ctx, router.VhostChange{Name: name})
		succeed(t, err)
		return n.config.Router.View().Vhost(name).CreatedIndex
	}
	before := commandIndex("before")
	var all sync.WaitGroup
	start := make(chan struct{})
	for i := range clients {
		all.Go(func() {
			<-start
			if _, err := n.Claim(ctx, Request{Vhost: "/", ClientID: fmt.Sprint(i), User: "guest", CleanStart: true}); err != nil {
				t.Error(err)
			}
		})
	}
	close(start)
	all.Wait()
	if commands := commandIndex("after") - before; n.Usage().Connected != clients || commands > clients/2 {
		t.Errorf("%d clients took %d commands", n.Usage().Connected, commands)
	}
}

func TestAnAdoptionThatWasCutShortIsMadeAgain(t *testing.T) {
	n := startCluster(t, 1)[0]
	n.declare("c")
	n.claimed(Request{ClientID: "c", Expiry: time.Hour}).Release(false, time.Hour)
	if c := n.claimed(Request{ClientID: "c", Expiry: time.Hour}); !c.Adopted {
		t.Error("the session's bindings are not taken up")
	}
}

func TestARetainedMessageReplacesOneFromTheFuture(t *testing.T) {
	n, ctx := startCluster(t, 1)[0], bounded(t)
	ahead := retained("a", "old")
	ahead.Stored = n.Now().Add(time.Hour)
	succeed(t, n.RestoreRetained(ctx, "/", ahead).Wait(ctx))
	succeed(t, n.Retain(ctx, "/", retained("a", "new")).Wait(ctx))
	expect(t, n.topics("/", "a"), "a=new")
}

func TestALateWillLeavesTheNewerRetainedMessageAlone(t *testing.T) {
	n, ctx := startCluster(t, 1)[0], bounded(t)
	succeed(t, n.Retain(ctx, "/", retained("wills", "online")).Wait(ctx))
	late := &dueWill{vhost: "/", clientID: "c", user: "guest", since: n.Now().Add(-time.Minute), will: will("offline", 0)}
	late.will.Retain = true
	succeed(t, n.publishWill(ctx, late))
	expect(t, n.topics("/", "wills"), "wills=online")
}

func TestAWillThatAFullQueueRefusesShowsInTheErrors(t *testing.T) {
	n := startCluster(t, 1)[0]
	n.declare("wills", field.Entry{Name: "x-max-length", Value: field.Int(1)}, field.Entry{Name: "x-overflow", Value: field.String("reject-publish")})
	for _, id := range []string{"first", "second"} {
		n.claimed(Request{ClientID: id, Will: will(id, 0)}).Release(true, 0)
		n.awaitNoWills()
	}
	if recent := n.config.Sessions.Incidents().Recent(); len(recent) != 1 || !strings.Contains(recent[0].Reason, "is full") {
		t.Errorf("the errors are %+v", recent)
	}
}

func TestWillsForAStoppedQueueHoldUpNoOthers(t *testing.T) {
	nodes := startCluster(t, 3)
	nodes[2].declare("stopped", field.Entry{Name: "x-queue-type", Value: field.String("quorum")}, field.Entry{Name: "x-quorum-initial-group-size", Value: field.Int(1)})
	q, err := nodes[2].config.Router.View().Queue("/", "stopped", router.Owner{})
	succeed(t, err)
	i := slices.IndexFunc(nodes, func(n *testNode) bool { return n.self.node == q.Replicas[0].Node })
	n, others := nodes[(i+1)%3], []*testNode{nodes[(i+1)%3], nodes[(i+2)%3]}
	claims := make([]*Claim, maxConcurrentWills+1)
	var claiming sync.WaitGroup
	for j := range claims {
		claiming.Go(func() {
			var err error
			if claims[j], err = n.claim(Request{ClientID: fmt.Sprint(j), Will: &Will{Topic: "stopped", Message: testMessage("stopped", "gone")}}); err != nil {
				t.Error(err)
			}
		})
	}
	claiming.Wait()
	nodes[i].kill()
	for _, other := range others {
		other.await("the queue to stop", func() bool { return len(other.config.Queues.Availability.Leaderless()) == 1 })
	}
	for _, c := range claims {
		c.Release(true, 0)
	}
	n.declare("wills")
	n.claimed(Request{ClientID: "behind all others", Will: will("passes", 0)}).Release(true, 0)
	n.await("the last will", func() bool { return n.Usage().Wills == len(claims) })
	n.expectWills("passes")

	startNode(t, nodes[i].cluster)
	n.awaitNoWills()
	n.request(func(ctx context.Context, s *session.Session) error {
		status, err := s.Inspect(ctx, "stopped")
		expect(t, []int{int(status.Messages)}, len(claims))
		return err
	})
}

func TestASharedQueueEndsWithARestoredSessionThatWasNotToLast(t *testing.T) {
	n, ctx := startCluster(t, 1)[0], bounded(t)
	n.claimed(Request{ClientID: "has nothing"})
	member := n.claimed(Request{ClientID: "member"})
	succeed(t, member.Subscribe(ctx, Subscription{Filter: "$share/g/x", SharedQueue: "shared"}))
	saved := slices.Collect(n.SessionsToSave("/"))
	if len(saved) != 1 {
		t.Fatalf("saved: %+v", saved)
	}
	member.Release(false, 0)
	n.await("the member's end", func() bool { return n.Usage().Subscriptions == 0 })

	n.declare("shared")
	s := saved[0]
	succeed(t, n.RestoreSession(ctx, "/", SavedSession{ClientID: s.ClientID, User: s.User, Expiry: s.Expiry, Subscriptions: s.Subscriptions()}).Wait(ctx))
	n.await("the queue's deletion", func() bool { return !n.hasQueue("shared") })
}
