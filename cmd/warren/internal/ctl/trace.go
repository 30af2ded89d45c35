package ctl

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
)

var traceCommand = command{
	use: "trace", short: "Show what happened to a message, in all the queues of a vhost",
	examples: []string{"--message-id order-1042", "-p /orders --correlation-id c-77 --formatter json"},
	more: `It finds the messages that are still in a queue, and those that a queue with x-retain has kept.
It exits with 65 if there are none, or with 69 if it found none but could not search every queue.`,
	flags: func(flags *pflag.FlagSet) {
		flags.String("message-id", "", "the message_id to look for")
		flags.String("correlation-id", "", "the correlation_id to look for")
	},
	run: trace,
}

func trace(c *call) error {
	property, value := "message_id", c.text("message-id")
	if c.given("correlation-id") {
		property, value = "correlation_id", c.text("correlation-id")
	}
	if value == "" || c.given("message-id") == c.given("correlation-id") {
		return usageError(c.cmd, errors.New("give either --message-id or --correlation-id"))
	}
	c.say("Tracing %s '%s' in vhost '%s' ...", property, value, c.vhost)
	request := management.Request{Method: http.MethodGet, Path: path("trace", c.vhost) + "?" + url.Values{property: {value}}.Encode()}
	events, header, err := management.AskWithHeader[[]object](c.ctx, c.api, request)
	if err != nil {
		return ifMissing(err, exitData, noVhost, c.vhost)
	}
	if err := c.printTimeline(events, property); err != nil {
		return err
	}
	switch gap := unsearched(header); {
	case len(events) == 0 && gap != "":
		return fail(exitUnavailable, "nothing was found, but %s", gap)
	case len(events) == 0:
		return fail(exitData, "no queue that you may read in vhost '%s' has a message with %s '%s'. "+
			"One that has left its queue is found only if that has x-retain, and list_unroutable shows what reached no queue", c.vhost, property, value)
	case gap != "":
		terminal.Line(c.cmd.ErrOrStderr(), "The trace is incomplete: "+gap+".")
	}
	return nil
}

// unsearched says which queues a trace could not finish, or is "".
func unsearched(header http.Header) string {
	total, _ := strconv.ParseUint(header.Get("Warren-Incomplete"), 10, 64) // it is absent from a complete one
	if total == 0 {
		return ""
	}
	var names []string
	for encoded := range strings.SplitSeq(header.Get("Warren-Incomplete-Queues"), ",") {
		if name, err := url.PathUnescape(encoded); err == nil && name != "" {
			names = append(names, "'"+name+"'")
		}
	}
	if uint64(len(names)) < total {
		names = append(names, "...")
	}
	return fmt.Sprintf("%s could not be searched to the end (%s)", counted(total, "queue"), strings.Join(names, ", "))
}

// printTimeline gives JSON all that the API has. A table has a column for message_id unless that was the property sought.
func (c *call) printTimeline(events []object, property string) error {
	if c.formatter == "json" {
		return printValue(c, events)
	}
	columns := []string{"time", "queue", "event", "user", "client_name", "details"}
	if property != "message_id" {
		columns = []string{"time", "queue", "message_id", "event", "user", "client_name", "details"}
	}
	for _, e := range events {
		at, _ := e.Int("time")
		e["time"], e["details"] = management.JSON(time.UnixMilli(at).Format(preciseLayout)), management.JSON(eventDetails(e))
	}
	return c.table(columns, events)
}

func eventDetails(e object) string {
	var details []string
	if reason := e.Text("reason"); reason != "" {
		details = append(details, reason)
	}
	switch event, other := e.Text("event"), e.Text("other_queue"); {
	case other != "" && (event == "published" || event == "rewound"):
		details = append(details, fmt.Sprintf("from queue '%s'", other))
	case other != "":
		details = append(details, fmt.Sprintf("to queue '%s'", other))
	case event == "published" || event == "prepared":
		details = append(details, fmt.Sprintf("exchange '%s', key '%s'", e.Text("exchange"), e.Text("routing_key")))
	}
	if e.Text("state") != "" {
		details = append(details, "now "+whereabouts(e))
	}
	return strings.Join(details, "; ")
}

// whereabouts describes the state of a message that is in its queue, with who has it or when it is due.
func whereabouts(m object) string {
	text := m.Text("state")
	if reason := m.Text("parked_reason"); reason != "" {
		text += " (" + reason + ")"
	}
	if due := clock(m["due_at"]); due != nil {
		text += " until " + cell(due)
	}
	holder := m.Object("holder")
	if name := holder.Text("client_name"); name != "" {
		text += fmt.Sprintf(" at client '%s'", name)
	} else if name := holder.Text("connection"); name != "" {
		text += fmt.Sprintf(" at connection '%s'", name)
	}
	if tag := holder.Text("consumer_tag"); tag != "" {
		text += fmt.Sprintf(", consumer '%s'", tag)
	}
	return text
}
