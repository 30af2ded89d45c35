package ctl

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
)

const (
	actionTimeout = time.Hour
	actionPoll    = 100 * time.Millisecond
)

var messageCommands = []command{
	browseQueue(), peekCommand, listHeldKeys(), traceCommand, rewindCommand,
	actionCommand("replay", "QUEUE", "Send dead letters back to the queues where they died", "Replayed", "orders.dead --all"),
	actionCommand("move", "QUEUE TARGET", "Move messages to another queue", "Moved", "orders.old orders --all"),
	actionCommand("release", "QUEUE", "Make delayed, retrying or parked messages ready now", "Released", "reminders --all --state retrying"),
	actionCommand("discard", "QUEUE", "Drop messages, delayed and parked ones too, without dead-lettering them", "Discarded", "orders 327681 393217"),
	{
		use: "halt_action QUEUE", short: "Stop a replay, move, release, discard or rewind, and call back what is on its way", examples: []string{"orders.dead"},
		run: func(c *call) error {
			p, err := c.progress()
			if err != nil {
				return err
			}
			if !p.Running {
				c.say("No action is running in queue '%s'.", c.args[0])
				return nil
			}
			c.say("Halting the %s at %s ...", p.Verb, p)
			return c.delete(path("queues", c.vhost, c.args[0], "action", fmt.Sprint(p.Number)))
		},
	},
}

func browseQueue() command {
	l := listing{
		defaultColumns: "id routing_key deliveries payload",
		more: `exchange properties payload_bytes payload_encoding redelivered
			published due expires stream_offset died_in died_of parked_reason death_reason connection client_name consumer_tag
			prepare_id prepare_user`,
		fields: map[string]string{
			"died_in": "dead_letter.queue", "died_of": "dead_letter.reason",
			"connection": "holder.connection", "client_name": "holder.client_name", "consumer_tag": "holder.consumer_tag",
		},
		arguments: 1, fetch: fetchMessages,
	}
	cmd := l.command("browse_queue QUEUE", "Show a queue's messages, without taking or reordering any",
		"orders", "orders id client_name consumer_tag --state unacked", "orders.dead id died_in died_of payload --offset 100",
		"orders id parked_reason payload --state parked", "orders prepare_id prepare_user payload --state prepared")
	cmd.flags = func(flags *pflag.FlagSet) {
		flags.String("state", "ready", "ready, unacked, delayed, retrying, forwarding, parked or prepared")
		flags.Uint64("offset", 0, "how many messages to pass over")
		flags.Uint64("limit", 20, "how many to show, up to 1000")
		flags.Uint64("truncate", 200, "how many `bytes` of each body to show")
	}
	return cmd
}

func fetchMessages(c *call) ([]object, error) {
	query := url.Values{}
	for _, name := range []string{"state", "offset", "limit", "truncate"} {
		query.Set(name, c.text(name))
	}
	page, err := management.Get[struct {
		Counts   map[string]uint64
		Messages []object
	}](c.ctx, c.api, path("queues", c.vhost, c.args[0], "messages")+"?"+query.Encode())
	if err != nil {
		return nil, ifMissing(err, exitData, noQueue, c.args[0], c.vhost)
	}
	n := page.Counts
	c.say("Queue '%s' has %d ready, %d unacked, %d delayed, %d retrying, %d forwarding, %d parked and %d prepared.",
		c.args[0], n["ready"], n["unacked"], n["delayed"], n["retrying"], n["forwarding"], n["parked"], n["prepared"])
	for _, m := range page.Messages {
		m["published"], m["due"], m["expires"] = clock(m["published_at"]), clock(m["due_at"]), clock(m["expires_at"])
	}
	return page.Messages, nil
}

