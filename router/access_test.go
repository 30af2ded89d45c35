package router_test

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

func errOf[T any](_ T, err error) error { return err }

func (n *node) login(user, password, from string) error {
	return errOf(n.Auth().Login(n.t.Context(), auth.Login{Name: user, Secret: password, From: netip.MustParseAddr(from)}))
}

func (n *node) grants() string { return fmt.Sprint(slices.Collect(n.View().Access().Permissions())) }

func TestOnlyTheFirstSeedCounts(t *testing.T) {
	for want, seed := range map[string]router.Seed{
		"[{guest / .* .* .*}]":    {},
		"[{guest shop .* .* .*}]": {Vhost: "shop"},
		"[{app shop .* .* .*}]":   {User: auth.FirstUser{Name: "app", Password: "pw"}, Vhost: "shop"},
		"[{guest / ^$ .* ^a}]":    {User: auth.FirstUser{Configure: "^$", Read: "^a"}},
		"[]":                      {WithoutGuest: true},
	} {
		n := newNode(t)
		n.must(errOf(n.Seed(t.Context(), seed)))
		n.must(errOf(n.Seed(t.Context(), router.Seed{User: auth.FirstUser{Name: "late"}})))
		equal(t, "permissions", n.grants(), want)
		equal(t, "has guest", n.View().Access().User("guest") != nil, seed.User.Name == "" && !seed.WithoutGuest)
		equal(t, "has /", n.View().HasVhost("/"), seed.Vhost == "")
	}
}

func TestGuestLogsInFromAfarOnlyIfSeededByName(t *testing.T) {
	n := newNode(t)
	n.must(n.login("guest", "guest", "127.0.0.1"))
	n.fails(n.login("guest", "guest", "192.0.2.1"), fault.AccessRefused, "warren ctl add_user")
	n.must(errOf(n.Seed(t.Context(), router.Seed{User: auth.FirstUser{Name: "guest", Password: "guest"}})))
	n.must(n.login("guest", "guest", "192.0.2.1"))
}

func TestLoginsWaitForTheFirstLeaseOnly(t *testing.T) {
	n := join(t, &metadata{unleased: true})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	n.fails(errOf(n.Auth().Login(ended, auth.Login{Name: "guest", Secret: "guest", From: netip.IPv6Loopback()})), fault.Overloaded, "before it has joined")
	n.log.unleased = false
	n.must(n.login("guest", "guest", "::1"))
	n.log.unleased = true
	n.must(n.login("guest", "guest", "::1"))
}

func TestAChangeOfAUserKeepsWhatItDoesNotName(t *testing.T) {
	n, ctx := newNode(t), t.Context()
	n.fails(errOf(n.Auth().PutUser(ctx, auth.UserChange{Name: "u", MustExist: true})), fault.NotFound, "user 'u' not found")
	n.must(errOf(n.Auth().PutUser(ctx, auth.UserChange{Name: "u", Password: new("pw"), Tags: auth.Tags{"a"}})))
	n.fails(errOf(n.Auth().PutUser(ctx, auth.UserChange{Name: "u", MustBeNew: true})), fault.PreconditionFailed, "already exists")
	n.must(n.Auth().SetUserLimits(ctx, "u", auth.Limits{auth.MaxChannels: 1, auth.MaxConnections: 2}))
	n.must(n.Auth().ClearUserLimits(ctx, "u", auth.MaxChannels))
	n.fails(n.Auth().SetUserLimits(ctx, "u", auth.Limits{auth.MaxQueues: 1}), fault.PreconditionFailed, "unknown limit 'max-queues'")
	n.must(errOf(n.Auth().PutUser(ctx, auth.UserChange{Name: "u", Tags: auth.Tags{}})))
	n.must(n.login("u", "pw", "192.0.2.1"))
	n.must(errOf(n.Auth().PutUser(ctx, auth.UserChange{Name: "u", Password: new("")})))
	u := n.View().Access().User("u")
	equal(t, "user", fmt.Sprint(u.Tags, u.Limits, u.Password.Hash), "[] map[max-connections:2]")
}

func TestDeletingAVhostTakesAllInIt(t *testing.T) {
	n, ctx := newNode(t), t.Context()
	var deleted auth.Change
	n.Auth().Watch(func(c auth.Change) { deleted = c })
	q := n.queue("q")
	n.policy("p", "", "max-length", 1)
	n.must(errOf(n.Auth().PutTopicPermission(ctx, auth.TopicPermission{User: "guest", Vhost: "/", Exchange: "x"})))
	n.must(errOf(n.PutVhost(ctx, router.VhostChange{Name: "/", Protected: new(true)})))
	n.fails(n.DeleteVhost(ctx, "/"), fault.PreconditionFailed, "protected from deletion")
	n.must(errOf(n.PutVhost(ctx, router.VhostChange{Name: "/", Protected: new(false)})))
	n.must(n.DeleteVhost(ctx, "/"))
	equal(t, "announced", fmt.Sprint(deleted), "{[] [/]}")
	equal(t, "removed", n.View().Removed(q.ID), true)
	n.fails(n.tryQueue("q"), fault.NotFound, "vhost '/' not found")
	n.must(errOf(n.PutVhost(ctx, router.VhostChange{Name: "/"})))
	equal(t, "what is left", fmt.Sprint(n.grants(), slices.Collect(n.View().Access().TopicPermissions()), n.queue("q").Policy), "[][]")
}

func TestVhostSettingsShapeNewQueues(t *testing.T) {
	n, ctx := newNode(t), t.Context()
	old := n.queue("old")
	n.must(errOf(n.PutVhost(ctx, router.VhostChange{Name: "/", DefaultQueueType: new(router.Quorum)})))
	equal(t, "redeclared", n.queue("old").ID, old.ID)
	equal(t, "type", n.queue("q").Type, router.Quorum)
	n.queue("q", "x-queue-type", "quorum")
	for _, d := range []router.QueueDeclaration{{Name: "transient"}, {Name: "auto", Durable: true, AutoDelete: true}, {Durable: true}} {
		q, err := n.declare(d, client)
		n.must(err)
		equal(t, "type of "+q.Name, q.Type, router.Classic)
	}
	n.must(n.SetVhostLimits(ctx, "/", auth.Limits{auth.MaxQueues: 6}))
	n.log.overtake = func() { n.queue("sixth") }
	n.fails(n.tryQueue("seventh"), fault.PreconditionFailed, "queue limit in vhost '/' (6) is reached")
	n.queue("q")
	n.must(errOf(n.EnsureCoordinator(ctx, "/", place)))
	n.must(n.SetVhostLimits(ctx, "/", auth.Limits{auth.MaxQueues: 7}))
	n.queue("seventh")
}

func TestNoMessageReachesTheCoordinator(t *testing.T) {
	n := newNode(t)
	q, err := n.EnsureCoordinator(t.Context(), "/", place)
	n.must(err)
	n.queue("q")
	n.routes("", q.Name, "")
	n.routes("", q.Name, "q", "CC", field.Array(field.String("q")))
}
