package admin

import "github.com/warrenmq/warren/auth"

type permission struct {
	User      string `json:"user"`
	Vhost     string `json:"vhost"`
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

func (p permission) Key() (vhost, name string) { return p.Vhost, p.User }

type topicPermission struct {
	User     string `json:"user"`
	Vhost    string `json:"vhost"`
	Exchange string `json:"exchange"`
	Write    string `json:"write"`
	Read     string `json:"read"`
}

func (p topicPermission) Key() (vhost, name string) { return p.Vhost, p.User }

// A grant is the body that sets either kind of permission. A pattern must be given even if empty.
type grant struct {
	Exchange  *string `json:"exchange"`
	Configure *string `json:"configure"`
	Write     *string `json:"write"`
	Read      *string `json:"read"`
}

func listPermissions(c *call) error {
	if err := c.checkUser(); err != nil {
		return err
	}
	var permissions []permission
	for p := range c.view.Access().Permissions() {
		if c.selects("vhost", p.Vhost) && c.selects("user", p.User) {
			permissions = append(permissions, permission(p))
		}
	}
	return sendList(c, permissions)
}

func getPermission(c *call) error {
	p, ok := c.view.Access().Permission(c.params["user"], c.vhost())
	if !ok {
		return notFound("user '%s' has no permission in vhost '%s'", c.params["user"], c.vhost())
	}
	return send(c, permission(p))
}

func putPermission(c *call) error {
	g, err := read[grant](c)
	if err != nil {
		return err
	}
	if g.Configure == nil || g.Write == nil || g.Read == nil {
		return badRequest("the body needs 'configure', 'write' and 'read'")
	}
	return c.put(c.Router.PutPermission(c.ctx, auth.Permission{
		User: c.params["user"], Vhost: c.vhost(), Configure: *g.Configure, Write: *g.Write, Read: *g.Read,
	}))
}

func deletePermission(c *call) error {
	return c.done(c.Router.DeletePermission(c.ctx, c.params["user"], c.vhost()))
}

func (c *call) topicPermissions() (permissions []topicPermission) {
	for p := range c.view.Access().TopicPermissions() {
		if c.selects("vhost", p.Vhost) && c.selects("user", p.User) && c.selects("exchange", p.Exchange) {
			permissions = append(permissions, topicPermission(p))
		}
	}
	return permissions
}

func listTopicPermissions(c *call) error {
	if err := c.checkUser(); err != nil {
		return err
	}
	return sendList(c, c.topicPermissions())
}

func getTopicPermissions(c *call) error {
	permissions := c.topicPermissions()
	if len(permissions) == 0 {
		return notFound("user '%s' has no such topic permission in vhost '%s'", c.params["user"], c.vhost())
	}
	return sendList(c, permissions)
}

func putTopicPermission(c *call) error {
	g, err := read[grant](c)
	if err != nil {
		return err
	}
	if g.Exchange == nil || g.Write == nil || g.Read == nil {
		return badRequest("the body needs 'exchange', 'write' and 'read'")
	}
	return c.put(c.Router.PutTopicPermission(c.ctx, auth.TopicPermission{
		User: c.params["user"], Vhost: c.vhost(), Exchange: *g.Exchange, Write: *g.Write, Read: *g.Read,
	}))
}

func deleteTopicPermissions(c *call) error {
	var exchanges []string
	if exchange := c.param("exchange"); exchange != nil {
		exchanges = append(exchanges, *exchange)
	}
	return c.done(c.Router.DeleteTopicPermissions(c.ctx, c.params["user"], c.vhost(), exchanges...))
}
