package ctl

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
)

var preparedCommands = []command{
	listPrepared(),
	decisionCommand("commit", "Deliver the messages that are prepared under an ID", "Committed"),
	decisionCommand("rollback", "Drop the messages that are prepared under an ID", "Rolled back"),
}

func listPrepared() command {
	cmd := listing{
		defaultColumns: "id user queues prepared checks check_queue",
		more:           "next_check check_queue_exists exchange routing_key message_id correlation_id id_base64",
		fetch:          fetchUndecided,
	}.command("list_prepared", "List the IDs of prepared messages that wait for a decision, the oldest first", "", "-p /orders --queue payments id user message_id")
	cmd.flags = func(flags *pflag.FlagSet) {
		flags.String("user", "", "only those of this `user`")
		flags.String("queue", "", "only those with a message in this `queue`")
		flags.Uint64("offset", 0, "how many IDs to pass over")
		flags.Uint64("limit", 100, "how many to show, up to 1000")
	}
	return cmd
}

// undecided is a page of IDs that wait for a decision.
type undecided struct {
	Total uint64
	Items []object
}

func (c *call) undecided(query url.Values) (undecided, error) {
	page, err := management.Get[undecided](c.ctx, c.api, path("prepared", c.vhost)+"?"+query.Encode())
	if query.Has("queue") {
		return page, ifMissing(err, exitData, noQueue, query.Get("queue"), c.vhost)
	}
	return page, ifMissing(err, exitData, noVhost, c.vhost)
}

func fetchUndecided(c *call) ([]object, error) {
	query := url.Values{}
	for _, name := range []string{"user", "queue", "offset", "limit"} {
		if c.text(name) != "" {
			query.Set(name, c.text(name))
		}
	}
	page, err := c.undecided(query)
	if err != nil {
		return nil, err
	}
	c.say("Listing %d of %s in vhost '%s' ...", len(page.Items), counted(page.Total, "undecided ID"), c.vhost)
	for _, item := range page.Items {
		item["prepared"], item["next_check"] = clock(item["prepared_at"]), clock(item["next_check_at"])
		if c.formatter != "json" {
			item["id"] = management.JSON(terminal.Escape(exactID(item)))
		}
	}
	return page.Items, nil
}

// exactID returns an item's ID. The API gives one that is not UTF-8 in base64 too.
func exactID(item object) string {
	binary, _ := base64.StdEncoding.DecodeString(item.Text("id_base64"))
	return cmp.Or(string(binary), item.Text("id"))
}

func decisionCommand(decision, short, done string) command {
	return command{
		use: decision + "_prepared ID", short: short, examples: []string{"refund-7 --user shop"},
		more: `The decision is for all the ID's queues, and the first is final. Look in the application's database before you make it.

Each user has their own IDs. Without --user, the ID is one of the login of --url. On a node's own machine
there is no login, and the ID must be undecided for exactly one user.`,
		flags: func(flags *pflag.FlagSet) { flags.String("user", "", "the `user` who prepared the messages") },
		run: func(c *call) error {
			id := c.args[0]
			user, err := c.ownerOf(id)
			if err != nil {
				return err
			}
			body := object{"id": management.JSON(id), "user": management.JSON(user), "decision": management.JSON(decision)}
			if !utf8.ValidString(id) {
				body["id_base64"] = management.JSON(base64.StdEncoding.EncodeToString([]byte(id)))
			}
			_, err = c.api.Do(c.ctx, management.Request{Method: http.MethodPost, Path: path("prepared", c.vhost), Body: management.JSON(body)})
			if notFound(err) && !c.given("user") {
				return fail(exitData, "%w (--user names another user)", err)
			} else if err != nil {
				return withStatusIfMissing(err, exitData)
			}
			c.say("%s '%s' of user '%s'.", done, id, user)
			return nil
		},
	}
}

// ownerOf returns the user whose ID a decision is about. It never chooses between two, since a decision is final.
func (c *call) ownerOf(id string) (string, error) {
	switch login := c.api.User(); {
	case c.given("user"):
		return c.text("user"), nil
	case login != nil:
		return login.Username(), nil
	}
	users, err := c.usersWithUndecided(id)
	switch {
	case err != nil:
		return "", err
	case len(users) == 0:
		return "", fail(exitData, "no user has the undecided ID '%s' in vhost '%s' (see list_prepared; with --user, a decision can be repeated)", id, c.vhost)
	case len(users) > 1:
		return "", fail(exitUsage, "the users '%s' each have the ID '%s': name one with --user", strings.Join(users, "', '"), id)
	}
	return users[0], nil
}

// usersWithUndecided reads the whole list, since the API finds an ID only within one user's. It reads from the end:
// IDs that are decided meanwhile move the others toward the start, so that one may be seen twice but is not missed.
func (c *call) usersWithUndecided(id string) ([]string, error) {
	const pageSize = 1000
	head, err := c.undecided(url.Values{"limit": {"1"}})
	if err != nil {
		return nil, err
	}
	var users []string
	for offset := int(head.Total) / pageSize * pageSize; offset >= 0; offset -= pageSize {
		page, err := c.undecided(url.Values{"offset": {strconv.Itoa(offset)}, "limit": {strconv.Itoa(pageSize)}})
		if err != nil {
			return nil, err
		}
		for _, item := range page.Items {
			if exactID(item) == id {
				users = append(users, item.Text("user"))
			}
		}
	}
	slices.Sort(users)
	return slices.Compact(users), nil
}
