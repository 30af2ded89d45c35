package ctl

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
	"github.com/warrenmq/warren/internal/field"
)

func listAuditTrail() command {
	cmd := listing{
		defaultColumns: "time event vhost name user address via details", more: "id node client_name", fetch: fetchAuditTrail,
	}.command("list_audit_trail", "List who changed what, newest first, in all vhosts unless one is named",
		"", "--event queue --name orders", "--user alice --since 2h --limit 0")
	cmd.more += "\n\nA time is like " + momentForms + "."
	cmd.flags = func(flags *pflag.FlagSet) {
		flags.String("event", "", "only this `event`, such as queue.deleted, or those that begin with a word, such as user")
		flags.String("name", "", "only changes to the queue, user or other object of this `name`")
		flags.String("user", "", "only changes that this `user` made")
		flags.String("since", "", "`time` of the oldest entry")
		flags.String("until", "", "`time` before which the entries are")
		flags.Uint("limit", 100, "list at most so many; 0 for all")
	}
	return cmd
}

func (c *call) auditQuery(now time.Time) (url.Values, error) {
	query := url.Values{}
	for flag, parameter := range map[string]string{"event": "event", "name": "object", "user": "user"} {
		if c.given(flag) {
			query.Set(parameter, c.text(flag))
		}
	}
	for _, flag := range []string{"since", "until"} {
		if !c.given(flag) {
			continue
		}
		moment, err := parseMoment(c.text(flag), now)
		if err != nil {
			return nil, fmt.Errorf("--%s '%s': %w", flag, c.text(flag), err)
		}
		query.Set(flag, strconv.FormatInt(moment.UnixMilli(), 10))
	}
	return query, nil
}

func fetchAuditTrail(c *call) ([]object, error) {
	query, err := c.auditQuery(time.Now())
	if err != nil {
		return nil, usageError(c.cmd, err)
	}
	route := path("audit")
	if c.given("vhost") {
		route = path("audit", c.vhost)
	}
	c.say("Listing the audit trail ...")
	entries, err := c.list(route + "?" + query.Encode())
	if limit, _ := c.cmd.Flags().GetUint("limit"); limit > 0 && uint(len(entries)) > limit {
		terminal.Line(c.cmd.ErrOrStderr(), fmt.Sprintf("These are the newest %d of %d entries. --limit 0 lists all.", limit, len(entries)))
		entries = entries[:limit]
	}
	for _, e := range entries {
		at, _ := e.Int("time")
		e["time"] = management.JSON(time.UnixMilli(at).Format(preciseLayout))
		if c.formatter != "json" {
			e["details"] = management.JSON(auditDetails(e["details"]))
		}
	}
	return entries, err
}

// auditDetails leaves out what is empty, to fit a line.
func auditDetails(encoded json.RawMessage) string {
	var details field.Table
	if json.Unmarshal(encoded, &details) != nil {
		return string(encoded)
	}
	var parts []string
	for _, d := range details {
		if value, _ := json.Marshal(d.Value); string(value) != "{}" {
			parts = append(parts, d.Name+"="+string(value))
		}
	}
	return strings.Join(parts, " ")
}
