package ctl

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

type policyForecast struct {
	Summary       string         `json:"summary"`
	QueueCount    int            `json:"queue_count"`
	ExchangeCount int            `json:"exchange_count"`
	Queues        []policyTarget `json:"queues"`
	Exchanges     []policyTarget `json:"exchanges"`
}

type policyTarget struct {
	Name     string   `json:"name"`
	After    string   `json:"policy_after"`
	Warnings []string `json:"warnings"`
}

func policyDryRunFlag(flags *pflag.FlagSet) {
	flags.Bool("dry-run", false, "list the queues and exchanges that this touches and what they would lose, and change nothing")
}

// dryRun prints what would come of a policy, or of its deletion.
func (k policyKind) dryRun(c *call, change object) error {
	answer, err := submit[json.RawMessage](c, path(k.route, c.vhost, c.args[0], "dry-run"), change)
	if management.Status(err) == http.StatusNotFound {
		if other := c.api.RequireWarren(c.ctx); other != nil {
			return other
		}
	}
	if err != nil {
		return err
	}
	_, err = present(c, answer, func(f *policyForecast) []string {
		lines := append(k.targetLines("Queue", f.Queues, f.QueueCount), k.targetLines("Exchange", f.Exchanges, f.ExchangeCount)...)
		return append(lines, "Dry run: nothing was changed. "+f.Summary)
	})
	return err
}

func (k policyKind) targetLines(kind string, targets []policyTarget, total int) (lines []string) {
	for _, t := range targets {
		policy := "no " + k.one
		if t.After != "" {
			policy = fmt.Sprintf("%s '%s'", k.one, t.After)
		}
		lines = append(lines, strings.Join(append([]string{fmt.Sprintf("%s '%s' would have %s.", kind, t.Name, policy)}, t.Warnings...), " "))
	}
	if rest := total - len(targets); rest > 0 {
		lines = append(lines, fmt.Sprintf("And %s.", counted(uint64(rest), "more "+strings.ToLower(kind))))
	}
	return lines
}
