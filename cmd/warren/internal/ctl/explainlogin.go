package ctl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

var explainLoginCommand = command{
	use: "explain_login [USER]", short: "Say why each source of logins refuses a user or a token, or what it may do",
	more: "The password or the token is read from standard input. A token needs no USER.\n" +
		"It exits with 65 if the login is refused, and with 69 if a source cannot decide.",
	examples: []string{"< token.txt", "alice", "alice --no-password"},
	flags: func(flags *pflag.FlagSet) {
		flags.Bool("no-password", false, "take USER as vouched for, as by a client certificate")
		flags.String("address", "", "IP `address` that the client comes from (default loopback)")
	},
	run: explainLogin,
}

func explainLogin(c *call) error {
	request := object{"address": management.JSON(c.text("address"))}
	if len(c.args) > 0 {
		request["username"] = management.JSON(c.args[0])
	}
	if !c.on("no-password") {
		secret, err := c.password(1)
		if err != nil {
			return err
		}
		request["password"] = management.JSON(secret)
	}
	answer, err := submit[json.RawMessage](c, path("auth", "explain"), request)
	if err != nil {
		return err
	}
	switch e, err := present(c, answer, (*loginExplanation).lines); {
	case err != nil:
		return err
	case e.Outcome == "refused":
		return fail(exitData, "every source refuses the login")
	case e.Outcome == "undecided":
		return fail(exitUnavailable, "no source accepts the login, and one cannot decide")
	}
	return nil
}

type loginExplanation struct {
	Outcome, Node string
	Sources       []struct {
		Authn, Authz, Outcome, Reason string
		User                          *explainedUser
	}
}

type explainedUser struct {
	Owner, Expires string
	Tags, Vhosts   []string
	AsksEachTime   bool `json:"asks_each_time"`
	Grants         []struct {
		Permission, Vhost, Name string
		Key                     string `json:"routing_key"`
	}
}

func (e *loginExplanation) lines() []string {
	lines := []string{fmt.Sprintf("On node '%s' the login is %s. The first source that accepts it counts.", e.Node, e.Outcome)}
	for i, s := range e.Sources {
		name := s.Authn
		if s.Authz != s.Authn {
			name += "+" + s.Authz
		}
		if s.User == nil {
			lines = append(lines, fmt.Sprintf("%d. %s: %s: %s", i+1, name, s.Outcome, s.Reason))
			continue
		}
		lines = append(lines, fmt.Sprintf("%d. %s: accepted as '%s'", i+1, name, s.User.Owner))
		lines = append(lines, s.User.lines()...)
	}
	return lines
}

func (u *explainedUser) lines() []string {
	lines := []string{
		"   tags: " + cmp.Or(strings.Join(u.Tags, ", "), "none"),
		"   vhosts: " + cmp.Or(strings.Join(u.Vhosts, ", "), "none"),
	}
	if u.Expires != "" {
		lines = append(lines, "   expires: "+u.Expires)
	}
	if u.AsksEachTime {
		lines = append(lines, "   the source is asked about each queue, exchange and topic")
	}
	for _, g := range u.Grants {
		line := fmt.Sprintf("   %s '%s' in vhost '%s'", g.Permission, g.Name, g.Vhost)
		switch g.Key {
		case "":
		case "(?!)":
			line += ", with no topic"
		default:
			line += fmt.Sprintf(", with the topics '%s'", g.Key)
		}
		lines = append(lines, line)
	}
	return lines
}
