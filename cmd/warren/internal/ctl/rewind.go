package ctl

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

var rewindCommand = command{
	use: "rewind QUEUE [TARGET]", short: "Put copies of messages that a queue retains into it again, or into another", timeout: actionTimeout,
	examples: []string{
		"invoices --since 2h --dry-run", "invoices --since 2026-03-02T06:00:00Z --until 2026-03-02T11:30:00Z",
		"invoices --since 7D --message-id order-1042 --to invoices.review",
	},
	more: `It takes the messages that came into the queue between two times, both included, and have left it. The copies
come in order and flagged redelivered. The queue carries on by itself if this command or a node stops: halt_action ends it.

A time is like ` + momentForms + `.
A date alone is the start of that day.`,
	flags: func(flags *pflag.FlagSet) {
		flags.String("since", "", "`time` of the first message; 0 for all")
		flags.String("until", "", "`time` of the last message (default: no end)")
		flags.String("message-id", "", "only the messages with this message_id")
		flags.String("to", "", "the `queue` that gets the copies, in place of TARGET (default: QUEUE)")
		flags.Bool("dry-run", false, "only count the messages")
	},
	run: rewind,
}

// A rewindRequest is what the command line chooses. Its zero fields were not given.
type rewindRequest struct {
	since, until      time.Time
	messageID, target string
}

func (c *call) rewindRequest(now time.Time) (r rewindRequest, err error) {
	// An unset variable in a script must not widen the choice, or send the copies elsewhere.
	for _, flag := range []string{"message-id", "to"} {
		if c.given(flag) && c.text(flag) == "" {
			return r, fmt.Errorf("--%s is empty", flag)
		}
	}
	r.messageID, r.target = c.text("message-id"), c.text("to")
	if len(c.args) > 1 {
		if c.given("to") || c.args[1] == "" {
			return r, errors.New("name one target, as TARGET or with --to")
		}
		r.target = c.args[1]
	}
	if !c.given("since") {
		return r, errors.New("give --since, as in --since 2h")
	}
	if r.since, err = parseMoment(c.text("since"), now); err != nil {
		return r, fmt.Errorf("--since '%s': %w", c.text("since"), err)
	}
	if !c.given("until") {
		return r, nil
	}
	if r.until, err = parseMoment(c.text("until"), now); err != nil {
		return r, fmt.Errorf("--until '%s': %w", c.text("until"), err)
	}
	if r.until.Before(r.since) {
		return r, fmt.Errorf("--until is before --since: %s and %s", r.until.Format(preciseLayout), r.since.Format(preciseLayout))
	}
	return r, nil
}

func (r rewindRequest) body(dryRun bool) object {
	body := object{"since": management.JSON(r.since.UnixMilli()), "dry_run": management.JSON(dryRun)}
	if !r.until.IsZero() {
		body["until"] = management.JSON(r.until.UnixMilli())
	}
	if r.messageID != "" {
		body["message_id"] = management.JSON(r.messageID)
	}
	if r.target != "" {
		body["target"] = management.JSON(r.target)
	}
	return body
}

// period shows how the times were understood.
func (r rewindRequest) period() string {
	if r.until.IsZero() {
		return "since " + r.since.Format(preciseLayout)
	}
	return fmt.Sprintf("from %s to %s", r.since.Format(preciseLayout), r.until.Format(preciseLayout))
}

type rewindCount struct{ Number, Messages, Bytes uint64 }

func (n rewindCount) String() string {
	return fmt.Sprintf("%s (%s)", counted(n.Messages, "message"), humanize.IBytes(n.Bytes))
}

// rewind makes one request even if it is no dry run, since the node counts before it starts.
func rewind(c *call) error {
	r, err := c.rewindRequest(time.Now())
	if err != nil {
		return usageError(c.cmd, err)
	}
	queue := c.args[0]
	c.say("Counting the retained messages that came into queue '%s' %s ...", queue, r.period())
	answer, err := submit[json.RawMessage](c, path("queues", c.vhost, queue, "rewind"), r.body(c.on("dry-run")))
	if err != nil {
		return withStatusIfMissing(err, exitData)
	}
	target := cmp.Or(r.target, queue)
	if c.on("dry-run") {
		_, err = present(c, answer, func(n *rewindCount) []string {
			return []string{fmt.Sprintf("Dry run: %s would be put into queue '%s'.", n, target)}
		})
		return err
	}
	var started rewindCount
	if err := json.Unmarshal(answer, &started); err != nil {
		return err
	}
	c.say("Putting %s into queue '%s' ...", started, target)
	return c.finishAction(startedAction{Number: started.Number}, "Rewound")
}
