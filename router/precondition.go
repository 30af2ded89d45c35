package router

import (
	"context"
	"errors"

	"github.com/warrenmq/warren/internal/fault"
)

// A Precondition is what a change expects of the user, vhost, permission, policy or parameter that it puts.
// It is checked when the command is applied, so no other change can come between.
type Precondition uint8

// The values are stored in commands.
const (
	MustExist Precondition = iota + 1
	MustBeNew
)

// unmetCauses tell these refusals from others, since a command's result carries only a kind and a text.
var unmetCauses = map[Precondition]string{
	MustExist: "it does not exist, and the request was only to change it",
	MustBeNew: "it exists already, and the request was only to create it",
}

type preconditionKey struct{}

// WithPrecondition returns a context in which a change fails, and changes nothing, unless p holds.
func WithPrecondition(ctx context.Context, p Precondition) context.Context {
	return context.WithValue(ctx, preconditionKey{}, p)
}

func preconditionOf(ctx context.Context) Precondition {
	p, _ := ctx.Value(preconditionKey{}).(Precondition)
	return p
}

// Refused reports whether a change failed because p did not hold.
func (p Precondition) Refused(err error) bool {
	refusal, refused := errors.AsType[*fault.Error](err)
	return refused && refusal.Cause == unmetCauses[p]
}

// check takes whether the command has made what it names.
func (p Precondition) check(created bool) error {
	if p == MustExist && created || p == MustBeNew && !created {
		return &fault.Error{Kind: fault.PreconditionFailed, Cause: unmetCauses[p]}
	}
	return nil
}
