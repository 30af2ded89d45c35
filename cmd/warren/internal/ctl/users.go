package ctl

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

const askedPassword = "Without PASSWORD it is read from standard input, and so stays out of the shell's history."

var userCommands = []command{
	{
		use: "add_user USER [PASSWORD]", short: "Add a user, with no tags or permissions", more: askedPassword,
		examples: []string{"app s3cret", "app < password.txt"},
		flags: func(flags *pflag.FlagSet) {
			flags.Bool("pre-hashed-password", false, "PASSWORD is what hash_password printed")
		},
		run: addUser,
	},
	{
		use: "change_password USER [PASSWORD]", short: "Change a user's password", more: askedPassword,
		examples: []string{"app n3w-s3cret"},
		run: func(c *call) error {
			password, err := c.password(1)
			if err != nil {
				return err
			}
			c.say(`Changing password for user "%s" ...`, c.args[0])
			return changeUser(c, func(user object) object { return object{"tags": user["tags"], "password": management.JSON(password)} })
		},
	},
	{
		use: "clear_password USER", short: "Leave a user no login by password", examples: []string{"app"},
		run: func(c *call) error {
			c.say(`Clearing password for user "%s" ...`, c.args[0])
			return c.withRabbitStatus(changeUser(c, func(user object) object { return object{"tags": user["tags"], "password_hash": management.JSON("")} }))
		},
	},
	{
		use: "set_user_tags USER [TAG...]", short: "Replace a user's tags, which say what it may do over HTTP",
		more:     "With message_browser it may browse and trace messages in its vhosts, and needs no read pattern, which would let it purge.",
		examples: []string{"app monitoring", "alice administrator", "support message_browser"},
		run: func(c *call) error {
			tags := words(c.args[1:])
			c.say(`Setting tags for user "%s" to [%s] ...`, c.args[0], strings.Join(tags, ", "))
			return changeUser(c, func(user object) object {
				return object{"tags": management.JSON(tags), "password_hash": user["password_hash"], "hashing_algorithm": user["hashing_algorithm"]}
			})
		},
	},
	{
		use: "delete_user USER", short: "Delete a user and close its connections", examples: []string{"guest"},
		run: func(c *call) error {
			c.say(`Deleting user "%s" ...`, c.args[0])
			return ignoreNotFound(c.delete(path("users", c.args[0])))
		},
	},
	listing{defaultColumns: "user tags", fields: map[string]string{"user": "name"}, fetch: everywhere("users", "users")}.
		command("list_users", "List users and their tags"),
	{
		use: "authenticate_user USER [PASSWORD]", short: "Check a user's password", more: askedPassword,
		examples: []string{"app s3cret"}, run: authenticateUser,
	},
	explainLoginCommand,
	{
		use: "hash_password [PASSWORD]", short: "Hash a password for a definitions file, with no node",
		more:     "The hash is RabbitMQ's " + auth.SHA256 + ". add_user stores one that is slower to guess.\n" + askedPassword,
		examples: []string{"s3cret"},
		run: func(c *call) error {
			password, err := c.password(0)
			if err != nil {
				return err
			}
			if c.linked {
				c.say("Will hash password") // scripts take the line after it
			}
			c.answered = true
			_, err = fmt.Fprintln(c.out, auth.HashPassword(auth.SHA256, password).Hash)
			return err
		},
	},
}

func addUser(c *call) error {
	password, err := c.password(1)
	if err != nil {
		return err
	}
	c.say(`Adding user "%s" ...`, c.args[0])
	if err := c.check(path("users", c.args[0])); err == nil {
		return fail(exitSoftware, `User "%s" already exists`, c.args[0])
	} else if !notFound(err) {
		return err
	}
	user := object{"tags": management.JSON([]string{})}
	if c.on("pre-hashed-password") {
		user["password_hash"], user["hashing_algorithm"] = management.JSON(password), management.JSON(auth.SHA256)
	} else {
		user["password"] = management.JSON(password)
	}
	if err := c.put(path("users", c.args[0]), user); err != nil {
		return err
	}
	if c.linked && c.formatter == "json" {
		return c.printOK(object{"status": management.JSON("ok")})
	}
	c.say("Done. The user can reach no vhost until set_permissions lets it.")
	return nil
}

// authenticateUser checks the hash itself, since a user without tags cannot log in to the API.
func authenticateUser(c *call) error {
	password, err := c.password(1)
	if err != nil {
		return err
	}
	c.say(`Authenticating user "%s" ...`, c.args[0])
	user, err := c.get(path("users", c.args[0]))
	if ignoreNotFound(err) != nil {
		return err
	}
	if !(auth.Password{Algorithm: user.Text("hashing_algorithm"), Hash: user.Text("password_hash")}).Accepts(password) {
		return fail(exitData, `failed to authenticate user "%s": invalid credentials`, c.args[0])
	}
	return c.conclude("Success")
}

// changeUser reads a user and writes it again, since the API erases what a change leaves out.
func changeUser(c *call, change func(object) object) error {
	user, err := c.get(path("users", c.args[0]))
	if err != nil {
		return ifMissing(err, exitNoUser, noUser, c.args[0])
	}
	return c.put(path("users", c.args[0]), change(user))
}

const (
	noUser  = "User %s does not exist"
	noVhost = "Virtual host %s does not exist"
)

// explainMissingUser tells whether a refusal came of the user not existing, which has an exit status of its own.
func (c *call) explainMissingUser(err error, user string) error {
	if (notFound(err) || management.Status(err) == http.StatusBadRequest) && notFound(c.check(path("users", user))) {
		return fail(exitNoUser, noUser, user)
	}
	return err
}

// explainMissingVhost tells whether a refusal came of the vhost not existing.
func (c *call) explainMissingVhost(err error) error { return c.explainMissingVhostAs(exitData, err) }

func (c *call) explainMissingVhostAs(status int, err error) error {
	if (notFound(err) || management.Status(err) == http.StatusBadRequest) && notFound(c.check(path("vhosts", c.vhost))) {
		return fail(status, noVhost, c.vhost)
	}
	return err
}
