package admin

import "github.com/warrenmq/warren/auth"

// permissionHandlers serve permissions and topic permissions.
type permissionHandlers struct {
	auth *auth.Service
}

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

func (h permissionHandlers) list(c *call) error {
	if err := checkUser(c); err != nil {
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

func (h permissionHandlers) get(c *call) error {
	p, ok := c.view.Access().Permission(c.params["user"], c.vhost())
	if !ok {
		return notFound("user '%s' has no permission in vhost '%s'", c.params["user"], c.vhost())
	}
	return send(c, permission(p))
}

func (h permissionHandlers) put(c *call) error {
	g, err := read[grant](c)
	if err != nil {
		return err
	}
	if g.Configure == nil || g.Write == nil || g.Read == nil {
		return badRequest("the body needs 'configure', 'write' and 'read'")
	}
	return c.put(h.auth.PutPermission(c.ctx, auth.Permission{
		User: c.params["user"], Vhost: c.vhost(), Configure: *g.Configure, Write: *g.Write, Read: *g.Read,
	}))
}

func (h permissionHandlers) delete(c *call) error {
	return c.done(h.auth.DeletePermission(c.ctx, c.params["user"], c.vhost()))
}

func topicPermissions(c *call) (permissions []topicPermission) {
	for p := range c.view.Access().TopicPermissions() {
		if c.selects("vhost", p.Vhost) && c.selects("user", p.User) && c.selects("exchange", p.Exchange) {
			permissions = append(permissions, topicPermission(p))
		}
	}
	return permissions
}

func (h permissionHandlers) listTopic(c *call) error {
	if err := checkUser(c); err != nil {
		return err
	}
	return sendList(c, topicPermissions(c))
}

func (h permissionHandlers) getTopic(c *call) error {
	permissions := topicPermissions(c)
	if len(permissions) == 0 {
		return notFound("user '%s' has no such topic permission in vhost '%s'", c.params["user"], c.vhost())
	}
	return sendList(c, permissions)
}

func (h permissionHandlers) putTopic(c *call) error {
	g, err := read[grant](c)
	if err != nil {
		return err
	}
	if g.Exchange == nil || g.Write == nil || g.Read == nil {
		return badRequest("the body needs 'exchange', 'write' and 'read'")
	}
	return c.put(h.auth.PutTopicPermission(c.ctx, auth.TopicPermission{
		User: c.params["user"], Vhost: c.vhost(), Exchange: *g.Exchange, Write: *g.Write, Read: *g.Read,
	}))
}

func (h permissionHandlers) deleteTopic(c *call) error {
	var exchanges []string
	if exchange := c.param("exchange"); exchange != nil {
		exchanges = append(exchanges, *exchange)
	}
	return c.done(h.auth.DeleteTopicPermissions(c.ctx, c.params["user"], c.vhost(), exchanges...))
}
