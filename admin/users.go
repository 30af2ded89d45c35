package admin

import (
	"cmp"
	"time"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
)

// userHandlers serve users and their limits.
type userHandlers struct {
	auth *auth.Service
}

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

func (h loginHandlers) getWhoami(c *call) error {
	own := []permission{}
	for vhost := range c.view.Vhosts() {
		if c.entry.allows(c.view, vhost.Name) {
			own = append(own, permission(guardOf(c, h.auth, vhost.Name).Permission()))
		}
	}
	answer := struct {
		identity
		Internal    bool         `json:"is_internal_user"`
		Owner       string       `json:"owner"`
		Source      string       `json:"source"`
		ExpiresIn   int64        `json:"expires_in_ms,omitempty"`
		Expires     time.Time    `json:"expires,omitzero"`
		Permissions []permission `json:"permissions"`
	}{
		identity: identity{c.user.Name, c.user.Tags}, Internal: c.user.Authn == "", Owner: c.user.Owner(),
		Source: cmp.Or(c.user.Authn, auth.Internal), Expires: c.user.Expires.UTC(), Permissions: own,
	}
	if !answer.Expires.IsZero() {
		answer.ExpiresIn = answer.Expires.Sub(h.node.Peers.Now()).Milliseconds()
	}
	return send(c, answer)
}

// checkUser fails with 404 if the path names a user that does not exist.
func checkUser(c *call) error {
	if name := c.param("user"); name != nil && c.view.Access().User(*name) == nil {
		return notFound("user '%s' not found", *name)
	}
	return nil
}

func sendUsers(c *call, except map[string]bool) error {
	var users []user
	for u := range c.view.Access().Users() {
		if !except[u.Name] {
			users = append(users, newUser(u))
		}
	}
	return sendList(c, users)
}

func (h userHandlers) list(c *call) error { return sendUsers(c, nil) }

func (h userHandlers) listWithoutPermissions(c *call) error {
	permitted := map[string]bool{}
	for p := range c.view.Access().Permissions() {
		permitted[p.User] = true
	}
	return sendUsers(c, permitted)
}

func (h userHandlers) get(c *call) error {
	if err := checkUser(c); err != nil {
		return err
	}
	return send(c, newUser(c.view.Access().User(c.params["user"])))
}

// put erases the password if the body has neither it nor its hash, as RabbitMQ does.
func (h userHandlers) put(c *call) error {
	spec, err := read[struct {
		Tags      auth.Tags   `json:"tags"`
		Password  string      `json:"password"`
		Hash      string      `json:"password_hash"`
		Algorithm string      `json:"hashing_algorithm"`
		Limits    auth.Limits `json:"limits"`
	}](c)
	change := auth.UserChange{Name: c.params["user"], Tags: spec.Tags, Limits: spec.Limits, Password: &spec.Password}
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
	return c.put(h.auth.PutUser(c.ctx, change))
}

func (h userHandlers) delete(c *call) error {
	// Scripts that set up a node delete guest before they add their own users. That locks nobody out,
	// since the control socket needs no user.
	if c.user == operator && c.params["user"] == auth.Guest {
		return c.done(h.auth.DeleteGuest(c.ctx))
	}
	return c.done(h.auth.DeleteUser(c.ctx, c.params["user"]))
}

func (h userHandlers) deleteMany(c *call) error {
	spec, err := read[struct {
		Users []string `json:"users"`
	}](c)
	if err != nil {
		return err
	}
	for _, name := range spec.Users {
		if err := h.auth.DeleteUser(c.ctx, name); err != nil && !fault.Is(err, fault.NotFound) {
			return err
		}
	}
	return c.done(nil)
}
