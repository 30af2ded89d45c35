package ctl

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

const noStandby = "vhost '%s' is no standby"

var standbyCommands = []command{
	{
		use: "follow URL[,URL...]", short: "Make a vhost the standby of the one of that name at another site",
		more: `Each URL is a node of the first site's HTTP API, with an administrator's login. With - they are read from standard input.
The vhost is made if need be. It takes no clients until it is promoted, and its definitions become the first site's.
For a standby, this replaces the URLs.`,
		examples: []string{"-p /shop https://admin:s3cret@mq1.east:15671,https://admin:s3cret@mq2.east:15671"},
		flags: func(flags *pflag.FlagSet) {
			flags.Bool("discard", false, "delete the messages that the vhost holds, even if the first site has never had them")
			flags.String("site-ca", "", "trust the authorities in this PEM `file`, which every node of this cluster must have")
		},
		run: follow,
	},
	{
		use: "standby_status", short: "Say how far a standby is behind the first site", examples: []string{"-p /shop"},
		run: func(c *call) error {
			answer, err := management.Get[json.RawMessage](c.ctx, c.api, path("standbys", c.vhost))
			if err == nil {
				_, err = present(c, answer, (*standbyAnswer).status)
			}
			return ifMissing(err, exitData, noStandby, c.vhost)
		},
	},
	listing{
		defaultColumns: "vhost state lag_seconds missing_messages", more: "uris node reason complete contact",
		fields: map[string]string{"state": "link.state", "node": "link.node", "reason": "link.reason"},
		fetch:  fetchStandbys,
	}.command("list_standbys", "List the vhosts that follow another site", "", "vhost complete reason"),
	{
		use: "promote", short: "Have a standby stop following and serve clients, and say how far behind it was",
		more:     "It does not stop the first site, and need not reach it. Make sure that no client uses that any more.",
		examples: []string{"-p /shop"},
		run: func(c *call) error {
			answer, err := submit[json.RawMessage](c, path("standbys", c.vhost, "promote"), object{})
			if err == nil {
				_, err = present(c, answer, (*standbyAnswer).promotion)
			}
			return ifMissing(err, exitData, noStandby, c.vhost)
		},
	},
}

type standbyAnswer struct {
	Vhost, Summary string
	URIs           []string
	ContactAt      int64 `json:"contact_at"`
	Link           struct {
		Node, State, Reason string
		Since               int64
	}
}

func (s *standbyAnswer) status() []string {
	state := "Its link is " + s.Link.State
	if s.Link.Node != "" {
		state += fmt.Sprintf(" on node '%s'", s.Link.Node)
	}
	if s.Link.Reason != "" {
		state += ": " + s.Link.Reason
	}
	return []string{fmt.Sprintf("Vhost '%s' follows %s.", s.Vhost, strings.Join(s.URIs, ", ")), state + ".", s.Summary}
}

func (s *standbyAnswer) promotion() []string {
	return []string{
		fmt.Sprintf("Promoted vhost '%s'. It now serves clients.", s.Vhost), s.Summary,
		"Its shovels and upstreams are paused. Start them with warren ctl start_link once the first site cannot run them.",
	}
}

func fetchStandbys(c *call) ([]object, error) {
	standbys, err := everywhere("standbys", "standbys")(c)
	for _, s := range standbys {
		for column, field := range map[string]string{"complete": "complete_at", "contact": "contact_at"} {
			if string(s[field]) != "null" {
				s[column] = clock(s[field])
			}
		}
	}
	return standbys, err
}

// follow waits for the link's first word, so that a wrong address or login does not go unnoticed.
func follow(c *call) (err error) {
	urls := c.args[0]
	if urls == "-" {
		if urls, err = c.password(len(c.args)); err != nil {
			return err
		}
	}
	spec := object{"uri": management.JSON(strings.Split(urls, ",")), "discard": management.JSON(c.on("discard"))}
	if c.given("site-ca") {
		spec["cacertfile"] = management.JSON(c.text("site-ca"))
	}
	route := path("standbys", c.vhost)
	if err := c.put(route, spec); management.Status(err) == http.StatusConflict {
		return fail(exitData, "%w", err)
	} else if err != nil {
		return err
	}
	var standby standbyAnswer
	if err := c.await(func() (err error) {
		if standby, err = management.Get[standbyAnswer](c.ctx, c.api, route); err != nil {
			return err
		}
		switch standby.Link.State {
		case "running", "waiting", "down", "paused":
			return nil
		}
		return errors.New("the vhost is a standby, and its link has yet to start")
	}); err != nil {
		return err
	}
	if standby.Link.State == "down" {
		return fail(exitUnavailable, "vhost '%s' is a standby and keeps trying, but its link is down: %s. "+
			"Follow again with other URLs, or undo this with promote", c.vhost, standby.Link.Reason)
	}
	for _, line := range standby.status() {
		c.say("%s", line)
	}
	return nil
}
