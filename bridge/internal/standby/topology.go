package standby

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/standbyformat"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/definitions"
)

// retryPause is the wait before definitions that have failed are tried again.
const retryPause = 2 * time.Second

// topology keeps the vhost's definitions the same as the first site's.
type topology struct {
	cluster  Cluster
	vhost    string
	progress *progress

	version uint64
	wanted  *router.Definitions
	names   map[uint64]string // of the first site's queues

	applied  *router.View                 // as it was after the wanted definitions were applied; nil before that
	obsolete map[router.QueueID]time.Time // the queues that the first site lacks, with the start of the round that found that out
	failure  error
	failedAt time.Time
}

// want takes the first site's definitions.
func (t *topology) want(defs *standbyformat.Definitions) error {
	wanted, err := definitions.Parse(defs.File, "")
	if err == nil {
		err = checkScope(wanted, t.vhost)
	}
	if err != nil {
		return fmt.Errorf("the first site's definitions: %w", err)
	}
	if len(wanted.VhostLimits) == 0 {
		wanted.VhostLimits = []router.VhostLimits{{Vhost: t.vhost}}
	}
	t.version, t.wanted, t.names, t.applied, t.failure = defs.Version, wanted, map[uint64]string{}, nil, nil
	for _, q := range defs.Queues {
		t.names[q.Queue] = string(q.Name)
	}
	return nil
}

// checkScope refuses definitions that reach beyond the vhost.
func checkScope(d *router.Definitions, vhost string) error {
	if len(d.Vhosts) != 1 || d.Vhosts[0].Name != vhost || len(d.GlobalParameters) > 0 ||
		slices.ContainsFunc(d.VhostLimits, func(l router.VhostLimits) bool { return l.Vhost != vhost }) ||
		slices.ContainsFunc(d.Permissions, func(p auth.Permission) bool { return p.Vhost != vhost }) ||
		slices.ContainsFunc(d.TopicPermissions, func(p auth.TopicPermission) bool { return p.Vhost != vhost }) ||
		slices.ContainsFunc(d.Parameters, func(p router.Parameter) bool { return p.Vhost != vhost }) ||
		slices.ContainsFunc(d.Policies, func(p router.Policy) bool { return p.Vhost != vhost }) ||
		slices.ContainsFunc(d.Exchanges, func(x router.ExchangeDeclaration) bool { return x.Vhost != vhost }) ||
		slices.ContainsFunc(d.Queues, func(q router.QueueDeclaration) bool { return q.Vhost != vhost }) ||
		slices.ContainsFunc(d.Bindings, func(b router.Binding) bool { return b.Vhost != vhost }) {
		return fmt.Errorf("they are not those of vhost '%s' alone", vhost)
	}
	return nil
}

// apply changes the vhost if either side's definitions have changed. It leaves queues that are gone to removeObsolete.
func (t *topology) apply(ctx context.Context, round time.Time) error {
	if t.cluster.Router.View().SameDefinitions(t.applied, t.vhost) || t.failure != nil && time.Since(t.failedAt) < retryPause {
		return t.failure
	}
	t.applied, t.failure = nil, nil
	if err := t.change(ctx); err != nil {
		t.failure, t.failedAt = fmt.Errorf("the definitions do not follow: %w", err), time.Now()
		return t.failure
	}
	t.applied = t.cluster.Router.View()
	wanted := keysOf(t.wanted.Queues, func(q router.QueueDeclaration) string { return q.Name })
	earlier := t.obsolete
	t.obsolete = map[router.QueueID]time.Time{}
	for q := range t.applied.QueuesIn(t.vhost) {
		if !wanted[q.Name] && !q.Exclusive {
			t.obsolete[q.ID] = cmp.Or(earlier[q.ID], round)
		}
	}
	return nil
}

// removeObsolete keeps a queue with messages until the standby is complete through its deletion, since those may have been
// moved to other queues before that.
func (t *topology) removeObsolete(ctx context.Context, through time.Time) error {
	if t.applied == nil || len(t.obsolete) == 0 {
		return nil
	}
	var due []router.QueueID
	for _, head := range t.cluster.Queues.Browser.Heads(ctx, slices.Collect(maps.Keys(t.obsolete))) {
		if id := router.QueueID(head.Queue); isEmpty(head) || !through.Before(t.obsolete[id]) {
			due = append(due, id)
		}
	}
	if len(due) == 0 {
		return nil
	}
	if err := t.cluster.Router.RemoveQueues(ctx, due...); err != nil {
		return err
	}
	for _, id := range due {
		delete(t.obsolete, id)
	}
	return nil
}

func isEmpty(head standbyformat.Head) bool { return head.Index != 0 && head.Messages == 0 }

