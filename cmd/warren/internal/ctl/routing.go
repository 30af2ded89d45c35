package ctl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

var routingCommands = []command{
	{
		use: "explain_route EXCHANGE KEY [HEADERS]", short: "Say where a message would go, or why nowhere, without publishing it",
		more:     "It exits with 65 if the message reaches no queue. The default exchange is amq.default.",
		examples: []string{"shop order.eu.new", `amq.headers '' '{"region": "eu"}'`},
		run:      explainRoute,
	},
	listing{
		defaultColumns: "exchange routing_key count client_name user", more: "headers returned connection node last_seen",
		fields: map[string]string{"client_name": "publisher.client_name", "user": "publisher.user", "connection": "publisher.connection"},
		fetch:  fetchUnroutable,
	}.command("list_unroutable", "List recent messages that reached no queue, with their publishers", "-p /orders", "exchange routing_key headers last_seen"),
}

type step struct {
	Via, Source, Destination, Why string
	Kind                          string `json:"destination_type"`
	Key                           string `json:"routing_key"`
	Arguments                     json.RawMessage
}

func (s step) String() string {
	how := "key " + fmt.Sprintf("%q", s.Key)
	if s.Via == "alternate" {
		how = "alternate exchange"
	} else if arguments := cell(s.Arguments); arguments != "{}" {
		how += ", " + arguments
	}
	return fmt.Sprintf("%s -> %s '%s' (%s)", exchangeLabel(s.Source), s.Kind, s.Destination, how)
}

func exchangeLabel(name string) string { return cmp.Or(name, "amq.default") }

func explainRoute(c *call) error {
	request := object{"routing_key": management.JSON(c.args[1])}
	if len(c.args) > 2 {
		headers, err := jsonArgument[object](c, 2, `{"region": "eu"}`)
		if err != nil {
			return err
		}
		request["headers"] = management.JSON(headers)
	}
	answer, err := submit[json.RawMessage](c, path("exchanges", c.vhost, exchangeLabel(c.args[0]), "explain"), request)
	if err != nil {
		return ifMissing(err, exitData, "exchange '%s' was not found in vhost '%s'", c.args[0], c.vhost)
	}
	e, err := present(c, answer, (*explanation).lines)
	if err == nil && !e.Routed {
		return fail(exitData, "the message reaches no queue")
	}
	return err
}

type explanation struct {
	Routed, Truncated bool
	Summary           string
	Queues            []struct {
		Name    string
		Delayed bool
		Path    []step
	}
	Exchanges []struct {
		Name, Type, Note string
		Misses           []step
	}
}

func (e *explanation) lines() []string {
	lines := []string{e.Summary}
	for _, q := range e.Queues {
		title := fmt.Sprintf("Queue '%s'", q.Name)
		if q.Delayed {
			title += ", after the message's delay"
		}
		lines = append(lines, title+":")
		for _, s := range q.Path {
			lines = append(lines, "  "+s.String())
		}
	}
	for _, x := range e.Exchanges {
		if x.Note != "" || len(x.Misses) > 0 {
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("Nothing matches at %s exchange '%s'. %s", x.Type, exchangeLabel(x.Name), x.Note)))
		}
		for _, s := range x.Misses {
			lines = append(lines, fmt.Sprintf("  Not to %s '%s': %s", s.Kind, s.Destination, s.Why))
		}
	}
	if e.Truncated {
		lines = append(lines, "There is more than is shown.")
	}
	return lines
}

func fetchUnroutable(c *call) (samples []object, _ error) {
	c.say(`Listing unroutable messages for vhost "%s" ...`, c.vhost)
	exchanges, err := management.Get[[]struct {
		Name    string
		Count   uint64
		Samples []object
	}](c.ctx, c.api, path("unroutable", c.vhost))
	for _, x := range exchanges {
		c.say("Exchange '%s' has had %d.", exchangeLabel(x.Name), x.Count)
		for _, s := range x.Samples {
			s["exchange"], s["last_seen"] = management.JSON(exchangeLabel(x.Name)), clock(s["last_at"])
			samples = append(samples, s)
		}
	}
	return samples, ifMissing(err, exitUnavailable, noVhost, c.vhost)
}
