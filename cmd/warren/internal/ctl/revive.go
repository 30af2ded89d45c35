package ctl

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

const revivalHelp = `Without --confirm it changes nothing: it says which copy each queue would go on from, and what may be missing.
It refuses a queue whose majority can still be reached. A revived queue grows back to its size by itself.`

var revivalCommands = []command{
	listing{
		defaultColumns: "vhost name messages cause why", more: "since nodes_down nodes_unreadable survivor_node",
		fields: map[string]string{"why": "summary", "messages": "last_known.messages", "survivor_node": "survivor.node"},
		fetch:  fetchStoppedQueues,
	}.command("list_stopped_queues", "List the queues that have no majority, and why, in all vhosts unless one is named", "", "-p /orders name nodes_down"),
	{
		use: "revive_queue QUEUE", short: "Have a queue that has lost its majority for good go on from its best surviving copy", more: revivalHelp,
		examples: []string{"-p /orders orders.payment", "-p /orders orders.payment --confirm"}, flags: revivalFlags, timeout: moveTimeout,
		run: func(c *call) error {
			return withStatusIfMissing(reviveQueues(c, path("queues", c.vhost, c.args[0], "revive")), exitData)
		},
	},
	{
		use: "revive_stopped_queues", short: "Do revive_queue for every stopped queue, in all vhosts unless one is named", more: revivalHelp,
		examples: []string{"", "--confirm"}, flags: revivalFlags, timeout: moveTimeout,
		run: func(c *call) error {
			if c.given("vhost") {
				return ifMissing(reviveQueues(c, path("revive/queues", c.vhost)), exitData, noVhost, c.vhost)
			}
			return reviveQueues(c, path("revive/queues"))
		},
	},
}

func revivalFlags(flags *pflag.FlagSet) {
	flags.Bool("confirm", false, "accept the loss, and revive")
	flags.Bool("even-if-down", false, "give up the copies on nodes that are only down or cannot read them, which mending those nodes would save")
	flags.Bool("allow-empty", false, "start a queue empty if no node that is up has a copy")
}

func fetchStoppedQueues(c *call) ([]object, error) {
	fetch := everywhere("stopped-queues", "stopped queues")
	if c.given("vhost") {
		fetch = inVhost("stopped-queues", "stopped queues")
	}
	queues, err := fetch(c)
	for _, q := range queues {
		q["since"] = clock(q["stopped_since"])
	}
	return queues, err
}

type revivalAnswer struct {
	Risks  string
	Queues []queueRevival
}

type queueRevival struct {
	Vhost, Name              string
	Forecast, Refusal, Needs string
	Revived, Running         bool
}

func (q *queueRevival) lines() []string {
	var outcome string
	switch {
	case q.Running:
		outcome = "is revived."
	case q.Revived:
		outcome = "is revived, and will run once its surviving copy has started."
	case q.Refusal == "":
		outcome = "can be revived."
	case q.Needs != "":
		outcome = fmt.Sprintf("is refused. %s With --%s:", q.Refusal, strings.ReplaceAll(q.Needs, "_", "-"))
	default:
		return []string{fmt.Sprintf("Queue '%s' in vhost '%s' is refused. %s", q.Name, q.Vhost, q.Refusal)}
	}
	return []string{fmt.Sprintf("Queue '%s' in vhost '%s' %s", q.Name, q.Vhost, outcome), "  " + q.Forecast}
}

func (a *revivalAnswer) lines() (lines []string) {
	if len(a.Queues) == 0 {
		return []string{"No queue is stopped."}
	}
	atRisk := false
	for _, q := range a.Queues {
		lines, atRisk = append(lines, q.lines()...), atRisk || q.Forecast != ""
	}
	if atRisk {
		lines = append(lines, "", a.Risks)
	}
	return lines
}

// reviveQueues succeeds only if it leaves no queue stopped, so that a script cannot take a forecast for the deed.
func reviveQueues(c *call, route string) error {
	encoded, err := submit[json.RawMessage](c, route, object{
		"confirm": management.JSON(c.on("confirm")), "even_if_down": management.JSON(c.on("even-if-down")), "allow_empty": management.JSON(c.on("allow-empty")),
	})
	if err != nil {
		return err
	}
	answer, err := present(c, encoded, (*revivalAnswer).lines)
	if err != nil {
		return err
	}
	var refused, possible uint64
	for _, q := range answer.Queues {
		if q.Refusal != "" {
			refused++
		} else if !q.Revived {
			possible++
		}
	}
	if possible > 0 {
		return fail(exitUsage, "nothing was changed: to revive %s, run this again with --confirm", counted(possible, "queue"))
	} else if refused > 0 {
		return fmt.Errorf("refused to revive %s", counted(refused, "queue"))
	}
	return nil
}
