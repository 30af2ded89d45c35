package router_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"regexp"
	"testing"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/router"
)

func (s *simulation) name() string  { return pick(s, "a", "b", "ab", "ba", "c", "abc") }
func (s *simulation) vhost() string { return pick(s, "/", "/", "/", "v") }
func (s *simulation) user() string  { return pick(s, "guest", "u") }

func (s *simulation) policy() router.Policy {
	return router.Policy{
		Vhost: s.vhost(), Name: pick(s, "p", "q", "r"), Operator: s.IntN(4) == 0, Pattern: pick(s, "", "^a", "b$", "c", "^b", "a.c"),
		ApplyTo: pick(s, "all", "queues", "exchanges"), Priority: s.Int64N(3), Definition: table("max-length", s.IntN(9)),
	}
}

// operate makes one request of any kind, which others may overtake again and again.
func (s *simulation) operate() {
	n, ctx := pick(s, s.leader, s.follower), s.leader.t.Context()
	var overtake func()
	overtake = func() {
		s.operate()
		if s.IntN(2) == 0 {
			n.log.overtake = overtake
		}
	}
	n.log.overtake = nil
	if s.IntN(3) == 0 {
		n.log.overtake = overtake
	}
	queue := router.QueueDeclaration{Vhost: s.vhost(), Name: s.name() + s.name(), Durable: true}
	exchange := router.ExchangeDeclaration{Vhost: s.vhost(), Name: s.name(), Type: "topic"}
	limits := auth.Limits{auth.MaxConnections: s.Int64N(3)}
	declare := func() error {
		_, _, err := n.DeclareQueue(ctx, queue, client, place)
		return err
	}
	putPolicy := func() error { return errOf(n.PutPolicy(ctx, s.policy())) }
	err := pick(s, declare, declare, declare, declare, declare, putPolicy, putPolicy, putPolicy, putPolicy,
		func() error { return n.RemoveQueues(ctx, n.View().LastQueueID()) },
		func() error { return errOf(n.DeclareExchange(ctx, exchange)) },
		func() error { return n.DeleteExchange(ctx, s.vhost(), s.name(), false) },
		func() error { return n.DeletePolicy(ctx, s.vhost(), s.policy().Name, s.IntN(4) == 0) },
		func() error {
			return errOf(n.PutVhost(ctx, router.VhostChange{
				Name: s.vhost(), Creator: s.user(), Tags: auth.Tags{s.name()}, DefaultQueueType: new(pick(s, router.Classic, router.Quorum)),
			}))
		},
		func() error { return n.DeleteVhost(ctx, pick(s, "/", "v", "v", "v", "absent")) },
		func() error { return n.SetVhostLimits(ctx, s.vhost(), limits) },
		func() error { return n.Auth().SetUserLimits(ctx, s.user(), limits) },
		func() error {
			return errOf(n.Auth().PutUser(ctx, auth.UserChange{Name: s.user(), Hash: new(auth.GuestPassword())}))
		},
		func() error { return n.Auth().DeleteUser(ctx, s.user()) },
		func() error {
			return errOf(n.Auth().PutPermission(ctx, auth.Permission{User: s.user(), Vhost: s.vhost(), Read: s.name()}))
		},
		func() error { return n.Auth().DeletePermission(ctx, s.user(), s.vhost()) },
		func() error {
			return errOf(n.Auth().PutTopicPermission(ctx, auth.TopicPermission{User: s.user(), Vhost: s.vhost(), Exchange: s.name()}))
		},
		func() error { return n.Auth().DeleteTopicPermissions(ctx, s.user(), s.vhost()) },
		func() error {
			return errOf(n.PutGlobalParameter(ctx, router.GlobalParameter{Name: s.name(), Value: []byte("1")}))
		},
		func() error { return n.DeleteGlobalParameter(ctx, s.name()) },
		func() error { return errOf(n.Seed(ctx, router.Seed{Vhost: s.vhost()})) },
		func() error {
			return errOf(n.Import(ctx, &router.Definitions{
				Vhosts: []router.VhostChange{{Name: s.vhost()}}, Policies: []router.Policy{s.policy(), s.policy()},
				Queues: []router.QueueDeclaration{queue}, Exchanges: []router.ExchangeDeclaration{exchange},
			}, place))
		},
		func() error { return s.follower.section.Restore(bytes.NewReader(s.leader.snapshot())) },
	)()
	if !fault.Is(err, fault.NotFound) && !fault.Is(err, fault.PreconditionFailed) {
		n.must(err)
	}
}

// bestPolicy tries every policy anew.
func bestPolicy(view *router.View, vhost, name, target string, operator bool) (best router.Policy) {
	for p := range view.Policies(vhost, operator) {
		matches, _ := regexp.MatchString(p.Pattern, name)
		if matches && (p.ApplyTo == "all" || p.ApplyTo == target) && (best.Name == "" || p.Priority > best.Priority) {
			best = *p
		}
	}
	return best
}

func (s *simulation) checkPolicies() {
	t, view := s.leader.t, s.follower.View()
	for q := range view.Queues() {
		policy, operator := bestPolicy(view, q.Vhost, q.Name, "queues", false), bestPolicy(view, q.Vhost, q.Name, "queues", true)
		want := int64(router.Unlimited)
		for _, e := range append(policy.Definition[:len(policy.Definition):len(policy.Definition)], operator.Definition...) {
			if limit, _ := e.Value.Int(); want < 0 || limit < want {
				want = limit
			}
		}
		equal(t, q.String(), fmt.Sprintln(q.Policy, q.OperatorPolicy, q.Settings.MaxLength, len(q.Replicas)), fmt.Sprintln(policy.Name, operator.Name, want, 3))
	}
	for host := range view.Vhosts() {
		for x := range view.Exchanges(host.Name) {
			if x.Name != "" && x.Name != router.EventExchange {
				equal(t, x.String(), x.Policy, bestPolicy(view, x.Vhost, x.Name, "exchanges", false).Name)
			}
		}
	}
	for p := range view.Access().Permissions() {
		equal(t, fmt.Sprint("both ends of ", p), view.HasVhost(p.Vhost) && view.Access().User(p.User) != nil, true)
	}
}

func TestReplicasAgreeWhileRequestsOvertakeEachOther(t *testing.T) {
	log := new(metadata)
	s := &simulation{Rand: rand.New(rand.NewPCG(pickSeed(t), 0)), leader: join(t, log), follower: join(t, log)}
	for range 700 {
		s.operate()
		s.checkPolicies()
		equal(t, "replicas agree", bytes.Equal(s.leader.snapshot(), s.follower.snapshot()), true)
	}
}
