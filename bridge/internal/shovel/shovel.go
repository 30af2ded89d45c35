// Package shovel plans and runs shovels: it connects the two ends that a parameter names, declares what they lack, and
// has package transfer carry the messages.
//
// Every shovel acks after the confirm, whatever its ack-mode. The other modes would only add ways to lose a message.
package shovel

import (
	"context"
	"fmt"
	"strconv"

	"github.com/warrenmq/warren/bridge/internal/endpoint"
	"github.com/warrenmq/warren/bridge/internal/link"
	"github.com/warrenmq/warren/bridge/internal/transfer"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/linkspec"
	"github.com/warrenmq/warren/session"
)

// A Planner has what a node's shovels share.
type Planner struct {
	Router    *router.Router
	Local     *session.LocalListener
	Budget    *transfer.Budget
	Converter transfer.Converter
	// ClusterName is for the header x-shovelled.
	ClusterName func() string
}

// Plans is a link.Planner.
func (p Planner) Plans(view *router.View, vhost string) (plans []link.Plan) {
	for parameter := range view.Parameters(vhost, linkspec.ShovelComponent) {
		plans = append(plans, p.plan(parameter))
	}
	return plans
}

func (p Planner) plan(parameter *router.Parameter) link.Plan {
	plan := link.Plan{
		Kind: link.Shovel, Vhost: parameter.Vhost, Name: parameter.Name, Version: strconv.FormatUint(parameter.ChangedIndex, 10),
		Paused: parameter.Paused, User: parameter.Creator.Owner(),
	}
	spec, err := linkspec.ParseShovel(parameter.Value)
	if err != nil { // a later release has stored it
		plan.Run = func(context.Context, *link.Attempt) error { return err }
		return plan
	}
	s := &shovel{Planner: p, Shovel: spec, parameter: parameter}
	from, to := spec.Source, spec.Destination
	plan.From, plan.To = describe(from.End), describe(to.End)
	plan.From.Exchange, plan.From.RoutingKey, plan.From.ConsumerTag = from.Exchange, from.ExchangeKey, from.ConsumerTag
	if to.Queue == "" {
		plan.To.Exchange, plan.To.RoutingKey = valueOr(to.Exchange, ""), valueOr(to.ExchangeKey, "")
	}
	plan.Secrets = append(endpoint.Secrets(from.URIs), endpoint.Secrets(to.URIs)...)
	plan.ReconnectDelay, plan.Run = spec.ReconnectDelay, s.run
	// Another binding or starting point makes it another link, so what the old one kept is removed. Other hosts or passwords do not.
	if start, _ := from.ConsumerArguments.Get(offsetArgument); readsStream(from) {
		// A Warren keeps a deleted link's place, which a new shovel of the same name must not find.
		plan.Key = fmt.Sprintf("%q %q %q %q %v %d", from.URIs[0].Vhost, from.Exchange, from.ExchangeKey, from.Queue, start, parameter.CreatedIndex)
		plan.CleanUp = s.cleanUp
	} else if from.Exchange != "" {
		plan.Key, plan.CleanUp = fmt.Sprintf("%q %q %q", from.URIs[0].Vhost, from.Exchange, from.ExchangeKey), s.cleanUp
	}
	return plan
}

func describe(e linkspec.End) link.End {
	end := endpoint.End(e.URIs)
	end.Protocol, end.Queue = string(e.Protocol), e.Queue
	if e.Protocol == linkspec.AMQP10 {
		end.Queue = e.Address
	}
	return end
}

func valueOr[T any](given *T, otherwise T) T {
	if given != nil {
		return *given
	}
	return otherwise
}