// removeAtOnce is for a queue whose name is needed. The first site may still have its messages, so the standby then
// counts as incomplete until it has caught up.
func (t *topology) removeAtOnce(ctx context.Context, id router.QueueID) error {
	if !isEmpty(t.cluster.Queues.Browser.Heads(ctx, []router.QueueID{id})[0]) {
		if err := t.progress.withdraw(ctx); err != nil {
			return err
		}
	}
	return t.cluster.Router.RemoveQueues(ctx, id)
}

func (t *topology) change(ctx context.Context) error {
	topology := t.cluster.Router
	view := topology.View()
	here, err := view.ExportForStandby(t.vhost)
	if err != nil {
		return err
	}
	users := planUsers(view.Access(), t.vhost, here.Users, t.wanted.Users, t.progress.get().Administrators)
	defs := *t.wanted
	defs.Users = users.put
	plan, err := topology.PlanImport(ctx, &defs)
	if err != nil {
		return err
	}
	if err := t.progress.setAdministrators(ctx, users.administrators); err != nil {
		return err
	}
	if err := t.removeDifferent(ctx, view, plan.Differences); err != nil {
		return err
	}
	if err := t.removeSurplus(ctx, here); err != nil {
		return err
	}
	if _, err := topology.Import(ctx, &defs, t.cluster.Queues.Planner.Place); err != nil {
		return err
	}
	return users.remove(ctx, topology.Auth(), t.vhost)
}

// removeDifferent removes the queues and exchanges that the first site has deleted and declared in another way.
func (t *topology) removeDifferent(ctx context.Context, view *router.View, differences []router.Difference) (err error) {
	for _, d := range differences {
		switch d.Kind {
		case "exchange":
			err = t.cluster.Router.DeleteExchange(ctx, t.vhost, d.Name, false)
		case "queue":
			if q, missing := view.Queue(t.vhost, d.Name, router.Owner{}); missing == nil {
				err = t.removeAtOnce(ctx, q.ID)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// removeSurplus comes before the import, which brings back any auto-delete exchange that goes with a binding.
func (t *topology) removeSurplus(ctx context.Context, here *router.Definitions) error {
	r, there := t.cluster.Router, t.wanted
	type name struct{ kind, name string }
	return cmp.Or(
		removeEach(here.Bindings, there.Bindings, bindingKey, func(b router.Binding) error { return r.Unbind(ctx, b, router.Owner{}) }),
		removeEach(here.Exchanges, there.Exchanges, func(x router.ExchangeDeclaration) string { return x.Name },
			func(x router.ExchangeDeclaration) error { return r.DeleteExchange(ctx, t.vhost, x.Name, false) }),
		removeEach(here.Policies, there.Policies, func(p router.Policy) name { return name{fmt.Sprint(p.Operator), p.Name} },
			func(p router.Policy) error { return r.DeletePolicy(ctx, t.vhost, p.Name, p.Operator) }),
		removeEach(here.Parameters, there.Parameters, func(p router.Parameter) name { return name{string(p.Component), p.Name} },
			func(p router.Parameter) error { return r.DeleteParameter(ctx, t.vhost, p.Component, p.Name) }),
		removeEach(here.TopicPermissions, there.TopicPermissions, func(p auth.TopicPermission) name { return name{p.User, p.Exchange} },
			func(p auth.TopicPermission) error {
				return r.Auth().DeleteTopicPermissions(ctx, p.User, t.vhost, p.Exchange)
			}),
		t.pauseLinks(ctx, here.Parameters),
	)
}

// pauseLinks pauses those that the vhost ran before it became a standby. The first site runs them now.
func (t *topology) pauseLinks(ctx context.Context, links []router.Parameter) error {
	for _, each := range links {
		if p := t.cluster.Router.View().Parameter(t.vhost, each.Component, each.Name); p != nil && !p.Paused && p.Component.Pausable() {
			if err := t.cluster.Router.PauseParameter(ctx, t.vhost, p.Component, p.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

type bindingID struct {
	source, destination, key, arguments string
	toExchange                          bool
}

// bindingKey has the arguments as a file holds them, since JSON has fewer types than AMQP.
func bindingKey(b router.Binding) bindingID {
	id := bindingID{source: b.Source, destination: b.Destination, key: b.Key, toExchange: b.ToExchange}
	if len(b.Arguments) > 0 {
		arguments, _ := json.Marshal(b.Arguments.Canonical()) // a table cannot fail
		id.arguments = string(arguments)
	}
	return id
}

func keysOf[T any, K comparable](list []T, key func(T) K) map[K]bool {
	keys := make(map[K]bool, len(list))
	for _, item := range list {
		keys[key(item)] = true
	}
	return keys
}

// removeEach removes what is here and not there.
func removeEach[T any, K comparable](here, there []T, key func(T) K, remove func(T) error) error {
	wanted := keysOf(there, key)
	for _, item := range here {
		if wanted[key(item)] {
			continue
		}
		if err := remove(item); err != nil {
			return err
		}
	}
	return nil
}
