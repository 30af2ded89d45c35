// Package link is the contract between package bridge, which decides where and when a link runs, and the kinds
// of link, which know what one does. A kind turns the topology into [Plan]s. The bridge calls a plan's Run on
// one node, with an [Attempt] that takes its reports, and calls it again when it fails.
package link

import (
	"context"
	"time"

	"github.com/warrenmq/warren/router"
)

// A Kind is a kind of link, as the API names it.
type Kind string

// The kinds.
const (
	Shovel            Kind = "shovel"
	FederatedExchange Kind = "federated-exchange"
	FederatedQueue    Kind = "federated-queue"
	Standby           Kind = "standby"
)

// MaxPlans bounds what a Planner returns, since every node keeps every plan.
const MaxPlans = 20_000

// A Planner returns the links that a vhost should have, paused ones too. It is called on every node, for the vhosts
// that [router.View.VhostsWithOtherLinks] names. So it must do no I/O, and depend on no more of the view than that watches.
type Planner func(view *router.View, vhost string) []Plan

// A Plan describes one link, and must not change once it is returned.
type Plan struct {
	Kind  Kind
	Vhost string
	// Name is that of the parameter that pauses and starts the link: the shovel's, the upstream's or the standby's.
	Name string
	// Key tells the link from the others of its kind, vhost and name, and may be empty. The bridge makes the link's
	// ID of those four. A plan with another ID is another link, which may start before this one has stopped.
	Key string
	// Version restarts the link when it changes. It must cover all that Run has taken from the view, the creator too.
	Version string
	Paused  bool
	// User is the name of the creator, with whose rights Run acts.
	User     string
	From, To End
	// Secrets are the passwords that Run uses. The bridge takes them out of every error and reason.
	Secrets []string
	// ReconnectDelay is the pause after a failed attempt. With 0, the link stays down until it is restarted.
	ReconnectDelay time.Duration

	// Run carries messages until ctx ends or it fails, and leaves no goroutine behind. It must return within about a
	// second of ctx's end, whatever the far side does. If it returns nil before that end, the link has done its
	// work and is not run again. Its error is shown to users.
	Run func(ctx context.Context, attempt *Attempt) error
	// CleanUp, which may be nil, removes what the link has left on the far side. It is called after the last Run has
	// returned, when the plan is gone from the view: not when the link is paused, restarted or moved, and not for one
	// that was never started. It is tried for some hours, and its ctx ends if the plan comes back.
	CleanUp func(ctx context.Context, attempt *Attempt) error
}

// An End is where a link takes messages from, or where it puts them. It holds no password.
type End struct {
	// URIs are as the user gave them, less their passwords. A federated exchange or queue has none for its own end.
	URIs []string
	// Host is the host:port of the first URI, or "" for this cluster.
	Host  string
	Vhost string
	// Protocol is RabbitMQ's word for it, where the user can choose one.
	Protocol string
	// With neither a Queue nor an Exchange, the end is the whole vhost.
	Queue, Exchange, RoutingKey string
	// ConsumerTag is set if the user has chosen one.
	ConsumerTag string
}

// Local reports whether the end is in this cluster.
func (e End) Local() bool { return e.Host == "" }

// URI is the first of the URIs, or "".
func (e End) URI() string {
	if len(e.URIs) == 0 {
		return ""
	}
	return e.URIs[0]
}

// String gives the end in words, such as "queue 'orders' in vhost '/' at east:5672".
func (e End) String() string {
	words := "vhost '" + e.Vhost + "'"
	switch {
	case e.Queue != "":
		words = "queue '" + e.Queue + "' in " + words
	case e.Exchange != "":
		words = "exchange '" + e.Exchange + "' in " + words
	}
	if e.Local() {
		return words
	}
	return words + " at " + e.Host
}