func actionCommand(verb, arguments, short, done, example string) command {
	return command{
		use: verb + "_messages " + arguments + " [ID...]", short: short, examples: []string{example}, timeout: actionTimeout,
		more: `Name the messages by the ids that browse_queue shows, or give --all. Those that are prepared or that a consumer
holds are left alone. The queue carries on by itself if this command or a node stops: halt_action ends it.`,
		flags: func(flags *pflag.FlagSet) {
			flags.Bool("all", false, "all that are in the queue now")
			flags.String("state", "", "only those in these `states`: ready, delayed, retrying, parked")
		},
		run: func(c *call) error {
			named := len(strings.Fields(arguments))
			ids := c.args[named:]
			if c.on("all") == (len(ids) > 0) {
				return usageError(c.cmd, errors.New("give either ids or --all"))
			}
			request := object{
				"verb": management.JSON(verb), "ids": management.JSON(ids), "all": management.JSON(c.on("all")),
				"states": management.JSON(words([]string{c.text("state")})),
			}
			if named > 1 {
				request["target"] = management.JSON(c.args[1])
			}
			return c.act(request, done)
		},
	}
}

type progress struct {
	Number     uint64 `json:"number"`
	Verb       string `json:"verb"`
	Total      uint64 `json:"total"`
	Done       uint64 `json:"done"`
	Skipped    uint64 `json:"skipped"`
	Running    bool   `json:"running"`
	Halted     bool   `json:"halted"`
	TargetGone bool   `json:"target_gone"`
	TargetFull bool   `json:"target_full"`
}

func (p progress) String() string { return fmt.Sprintf("%d of %d", p.Done, p.Total) }

func (c *call) progress() (progress, error) {
	p, err := management.Get[progress](c.ctx, c.api, path("queues", c.vhost, c.args[0], "action"))
	return p, ifMissing(err, exitData, noQueue, c.args[0], c.vhost)
}

type startedAction struct {
	Number  uint64
	Partial bool
}

func (c *call) act(request object, done string) error {
	started, err := submit[startedAction](c, path("queues", c.vhost, c.args[0], "action"), request)
	if err != nil {
		return withStatusIfMissing(err, exitData)
	}
	return c.finishAction(started, done)
}

// finishAction waits for an action to end, and says how it did.
func (c *call) finishAction(started startedAction, done string) error {
	p, err := c.follow(started.Number)
	if err != nil {
		return err
	}
	if p.Number > started.Number {
		c.say("It is over, and another action has begun since.")
		return nil
	}
	c.say("%s %s.", done, p)
	if c.formatter == "json" {
		err = printValue(c, p)
	}
	switch {
	case p.TargetGone:
		return fail(exitUnavailable, "the target queue was deleted, and the rest stay where they were")
	case p.TargetFull:
		return fail(exitUnavailable, "a target queue is full, and what does not fit stays where it was")
	case p.Halted:
		return fail(exitUnavailable, "it was halted, and the rest stay where they were")
	case started.Partial:
		c.say("There are more: run the command again.")
	case p.Skipped > 0 && p.Verb == "rewind":
		return fail(exitUnavailable, "%s did not reach the target", counted(p.Skipped, "message"))
	case p.Skipped > 0:
		c.say("Those that are no dead letters, or whose queue is gone, stay where they were: %d.", p.Skipped)
	}
	return err
}

// follow shows an action's progress until it is over. It waits out a failover, as the action does.
func (c *call) follow(number uint64) (progress, error) {
	var latest atomic.Pointer[progress]
	latest.Store(new(progress))
	if !c.quiet && !c.silent {
		defer terminal.Progress(c.cmd.ErrOrStderr(), func() string { return latest.Load().String() })()
	}
	for {
		switch p, err := c.progress(); {
		case err == nil && (p.Number > number || p.Number == number && !p.Running):
			return p, nil
		case err == nil:
			latest.Store(&p)
		case management.Status(err) != http.StatusServiceUnavailable:
			return p, fmt.Errorf("%w; the action goes on", err)
		}
		select {
		case <-c.ctx.Done():
			return progress{}, fmt.Errorf("the action is at %s, and goes on", latest.Load())
		case <-time.After(actionPoll):
		}
	}
}
