package event

import "context"

// An Actor is whoever did something. The zero Actor is the broker itself.
type Actor struct {
	Via     Via    `cbor:"1,keyasint,omitempty"`
	User    string `cbor:"2,keyasint,omitempty"`
	Address string `cbor:"3,keyasint,omitempty"` // host:port
	// Client is the name that a connection gave itself, a request's User-Agent, or the name of a file.
	Client string `cbor:"4,keyasint,omitempty"`
}

// Via is the way in.
type Via string

// The ways in.
const (
	Broker        Via = ""
	AMQP          Via = "amqp"
	HTTP          Via = "http"
	Console       Via = "console"
	ControlSocket Via = "ctl"
	File          Via = "file" // of definitions, which a node imports when it starts
)

func (v Via) String() string {
	if v == Broker {
		return "broker"
	}
	return string(v)
}

type actorKey struct{}

// WithActor returns a context whose changes are put down to an actor.
func WithActor(ctx context.Context, actor Actor) context.Context {
	return context.WithValue(ctx, actorKey{}, actor)
}

// ActorOf returns the actor that WithActor has set, or else the broker.
func ActorOf(ctx context.Context) Actor {
	actor, _ := ctx.Value(actorKey{}).(Actor)
	return actor
}
