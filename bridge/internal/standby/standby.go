// Package standby makes a vhost follow one at another site: its definitions, and the messages that its queues hold.
//
// It follows state, not a log. In each round it asks the first site's HTTP API where every queue's log ends, and reads
// from those that have moved the messages behind its cursor, and what has become of the earlier ones. Each queue here
// keeps its cursor with its messages, so an attempt needs nothing from the one before it, and the first site keeps
// nothing for it.
//
// Invariants:
//   - A message that has moved to another queue is dropped from the old one only when it is here in the new one. Where
//     the old one cannot be kept, the standby first says that it is incomplete.
//   - The lag is measured by this cluster's clock alone, from before a round's first request.
//   - No message that did not come from the first site is deleted, unless the user has said so.
//   - Nothing is changed once the vhost has been promoted.
package standby

import (
	"context"
	"strconv"
	"time"

	"github.com/warrenmq/warren/bridge/internal/link"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/linkspec"
	"github.com/warrenmq/warren/session/mqttstate"
)

const reconnectDelay = time.Second

// A Cluster is the one in which standbys are kept.
type Cluster struct {
	Router *router.Router
	Queues *quorum.Service
	MQTT   *mqttstate.Store
	// Now is the cluster's time.
	Now func() time.Time
	// Alarmed reports whether a memory or disk alarm blocks publishing.
	Alarmed         func() bool
	MaxMessageBytes int
}

// Plans is a link.Planner.
func (c Cluster) Plans(view *router.View, vhost string) []link.Plan {
	p := view.Parameter(vhost, linkspec.StandbyComponent, linkspec.StandbyName)
	if p == nil {
		return nil
	}
	spec, err := linkspec.ParseStandby(p.Value)
	if err != nil {
		return nil // it was checked before it was stored
	}
	plan := link.Plan{
		Kind: link.Standby, Vhost: vhost, Name: p.Name, Version: strconv.FormatUint(p.ChangedIndex, 10), User: p.Creator.Owner(),
		From: link.End{Host: spec.URLs[0].Host, Vhost: vhost}, To: link.End{Vhost: vhost}, ReconnectDelay: reconnectDelay,
		Run: func(ctx context.Context, attempt *link.Attempt) error { return c.follow(ctx, p, spec, attempt) },
	}
	for _, u := range spec.URLs {
		plan.From.URIs, plan.Secrets = append(plan.From.URIs, u.String()), append(plan.Secrets, u.Password())
	}
	return []link.Plan{plan}
}
