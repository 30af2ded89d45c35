package admin

import (
	"strings"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/router"
)

// routingHandlers show where messages go: the route of one, the map of a vhost, and those that reached no queue.
type routingHandlers struct {
	stats clusterStats
	links linkHandlers
	auth  *auth.Service
}

type explanation struct {
	Routed     bool              `json:"routed"`
	Summary    string            `json:"summary"`
	QueueCount int               `json:"queue_count"`
	Queues     []reachedQueue    `json:"queues"`
	Exchanges  []visitedExchange `json:"exchanges"`
	Truncated  bool              `json:"truncated"`
}

type reachedQueue struct {
	Name    string `json:"name"`
	Delayed bool   `json:"delayed"`
	Path    []step `json:"path"`
}

type step struct {
	Via string `json:"via"`
	*binding
	Why string `json:"why,omitempty"` // it was not taken
}

type visitedExchange struct {
	Name         string  `json:"name"`
	Type         string  `json:"type"`
	BindingCount int     `json:"binding_count"`
	MatchedCount int     `json:"matched_count"`
	Matched      []step  `json:"matched"`
	Alternate    *string `json:"alternate,omitempty"`
	Note         string  `json:"note,omitempty"`
	Misses       []step  `json:"misses"`
}

func bindingStep(b *router.Binding) step { return step{Via: "binding", binding: newBinding(b)} }

func newReachedQueue(a router.Arrival) reachedQueue {
	return reachedQueue{a.Queue.Name, a.Delayed, each(a.Path, func(s router.Step) step {
		if s.Alternate {
			return step{Via: "alternate", binding: newBinding(s.Binding)}
		}
		return bindingStep(s.Binding)
	})}
}

func newVisitedExchange(v router.Visit) visitedExchange {
	described := visitedExchange{
		Name: v.Exchange.Name, Type: v.Exchange.Type, BindingCount: v.Bindings, MatchedCount: v.Destinations,
		Matched: each(v.Matched, bindingStep), Note: strings.Join(v.Notes, " "),
		Misses: each(v.Misses, func(m router.Miss) step { return step{"binding", newBinding(m.Binding), m.Why} }),
	}
	if v.Alternate != nil {
		described.Alternate = &v.Alternate.Name
	}
	return described
}

func (h routingHandlers) explain(c *call) error {
	spec, err := read[struct {
		RoutingKey string      `json:"routing_key"`
		Headers    field.Table `json:"headers"`
		Properties properties  `json:"properties"`
	}](c)
	if err != nil {
		return err
	}
	if len(spec.Headers) > 0 {
		spec.Properties.SetHeaders(spec.Headers)
	}
	var p message.Properties
	m, err := newEnvelope(c, spec.RoutingKey, &spec.Properties, &p)
	if err != nil {
		return err
	}
	e, err := c.view.Explain(c.ctx, c.vhost(), &m, &p)
	if err != nil {
		return err
	}
	return send(c, explanation{e.QueueCount > 0, e.Summary, e.QueueCount, each(e.Queues, newReachedQueue), each(e.Visits, newVisitedExchange), e.Truncated})
}
