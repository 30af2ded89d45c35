package admin

import (
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/router"
)

type identity struct {
	Name string    `json:"name"`
	Tags auth.Tags `json:"tags"`
}

type user struct {
	identity
	PasswordHash string      `json:"password_hash"`
	Algorithm    string      `json:"hashing_algorithm"`
	Limits       auth.Limits `json:"limits"`
}

func (u user) Key() (vhost, name string) { return "", u.Name }

func newUser(u *auth.User) user {
	return user{identity{u.Name, u.Tags}, u.Password.Hash, u.Password.Algorithm, u.Limits}
}

func getWhoami(c *call) error {
	own := []permission{}
	for vhost := range c.view.Vhosts() {
		if p, ok := c.view.Access().Permission(c.user.Name, vhost.Name); ok {
			own = append(own, permission(p))
		}
	}
	return send(c, struct {
		identity
		Permissions []permission `json:"permissions"`
	}{identity{c.user.Name, c.user.Tags}, own})
}

// checkUser fails with 404 if the path names a user that does not exist.
func (c *call) checkUser() error {
	if name := c.param("user"); name != nil && c.view.Access().User(*name) == nil {
		return notFound("user '%s' not found", *name)
	}
	return nil
}

func (c *call) sendUsers(except map[string]bool) error {
	var users []user
	for u := range c.view.Access().Users() {
		if !except[u.Name] {
			users = append(users, newUser(u))
		}
	}
	return sendList(c, users)
}

func listUsers(c *call) error { return c.sendUsers(nil) }

func listUsersWithoutPermissions(c *call) error {
	permitted := map[string]bool{}
	for p := range c.view.Access().Permissions() {
		permitted[p.User] = true
	}
	return c.sendUsers(permitted)
}

func getUser(c *call) error {
	if err := c.checkUser(); err != nil {
		return err
	}
	return send(c, newUser(c.view.Access().User(c.params["user"])))
}

// putUser erases the password if the body has neither it nor its hash, as RabbitMQ does.
func putUser(c *call) error {
	spec, err := read[struct {
		Tags      auth.Tags   `json:"tags"`
		Password  string      `json:"password"`
		Hash      string      `json:"password_hash"`
		Algorithm string      `json:"hashing_algorithm"`
		Limits    auth.Limits `json:"limits"`
	}](c)
	change := router.UserChange{Name: c.params["user"], Tags: spec.Tags, Limits: spec.Limits, Password: &spec.Password}
	switch {
	case err != nil:
		return err
	case spec.Tags == nil:
		return missing("tags")
	case spec.Password != "" && spec.Hash != "":
		return badRequest("give a password or a password_hash, not both")
	case spec.Hash != "":
		hash, err := auth.ParsePassword(spec.Algorithm, spec.Hash)
		if err != nil {
			return badRequest("%s", asFailure(err).Reason)
		}
		change.Password, change.Hash = nil, &hash
	}
	return c.put(c.Router.PutUser(c.ctx, change))
}

func deleteUser(c *call) error { return c.done(c.Router.DeleteUser(c.ctx, c.params["user"])) }

func deleteUsers(c *call) error {
	spec, err := read[struct {
		Users []string `json:"users"`
	}](c)
	if err != nil {
		return err
	}
	for _, name := range spec.Users {
		if err := c.Router.DeleteUser(c.ctx, name); err != nil && !fault.Is(err, fault.NotFound) {
			return err
		}
	}
	return c.done(nil)
}
